//! Authorization to forward one call.

use std::sync::Arc;

use toolgate_core::{Call, Caller, Capability, Digest, Finding, Json};

use super::Host;
use super::commit::CommittedCall;
use super::evaluation::Evaluation;
use crate::targets::Targets;

/// Authorization to forward one call. Send [`arguments`](Self::arguments) to the server, and pass
/// the reply to [`Host::after`].
#[derive(Debug)]
#[must_use = "send the permit's arguments, then pass it to `Host::after`"]
pub struct Permit {
    host: Host,
    caller: Caller,
    evaluation: Evaluation,
    trace_id: Option<Box<str>>,
    approval_binding: Option<Digest>,
}

impl Permit {
    pub(super) fn new(host: Host, caller: Caller, call: &Call, committed: CommittedCall) -> Self {
        Self {
            host,
            caller,
            evaluation: committed.evaluation,
            trace_id: call.trace_id().map(Into::into),
            approval_binding: committed
                .approval
                .filter(|approval| approval.is_one_time_grant())
                .map(|approval| approval.binding),
        }
    }

    /// The host that issued the permit. Its hooks filter the reply, even after a reload.
    pub fn host(&self) -> &Host {
        &self.host
    }

    /// The caller that the permit was issued to.
    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    /// The capability that the caller named.
    pub fn capability(&self) -> &Capability {
        &self.targets().primary().capability
    }

    /// The arguments that were authorized, including every edit.
    pub fn arguments(&self) -> &Json {
        &self.targets().primary().arguments
    }

    /// The before hooks' findings. The messages can quote arguments.
    pub fn findings(&self) -> &[Finding] {
        &self.evaluation.findings
    }

    /// The ids of the policies that permit the call.
    pub fn policies(&self) -> &[Arc<str>] {
        self.evaluation.admission.decision.policies()
    }

    /// The [`binding`](crate::Approval::binding) of the approval that the call consumed, if any. A
    /// scope grant is not consumed.
    pub fn approval(&self) -> Option<Digest> {
        self.approval_binding
    }

    /// Whether any after hook applies. If none does, [`Host::after`] returns the reply unchanged.
    pub fn has_after_hooks(&self) -> bool {
        self.host.0.invoke_chain.has_after_hooks(self.targets())
    }

    pub(super) fn targets(&self) -> &Targets {
        &self.evaluation.targets
    }

    pub(super) fn trace_id(&self) -> Option<&str> {
        self.trace_id.as_deref()
    }
}
