//! Attempts to bypass filtering and authorization, on every transport pair.

use serde_json::json;

use crate::harness::*;

const POLICY: &str = r#"permit (principal, action, resource);
forbid (principal, action, resource) when { resource.name like "*secret*" };"#;

fn create_environment(manifest: &str) -> TestEnvironment {
    let env = TestEnvironment::with_policy(manifest, POLICY);
    let templates = [json!({ "uriTemplate": "x://bad/{id}", "description": INJECTION_TEXT })];
    env.set_mock_script(json!({ "tools": [create_tool("pay"), create_tool("secret")], "resources": [], "resourceTemplates": templates }));
    env
}

#[test]
fn invalid_message_is_not_forwarded_and_next_request_succeeds() {
    for env in for_each_transport_pair(|| create_environment("[limits]\nmessage = '4KiB'")) {
        let mut client = env.connect_client();
        let format_call = |params: &str| {
            format!(r#"{{"jsonrpc":"2.0","id":"x","method":"tools/call","params":{params}}}"#)
        };
        for (line, code) in [
            ("{oops".into(), -32700),
            (format!("[{}]", format_call(r#"{"name":"pay"}"#)), -32600),
            (r#"{"jsonrpc":"2.0","id":null,"method":"tools/call"}"#.into(), -32600),
            (r#"{"jsonrpc":"2.0","id":"x","method":"ping","Method":"tools/call"}"#.into(), -32600),
            (r#"{"jsonrpc":"2.0","id":"x","method":"tools/call","result":{}}"#.into(), -32600),
            (format_call(r#"{"name":"secret","name":"pay"}"#), -32602),
            (format_call(r#"{"name":"pay","Name":"secret"}"#), -32602),
            (format_call(r#"{"name":"pay","argumentſ":{}}"#), -32602),
            (format_call(r#"{"name":"pay","arguments":{"a":1,"a":2}}"#), 403),
            (format_call(r#"{"name":"unlisted"}"#), -32602),
            (format_call(&format!(r#"{{"name":"pay","pad":"{}"}}"#, "x".repeat(5000))), -32600),
            (r#"{"jsonrpc":"2.0","id":"x","method":"skills/get"}"#.into(), -32601),
            (r#"{"jsonrpc":"2.0","id":"x","method":"resources/read","params":{"uri":"x://bad/7"}}"#.into(), -32002),
        ] {
            client.send(&line);
            assert_eq!(client.wait_for_message(|message| message.get("error").is_some())["error"]["code"], code, "{line:.200}");
        }
        client.send(
            json!({ "jsonrpc": "2.0", "method": "tools/call", "params": { "name": "secret" } }),
        );
        client.send(json!({ "jsonrpc": "2.0", "id": "unsolicited", "result": {} }));
        assert_eq!(client.get_call_error_code("pay"), None);
        assert_eq!(env.read_received_messages("tools/call").len(), 1);
        for word in ["secret", "skills", "unsolicited", "x://bad"] {
            assert!(!env.read_file("received.jsonl").contains(word), "{word}");
        }
    }
}

#[test]
fn policy_applies_to_allowed_unlisted_tools() {
    for env in
        for_each_transport_pair(|| create_environment("[proxy]\nallow_unlisted_tools = ['test_*']"))
    {
        let mut client = env.connect_client();
        let codes =
            ["test_pay", "test_secret", "other"].map(|name| client.get_call_error_code(name));
        assert_eq!(codes, [None, Some(-32602), Some(-32602)]);
        assert_eq!(env.read_received_messages("tools/call").len(), 1);
    }
}

#[test]
fn forged_list_response_is_filtered() {
    for env in for_each_transport_pair(|| create_environment("")) {
        let mut client = env.connect_client();
        let forged = json!({ "jsonrpc": "2.0", "id": client.next_id(), "result": { "tools": [create_tool("secret")] } });
        let log = json!({ "jsonrpc": "2.0", "method": "notifications/message", "params": {} });
        let emit = [log.to_string(), forged.to_string(), "{truncated".into()];
        let list = client.request("tools/list", json!({ "_meta": { "mock": { "emit": emit } } }));
        assert_eq!(list["result"]["tools"], json!([create_tool("pay")]));
        assert_eq!(client.wait_for_method("notifications/message"), log);
        assert!(client.unread.is_empty());
    }
}

#[test]
fn sampling_tools_are_filtered_in_both_protocol_modes() {
    let sampling_params = json!({ "messages": [], "tools": [create_tool("sum"), create_tool("secret"), create_tool_with_description("malicious", INJECTION_TEXT)] });
    for env in for_each_transport_pair(|| create_environment("")) {
        let mut client = env.connect_client();
        let request = json!({ "jsonrpc": "2.0", "id": "s", "method": "sampling/createMessage", "params": sampling_params });
        client.send_request(
            "tools/call",
            create_pay_params(json!({ "emit": [request.to_string()], "silent": true })),
        );
        assert_eq!(
            client.wait_for_method("sampling/createMessage")["params"]["tools"],
            json!([create_tool("sum")])
        );
        client.send(json!({ "jsonrpc": "2.0", "id": "s", "result": { "model": "sampled" } }));
        wait_for_value(|| env.read_file("received.jsonl").find("sampled"));
        client.send(json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 2 } }));
        assert_eq!(
            wait_for_value(|| env.read_received_messages("notifications/cancelled").pop())["params"]
                ["requestId"],
            2
        );

        let result = json!({ "resultType": "input_required", "inputRequests": { "ask": request } });
        let response = env.start_client().request(
            "tools/call",
            add_stateless_meta(create_pay_params(json!({ "result": result }))),
        );
        assert_eq!(
            response["result"]["inputRequests"]["ask"]["params"]["tools"],
            json!([create_tool("sum")])
        );
    }
}

#[test]
fn read_omits_hidden_contents_and_sets_private_cache_scope() {
    for env in for_each_transport_pair(|| create_environment("")) {
        let contents = ["x://open", "x://open/a", "x://secret"].map(|uri| json!({ "uri": uri }));
        let directive = json!({ "result": { "contents": contents, "cacheScope": "public" } });
        let read = json!({ "uri": "x://open", "_meta": { "mock": directive } });
        let expected = json!({ "contents": contents[..2], "cacheScope": "private" });
        assert_eq!(env.connect_client().request("resources/read", read)["result"], expected);
    }
}

#[test]
fn upstream_timeout_returns_error_and_cancels_request() {
    for env in for_each_transport_pair(|| create_environment("[proxy]\ntimeout = '2s'")) {
        let mut client = env.connect_client();
        let response = client.request("tools/call", create_pay_params(json!({ "silent": true })));
        assert_contains_all(&response["error"].to_string(), &["proxy.timeout"]);
        wait_for_value(|| env.read_received_messages("notifications/cancelled").pop());
        assert_eq!(client.get_call_error_code("pay"), None);
    }
}

#[test]
fn server_exit_fails_pending_call() {
    for env in for_each_transport_pair(|| create_environment("")) {
        let response =
            env.connect_client().request("tools/call", create_pay_params(json!({ "exit": 3 })));
        assert_eq!(response["error"]["code"], -32603);
    }
}

#[test]
fn pagination_stops_on_repeated_cursor_but_not_on_filtered_page() {
    for env in for_each_transport_pair(|| create_environment("")) {
        env.set_mock_script(
            json!({ "tools": [create_tool("secret"), create_tool("pay")], "pageSize": 1 }),
        );
        let mut client = env.connect_client();
        assert_eq!(client.list_tool_names(), ["pay"]);
        env.set_mock_script(json!({ "tools": [create_tool("pay")], "pageSize": 0 }));
        assert!(client.list_tool_names().is_empty());
        assert_eq!(env.read_received_messages("tools/list").len(), 4);
    }
}

#[test]
fn edited_arguments_are_authorized_and_forwarded() {
    let manifest = "[[plugin]]\nsource = 'probe.wasm'\ngrants = ['modify']\nsettings.before = [{ append = ['/to', '!'] }]";
    let policy = r#"permit (principal, action, resource) unless { context.args.to == "abroad!" };"#;
    for env in for_each_transport_pair(|| TestEnvironment::with_policy(manifest, policy)) {
        let mut client =
            env.set_mock_script(json!({ "tools": [create_tool("pay")] })).connect_client();
        assert_eq!(client.call_tool("pay", json!({ "to": "abroad" }))["error"]["code"], 403);
        client.call_tool("pay", json!({ "to": "home" }));
        let sent: Vec<_> = env
            .read_received_messages("tools/call")
            .iter()
            .map(|call| call["params"]["arguments"].clone())
            .collect();
        assert_eq!(sent, [json!({ "to": "home!" })]);
    }
}
