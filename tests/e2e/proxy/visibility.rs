//! A hidden capability is not reachable through any method, whether or not it was listed first.

use serde_json::json;

use crate::harness::*;

const POLICY: &str = r#"permit (principal, action, resource);
forbid (principal, action, resource) when { resource.name like "*secret*" };"#;

fn create_environment() -> TestEnvironment {
    let env = TestEnvironment::with_policy("", POLICY);
    env.set_mock_script(json!({
        "instructions": INJECTION_TEXT,
        "tools": [create_tool("open"), create_tool("secret"), create_tool_with_description("bad\u{1b}[2J", INJECTION_TEXT)],
        "prompts": [{ "name": "open" }, { "name": "secret" }],
        "resources": [{ "uri": "x://open" }, { "uri": "x://secret" }],
        "resourceTemplates": [{ "uriTemplate": "x://open/{id}" }, { "uriTemplate": "x://secret/{id}" }],
    }));
    env
}

#[test]
fn hidden_tool_gets_same_error_as_unknown_tool() {
    for env in for_each_transport_pair(create_environment) {
        let mut client = env.connect_client();
        for name in ["secret", "absent"] {
            let expected = json!({ "code": -32602, "message": format!("Unknown tool: {name}") });
            assert_eq!(client.call_tool(name, json!({}))["error"], expected);
        }
        assert_eq!(client.get_call_error_code("bad\u{1b}[2J"), Some(-32602));
        assert!(env.read_received_messages("tools/call").is_empty());
        assert_eq!(client.get_call_error_code("open"), None);
    }
}

#[test]
fn every_method_requires_visible_capability() {
    for env in for_each_transport_pair(create_environment) {
        let mut client = env.connect_client();
        for (name, is_allowed) in [("secret", false), ("open", true)] {
            for (method, params, code) in [
                ("prompts/get", json!({ "name": name }), -32602),
                ("resources/read", json!({ "uri": format!("x://{name}") }), -32002),
                ("resources/read", json!({ "uri": format!("x://{name}/7") }), -32002),
                ("resources/subscribe", json!({ "uri": format!("x://{name}") }), -32002),
                (
                    "completion/complete",
                    json!({ "ref": { "type": "ref/prompt", "name": name } }),
                    -32602,
                ),
                (
                    "completion/complete",
                    json!({ "ref": { "type": "ref/resource", "uri": format!("x://{name}/{{id}}") } }),
                    -32002,
                ),
            ] {
                let error = client.request(method, params)["error"]["code"].as_i64();
                assert_eq!(error, (!is_allowed).then_some(code), "{method} of {name}");
            }
        }
        client.request(
            "subscriptions/listen",
            json!({ "notifications": { "resourceSubscriptions": ["x://secret", "x://open"] } }),
        );
        assert!(!env.read_file("received.jsonl").contains("secret"));

        let create_update_notification = |uri| json!({ "jsonrpc": "2.0", "method": "notifications/resources/updated", "params": { "uri": uri } });
        client.emit_mock_lines(&[
            &create_update_notification("x://secret"),
            &create_update_notification("x://open"),
        ]);
        assert_eq!(
            client.wait_for_method("notifications/resources/updated"),
            create_update_notification("x://open")
        );
    }
}

#[test]
fn lists_and_instructions_are_filtered_and_reason_is_logged_once() {
    for env in for_each_transport_pair(create_environment) {
        let mut client = env.start_client();
        assert_eq!(client.initialize(json!({})).get("instructions"), None);
        for method in [
            "tools/list",
            "tools/list",
            "prompts/list",
            "resources/list",
            "resources/templates/list",
        ] {
            let list = client.request(method, json!({}))["result"].to_string();
            assert!(
                list.contains("open") && !list.contains("secret") && !list.contains("Ignore"),
                "{list}"
            );
        }
        client.close();
        let stderr = env.read_file("stderr.txt");
        assert_contains_all(
            &stderr,
            &["hid instructions: injection-scan/", r"hid tool `bad\u{1b}[2J`: injection-scan/"],
        );
        assert_eq!(
            stderr.matches("hid tool `secret`: a policy forbids it (policy.cedar:2)").count(),
            1
        );
    }
}

#[test]
fn after_hooks_apply_to_direct_and_task_results() {
    for env in for_each_transport_pair(|| {
        TestEnvironment::new(
            "[[plugin]]\nsource = 'probe.wasm'\nsettings.after = [{ when = 'LEAK', deny = 'leak' }]",
        )
    }) {
        env.set_mock_script(json!({ "tools": [create_tool("job")] }));
        let mut client = env.connect_client();
        let create_result_meta = |result| json!({ "mock": { "result": result } });
        let leak = json!({ "content": [{ "type": "text", "text": "LEAK" }] });
        assert_eq!(
            client.request(
                "tools/call",
                json!({ "name": "job", "_meta": create_result_meta(&leak) })
            )["error"]["code"],
            403
        );

        let task = json!({ "task": { "taskId": "t1" } });
        let finished_task = json!({ "taskId": "t1", "result": leak });
        client.request(
            "tools/call",
            json!({ "name": "job", "task": {}, "_meta": create_result_meta(&task) }),
        );
        for (method, id, result, code) in [
            ("tasks/result", "t1", &leak, Some(403)),
            ("tasks/get", "t1", &finished_task, Some(403)),
            ("tasks/result", "t1", &task, None),
            ("tasks/result", "t2", &task, Some(-32602)),
        ] {
            let response = client
                .request(method, json!({ "taskId": id, "_meta": create_result_meta(result) }));
            assert_eq!(response["error"]["code"].as_i64(), code, "{method} of {id}");
        }
    }
}
