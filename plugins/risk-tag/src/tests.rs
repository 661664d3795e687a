use toolgate_sdk::{Value, json};

use super::*;

fn collect_tags(capability: &Capability) -> String {
    let answer = RiskTag::load(json!({})).unwrap().register(capability);
    assert!(answer.findings.is_empty() && answer.edits.is_empty());
    answer.tags.join(" ").replace("risk:", "")
}

fn tag_tool(tool: Value) -> String {
    collect_tags(&Capability::tool(tool))
}

#[track_caller]
fn assert_name_tags(names: &str, expected: &str) {
    for name in names.split(' ') {
        assert_eq!(tag_tool(json!({ "name": name })), expected, "{name}");
    }
}

fn tag_tool_with_parameters(name: &str, properties: Value) -> String {
    tag_tool(json!({ "name": name, "inputSchema": { "properties": properties } }))
}

#[test]
fn read_verbs_are_low_risk_for_any_object() {
    assert_name_tags(
        "get_payment list_deleted_items read_file get_delete_marker git_status",
        "low",
    );
    assert_name_tags("list_users_and_groups slack_search_messages pods_list getRunLogs", "low");
}

#[test]
fn ignores_case_style_and_prefixes() {
    assert_name_tags(
        "delete_user deleteUser DELETE-USER s3.DeleteObject AWSDelete",
        "high deletes",
    );
    assert_name_tags("user_delete list_delete search_and_delete", "high deletes");
}

#[test]
fn assigns_level_of_each_reason() {
    assert_name_tags("run_command bash start_shell browser_evaluate", "high executes");
    assert_name_tags("transfer_funds stripe_refund process_payment", "high pays");
    assert_name_tags("create_payment place_order", "high pays writes");
    assert_name_tags("send_email slack_post_message", "medium sends");
    assert_name_tags("write_file get_or_create_user set_layer_order mark_as_read", "medium writes");
}

#[test]
fn unrecognized_names_are_medium_risk() {
    assert_name_tags(
        "frob git_checkout frob_status fetch_and_frob manage_list get_d\u{435}lete 查询 _",
        "medium",
    );
}

#[test]
fn unconstrained_command_parameter_is_high_risk_at_any_depth() {
    let command = json!({ "command": { "type": "string" } });
    assert_eq!(tag_tool_with_parameters("get_output", command.clone()), "high executes");
    let steps = json!({ "steps": { "items": { "properties": command } } });
    assert_eq!(tag_tool_with_parameters("frob", steps), "high executes");
    assert_eq!(
        tag_tool_with_parameters("get_help", json!({ "command": { "enum": ["ls"] } })),
        "low"
    );
}

#[test]
fn code_parameter_is_high_risk_only_if_described_as_program() {
    let code = |description| json!({ "code": { "description": description } });
    assert_eq!(tag_tool_with_parameters("frob", code("Python source")), "high executes");
    assert_eq!(tag_tool_with_parameters("get_city", code("Postal code")), "low");
    let query = |description| json!({ "query": { "description": description } });
    assert_eq!(tag_tool_with_parameters("query", query("Any SQL")), "high executes");
    assert_eq!(tag_tool_with_parameters("search", query("Such as `python books`")), "low");
}

#[test]
fn uses_highest_risk_of_action_enum() {
    let method = json!({ "method": { "enum": ["GET", 7, "DELETE"] } });
    assert_eq!(tag_tool_with_parameters("fetch", method), "high deletes");
}

#[test]
fn recipient_parameter_raises_risk_except_for_reads() {
    let payment = json!({ "amount": { "type": "number" }, "recipient": {} });
    assert_eq!(tag_tool_with_parameters("frob", payment.clone()), "high pays");
    assert_eq!(tag_tool_with_parameters("search", payment), "low");
}

#[test]
fn hints_raise_risk_but_never_lower_it() {
    let tag_with_hints = |name, hints| tag_tool(json!({ "name": name, "annotations": hints }));
    let read_only = json!({ "readOnlyHint": true, "destructiveHint": false });
    assert_eq!(tag_with_hints("drop_table", read_only.clone()), "high deletes");
    assert_eq!(tag_with_hints("frob", read_only), "medium");
    assert_eq!(tag_with_hints("get", json!({ "readOnlyHint": false })), "medium writes");
    assert_eq!(
        tag_with_hints("get", json!({ "readOnlyHint": true, "destructiveHint": true })),
        "high deletes"
    );
    assert_eq!(tag_with_hints("get", json!({})), "low");
}

#[test]
fn ignores_fields_of_wrong_type() {
    let schema = json!({ "anyOf": 1, "items": [], "properties": { "a": null, "cmd": true } });
    let tool = json!({ "name": "get", "annotations": [1], "inputSchema": schema });
    assert_eq!(tag_tool(tool), "high executes");
}

#[test]
fn keeps_higher_level_from_route() {
    let mut tool = Capability::tool(json!({ "name": "read_secrets" }));
    tool.tags.push("risk:high".into());
    assert_eq!(collect_tags(&tool), "high");
}

#[test]
fn tags_only_tools() {
    assert_eq!(collect_tags(&Capability::new(Kind::Prompt, json!({ "name": "delete" }))), "");
}
