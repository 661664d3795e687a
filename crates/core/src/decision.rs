//! The result of an admission.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::Serialize;

/// The effect of a [`Decision`], ordered from least to most restrictive.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// The call is allowed.
    Allow,
    /// The call is allowed once a person approves it.
    Approval,
    /// The call is denied.
    Deny,
}

/// An admission's effect and its reasons. The `Display` output contains no claim or argument, so it
/// can be logged.
#[derive(Clone, Debug)]
#[must_use]
pub struct Decision {
    effect: Effect,
    log_reason: Cow<'static, str>,
    policies: Vec<Arc<str>>,
    sensitive: Option<Box<SensitiveDetails>>,
}

/// The parts of a decision that are not logged, since they can quote claims or arguments.
#[derive(Clone, Debug, Default)]
struct SensitiveDetails {
    reason: Option<String>,
    detail: Option<String>,
    argument_names: Vec<Arc<str>>,
}

impl Decision {
    /// A decision with `effect`. `log_reason` is logged, so it must contain no claim or argument.
    pub fn new(effect: Effect, log_reason: impl Into<Cow<'static, str>>) -> Self {
        Self { effect, log_reason: log_reason.into(), policies: Vec::new(), sensitive: None }
    }

    /// Allows the call.
    pub fn allow() -> Self {
        Self::new(Effect::Allow, "allowed")
    }

    /// Requires human approval. `log_reason` must contain no claim or argument.
    pub fn approval(log_reason: impl Into<Cow<'static, str>>) -> Self {
        Self::new(Effect::Approval, log_reason)
    }

    /// Denies the call. `log_reason` must contain no claim or argument.
    pub fn deny(log_reason: impl Into<Cow<'static, str>>) -> Self {
        Self::new(Effect::Deny, log_reason)
    }

    /// Sets the reason that is reported to the caller.
    pub fn with_reason(mut self, reason: impl Into<String>) -> Self {
        self.sensitive.get_or_insert_default().reason = Some(reason.into());
        self
    }

    /// Sets the evaluation error that `explain` shows.
    pub fn with_detail(mut self, detail: String) -> Self {
        self.sensitive.get_or_insert_default().detail = Some(detail);
        self
    }

    /// Sets the ids of the deciding policies.
    pub fn with_policies(self, policies: Vec<Arc<str>>) -> Self {
        Self { policies, ..self }
    }

    /// Sets the names of the top-level arguments that the deciding policies read, for an [`Effect::Approval`].
    pub fn with_argument_names(mut self, argument_names: Vec<Arc<str>>) -> Self {
        self.sensitive.get_or_insert_default().argument_names = argument_names;
        self
    }

    /// Whether the call is allowed, needs approval, or is denied.
    pub fn effect(&self) -> Effect {
        self.effect
    }

    /// The reason for logs, which contains no claim or argument.
    pub fn log_reason(&self) -> &str {
        &self.log_reason
    }

    /// The ids of the deciding Cedar policies.
    pub fn policies(&self) -> &[Arc<str>] {
        &self.policies
    }

    /// The top-level arguments that an approval prompt shows first. The call need not have all of them.
    pub fn argument_names(&self) -> &[Arc<str>] {
        self.sensitive.as_ref().map_or(&[], |details| &details.argument_names)
    }

    /// The reason for the caller, which can quote arguments.
    pub fn reason(&self) -> Option<&str> {
        self.sensitive.as_ref()?.reason.as_deref()
    }

    /// Cedar's message for a policy that failed to evaluate, which can quote claims and arguments.
    pub fn detail(&self) -> Option<&str> {
        self.sensitive.as_ref()?.detail.as_deref()
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.log_reason)?;
        if !self.policies.is_empty() {
            write!(f, " ({})", self.policies.join(", "))?;
        }
        Ok(())
    }
}
