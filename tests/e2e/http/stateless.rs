//! Stateless requests over HTTP: `Mcp-*` headers, request ids and cancellation.

use serde_json::{Value, json};

use crate::harness::*;

fn create_stateless_request(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": add_stateless_meta(params) })
}

#[test]
fn rejects_headers_that_differ_from_body() {
    let env = create_region_environment("").with_transports(Transport::Http, Transport::Http);
    let server = env.start_serve("");
    let call = create_stateless_request(
        "tools/call",
        json!({ "name": "pay", "arguments": { "region": "é" } }),
    );
    let without_region = add_mcp_headers(&server.http_client, &call);
    let matching = without_region.with_header("Mcp-Param-Region", "=?base64?w6k=?=");
    for http_client in [
        without_region,
        server.http_client.clone(),
        matching.with_header("Mcp-Param-Region", "north"),
        matching.with_header("Mcp-Name", "read"),
        matching.with_header("mcp-name", "pay"),
        matching.with_header("Mcp-Method", "ping"),
        matching.with_header("MCP-Protocol-Version", "2025-11-25"),
    ] {
        let response = http_client.post(&call);
        assert_eq!(
            (response.status, response.parse_json()["error"]["code"].as_i64()),
            (400, Some(-32020))
        );
    }
    assert!(env.read_received_messages("tools/call").is_empty());
    assert_eq!(matching.post(&call).status, 200);
}

#[test]
fn forwarded_headers_match_edited_arguments() {
    let manifest = "[[plugin]]\nsource = 'probe.wasm'\ngrants = ['modify']\nsettings.before = [{ set = ['/region', ' south'] }]";
    for client_transport in [Transport::Stdio, Transport::Http] {
        let env =
            create_region_environment(manifest).with_transports(client_transport, Transport::Http);
        let call = create_stateless_request(
            "tools/call",
            json!({ "name": "pay", "arguments": { "region": "north" } }),
        );
        if client_transport == Transport::Http {
            let server = env.start_serve("");
            add_mcp_headers(&server.http_client, &call)
                .with_header("Mcp-Param-Region", "north")
                .with_header("Mcp-Param-Other", "kept")
                .post(&call);
        } else {
            env.start_client().request("tools/call", call["params"].clone());
        }
        let headers = env.read_received_messages("tools/call").pop().unwrap()["headers"].take();
        let sent = ["mcp-protocol-version", "mcp-method", "mcp-name", "mcp-param-region"]
            .map(|name| &headers[name]);
        assert_eq!(sent, ["2026-07-28", "tools/call", "pay", "=?base64?IHNvdXRo?="]);
        assert_eq!(headers["mcp-param-other"] == "kept", client_transport == Transport::Http);
    }
}

#[test]
fn clients_with_same_ids_are_isolated_and_disconnect_cancels() {
    for (server_transport, expected_method) in
        [(Transport::Stdio, "notifications/cancelled"), (Transport::Http, "disconnected")]
    {
        let env = create_region_environment("").with_transports(Transport::Http, server_transport);
        let server = env.start_serve("");
        let send_call = |silent| {
            let meta =
                json!({ "progressToken": 1, "mock": { "progress": true, "silent": silent } });
            let call =
                create_stateless_request("tools/call", json!({ "name": "pay", "_meta": meta }));
            add_mcp_headers(&server.http_client, &call).post(call).into_messages()
        };
        let mut first = send_call(true);
        assert_eq!(first.next().unwrap()["params"]["progressToken"], 1);
        let second: Vec<_> = send_call(false).collect();
        assert_eq!(json!([second[0]["params"]["progressToken"], second[1]["id"]]), json!([1, 1]));

        assert!(env.read_received_messages(expected_method).is_empty());
        drop(first);
        wait_for_value(|| env.read_received_messages(expected_method).pop());
    }
}
