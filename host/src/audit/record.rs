//! The format of one audit record.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use toolgate_core::escape::escape_invisible_in_json;
use toolgate_core::{Capability, Digest, Finding, Kind, Severity, Verdict};

/// Names are truncated to this length, because a caller can send any name.
const MAX_NAME_BYTES: usize = 256;

/// One decision. It contains no token, argument or result, and no claim unless `audit.subject` is
/// set. Its names are untrusted.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Record<'a> {
    /// The version of this format.
    pub v: u32,
    /// The time of the decision.
    #[serde(with = "humantime_serde")]
    pub time: SystemTime,
    /// The pipeline step that made the decision.
    pub phase: Phase,
    /// The operator's name for the server.
    #[serde(borrow, default, skip_serializing_if = "str::is_empty")]
    pub server: Cow<'a, str>,
    /// The capability's kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<Kind>,
    /// The capability's name. A URI that the server does not list is an argument, and is omitted.
    #[serde(borrow, default, skip_serializing_if = "str::is_empty")]
    pub name: Cow<'a, str>,
    /// For a list, the names that are hidden for the same reason.
    #[serde(borrow, default, skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<Cow<'a, str>>,
    /// The hash of the capability's definition.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hash: Option<Digest>,
    /// The method of a server's request or notification on which hooks ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<Cow<'a, str>>,
    /// The enforced verdict.
    pub verdict: Outcome,
    /// The verdict that monitor mode did not enforce. If it is set, `by`, `rule`, `policies` and
    /// `reason` describe this verdict.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub would: Option<Outcome>,
    /// The source of the decision, or `None` for an allow that no rule caused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<DecisionSource>,
    /// The deciding rule, as `plugin/rule`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    /// The ids of the deciding policies.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub policies: Cow<'a, [Arc<str>]>,
    /// The reason for a decision that has no `rule`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The distinct findings of the hooks that ran on a call, a reply or a server's message.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<RecordedFinding>,
    /// The names of the plugins that made edits, in execution order.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub edited_by: Cow<'a, [String]>,
    /// The id of the call's pending or consumed approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Cow<'a, str>>,
    /// The number of visible entries in a list, or of dropped records.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    /// A pseudonym, which is the same for the same `iss` and `sub` under the same key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<Cow<'a, str>>,
    /// The caller's `sub`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<Cow<'a, str>>,
    /// The id of the call's W3C trace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace: Option<Cow<'a, str>>,
    /// The digest of the manifest, plugins, policy and lockfile.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<Digest>,
    /// The duration of the decision, in microseconds.
    #[serde(default)]
    pub micros: u64,
}

/// The loggable part of a [`Finding`]. Its text can quote a call or a result, and is omitted.
#[derive(Clone, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[non_exhaustive]
pub struct RecordedFinding {
    /// The rule, as `plugin/rule`.
    pub rule: String,
    /// The severity.
    pub severity: Severity,
}

impl From<&Finding> for RecordedFinding {
    fn from(finding: &Finding) -> Self {
        Self { rule: finding.id(), severity: finding.severity }
    }
}

/// Defines an enum whose variants have the same names in the log and on the command line.
macro_rules! define_named_enum {
    ($(#[$attribute:meta])* $type:ident { $($(#[$doc:meta])* $variant:ident = $name:literal,)* }) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
        #[non_exhaustive]
        pub enum $type { $($(#[$doc])* #[serde(rename = $name)] $variant,)* }

        impl $type {
            /// The names of all variants.
            pub const NAMES: &[&str] = &[$($name),*];

            /// The variant's name in the log.
            pub const fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }
    };
}

define_named_enum! {
    /// The pipeline step that made a decision.
    Phase {
        /// The first verdict on a definition, or a change of that verdict.
        Register = "register",
        /// The filtering of a list for one caller.
        List = "list",
        /// A completion, a subscription, or a tool definition from outside a list.
        Lookup = "lookup",
        /// A call.
        Call = "call",
        /// A response, or another message from a server, on which hooks ran.
        Reply = "reply",
        /// A person's decision on a pin or a call.
        Review = "review",
        /// A count of dropped records. This is not a decision.
        Lost = "lost",
    }
}

define_named_enum! {
    /// The verdict of a decision, ordered from the most permissive to the strictest.
    Outcome {
        /// Allowed unchanged.
        Allow = "allow",
        /// Allowed with plugins' edits.
        Modify = "modify",
        /// Pending a person's approval.
        Approval = "approval",
        /// New or changed, and pending review.
        Hold = "hold",
        /// Denied or hidden.
        Deny = "deny",
    }
}

define_named_enum! {
    /// The component that made a decision.
    DecisionSource {
        /// A plugin.
        Plugin = "plugin",
        /// The pins.
        Pin = "pin",
        /// Cedar, or another admission.
        Policy = "policy",
        /// A route, or one of Toolgate's own checks.
        Host = "host",
        /// A reviewer.
        Person = "person",
    }
}

impl<'a> Record<'a> {
    /// The version of the format that this release writes.
    pub const VERSION: u32 = 1;

    pub(crate) fn new(phase: Phase, server: &'a str, verdict: Outcome) -> Self {
        Self {
            v: Self::VERSION,
            time: SystemTime::now(),
            phase,
            server: server.into(),
            kind: None,
            name: "".into(),
            names: Vec::new(),
            hash: None,
            method: None,
            verdict,
            would: None,
            by: None,
            rule: None,
            policies: Cow::Borrowed(&[]),
            reason: None,
            findings: Vec::new(),
            edited_by: Cow::Borrowed(&[]),
            approval: None,
            count: None,
            caller: None,
            subject: None,
            trace: None,
            config: None,
            micros: 0,
        }
    }

    /// Yields the deciding rule, or the ids of the deciding policies.
    pub fn deciding_rules(&self) -> impl Iterator<Item = &str> {
        self.rule.as_deref().into_iter().chain(self.policies.iter().map(|id| &**id))
    }

    /// Serializes the record as one log line. Control and invisible characters are escaped, so the
    /// line is safe to print to a terminal.
    pub fn to_line(&self) -> String {
        let mut bytes = Vec::with_capacity(512);
        _ = serde_json::to_writer(&mut bytes, self);
        // A fold without short-circuiting is vectorized.
        let is_printable = bytes.iter().fold(true, |so_far, byte| so_far & (*byte < 0x7f));
        let line = String::from_utf8(bytes).unwrap_or_default();
        (if is_printable { line } else { escape_invisible_in_json(&line) }) + "\n"
    }

    pub(crate) fn with_name(self, kind: Kind, name: &'a str) -> Self {
        Self { kind: Some(kind), name: truncate_name(name).into(), ..self }
    }

    pub(crate) fn with_method(self, method: &'a str) -> Self {
        Self { method: Some(truncate_name(method).into()), ..self }
    }

    /// Sets the kind, name and hash. An unlisted resource sets only the kind: its URI is an argument.
    pub(crate) fn with_capability(self, capability: &'a Capability) -> Self {
        if capability.kind() == Kind::Resource && !capability.is_listed() {
            return Self { kind: Some(Kind::Resource), ..self };
        }
        Self {
            hash: Some(capability.hash()),
            ..self.with_name(capability.kind(), capability.name())
        }
    }
}

fn truncate_name(name: &str) -> &str {
    name.split_at(name.floor_char_boundary(MAX_NAME_BYTES)).0
}

impl From<Verdict> for Outcome {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Allow => Self::Allow,
            Verdict::Modify => Self::Modify,
            Verdict::Hold => Self::Hold,
            Verdict::Deny => Self::Deny,
        }
    }
}
