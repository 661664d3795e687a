//! `toolgate serve` and `toolgate run` as proxies for an HTTP server.

use serde_json::json;

use crate::harness::*;

#[test]
fn replayed_result_is_filtered_and_client_cannot_request_replay() {
    for client_transport in [Transport::Stdio, Transport::Http] {
        let env = TestEnvironment::new("").with_transports(client_transport, Transport::Http);
        env.set_mock_script(json!({ "tools": [create_tool("pay"), create_tool_with_description("bad", INJECTION_TEXT)], "interruptsStreams": true }));
        let mut client = env.connect_client();
        let tools = client.list_tool_names();
        assert!(tools.contains(&"pay".into()) && !tools.contains(&"bad".into()));
        assert_contains_all(&env.read_file("received.jsonl"), &[r#""last-event-id":"1""#]);

        if client_transport == Transport::Http {
            let replay =
                client.http_client().with_header("Last-Event-ID", "earlier").send("GET", "");
            client.http_client().send("DELETE", "");
            assert_eq!((replay.status, replay.into_lines().count()), (200, 0));
            assert!(!env.read_file("received.jsonl").contains("earlier"));
        }
    }
}

#[test]
fn session_ends_when_upstream_returns_404() {
    let env = TestEnvironment::new("").with_transports(Transport::Http, Transport::Http);
    let mut client = env.set_mock_script(json!({ "tools": [] })).connect_client();
    client.list_tool_names();
    let http_client = client.http_client();
    env.set_mock_script(json!({ "status": 404 }));
    let ping = json!({ "jsonrpc": "2.0", "id": 7, "method": "ping" });
    assert_eq!(http_client.post(&ping).parse_json()["error"]["code"], -32603);
    wait_until(|| http_client.post(&ping).status == 404);
}
