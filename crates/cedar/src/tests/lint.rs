use super::*;
use crate::LintContext;

#[track_caller]
fn assert_load_fails(policy: &str, expected: &str) {
    let error = CedarAdmission::load(&create_config(policy)).err().expect(policy).to_string();
    assert!(error.contains(expected), "{error}");
}

#[test]
fn forbid_with_impossible_scope_fails_load() {
    for (scope, expected) in [
        (r#"principal, action == Action::"call_tol", resource"#, "`call_tool`?"),
        (
            r#"principal, action in [Action::"call_tool", Action::"get_promt"], resource"#,
            "`get_prompt`?",
        ),
        (r#"principal, action == Action::"list_tools", resource"#, "no request has its action"),
        (r#"principal in Group::"temps", action, resource"#, "no entity has the type `Group`"),
        (r#"principal == THVGroup::"temps", action, resource"#, "always a `Client`"),
        (r#"principal in MCP::"bank", action, resource"#, "always a `Client`"),
        (r#"principal, action, resource == MCP::"bank""#, "resource constraint"),
        (r#"principal, action, resource is Tools"#, "resource constraint"),
        (
            r#"principal, action == Action::"get_prompt", resource in Backend::"bank""#,
            "resource constraint",
        ),
        (r#"principal, action == Action::"get_prompt", resource == Tool::"pay""#, "the action for"),
    ] {
        assert_load_fails(&format!("forbid ({scope});"), expected);
        let permit = load_policy(&format!("permit ({scope});"));
        assert!(!permit.lint(&LintContext::default()).is_empty(), "{scope}");
    }
}

#[test]
fn forbid_with_impossible_condition_fails_load() {
    for (condition, expected) in [
        ("resource has distructiveHint", "`destructiveHint`?"),
        ("resource has hints.readonly", "`read_only`?"),
        ("context has arguments.amount", "`context.arguments` never exists"),
        ("principal has claimset_scp", "`multi_valued_claims`"),
        ("resource is Tools", "`Tool`?"),
        (r#"principal == "ana""#, "false for every request"),
        (r#"principal == THVGroup::"temps""#, "false for every request"),
        (r#"context.approved == "true""#, "false for every request"),
        (r#"resource.feature == "tools""#, "false for every request"),
        (r#"action == Action::"read_tool""#, "false for every request"),
        (r#"principal.thv_claim_source == "upstream:idp""#, "false for every request"),
        ("resource is Tool && resource has uri", "false for every request"),
    ] {
        assert_load_fails(&format_forbid(condition), expected);
    }
}

#[test]
fn forbid_that_can_match_loads() {
    for condition in [
        "resource has uri",
        r#"!(principal in THVGroup::"staff")"#,
        r#"action in [Action::"get_prompt", Action::"list_prompts"]"#,
        r#"resource.operation == "get" && resource in MCP::"bank""#,
        r#"context has thv_scopes && context.thv_scopes.contains("read")"#,
    ] {
        let warnings = load_policy(&format_forbid(condition)).lint(&LintContext::default());
        assert!(warnings.is_empty(), "{condition}: {warnings:?}");
    }
}

#[test]
fn catalog_lint_reports_unknown_server_and_tag() {
    let tool = create_tool(json!({}));
    let context = LintContext {
        route_tags: &["routed"],
        plugin_tags: &["risk:high"],
        has_other_plugin_tags: false,
        server_names: &["bank"],
        catalog: Some(&[&tool]),
    };
    let with_custom_plugin = LintContext { has_other_plugin_tags: true, ..context };
    for (condition, context, warning_count) in [
        (r#"resource in [MCP::"bank", Backend::"bank"]"#, context, 0),
        (r#"resource in [MCP::"bnak", Backend::"bnak"]"#, context, 2),
        (r#"resource in MCP::"bnak""#, LintContext::default(), 0),
        (r#"resource.tags.containsAny(["risk:high", "routed"])"#, context, 0),
        (r#"resource.tags.containsAny(["risk:hihg", "custom"])"#, context, 2),
        (r#"resource.tags.contains("custom")"#, with_custom_plugin, 0),
        (r#"resource.tags.contains("risk:hihg")"#, with_custom_plugin, 1),
    ] {
        let warnings = load_policy(&format_forbid(condition)).lint(&context);
        assert_eq!(warnings.len(), warning_count, "{condition}: {warnings:?}");
    }
}

#[test]
fn catalog_lint_checks_arguments_against_schema() {
    let schema =
        json!({ "properties": { "amount": { "type": "integer" } }, "required": ["amount"] });
    let tool = create_tool(json!({ "inputSchema": schema }));
    let context = LintContext { catalog: Some(&[&tool]), ..Default::default() };
    for (condition, expected) in [
        ("context has arg_amuont", "declares an argument `amuont`"),
        (r#"context.args.amount like "5*""#, "is of type number"),
    ] {
        let warnings = load_policy(&format_forbid(condition)).lint(&context);
        std::assert_matches!(&warnings[..], [warning] if warning.message().contains(expected));
    }
}
