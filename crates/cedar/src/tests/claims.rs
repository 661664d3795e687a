use toolgate_core::Effect::{Allow, Deny};

use super::*;

const FORBID_GROUP: &str = r#"permit (principal, action, resource);
    forbid (principal in THVGroup::"temps", action, resource);"#;

fn list_overage_claims() -> [Value; 5] {
    [
        json!({ "_claim_names": { "groups": "src1" }, "roles": ["staff"] }),
        json!({ "hasgroups": true }),
        json!({ "hasgroups": "true" }),
        json!({ "groups:src1": "reference" }),
        json!({ "groups": { "temps": {} } }),
    ]
}

#[test]
fn reads_group_claim_as_array_or_string() {
    let admission = load_policy(FORBID_GROUP);
    for (claims, expected) in [
        (json!({}), Allow),
        (json!({ "groups": ["staff", null] }), Allow),
        (json!({ "groups": "Domain Users" }), Allow),
        (json!({ "groups": "temps" }), Deny),
        (json!({ "groups": "staff,temps" }), Deny),
        (json!({ "groups": null, "cognito:groups": ["temps"] }), Deny),
    ] {
        assert_eq!(decide_for_claims(&admission, claims.clone()), expected, "{claims}");
    }
}

#[test]
fn word_of_string_claim_grants_nothing() {
    let admission = load_policy(r#"permit (principal in THVGroup::"admins", action, resource);"#);
    assert_eq!(decide_for_claims(&admission, json!({ "groups": "admins" })), Allow);
    assert_eq!(decide_for_claims(&admission, json!({ "groups": "former admins" })), Deny);
}

#[test]
fn policy_that_depends_on_unknown_membership_denies() {
    for policy in [
        FORBID_GROUP.into(),
        format_forbid(r#"principal in [THVGroup::"temps"]"#),
        format_forbid(r#"(principal in THVGroup::"temps") == true"#),
        r#"permit (principal, action, resource) unless { principal in THVGroup::"temps" };"#.into(),
    ] {
        let admission = load_policy(&policy);
        assert_eq!(decide_for_claims(&admission, json!({ "groups": ["staff"] })), Allow);
        for claims in list_overage_claims() {
            assert_eq!(decide_for_claims(&admission, claims.clone()), Deny, "{policy} {claims}");
            let visibility = admission.filter(&create_caller(claims), &create_tool(json!({})));
            assert_eq!(visibility.effect(), Deny);
        }
    }
}

#[test]
fn policy_that_is_independent_of_unknown_membership_allows() {
    let admission = load_policy(
        r#"permit (principal, action, resource) when { principal in THVGroup::"staff" || resource in MCP::"bank" };
        forbid (principal in THVGroup::"temps", action, resource == Tool::"other");
        forbid (principal in THVGroup::"temps", action, resource) when { context has arg_amount };"#,
    );
    for claims in list_overage_claims() {
        assert_eq!(decide_for_claims(&admission, claims), Allow);
    }
}

#[test]
fn guarded_forbid_on_omitted_claim_denies() {
    let condition = r#"principal has claim_groups && principal.claim_groups.contains("temps")"#;
    let admission = load_policy(&format_forbid(condition));
    assert_eq!(decide_for_claims(&admission, json!({})), Allow);
    assert_eq!(decide_for_claims(&admission, json!({ "hasgroups": true })), Deny);
}

#[test]
fn unknown_membership_extends_to_static_ancestors() {
    let policies = [PERMIT_ALL, r#"forbid (principal in Role::"limited", action, resource);"#];
    let entities = json!([{ "uid": "THVGroup::temps", "parents": ["Role::limited"] }]).to_string();
    let admission = load_toolhive_file(json!({ "policies": policies, "entities_json": entities }));
    assert_eq!(decide_for_claims(&admission.unwrap(), json!({ "hasgroups": true })), Deny);
}

#[test]
fn configured_group_claim_falls_back_only_in_toolhive_file() {
    let policy = r#"permit (principal in THVGroup::"admins", action, resource);"#;
    let config =
        PolicyConfig { group_claim_name: Some("realm.teams".into()), ..create_config(policy) };
    let admission = CedarAdmission::load(&config).unwrap();
    assert_eq!(decide_for_claims(&admission, json!({ "realm": { "teams": ["admins"] } })), Allow);
    assert_eq!(decide_for_claims(&admission, json!({ "groups": ["admins"] })), Deny);

    let toolhive = load_toolhive_file(json!({ "policies": [policy], "group_claim_name": "teams" }));
    assert_eq!(decide_for_claims(&toolhive.unwrap(), json!({ "groups": ["admins"] })), Allow);
}

#[test]
fn claim_number_of_any_size_is_exact() {
    let condition =
        r#"principal has claim_risk && principal.claim_risk.greaterThan(decimal("0.0"))"#;
    let admission = load_policy(&format_forbid(condition));
    for (risk, expected) in [(1e30, Deny), (1e-30, Deny), (-1e30, Allow), (0.0, Allow)] {
        assert_eq!(decide_for_claims(&admission, json!({ "risk": risk })), expected, "{risk}");
    }
}
