//! `toolgate explain`.

use serde_json::json;

use crate::harness::*;

#[test]
fn names_deciding_plugin_pin_or_policy() {
    let policy = r#"@id("everyone") permit (principal, action, resource);
        @id("cap") @reason("too much")
        forbid (principal, action, resource == Tool::"pay") when { context.args.amount.greaterThan(decimal("5.0")) };
        forbid (principal, action, resource == Tool::"ship") unless { context.approved };"#;
    let env = TestEnvironment::with_policy("", policy);
    let mut definitions = vec![
        create_tool("pay"),
        create_tool("ship"),
        create_tool_with_description("bad", INJECTION_TEXT),
    ];
    env.set_mock_script(json!({ "tools": definitions })).connect_client().list_tool_names();
    definitions.push(create_tool("added"));
    env.set_mock_script(json!({ "tools": definitions }));

    for (name, arguments, is_listed, decision, source, expected_reason) in [
        ("pay", r#"{"amount":5}"#, true, "allow", "policy", "everyone"),
        ("pay", r#"{"amount":6}"#, true, "deny", "policy", "too much"),
        ("pay", "{}", true, "deny", "policy", "does not have the attribute `amount`"),
        ("ship", "{}", true, "approval", "policy", "policy.cedar:4"),
        ("bad", "{}", false, "deny", "plugin", "injection-scan/"),
        ("added", "{}", false, "deny", "pin", "toolgate/unapproved"),
        ("absent", "{}", false, "deny", "host", "does not list the capability"),
    ] {
        let command =
            ["explain", "--catalog", "bank.json", "--tool", name, "--arguments", arguments];
        let text = env.run_command(&command).expect_status(i32::from(decision != "allow")).stdout;
        assert_contains_all(&text, &[source, expected_reason]);
        let report = env.run_command(&[&command[..], &["--format", "json"]].concat()).parse_json();
        let summary = json!([report["listed"], report["decision"], report["by"]]);
        assert_eq!(summary, json!([is_listed, decision, source]));
        assert_contains_all(&report.to_string(), &[expected_reason]);
    }
    assert_contains_all(&env.run_command(&["approvals", "list"]).stdout, &["No pending approvals"]);
    env.run_command(&["pins", "diff", "bank", "added"]).expect_status(0);
}
