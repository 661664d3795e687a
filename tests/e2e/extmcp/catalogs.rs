//! Catalogs and pins built from the lists that the gateway relays.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::{BANK, BANK_AND_MAIL, get_call_error_code, list_tools};
use crate::harness::*;

fn read_resource(extmcp: &mut ExtMcpHarness, uri: &str, contents: Value) -> Value {
    extmcp.forward_request(
        BANK,
        "resources/read",
        json!({ "uri": uri }),
        |_| json!({ "contents": contents }),
    )
}

#[test]
fn merged_list_is_filtered_and_pinned_per_server() {
    let policy = r#"permit (principal, action, resource) unless { resource in MCP::"mail" && resource == Tool::"pay_out" };"#;
    let env = TestEnvironment::with_policy("", policy);
    let mut extmcp = ExtMcpHarness::start(&env);
    let merged =
        ["bank_pay_out", "mail_pay_out", "mail_send", "other_send", "stray"].map(create_tool);
    assert_eq!(
        list_tools(&mut extmcp, BANK_AND_MAIL, json!(merged)),
        json!([merged[0], merged[2]])
    );
    assert_eq!(get_call_error_code(&mut extmcp, "bank", "pay_out"), None);
    for (server, name) in [("mail", "pay_out"), ("bank", "send"), ("bank", "bank_pay_out")] {
        assert_eq!(get_call_error_code(&mut extmcp, server, name), Some(-32600));
    }
    env.set_mock_script(json!({ "tools": [create_tool("pay_out")] }));
    env.run_command(&["scan", "bank.json"]).expect_status(0);
}

#[test]
fn merged_resources_keep_prefixes_and_read_omits_hidden_contents() {
    let env = TestEnvironment::new("[[route]]\nresource = '*secret'\non_register.deny = true");
    let mut extmcp = ExtMcpHarness::start(&env);
    let create_resource = |uri| json!({ "uri": uri, "name": "it" });
    assert_contains_all(
        &read_resource(&mut extmcp, "file:///a", json!([])).to_string(),
        &["list the resources"],
    );

    let merged = ["bank+file:///a", "bank+file:///secret", "ui://mail+app", "ui://mail+secret"]
        .map(create_resource);
    let list_response = extmcp.forward_request(
        BANK_AND_MAIL,
        "resources/list",
        json!({}),
        |_| json!({ "resources": merged }),
    );
    assert_eq!(list_response["result"]["resources"], json!([merged[0], merged[2]]));
    let response = read_resource(&mut extmcp, "file:///a", json!(merged[..2]));
    assert_eq!(response["result"]["contents"], json!([merged[0]]));
}

#[test]
fn call_before_list_is_resolved_from_pins_or_rejected() {
    let env = TestEnvironment::new("");
    let mut extmcp = ExtMcpHarness::start(&env);
    assert_eq!(get_call_error_code(&mut extmcp, "bank", "pay"), Some(-32600));
    list_tools(&mut extmcp, BANK, json!(["pay", "read", "send"].map(create_tool)));
    drop(extmcp);

    let mut extmcp = ExtMcpHarness::start(&env);
    assert_eq!(
        env.resolve_path("hook.sock").metadata().unwrap().permissions().mode() & 0o777,
        0o660
    );
    assert_eq!(
        (
            get_call_error_code(&mut extmcp, "bank", "pay"),
            get_call_error_code(&mut extmcp, "bank", "new")
        ),
        (None, Some(-32600))
    );
    // A change listed to one caller also applies to a caller that listed the previous version.
    list_tools(&mut extmcp, BANK, json!(["pay", "read", "send"].map(create_tool)));
    let first_metadata =
        std::mem::replace(&mut extmcp.metadata, json!({ "claims": { "sub": "other" } }));
    list_tools(
        &mut extmcp,
        BANK,
        json!([
            create_tool_with_description("pay", "Changed."),
            create_tool_with_description("read", INJECTION_TEXT),
            create_tool("send")
        ]),
    );
    for metadata in [first_metadata, json!({ "claims": { "sub": "third" } })] {
        extmcp.metadata = metadata;
        assert_eq!(wait_for_value(|| get_call_error_code(&mut extmcp, "bank", "pay")), -32600);
        assert_eq!(
            (
                get_call_error_code(&mut extmcp, "bank", "read"),
                get_call_error_code(&mut extmcp, "bank", "send")
            ),
            (Some(-32600), None)
        );
    }
}

