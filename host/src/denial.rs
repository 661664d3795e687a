//! Denials and their reasons.

use std::fmt;

use toolgate_core::{Capability, Decision, Effect, Escaped, Finding, JsonError, Verdict};
use toolgate_sandbox::Hook;

use crate::audit::{DecisionSource, Outcome};
use crate::error::StoreError;
use crate::store::Approval;

/// The denial of a call or its reply. `Display` is the message for the caller, and the `Display` of
/// its [`reason`](Self::reason) is the message for the operator.
#[derive(Debug)]
#[non_exhaustive]
pub enum Refusal {
    /// The capability is hidden from the caller. Respond as for a capability that does not exist.
    Hidden(DenialReason),
    /// This call or its reply is denied.
    Denied(DenialReason),
    /// The call is allowed once a person approves it. Prompt them and then call
    /// [`Host::confirm`](crate::Host::confirm), or return the id for
    /// [`Approvals::grant`](crate::Approvals::grant).
    NeedsApproval(Box<Approval>, DenialReason),
}

impl Refusal {
    /// The reason, for the operator.
    pub fn reason(&self) -> &DenialReason {
        match self {
            Self::Hidden(reason) | Self::Denied(reason) | Self::NeedsApproval(_, reason) => reason,
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hidden(_) => f.write_str("there is no such capability"),
            Self::Denied(DenialReason::Hook(_, finding)) => write!(f, "denied by {finding}"),
            Self::Denied(DenialReason::InvalidArguments(error)) => {
                write!(f, "invalid arguments: {error}")
            }
            Self::Denied(DenialReason::Policy(decision)) => match decision.reason() {
                Some(reason) => write!(f, "denied by policy: {}", Escaped(reason)),
                None => f.write_str("denied by policy"),
            },
            Self::Denied(DenialReason::Store(_)) => {
                f.write_str("this call needs approval, and the store is unavailable")
            }
            Self::Denied(reason) => reason.fmt(f),
            Self::NeedsApproval(approval, _) => {
                let reason = Escaped(&approval.reason);
                write!(
                    f,
                    "this call needs approval ({reason}), and is pending with id {}",
                    approval.id
                )
            }
        }
    }
}

impl std::error::Error for Refusal {}

/// The reason for a denial. `Display` contains no claim, argument or result, so it can be logged.
/// The fields and `Debug` can contain those values.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum DenialReason {
    /// The server does not list the capability.
    NotListed,
    /// Scanning denied the definition.
    Scan(Box<Finding>),
    /// The definition is new or changed, and is held for review.
    Held(Box<Finding>),
    /// Another definition was denied, and `register.on_deny` is `reject`.
    ListRejected(Box<Finding>),
    /// The URI matches only hidden templates.
    HiddenTemplate,
    /// Servers could disagree on the resource that the URI names.
    AmbiguousUri,
    /// The arguments are not an object, are ambiguous JSON, or are nested too deeply.
    InvalidArguments(JsonError),
    /// An after hook applies, and the reply is ambiguous JSON or is nested too deeply.
    InvalidResponse(JsonError),
    /// A before or after hook denied the call.
    Hook(Hook, Box<Finding>),
    /// The decision of Cedar, or of another [`Admission`](crate::Admission).
    Policy(Decision),
    /// The call needs approval, and its arguments exceed `limits.approval`.
    TooLargeToApprove {
        /// The value of `limits.approval`.
        limit_bytes: usize,
    },
    /// The call needs approval, and the store is unavailable.
    Store(StoreError),
    /// `audit.required` is set, and the audit log cannot be written.
    AuditUnavailable,
    /// The catalog belongs to another host, such as the host that was active before a reload.
    StaleCatalog,
}

impl DenialReason {
    /// The reason why scanning or pins hide `capability` from every caller, if it is hidden.
    pub(crate) fn from_capability(capability: &Capability) -> Option<Self> {
        match (capability.denial(), capability.hold_reason()) {
            (Some(finding), _) => Some(Self::Scan(finding.clone().into())),
            (None, Some(finding)) => Some(Self::Held(finding.clone().into())),
            (None, None) => None,
        }
    }

    /// The finding that caused the denial, if any.
    pub fn finding(&self) -> Option<&Finding> {
        match self {
            Self::Scan(finding)
            | Self::Held(finding)
            | Self::ListRejected(finding)
            | Self::Hook(_, finding) => Some(finding),
            _ => None,
        }
    }

    /// The component that decided.
    pub fn decision_source(&self) -> DecisionSource {
        match (self, self.finding()) {
            (Self::Held(_), _) => DecisionSource::Pin,
            (Self::Policy(_), _) => DecisionSource::Policy,
            (_, Some(finding)) if finding.plugin != Finding::HOST => DecisionSource::Plugin,
            _ => DecisionSource::Host,
        }
    }
}

impl fmt::Display for DenialReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotListed => f.write_str("the server does not list the capability"),
            Self::Scan(finding) | Self::Held(finding) => finding.fmt(f),
            Self::ListRejected(finding) => write!(
                f,
                "the list is rejected because of {}, and `register.on_deny` is `reject`",
                finding.id()
            ),
            Self::HiddenTemplate => f.write_str("the URI matches only hidden templates"),
            Self::AmbiguousUri => {
                f.write_str("the URI is malformed, and could name another resource")
            }
            Self::InvalidArguments(_) => {
                f.write_str("the arguments are ambiguous JSON or exceed `limits.depth`")
            }
            Self::InvalidResponse(_) => {
                f.write_str("the reply is ambiguous JSON or exceeds `limits.depth`")
            }
            Self::Hook(hook, finding) => write!(f, "{} on the {hook} hook", finding.id()),
            Self::Policy(decision) => decision.fmt(f),
            Self::TooLargeToApprove { limit_bytes } => write!(
                f,
                "this call needs approval, and its arguments exceed `limits.approval` ({limit_bytes} bytes)"
            ),
            Self::Store(error) => error.fmt(f),
            Self::AuditUnavailable => {
                f.write_str("the audit log is required, and cannot be written")
            }
            Self::StaleCatalog => {
                f.write_str("the catalog belongs to another host; call `Host::refresh` first")
            }
        }
    }
}

impl std::error::Error for DenialReason {}

impl From<&DenialReason> for Outcome {
    fn from(reason: &DenialReason) -> Self {
        match reason {
            DenialReason::Held(_) => Self::Hold,
            DenialReason::Policy(decision) if decision.effect() == Effect::Approval => {
                Self::Approval
            }
            _ => reason.finding().and_then(|finding| finding.would).map_or(Self::Deny, Self::from),
        }
    }
}

/// Finds the first finding of a monitored plugin that would have denied, or else would have edited.
pub(crate) fn find_monitored_finding(findings: &[Finding]) -> Option<Box<Finding>> {
    let find_first = |verdict| findings.iter().find(|finding| finding.would == Some(verdict));
    find_first(Verdict::Deny).or_else(|| find_first(Verdict::Modify)).cloned().map(Box::new)
}
