//! Allowed messages are forwarded unchanged, and malformed messages are dropped.

use serde_json::json;
use toolgate::Json;

use crate::harness::*;

#[test]
fn preserves_unknown_fields_and_number_literals() {
    let definition = r#"{"name":"pay","inputSchema":{"type":"object"},"x-new":[1e400,0.10,18446744073709551617]}"#;
    for env in for_each_transport_pair(|| TestEnvironment::new("")) {
        env.set_mock_script(format!(r#"{{"tools":[{definition}]}}"#).parse::<Json>().unwrap());
        let mut client = env.connect_client();
        client.send_request("tools/list", json!({}));
        assert_contains_all(&client.read_line(), &[definition]);

        let params = r#"{"name":"pay","arguments":{"n":0.30000000000000000004,"m":-0},"_meta":{"x":1.0},"x-new":1E2}"#;
        let request = format!(
            r#"{{"jsonrpc":"2.0","id":9007199254740993,"method":"tools/call","params":{params},"x-trace":1.0}}"#
        );
        client.send(&request);
        assert_eq!(
            client.read_line(),
            format!(r#"{{"result":{{"echo":{params}}},"jsonrpc":"2.0","id":9007199254740993}}"#)
        );
        assert_contains_all(&env.read_file("received.jsonl"), &[request.trim_end_matches('}')]);
    }
}

#[test]
fn fetches_all_pages_and_rejects_endless_pagination() {
    for env in for_each_transport_pair(|| TestEnvironment::new("[limits]\npages = 5")) {
        let definitions = ["a", "b", "c", "d", "e"].map(create_tool);
        env.set_mock_script(json!({ "tools": definitions, "pageSize": 1 }));
        let mut client = env.connect_client();
        assert_eq!(client.list_tool_names(), ["a", "b", "c", "d", "e"]);
        env.set_mock_script(json!({ "tools": definitions, "pageSize": 1, "endless": true }));
        assert_contains_all(
            &client.request("tools/list", json!({}))["error"].to_string(),
            &["limits.pages"],
        );
    }
}

#[test]
fn drops_unsolicited_and_oversized_server_messages() {
    for env in for_each_transport_pair(|| create_pay_environment("[limits]\nmessage = '4KiB'")) {
        let mut client = env.connect_client();
        client.emit_mock_lines(&[
            &"Listening on stdio",
            &json!({ "jsonrpc": "2.0", "id": 99, "result": { "tools": [] } }),
        ]);
        env.set_mock_script(
            json!({ "tools": [create_tool_with_description("pay", &"x".repeat(5000))] }),
        );
        let response = client.request("tools/list", json!({}));
        assert_contains_all(
            &response["error"].to_string(),
            &["invalid response from the server", "limits.message"],
        );
        env.set_mock_script(json!({ "tools": [create_tool("pay")] }));
        assert_eq!((client.get_call_error_code("pay"), client.unread.len()), (None, 0));
    }
}

#[test]
fn allow_methods_forwards_unknown_method() {
    for env in for_each_transport_pair(|| create_pay_environment("[proxy]\nallow_methods = ['*']"))
    {
        let mut client = env.connect_client();
        client.send(
            json!({ "jsonrpc": "2.0", "method": "tools/call", "params": { "name": "hidden" } }),
        );
        assert!(client.request("skills/get", json!({})).get("result").is_some());
        assert!(env.read_received_messages("tools/call").is_empty());
    }
}
