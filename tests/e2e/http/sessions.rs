//! `toolgate serve`: request validation, sessions and child processes.

use serde_json::{Value, json};

use crate::harness::*;

fn create_call(directive: Value) -> Value {
    let params = json!({ "name": "pay", "_meta": { "progressToken": "p", "mock": directive } });
    json!({ "jsonrpc": "2.0", "id": "call", "method": "tools/call", "params": params })
}

/// Opens a session without a GET stream.
fn open_idle_session(http_client: &HttpClient) -> HttpClient {
    let response = http_client.post(json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize" }));
    http_client.with_header("Mcp-Session-Id", response.header("mcp-session-id").unwrap())
}

#[test]
fn invalid_requests_are_rejected_and_not_forwarded() {
    let env = create_pay_environment("[serve]\nallowed_origins = ['https://app.example.com']");
    let server = env.start_serve("");
    let session = Client::connect_http(&server.http_client).http_client();
    let cases = [
        (session.with_header("Host", "rebound.example.com"), 403),
        (session.with_header("Host", "localhost.example.com:80"), 403),
        (session.with_header("Origin", "https://example.com"), 403),
        (session.with_header("Origin", "null"), 403),
        (session.with_header("Content-Type", "text/plain"), 415),
        (session.with_header("Content-Encoding", "gzip"), 415),
        (session.with_header("MCP-Protocol-Version", "1999-01-01"), 400),
        (session.with_header("Mcp-Name", "other"), 400),
        (session.with_header("Mcp-Session-Id", "0"), 404),
        (session.with_path("/mcp/other"), 404),
        (server.http_client.clone(), 400),
        (session.with_header("Origin", "http://localhost:3000"), 200),
        (session.with_header("Origin", "https://app.example.com"), 200),
        (session.with_header("Content-Type", "Application/JSON; charset=utf-8"), 200),
    ];
    for (http_client, status) in cases {
        assert_eq!(
            http_client.post(create_call(json!({}))).status,
            status,
            "{:?}",
            http_client.headers
        );
    }
    assert_eq!(env.read_received_messages("tools/call").len(), 3);
    assert_eq!(
        [server.http_client.send("GET", "").status, session.send("PUT", "").status],
        [405; 2]
    );
}

#[test]
fn non_loopback_listener_requires_auth() {
    let env = create_pay_environment("[[server]]\nname = 'a'\ncommand = ['cat']");
    assert_contains_all(
        &env.run_command(&["serve", "--listen", "0.0.0.0:0"]).expect_status(2).stderr,
        &["`[auth]`"],
    );
}

#[test]
fn child_receives_only_configured_environment_variables() {
    let env = create_pay_environment("");
    env.write_file("key.txt", "k\r\n");
    let server = env.start_serve(
        "inherit_env = ['NO_COLOR', 'UNSET']\nenv = { A = 'a', B = { file = 'key.txt' } }",
    );
    Client::connect_http(&server.http_client);
    let startup_record: Value =
        env.read_file("received.jsonl").lines().next().unwrap().parse().unwrap();
    assert_eq!(startup_record["variables"], json!(["A", "B", "NO_COLOR"]));
}

#[test]
fn session_limit_evicts_idle_sessions_and_delete_frees_slot() {
    let env = create_pay_environment("");
    let server = env.start_serve("max_sessions = 2");
    let idle = open_idle_session(&server.http_client);
    let mut busy = Client::connect_http(&server.http_client);
    let other = Client::connect_http(&server.http_client);
    assert_eq!(idle.post(create_call(json!({}))).status, 404);
    let initialize = json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize" });
    assert_eq!(server.http_client.post(&initialize).status, 503);

    assert_eq!(other.http_client().send("DELETE", "").status, 200);
    assert_eq!(other.http_client().post(create_call(json!({}))).status, 404);
    assert_eq!(
        (server.http_client.post(&initialize).status, busy.get_call_error_code("pay")),
        (200, None)
    );
}

#[test]
fn idle_session_expires_and_is_deleted_upstream() {
    let env = create_pay_environment("[serve]\nidle = '0s'")
        .with_transports(Transport::Http, Transport::Http);
    let server = env.start_serve("");
    let idle = open_idle_session(&server.http_client);
    wait_for_value(|| env.read_file("received.jsonl").find("DELETE /"));
    assert_eq!(idle.post(create_call(json!({}))).status, 404);
}

#[test]
fn duplicate_id_is_rejected_and_sigterm_drains_open_call() {
    let env = create_pay_environment("");
    let mut server = env.start_serve("");
    let session = Client::connect_http(&server.http_client).http_client();
    let mut slow_messages =
        session.post(create_call(json!({ "progress": true, "delayMs": 2000 }))).into_messages();
    assert_eq!(slow_messages.next().unwrap()["method"], "notifications/progress");
    assert_eq!(session.post(create_call(json!({}))).status, 400);
    assert_eq!(server.stop(), Some(0));
    assert!(slow_messages.next().unwrap().get("result").is_some());
    assert_eq!(env.read_received_messages("tools/call").len(), 1);
}

#[test]
fn progress_notifications_precede_result() {
    for server_transport in [Transport::Stdio, Transport::Http] {
        let env = create_pay_environment("").with_transports(Transport::Http, server_transport);
        let server = env.start_serve("");
        let session = open_idle_session(&server.http_client);
        let send_calls = |id: usize| {
            for notification_count in (0..60).map(|round| (round + id) % 3 * (round % 25)) {
                let create_progress = |progress| {
                    let params = json!({ "progressToken": id, "progress": progress });
                    json!({ "jsonrpc": "2.0", "method": "notifications/progress", "params": params })
                };
                let mut expected = Vec::from_iter((0..notification_count).map(create_progress));
                let mut call = create_call(
                    json!({ "emit": Vec::from_iter(expected.iter().map(Value::to_string)) }),
                );
                (call["id"], call["params"]["_meta"]["progressToken"]) = (id.into(), id.into());
                let received = Vec::from_iter(session.post(call).into_messages());
                expected.extend(received.last().filter(|last| last["result"].is_object()).cloned());
                assert!(
                    received == expected && received.len() == notification_count + 1,
                    "{received:?}"
                );
            }
        };
        std::thread::scope(|scope| (0..4).for_each(|id| _ = scope.spawn(move || send_calls(id))));
    }
}

#[test]
fn session_call_survives_client_disconnect() {
    let env = create_pay_environment("");
    let server = env.start_serve("");
    let session = open_idle_session(&server.http_client);
    let connection =
        session.open_request("POST", &create_call(json!({ "delayMs": 500 })).to_string());
    wait_for_value(|| env.read_received_messages("tools/call").pop());
    drop(connection);
    // The request id can be reused only after the first call's result has arrived.
    wait_for_value(|| session.post(create_call(json!({}))).parse_json().get("result").map(drop));
    assert_eq!(env.read_received_messages("tools/call").len(), 2);
    assert!(env.read_received_messages("notifications/cancelled").is_empty());
}

#[test]
fn crashed_or_flooding_server_does_not_affect_others() {
    let manifest = "[proxy]\ntimeout = '4s'\n[[server]]\nname = 'crashed'\ncommand = ['false']\n\
                  [[server]]\nname = 'flooding'\ncommand = ['yes', '{']";
    let env = create_pay_environment(manifest);
    let server = env.start_serve("");
    let initialize = json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize" }).to_string();
    let sockets = ["crashed", "flooding"].map(|name| {
        server.http_client.with_path(&format!("/mcp/{name}")).open_request("POST", &initialize)
    });
    assert_eq!(Client::connect_http(&server.http_client).get_call_error_code("pay"), None);
    for socket in sockets {
        let response = HttpResponse::read(socket);
        assert_eq!(response.header("mcp-session-id"), None);
        assert_eq!(response.parse_json()["error"]["code"], -32603);
    }
    assert!(env.read_file("stderr.txt").lines().count() < 200, "stderr has 200 or more lines");
}
