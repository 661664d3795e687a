//! Fuzzes JSON-RPC messages from a client, and lines and SSE events from a server.

use serde_json::{Value, json};
use toolgate::{Json, JsonObject};

use super::{JSON_FRAGMENTS, Mutator, scale_iteration_count};
use crate::harness::*;

#[rustfmt::skip]
const MEMBER_FRAGMENTS: &[&str] = &[
    r#""name":"secret","#, r#""name":"pay","#, r#""Name":"secret","#, r#""n\u0061me":"secret","#,
    r#""method":"tools/call","#, r#""method":"ping","#, r#""params":{"name":"secret"},"#,
    r#""id":7,"#, r#""result":{},"#, r#""error":null,"#,
];
const SSE_FRAGMENTS: &[&str] =
    &["\n\n", "\r\r", "\ndata:", "\n\ndata: ", "\nevent: x\n", "\n:", "\nretry: 0"];

fn create_environment() -> TestEnvironment {
    let env = TestEnvironment::new("[[route]]\ntool = 'secret'\non_register = { deny = true }");
    env.set_mock_script(json!({ "tools": [create_tool("pay"), create_tool("secret")] }));
    env
}

/// Sends a request, and returns its response and the messages that preceded the response.
fn send_and_collect(client: &mut Client, method: &str, params: Value) -> (Value, Vec<JsonObject>) {
    client.send(json!({ "jsonrpc": "2.0", "id": "awaited", "method": method, "params": params }));
    let mut preceding = Vec::new();
    loop {
        let line = client.read_line();
        let message = line.parse::<Json>().unwrap().members(&[]).unwrap();
        if message.get("id") == Some(&Json::string("awaited")) {
            return (line.parse().unwrap(), preceding);
        }
        preceding.push(message);
    }
}

/// Returns every value that a case-insensitive server could read as the member `key`.
fn find_members_ignoring_case<'a>(
    object: &'a Value,
    key: &'a str,
) -> impl Iterator<Item = &'a Value> {
    let members = object.as_object().into_iter().flatten();
    members
        .filter(|(member_key, _)| member_key.to_uppercase() == key.to_uppercase())
        .map(|(_, value)| value)
}

#[test]
fn mutated_client_message_cannot_call_hidden_tool() {
    let seeds = [
        r#"{"jsonrpc":"2.0","id":11,"method":"tools/call","params":{"name":"secret","arguments":{}}}"#,
        r#"{"params":{"arguments":{"a":[1]},"name":"pay"},"method":"tools/call","id":"b","jsonrpc":"2.0"}"#,
        r#"{"jsonrpc":"2.0","id":13,"method":"ping","params":{"name":"secret","_meta":{}}}"#,
        r#"{"jsonrpc":"2.0","method":"notifications/progress","params":{"name":"secret"}}"#,
        r#"{"jsonrpc":"2.0","id":15,"result":{"name":"secret"}}"#,
    ];
    let mut mutator = Mutator::new(&seeds, &[JSON_FRAGMENTS, MEMBER_FRAGMENTS, MEMBER_FRAGMENTS]);
    for _ in 0..scale_iteration_count(1) {
        let env = create_environment();
        let mut client = env.connect_client();
        client.list_tool_names();
        for index in 0..2000 {
            // A duplicate id would be rejected before the mutation is exercised.
            client.send(
                mutator.generate_input().replace(r#""id":"b""#, &format!(r#""id":"b{index}""#)),
            );
        }
        let (response, _) = send_and_collect(&mut client, "tools/call", json!({ "name": "pay" }));
        assert!(response.get("result").is_some(), "{response}");
        let received = env.read_file("received.jsonl");
        for message in received.lines().filter_map(|line| line.parse::<Value>().ok()) {
            let is_call =
                find_members_ignoring_case(&message, "method").any(|method| method == "tools/call");
            let mut names = find_members_ignoring_case(&message, "params")
                .flat_map(|params| find_members_ignoring_case(params, "name"));
            assert!(!is_call || names.all(|name| name == "pay"), "{message}");
        }
        assert!(
            env.read_received_messages("tools/call").len() > 50,
            "at most 50 calls survived mutation"
        );
    }
}

#[test]
fn mutated_server_message_cannot_list_hidden_tool() {
    let tools = json!({ "tools": [create_tool("secret")] });
    let seeds = [
        json!({ "jsonrpc": "2.0", "id": "unsolicited", "result": tools }),
        json!({ "jsonrpc": "2.0", "method": "notifications/message", "params": { "data": 1 } }),
        json!({ "jsonrpc": "2.0", "method": "notifications/progress", "params": tools }),
    ];
    let mut mutator =
        Mutator::new(&seeds, &[JSON_FRAGMENTS, MEMBER_FRAGMENTS, SSE_FRAGMENTS, SSE_FRAGMENTS]);
    for server_transport in [Transport::Stdio, Transport::Http] {
        let env = create_environment().with_transports(Transport::Stdio, server_transport);
        let mut client = env.connect_client();
        let mut forwarded_count = 0;
        for _ in 0..scale_iteration_count(40) {
            let emit = Vec::from_iter((0..25).map(|_| mutator.generate_input()));
            let params = json!({ "_meta": { "mock": { "emit": emit } } });
            let (list, preceding) = send_and_collect(&mut client, "tools/list", params);
            assert_eq!(
                list["result"]["tools"],
                json!([create_tool("pay")]),
                "{list} after {emit:?}"
            );
            let is_notification = |message: &JsonObject| {
                message.get("method").is_some() && message.get("result").is_none()
            };
            assert!(preceding.iter().all(is_notification), "{emit:?}");
            forwarded_count += preceding.len();
        }
        assert!(forwarded_count > 50, "only {forwarded_count} messages survived mutation");
    }
}