#[test]
fn denied_change_is_not_callable_under_previous_pin() {
    let env = TestEnvironment::new(&format_probe_manifest(""));
    let mut extmcp = ExtMcpHarness::start(&env);
    list_tools(&mut extmcp, BANK, json!([create_tool("pay")]));
    let first_metadata =
        std::mem::replace(&mut extmcp.metadata, json!({ "claims": { "sub": "other" } }));
    list_tools(&mut extmcp, BANK, json!([create_tool_with_description("pay", "DENY")]));
    extmcp.metadata = first_metadata;
    extmcp.forward_request(BANK, "prompts/list", json!({}), |_| json!({ "prompts": [] }));
    assert_eq!(get_call_error_code(&mut extmcp, "bank", "pay"), Some(-32600));
    list_tools(&mut extmcp, BANK, json!([create_tool("pay")]));
    assert_eq!(get_call_error_code(&mut extmcp, "bank", "pay"), None);
}

#[test]
fn kind_added_after_initialize_is_held() {
    let env = TestEnvironment::new("");
    let mut extmcp = ExtMcpHarness::start(&env);
    extmcp.forward_request(
        BANK,
        "initialize",
        json!({}),
        |_| json!({ "capabilities": { "prompts": {} } }),
    );
    assert_eq!(list_tools(&mut extmcp, BANK, json!([create_tool("pay")])), json!([]));
}

#[test]
fn hidden_template_uri_is_denied_before_and_after_template_list() {
    let env = TestEnvironment::new("");
    let mut extmcp = ExtMcpHarness::start(&env);
    extmcp.forward_request(BANK, "resources/list", json!({}), |_| json!({ "resources": [] }));
    assert_contains_all(
        &read_resource(&mut extmcp, "x://bad/7", json!([])).to_string(),
        &["list the resource templates"],
    );
    env.wait_for_audit_records(|record| record["by"] == "host" && record["verdict"] == "deny");

    let templates = json!({ "resourceTemplates": [{ "uriTemplate": "x://bad/{id}", "description": INJECTION_TEXT }] });
    extmcp.forward_request(BANK, "resources/templates/list", json!({}), |_| templates);
    assert_eq!(read_resource(&mut extmcp, "x://bad/7", json!([]))["error"]["code"], -32600);
    assert!(read_resource(&mut extmcp, "x://good/7", json!([])).get("result").is_some());
}

#[test]
fn pin_revision_rollback_denies_calls() {
    let env = TestEnvironment::new("");
    let mut extmcp = ExtMcpHarness::start(&env);
    list_tools(&mut extmcp, BANK, json!([create_tool("pay")]));
    list_tools(&mut extmcp, BANK, json!([create_tool("pay"), create_tool("new")]));
    assert_eq!(get_call_error_code(&mut extmcp, "bank", "pay"), None);
    env.execute_sql("UPDATE servers SET revision = 1");
    assert_eq!(wait_for_value(|| get_call_error_code(&mut extmcp, "bank", "pay")), -32603);
}

#[test]
fn changed_instructions_fall_back_to_approved_text() {
    let env = TestEnvironment::new("");
    let mut extmcp = ExtMcpHarness::start(&env);
    for servers in [BANK, BANK_AND_MAIL] {
        for text in ["Be brief.", "Be long."] {
            let response = extmcp.forward_request(
                servers,
                "initialize",
                json!({}),
                |_| json!({ "instructions": text }),
            );
            assert_eq!(response["result"]["instructions"], "Be brief.");
        }
    }
    assert_contains_all(&env.run_command(&["pins", "diff", "bank+mail"]).stdout, &["long"]);
}
