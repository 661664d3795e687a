//! Authorizing a call: evaluate, commit, record.

use std::time::Instant;

use toolgate_core::{Call, Decision, Effect, Kind};
use tracing::field::Empty;
use tracing::{Instrument, info_span};

use super::commit::{CommittedCall, commit_call};
use super::evaluation::{DeniedCall, Evaluation};
use super::permit::Permit;
use super::resolve::Resolver;
use crate::audit::Outcome;
use crate::denial::{DenialReason, Refusal};
use crate::store::Approval;
use crate::targets::{Target, Targets};

/// The result of a call when every decision is enforced.
pub(super) type EnforcedResult = Result<CommittedCall, Box<DeniedCall>>;

pub(super) async fn authorize_call(
    resolver: Resolver<'_, '_>,
    call: &Call,
    approved: Option<Box<Approval>>,
) -> Result<Permit, Refusal> {
    let Resolver { host, catalog, caller } = resolver;
    host.audit().wait_for_capacity().await;
    let started_at = Instant::now();
    let span = info_span!(
        "toolgate.before",
        server = catalog.server(),
        kind = call.kind().as_str(),
        // A URI is an argument, so it is excluded from traces.
        name = (call.kind() != Kind::Resource).then_some(call.name()),
        verdict = Empty,
    );
    catalog.first_use().close();
    let confirmed_id = approved.as_ref().map(|approval| approval.id.clone());
    let result = async {
        let evaluation = Evaluation::run(resolver, call).await?;
        if host.is_monitoring() {
            return skip_commit(evaluation);
        }
        commit_call(host, caller, evaluation, approved).await
    };
    let mut result = result.instrument(span.clone()).await;
    if let Ok(CommittedCall { approval: Some(approval), .. }) = &result
        && confirmed_id.as_ref() != Some(&approval.id)
    {
        host.approvals().record_used_grant(approval);
    }
    if result.is_ok() && host.manifest().audit.required && !host.is_monitoring() {
        result = Box::pin(record_before_forwarding(resolver, call, result, started_at)).await;
    } else {
        host.0.recorder.record_call(resolver, call, &result, started_at);
    }
    let outcome =
        result.as_ref().map_or_else(|denied| denied.refusal.reason().into(), |_| Outcome::Allow);
    span.record("verdict", outcome.as_str());

    let committed = match result {
        result if host.is_monitoring() => apply_monitor_mode(resolver, call, result),
        Ok(committed) => committed,
        Err(denied) => return Err(denied.refusal),
    };
    Ok(Permit::new(host.clone(), caller.clone(), call, committed))
}

/// Records `result`, and waits until the record is written to the file. If the write fails, denies
/// the call and also records the denial, because the first record is still buffered. A consumed
/// grant is not restored.
async fn record_before_forwarding(
    resolver: Resolver<'_, '_>,
    call: &Call,
    result: EnforcedResult,
    started_at: Instant,
) -> EnforcedResult {
    let recorder = &resolver.host.0.recorder;
    let write_record = || recorder.record_call(resolver, call, &result, started_at);
    if recorder.audit_log().write_and_wait(write_record).await {
        return result;
    }
    let denied =
        Err(result?.evaluation.into_denied(|_| Refusal::Denied(DenialReason::AuditUnavailable)));
    recorder.record_call(resolver, call, &denied, started_at);
    denied
}

/// Finishes `evaluation` without reading or changing the store.
fn skip_commit(evaluation: Evaluation) -> EnforcedResult {
    match evaluation.effect() {
        Effect::Allow => Ok(CommittedCall { evaluation, approval: None }),
        Effect::Approval | Effect::Deny => Err(evaluation.into_denied(Refusal::Denied)),
    }
}

/// Allows the call with its original arguments, regardless of `result`.
fn apply_monitor_mode(
    resolver: Resolver<'_, '_>,
    call: &Call,
    result: EnforcedResult,
) -> CommittedCall {
    let mut committed = result.unwrap_or_else(|denied| {
        let targets = denied.targets.unwrap_or_else(|| {
            let stub = resolver.get_or_create_stub(call.kind(), call.name());
            Targets::new(Target::new(stub, call.arguments().clone()))
        });
        let evaluation = Evaluation {
            targets,
            findings: Vec::new(),
            edited_by: Box::default(),
            admission: Decision::allow().into(),
        };
        CommittedCall { evaluation, approval: None }
    });
    committed.evaluation.targets.restore_arguments(call.arguments());
    committed
}
