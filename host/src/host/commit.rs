//! The only step of a call that changes the store.

use toolgate_core::{Caller, Effect};

use super::Host;
use super::evaluation::{DeniedCall, Evaluation};
use crate::approvals::{ApprovalError, ApprovalRequest};
use crate::denial::{DenialReason, Refusal};
use crate::store::Approval;

/// A call that is forwarded, unless its audit record is required and cannot be written.
pub(super) struct CommittedCall {
    pub evaluation: Evaluation,
    /// The approval that the call consumed, or the scope grant that covers the call.
    pub approval: Option<Box<Approval>>,
}

/// Commits an allowed call. A call that needs approval uses `confirmed` or a grant, and is
/// otherwise queued for review.
pub(super) async fn commit_call(
    host: &Host,
    caller: &Caller,
    evaluation: Evaluation,
    confirmed: Option<Box<Approval>>,
) -> Result<CommittedCall, Box<DeniedCall>> {
    match evaluation.effect() {
        Effect::Deny => Err(evaluation.into_denied(Refusal::Denied)),
        _ if host.audit().blocks_calls() => {
            Err(evaluation.into_denied(|_| Refusal::Denied(DenialReason::AuditUnavailable)))
        }
        Effect::Allow => Ok(CommittedCall { evaluation, approval: None }),
        Effect::Approval => {
            match Box::pin(resolve_approval(host, caller, &evaluation, confirmed)).await {
                Ok(approval) if approval.granted => {
                    Ok(CommittedCall { evaluation, approval: Some(approval) })
                }
                Ok(pending) => {
                    Err(evaluation.into_denied(|reason| Refusal::NeedsApproval(pending, reason)))
                }
                Err(reason) => Err(evaluation.into_denied(|_| Refusal::Denied(reason))),
            }
        }
    }
}

async fn resolve_approval(
    host: &Host,
    caller: &Caller,
    evaluation: &Evaluation,
    confirmed: Option<Box<Approval>>,
) -> Result<Box<Approval>, DenialReason> {
    let primary = evaluation.targets.primary();
    let nested_tools: Vec<_> =
        evaluation.targets.nested_tools().iter().map(|target| &*target.capability).collect();
    let request = ApprovalRequest {
        caller,
        capability: &primary.capability,
        arguments: &primary.arguments,
        nested_tools: &nested_tools,
        reason: evaluation.admission.decision.reason(),
    };
    match host.approvals().resolve(request, confirmed.as_deref()).await {
        Ok(approval) => Ok(approval.into()),
        Err(ApprovalError::TooLarge) => {
            Err(DenialReason::TooLargeToApprove { limit_bytes: host.manifest().limits.approval })
        }
        Err(ApprovalError::InvalidArguments(error)) => Err(DenialReason::InvalidArguments(error)),
        Err(ApprovalError::Store(error)) => Err(DenialReason::Store(error)),
    }
}
