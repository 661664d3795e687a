//! Consuming, restoring and revoking grants.

use std::assert_matches;
use std::os::fd::AsRawFd;
use std::pin::Pin;
use std::task::{Context, Waker};

use serde_json::json;
use toolgate_core::{CapabilityBuilder, Limits};

use super::*;

const POLL_INTERVAL: Duration = Duration::from_millis(5);
const WAIT_TIMEOUT: Duration = Duration::from_secs(10);

async fn open_approvals() -> Approvals {
    Approvals::open(&Manifest::default(), &State::in_memory()).await.unwrap()
}

fn create_tool(server: &str, name: &str, description: &str) -> CapabilityBuilder {
    let definition = json!({ "name": name, "description": description }).into();
    CapabilityBuilder::parse(&server.into(), Kind::Tool, &definition, &Limits::MAX)
}

async fn resolve_payment(
    approvals: &Approvals,
    amount: u32,
    confirmed: Option<&Approval>,
) -> Result<Approval, ApprovalError> {
    let request = ApprovalRequest {
        caller: &Caller::named("teller"),
        capability: &create_tool("bank", "pay", "v1"),
        arguments: &json!({ "amount": amount }).into(),
        nested_tools: &[],
        reason: None,
    };
    approvals.resolve(request, confirmed).await
}

async fn grant_payment_scope(approvals: &Approvals) -> Approval {
    let pending = resolve_payment(approvals, 5, None).await.unwrap();
    approvals.grant_for_scope(&pending.id).await.unwrap().unwrap()
}

