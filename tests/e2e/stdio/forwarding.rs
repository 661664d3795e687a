//! Request ids, pipelining and cancellation.

use serde_json::json;

use crate::harness::*;

#[test]
fn initialize_advertises_list_changed() {
    let env = create_pay_environment("");
    let result = env.start_client().initialize(json!({}));
    assert_eq!(result["capabilities"], json!({ "tools": { "listChanged": true } }));
}

#[test]
fn client_and_server_requests_can_share_an_id() {
    let env = create_pay_environment("");
    let mut client = env.connect_client();
    let pending_id =
        client.send_request("tools/call", create_pay_params(json!({ "silent": true })));
    let server_request = json!({ "jsonrpc": "2.0", "id": pending_id, "method": "roots/list" });
    client.emit_mock_lines(&[&server_request]);
    assert_eq!(client.wait_for_method("roots/list"), server_request);
    assert_eq!(client.get_call_error_code("pay"), None);

    let client_response = json!({ "jsonrpc": "2.0", "id": pending_id, "result": { "roots": [] } });
    client.send(&client_response);
    client.emit_mock_lines(&[
        &json!({ "jsonrpc": "2.0", "id": pending_id, "result": { "late": true } }),
    ]);
    assert_eq!(client.wait_for_response(&pending_id)["result"], json!({ "late": true }));
    client.close();
    assert_contains_all(&env.read_file("received.jsonl"), &[&client_response.to_string()]);
}

#[test]
fn requests_pipelined_with_initialize_get_responses_after_eof() {
    let env = create_pay_environment("");
    let mut client = env.start_client();
    client.send_request("initialize", json!({}));
    client.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
    let ids: Vec<_> = (0..50)
        .map(|index| {
            client.send_request("tools/call", json!({ "name": "pay", "arguments": { "n": index } }))
        })
        .collect();
    client.process().stdin.take();
    for (index, id) in ids.iter().enumerate() {
        assert_eq!(client.wait_for_response(id)["result"]["echo"]["arguments"]["n"], index);
    }
    assert_contains_all(
        env.read_file("received.jsonl").lines().nth(1).unwrap(),
        &[r#""initialize""#],
    );
    assert_eq!(env.read_received_messages("tools/list").len(), 1);
}

#[test]
fn cancelled_request_id_cannot_be_reused() {
    let env = create_pay_environment("");
    let mut client = env.connect_client();
    client.list_tool_names();
    let id = client.send_request("tools/call", create_pay_params(json!({ "silent": true })));
    client.send(json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": id } }));
    client.get_call_error_code("pay");
    client.send(json!({ "jsonrpc": "2.0", "id": id, "method": "ping" }));
    assert_eq!(client.wait_for_response(&id)["error"]["code"], -32600);
    assert_eq!(env.read_received_messages("notifications/cancelled").len(), 1);
}
