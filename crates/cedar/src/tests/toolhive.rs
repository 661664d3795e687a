use toolgate_core::Effect::{Allow, Deny};

use super::*;

fn load_policies(policies: &[&str]) -> CedarAdmission {
    load_toolhive_file(json!({ "policies": policies })).unwrap()
}

#[test]
fn token_attributes_describe_presented_token() {
    let admission = load_policies(&[r#"permit (principal, action, resource) when {
        principal.thv_claim_source == "request" && context.thv_client_id == "kiosk"
        && principal.thv_scopes == ["read", "write"]
    };"#]);
    for (claims, expected) in [
        (json!({ "client_id": "kiosk", "scope": "write  read", "scp": ["other"] }), Allow),
        (json!({ "client_id": "kiosk", "scp": ["read", "write"] }), Allow),
        (json!({ "client_id": "kiosk", "scp": "read write" }), Allow),
        (json!({ "thv_client_id": "kiosk", "scope": "read write" }), Deny),
    ] {
        assert_eq!(decide_for_claims(&admission, claims.clone()), expected, "{claims}");
    }
}

#[test]
fn forbid_on_principal_client_id_denies_that_client() {
    let forbid_kiosk = r#"forbid (principal, action, resource)
        when { principal has thv_client_id && principal.thv_client_id == "kiosk" };"#;
    let admission = load_policies(&[PERMIT_ALL, forbid_kiosk]);
    for (client_id, expected) in [("kiosk", Deny), ("desktop", Allow)] {
        let claims = json!({ "client_id": client_id });
        assert_eq!(decide_for_claims(&admission, claims), expected, "{client_id}");
    }
}

#[test]
fn backend_is_parent_of_tools_only() {
    let admission = load_policies(&[r#"permit (principal, action, resource in Backend::"bank");"#]);
    for (kind, expected) in [(Kind::Tool, Allow), (Kind::Prompt, Deny)] {
        assert_eq!(
            decide_call(&admission, &create_capability(kind, json!({})), "{}").effect(),
            expected
        );
    }
}

#[test]
fn read_tool_controls_listing_and_allows_no_call() {
    let permit_read = r#"permit (principal, action == Action::"read_tool", resource) when { resource.operation == "read" };"#;
    let forbid_read = r#"forbid (principal, action == Action::"read_tool", resource);"#;
    let forbid_call = r#"forbid (principal, action == Action::"call_tool", resource);"#;
    let failing_permit = "permit (principal, action, resource) when { principal.claim_missing };";
    for (policies, expected_visibility, expected_call) in [
        (&[permit_read][..], Allow, Deny),
        (&[permit_read, failing_permit], Allow, Deny),
        (&[permit_read, PERMIT_ALL], Allow, Allow),
        (&[permit_read, forbid_call], Deny, Deny),
        (&[PERMIT_ALL, forbid_read], Deny, Deny),
    ] {
        let admission = load_policies(policies);
        let tool = create_tool(json!({}));
        let decide_visibility = || admission.filter(&Caller::named("ana"), &tool).effect();
        assert_eq!(decide_visibility(), expected_visibility, "{policies:?}");
        assert_eq!(decide_call(&admission, &tool, "{}").effect(), expected_call, "{policies:?}");
        assert_eq!(decide_visibility(), expected_visibility, "cached: {policies:?}");
    }
}

#[test]
fn undeclared_hints_have_defaults_only_in_toolhive_file() {
    let forbid = "forbid (principal, action, resource) when { resource has destructiveHint && resource.destructiveHint };";
    let toolhive = load_policies(&[PERMIT_ALL, forbid]);
    for (annotations, expected) in [
        (json!({}), Deny),
        (json!({ "readOnlyHint": true }), Allow),
        (json!({ "readOnlyHint": true, "destructiveHint": true }), Deny),
    ] {
        let tool = create_tool(json!({ "annotations": annotations }));
        assert_eq!(decide_call(&toolhive, &tool, "{}").effect(), expected, "{annotations}");
    }
    assert_eq!(
        decide_call(&toolhive, &create_capability(Kind::Prompt, json!({})), "{}").effect(),
        Allow
    );
    assert_eq!(decide_for_claims(&load_policy(&format!("{PERMIT_ALL}{forbid}")), json!({})), Allow);
}

#[test]
fn static_attribute_overrides_server_hint() {
    let policy = "permit (principal, action, resource) when { resource.readOnlyHint };";
    let entities = json!([{ "uid": "Tool::pay", "attrs": { "readOnlyHint": false } }]).to_string();
    let admission = load_toolhive_file(json!({ "policies": [policy], "entities_json": entities }));
    let tool = create_tool(json!({ "annotations": { "readOnlyHint": true } }));
    assert_eq!(decide_call(&admission.unwrap(), &tool, "{}").effect(), Deny);
}

#[test]
fn unsupported_feature_fails_load() {
    for (settings, expected) in [
        (
            json!({ "policies": [PERMIT_ALL], "primary_upstream_provider": "idp" }),
            "`primary_upstream_provider`",
        ),
        (
            json!({ "policies": [r#"permit (principal, action == Action::"subscribe_event", resource);"#] }),
            "not supported",
        ),
        (
            json!({ "policies": [r#"forbid (principal, action in [Action::"call_tool", Action::"get_skill"], resource);"#] }),
            "not supported",
        ),
        (
            json!({ "policies": ["forbid (principal, action, resource) unless { resource has openWorldHint };"] }),
            "every tool has `openWorldHint`",
        ),
    ] {
        let error = load_toolhive_file(settings).err().unwrap();
        assert!(error.message().contains(expected), "{error}");
    }
}
