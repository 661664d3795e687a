//! Lists and calls are decided consistently by Cedar and by a custom `Admission`.

use std::assert_matches;

use serde_json::{Value, json};
use toolgate::{Admission, Call, Caller, Capability, Catalog, Decision, Host, Json, Kind, Refusal};

use crate::harness::*;

async fn register_with_policy(
    policy: &str,
    definitions: impl IntoIterator<Item = Value>,
) -> (Host, Catalog) {
    let host = build_host_with_policy(NO_DEFAULT_PLUGINS, policy).await;
    let catalog = host.register(create_listing(definitions)).await.unwrap();
    (host, catalog)
}

#[tokio::test]
async fn argument_policy_lists_tool_and_evaluates_each_call() {
    let policy = r#"permit (principal, action, resource) when { context.args.amount.lessThan(decimal("500.0")) };"#;
    let (host, catalog) = register_with_policy(policy, [create_tool("refund")]).await;
    assert_eq!(list_visible_names(&host, &catalog, Kind::Tool), ["refund"]);
    for (amount, is_allowed) in
        [(json!(20), true), (json!(499.99999), true), (json!(500), false), (json!("20"), false)]
    {
        let verdict = authorize_call(&host, &catalog, "refund", json!({ "amount": amount })).await;
        assert_eq!(!matches!(verdict, Err(Refusal::Denied(_))), is_allowed, "{amount}");
    }
}

#[tokio::test]
async fn list_hides_only_tools_that_no_arguments_could_allow() {
    for (policy, is_listed) in [
        (
            r#"permit (principal, action, resource) when { context.arg_a == "x" && principal has claim_admin };"#,
            false,
        ),
        (
            r#"permit (principal, action, resource) when { context.arg_a == principal.claim_missing };"#,
            false,
        ),
        (
            r#"permit (principal, action, resource) when { context.arg_a == "x" || principal.claim_missing };"#,
            true,
        ),
        (
            &format!(
                "{PERMIT_ALL} forbid (principal, action, resource) when {{ context has arg_a }};"
            ),
            true,
        ),
        (
            &format!(
                "{PERMIT_ALL} forbid (principal, action, resource) when {{ context has arg_a || true }};"
            ),
            false,
        ),
        (
            &format!(
                "{PERMIT_ALL} forbid (principal, action, resource) when {{ principal.claim_missing }};"
            ),
            false,
        ),
    ] {
        let (host, catalog) = register_with_policy(policy, [create_tool("pay")]).await;
        assert_eq!(
            !list_visible_names(&host, &catalog, Kind::Tool).is_empty(),
            is_listed,
            "{policy}"
        );
    }
}

#[tokio::test]
async fn evaluation_error_hides_only_affected_tool() {
    let policy = format!(
        "{PERMIT_ALL} forbid (principal, action, resource) unless {{ resource.readOnlyHint }};"
    );
    let annotated = json!({ "name": "read", "annotations": { "readOnlyHint": true } });
    let (host, catalog) =
        register_with_policy(&policy, [annotated, create_tool("unannotated")]).await;
    assert_eq!(list_visible_names(&host, &catalog, Kind::Tool), ["read"]);
    assert_matches!(
        authorize_call(&host, &catalog, "unannotated", json!({})).await,
        Err(Refusal::Hidden(_))
    );
}

#[tokio::test]
async fn anonymous_caller_is_denied_when_policy_is_configured() {
    let (host, catalog) = register_with_policy(PERMIT_ALL, [create_tool("pay")]).await;
    let anonymous = Caller::anonymous();
    assert!(host.list(&catalog, &anonymous, Kind::Tool).unwrap().visible.is_empty());
    assert!(host.before(&catalog, &anonymous, &Call::tool("pay", json!({}))).await.is_err());
}

#[tokio::test]
async fn policy_evaluates_edited_arguments() {
    let policy = format!(
        "{PERMIT_ALL} forbid (principal, action, resource) when {{ context has arg_edited }};"
    );
    let host = build_host_with_policy(&format_probe_manifest("grants = ['modify']"), &policy).await;
    let catalog = host.register(create_listing([create_tool("pay")])).await.unwrap();
    assert!(authorize_call(&host, &catalog, "pay", json!({ "note": "plain" })).await.is_ok());
    assert!(authorize_call(&host, &catalog, "pay", json!({ "note": "EDIT" })).await.is_err());
}

/// Allows every call, and hides the tool `custom`.
struct StubAdmission;

impl Admission for StubAdmission {
    fn filter(&self, _: &Caller, capability: &Capability) -> Decision {
        if capability.name() == "custom" {
            Decision::deny("hidden by the stub")
        } else {
            Decision::allow()
        }
    }

    fn allow(&self, _: &Caller, _: &Capability, _: &Json) -> Decision {
        Decision::allow()
    }
}

#[tokio::test]
async fn custom_admission_can_only_restrict() {
    let policy = format!(r#"{PERMIT_ALL} forbid (principal, action, resource == Tool::"cedar");"#);
    let host = create_host_builder("")
        .unwrap()
        .policy(&policy)
        .admission(StubAdmission)
        .build()
        .await
        .unwrap();
    let listing = create_listing([
        create_tool("open"),
        create_tool("custom"),
        create_tool("cedar"),
        create_tool_with_description("poisoned", INJECTION_TEXT),
    ]);
    let catalog = host.register(listing).await.unwrap();
    assert_eq!(list_visible_names(&host, &catalog, Kind::Tool), ["open"]);
    for name in ["custom", "cedar", "poisoned"] {
        assert_matches!(
            authorize_call(&host, &catalog, name, json!({})).await,
            Err(Refusal::Hidden(_))
        );
        assert!(host.lookup(&catalog, &create_caller(), Kind::Tool, name).await.is_err());
    }
}
