//! The stored record of one version of one definition.

use std::fmt;
use std::str::FromStr;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use toolgate_core::{Capability, Digest, Finding, Json, Kind, Limits, Severity, parse_definition};

const REVOKED_RULE: &str = "revoked";
const SCAN_PENDING_RULE: &str = "scan-pending";

/// The review state of a [`Pin`].
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PinState {
    /// The version may be listed and called.
    Approved,
    /// The version is hidden, pending review.
    Held,
    /// The approval was revoked. The version is held if the server lists it again.
    Revoked,
}

impl PinState {
    /// The state's name in reports and in the store.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Approved => "approved",
            Self::Held => "held",
            Self::Revoked => "revoked",
        }
    }
}

impl FromStr for PinState {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(text))
    }
}

impl fmt::Display for PinState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// One version of one definition. Its text is untrusted.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pin {
    /// The capability's kind.
    pub kind: Kind,
    /// The capability's name.
    pub name: String,
    /// The hash of `definition`.
    pub hash: Digest,
    /// The definition, as the server sent it.
    pub definition: Json,
    /// The review state.
    pub state: PinState,
    /// The time at which it entered `state`, or `None` for a pin from a lockfile.
    pub since: Option<SystemTime>,
    /// The scan findings of a held version.
    pub findings: Vec<Finding>,
}

impl Pin {
    pub(crate) fn from_capability(capability: &Capability, state: PinState) -> Self {
        let findings = if state == PinState::Held { capability.findings() } else { &[] };
        Self {
            kind: capability.kind(),
            name: capability.name().into(),
            hash: capability.hash(),
            definition: capability.advertised().clone(),
            state,
            since: Some(SystemTime::now()),
            findings: findings.to_vec(),
        }
    }

    /// Returns a copy that enters `state` at the current time, without findings.
    pub(crate) fn to_state(&self, state: PinState) -> Self {
        Self { state, since: Some(SystemTime::now()), findings: Vec::new(), ..self.clone() }
    }

    /// Adds the finding that marks a held version as previously revoked.
    pub(crate) fn mark_revoked(&mut self) {
        let message = "the approval of this version was revoked".into();
        self.findings.push(Finding::new(Finding::HOST, Severity::Warning, REVOKED_RULE, message));
    }

    /// Whether this version is revoked, or is held again after a revocation.
    pub(crate) fn was_revoked(&self) -> bool {
        self.state == PinState::Revoked || self.has_marker(REVOKED_RULE)
    }

    /// Adds the finding that marks a held version as trusted, except that a plugin failed on it.
    pub(crate) fn mark_scan_pending(&mut self) {
        let message = "a plugin failed; this version is pinned when it passes the scan".into();
        self.findings.push(Finding::new(
            Finding::HOST,
            Severity::Warning,
            SCAN_PENDING_RULE,
            message,
        ));
    }

    /// Whether this version is pinned without review when it passes the scan.
    pub(crate) fn is_scan_pending(&self) -> bool {
        self.has_marker(SCAN_PENDING_RULE)
    }

    fn has_marker(&self, rule: &str) -> bool {
        self.findings.iter().any(|finding| finding.plugin == Finding::HOST && finding.rule == rule)
    }

    pub(crate) fn key(&self) -> (Kind, &str) {
        (self.kind, &self.name)
    }

    /// Whether `name` and `hash` match `definition`, which is the text that a reviewer sees.
    pub(crate) fn matches_definition(&self) -> bool {
        parse_definition(self.kind, &self.definition, &Limits::MAX)
            .is_ok_and(|(name, tree)| name == self.name && tree.hash() == self.hash)
    }
}

/// A definition that was denied when the server last listed it: by a default check, or by any check
/// if it replaces an approved version. It cannot be approved while it is denied. Its text is
/// untrusted.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub struct DroppedDefinition {
    /// The capability's kind.
    pub kind: Kind,
    /// The capability's name.
    pub name: String,
    /// The hash of the definition.
    pub hash: Digest,
    /// The error findings that denied it.
    pub findings: Vec<Finding>,
}
