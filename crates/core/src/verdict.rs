//! The scan result of a definition.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The combined result of scanning a definition and comparing it with its pin.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// Shown as the server sent it.
    Allow,
    /// Shown as plugins edited it.
    Modify,
    /// Hidden, because of an error finding.
    Deny,
    /// Hidden until an operator approves it.
    Hold,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Allow => "allow",
            Self::Modify => "modify",
            Self::Deny => "deny",
            Self::Hold => "hold",
        })
    }
}
