//! Monitor mode records the decisions that enforcement would make, and changes no message.

use serde_json::{Value, json};

use crate::harness::*;

const POLICY: &str = r#"permit (principal, action, resource);
@id("no-admin") forbid (principal, action, resource == Tool::"admin");
@id("ask") forbid (principal, action, resource == Tool::"wire") unless { context.approved };"#;

fn create_script() -> Value {
    let tools = [
        create_tool("pay"),
        create_tool("admin"),
        create_tool("wire"),
        create_tool_with_description("bad", "DENY"),
        create_tool_with_description("odd", "EDIT"),
    ];
    json!({ "tools": tools, "instructions": "DENY" })
}

/// Returns one sorted line for each call decision that `audit --would` reports.
fn read_monitored_decisions(env: &TestEnvironment) -> Vec<String> {
    let report = env
        .run_command(&["audit", "--would", "--phase", "call", "--format", "json"])
        .expect_status(1)
        .parse_json();
    let format_row =
        |row: &Value| ["would", "name", "grounds"].map(|key| row[key].as_str().unwrap()).join(" ");
    let mut lines: Vec<_> = report["would"].as_array().unwrap().iter().map(format_row).collect();
    lines.sort();
    lines
}

#[test]
fn policy_and_plugin_are_monitored_independently() {
    let env = TestEnvironment::with_policy(&format_probe_manifest("mode = 'monitor'"), POLICY);
    let mut client = env.set_mock_script(create_script()).connect_client();
    assert_eq!(client.list_tool_names(), ["pay", "wire", "bad", "odd"]);
    assert_eq!(
        [client.get_call_error_code("admin"), client.get_call_error_code("bad")],
        [Some(-32602), None]
    );
    assert!(client.call_tool("pay", json!({ "note": "DENY" })).get("result").is_some());
    client.close();
    assert_eq!(read_monitored_decisions(&env), ["deny bad probe/bad", "deny pay probe/bad"]);

    let env = TestEnvironment::with_policy(&format_probe_manifest("grants = ['modify']"), POLICY);
    env.write_file("toolgate.toml", env.read_file("toolgate.toml") + "\nmode = 'monitor'");
    let mut client = env.set_mock_script(create_script()).connect_client();
    assert_eq!(client.list_tool_names(), ["pay", "admin", "wire", "odd"]);
    assert_eq!(
        ["admin", "wire", "bad"].map(|name| client.get_call_error_code(name)),
        [None, None, Some(-32602)]
    );
    client.close();
    assert_eq!(read_monitored_decisions(&env), ["approval wire ask", "deny admin no-admin"]);
}

#[test]
fn global_monitor_mode_forwards_messages_unchanged() {
    let create_environment = || {
        TestEnvironment::with_policy(
            &format!("mode = 'monitor'\n{}", format_probe_manifest("grants = ['modify']")),
            POLICY,
        )
    };
    let assert_unchanged =
        |env: &TestEnvironment, request: &mut dyn FnMut(&str, Value) -> Value| {
            let mut script = create_script();
            env.set_mock_script(script.clone());
            assert_eq!(request("initialize", json!({}))["result"]["instructions"], "DENY");
            assert_eq!(request("tools/list", json!({}))["result"]["tools"], script["tools"]);
            script["tools"][0] = create_tool_with_description("pay", "Pays twice.");
            env.set_mock_script(script.clone());
            assert_eq!(request("tools/list", json!({}))["result"]["tools"], script["tools"]);
            for (name, note) in
                [("pay", ""), ("admin", ""), ("wire", ""), ("bad", ""), ("odd", "EDIT")]
            {
                let params = json!({ "name": name, "arguments": { "note": note } });
                assert_eq!(
                    request("tools/call", params.clone())["result"],
                    json!({ "echo": params })
                );
            }
            env.wait_for_audit_records(|record| {
                record["phase"] == "reply" && record["name"] == "odd"
            });
            assert_eq!(
                read_monitored_decisions(env),
                [
                    "approval wire ask",
                    "deny admin no-admin",
                    "deny bad probe/bad",
                    "hold pay toolgate/changed",
                    "modify odd "
                ]
            );
            assert_contains_all(
                &env.run_command(&["approvals", "list"]).stdout,
                &["No pending approvals"],
            );
            let summary =
                env.run_command(&["audit", "--would", "--verdict", "hold"]).expect_status(1).stdout;
            assert_contains_all(&summary, &["Enforcing would change", "would hold"]);
        };

    let proxy_env = create_environment();
    let extmcp_env = create_environment();
    let mut client = proxy_env.set_mock_script(create_script()).start_client();
    assert_unchanged(&proxy_env, &mut |method, params| client.request(method, params));
    let mut server = extmcp_env.set_mock_script(create_script()).connect_to_mock();
    let mut extmcp = ExtMcpHarness::start(&extmcp_env);
    assert_unchanged(&extmcp_env, &mut |method, params| {
        extmcp.forward_request(&["bank"], method, params, |params| {
            server.request(method, params)["result"].take()
        })
    });
}
