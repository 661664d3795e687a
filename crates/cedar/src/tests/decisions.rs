use super::*;

const APPROVAL_POLICY: &str = r#"@id("ask") @reason("needs a reviewer")
    forbid (principal, action, resource) when { context has arg_amount } unless { context.approved };"#;
const ARGUMENTS: &str = r#"{"memo":"rent","to":"bob","amount":5}"#;

fn decide_payment(policy: &str) -> Decision {
    decide_call(&load_policy(policy), &create_tool(json!({})), ARGUMENTS)
}

#[test]
fn approval_names_its_policy_reason_and_arguments() {
    let permit = r#"permit (principal, action, resource) when { context.args has to };"#;
    let decision = decide_payment(&format!("{permit} {APPROVAL_POLICY}"));
    assert_eq!(decision.effect(), Effect::Approval);
    assert_eq!(decision.policies(), ["ask".into()]);
    assert_eq!(decision.reason(), Some("needs a reviewer"));
    assert_eq!(decision.argument_names(), ["amount".into()]);
}

#[test]
fn approval_through_permit_has_its_reason() {
    let decision = decide_payment(
        r#"@id("ask") @reason("needs a reviewer") permit (principal, action, resource) when { context.approved };"#,
    );
    assert_eq!(decision.effect(), Effect::Approval);
    assert_eq!(decision.policies(), ["ask".into()]);
    assert_eq!(decision.reason(), Some("needs a reviewer"));
}

#[test]
fn denial_without_permit_cites_no_approval_policy() {
    let partial_approval = r#"forbid (principal, action, resource) unless { context.approved && context has arg_code };"#;
    for policy in [APPROVAL_POLICY, partial_approval] {
        let decision = decide_payment(policy);
        assert_eq!(decision.to_string(), "no policy permits it");
        assert_eq!(decision.reason(), None);
    }
}

#[test]
fn denial_cites_only_forbid_that_approval_cannot_lift() {
    let forbid = r#"@id("closed") forbid (principal, action, resource);"#;
    let decision = decide_payment(&format!("{PERMIT_ALL} {APPROVAL_POLICY} {forbid}"));
    assert_eq!(decision.to_string(), "a policy forbids it (closed)");
    assert_eq!(decision.reason(), None);
}

#[test]
fn read_only_tool_is_not_destructive() {
    let admission = load_policy(&format_forbid("resource.hints.destructive"));
    for (annotations, expected) in [
        (json!({}), Effect::Deny),
        (json!({ "readOnlyHint": true }), Effect::Allow),
        (json!({ "readOnlyHint": true, "destructiveHint": true }), Effect::Allow),
    ] {
        let tool = create_tool(json!({ "annotations": annotations }));
        assert_eq!(decide_call(&admission, &tool, "{}").effect(), expected, "{annotations}");
    }
}

#[test]
fn evaluates_policy_with_maximum_operator_count() {
    let condition = format!(r#"{}resource.name == "pay""#, "context has arg_a || ".repeat(990));
    assert_eq!(decide_payment(&format_forbid(&condition)).effect(), Effect::Deny);
}