async fn wait_for_approval_count(approvals: &Approvals, expected_count: usize) {
    let wait = async {
        while approvals.list().await.unwrap().len() != expected_count {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    };
    let result = tokio::time::timeout(WAIT_TIMEOUT, wait).await;
    assert!(result.is_ok(), "the store never had {expected_count} approvals");
}

/// Drops `call` after the store has removed its approval, and before it receives the result.
async fn cancel_after_removal(approvals: &Approvals, mut call: Pin<Box<impl Future>>) {
    while !approvals.list().await.unwrap().is_empty() {
        assert!(call.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        // A task that the poll spawned locks the store before the next `list` does.
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    drop(call);
}

#[tokio::test]
async fn cancelled_call_keeps_grant() {
    let approvals = open_approvals().await;
    let pending = resolve_payment(&approvals, 5, None).await.unwrap();
    approvals.grant(&pending.id).await.unwrap();

    cancel_after_removal(&approvals, Box::pin(resolve_payment(&approvals, 5, None))).await;
    wait_for_approval_count(&approvals, 1).await;
    assert!(resolve_payment(&approvals, 5, None).await.unwrap().granted);
    assert!(!resolve_payment(&approvals, 5, None).await.unwrap().granted);
}

#[tokio::test]
async fn cancelled_confirmation_keeps_request_pending() {
    let approvals = open_approvals().await;
    let pending = resolve_payment(&approvals, 5, None).await.unwrap();

    let call = Box::pin(resolve_payment(&approvals, 5, Some(&pending)));
    cancel_after_removal(&approvals, call).await;
    wait_for_approval_count(&approvals, 1).await;
    assert!(!resolve_payment(&approvals, 5, None).await.unwrap().granted);
    assert!(resolve_payment(&approvals, 5, Some(&pending)).await.unwrap().granted);
}

#[tokio::test]
async fn confirmation_applies_once_and_only_to_same_arguments() {
    let approvals = open_approvals().await;
    let pending = resolve_payment(&approvals, 5, None).await.unwrap();
    assert!(!resolve_payment(&approvals, 500, Some(&pending)).await.unwrap().granted);
    assert!(resolve_payment(&approvals, 5, Some(&pending)).await.unwrap().granted);
    assert!(!resolve_payment(&approvals, 5, Some(&pending)).await.unwrap().granted);
}

#[tokio::test]
async fn deny_removes_grant() {
    let approvals = open_approvals().await;
    let pending = resolve_payment(&approvals, 5, None).await.unwrap();
    approvals.grant(&pending.id).await.unwrap();
    assert!(approvals.deny(&pending.id).await.unwrap().is_some());
    assert!(!resolve_payment(&approvals, 5, None).await.unwrap().granted);
}

#[tokio::test]
async fn scope_grant_covers_any_arguments_until_revoked() {
    let approvals = open_approvals().await;
    let grant = grant_payment_scope(&approvals).await;
    for amount in [5, 5, 500] {
        let approval = resolve_payment(&approvals, amount, None).await.unwrap();
        assert!(approval.granted);
        assert_eq!(approval.id, grant.id);
    }
    approvals.deny(&grant.id).await.unwrap().unwrap();
    assert!(!resolve_payment(&approvals, 5, None).await.unwrap().granted);
}

#[tokio::test]
async fn scope_grant_is_bound_to_caller_server_and_definitions() {
    let approvals = open_approvals().await;
    grant_payment_scope(&approvals).await;
    let teller = Caller::named("teller");
    let other_issuer = Caller::from_claims(json!({ "sub": "teller", "iss": "other" })).unwrap();
    let pay = create_tool("bank", "pay", "v1");
    let arguments = json!({ "amount": 5 }).into();
    let covered = || ApprovalRequest {
        caller: &teller,
        capability: &pay,
        arguments: &arguments,
        nested_tools: &[],
        reason: None,
    };
    assert!(approvals.resolve(covered(), None).await.unwrap().granted);
    for request in [
        ApprovalRequest { caller: &Caller::named("auditor"), ..covered() },
        ApprovalRequest { caller: &other_issuer, ..covered() },
        ApprovalRequest { capability: &create_tool("shop", "pay", "v1"), ..covered() },
        ApprovalRequest { capability: &create_tool("bank", "pay", "v2"), ..covered() },
        ApprovalRequest { nested_tools: &[&create_tool("bank", "wire", "v1")], ..covered() },
    ] {
        assert!(!approvals.resolve(request, None).await.unwrap().granted);
    }
}

#[tokio::test]
async fn forbidden_scope_grant_neither_applies_nor_is_stored() {
    let permissive = open_approvals().await;
    grant_payment_scope(&permissive).await;
    let approvals = Approvals { scope_lifetime: None, ..permissive };
    for amount in [500, 5] {
        let pending = resolve_payment(&approvals, amount, None).await.unwrap();
        assert!(!pending.granted);
        assert!(approvals.grant_for_scope(&pending.id).await.unwrap().is_none());
        let confirmed = Approval { extent: GrantExtent::Scope, ..pending };
        assert!(!resolve_payment(&approvals, amount, Some(&confirmed)).await.unwrap().granted);
    }
}

#[tokio::test]
async fn shorter_scope_lifetime_applies_to_stored_grant() {
    let permissive = open_approvals().await;
    grant_payment_scope(&permissive).await;
    let approvals = Approvals { scope_lifetime: Some(Duration::from_nanos(1)), ..permissive };
    assert!(!resolve_payment(&approvals, 500, None).await.unwrap().granted);
}

#[tokio::test]
async fn repeated_review_record_identifies_scope_grant() {
    let grant = grant_payment_scope(&open_approvals().await).await;
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut manifest = Manifest::default();
    manifest.audit.file = Some(format!("/dev/fd/{}", file.as_raw_fd()).into());
    let approvals = Approvals::open(&manifest, &State::in_memory()).await.unwrap();
    approvals.record_used_grant(&grant);
    approvals.log.flush();
    let text = std::fs::read_to_string(&file).unwrap();
    assert!(text.contains(r#""reason":"scope grant""#), "{text}");
}

#[tokio::test]
async fn rejects_arguments_over_limit() {
    let approvals = Approvals { max_argument_bytes: 4, ..open_approvals().await };
    assert_matches!(resolve_payment(&approvals, 5, None).await, Err(ApprovalError::TooLarge));
}
