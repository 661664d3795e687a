//! Findings about a definition or a call.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Escaped, Verdict};

/// The severity of a finding.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// Recorded only.
    Info,
    /// Shown to the operator.
    Warning,
    /// Denies. A definition or call is denied if and only if it has a finding of this severity.
    Error,
}

/// One result of a check by a plugin or the host. The text is untrusted: display it through
/// [`Escaped`].
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The plugin's name, or [`Finding::HOST`].
    pub plugin: String,
    /// The rule's stable id.
    pub rule: String,
    /// The severity.
    pub severity: Severity,
    /// The location in the scanned document, as a JSON pointer.
    pub pointer: String,
    /// A one-sentence description.
    pub message: String,
    /// The text that matched.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub passage: Option<String>,
    /// The verdict that the finding would cause if its plugin were not in monitor mode.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub would: Option<Verdict>,
}

impl Finding {
    /// The `plugin` value of findings that the host produces.
    pub const HOST: &str = "toolgate";

    /// The `rule` of the finding that reports a plugin failure.
    pub const PLUGIN_ERROR: &str = "plugin-error";

    /// A finding about a whole document.
    #[doc(hidden)]
    pub fn new(plugin: &str, severity: Severity, rule: &str, message: String) -> Self {
        Self {
            plugin: plugin.into(),
            rule: rule.into(),
            severity,
            pointer: String::new(),
            message,
            passage: None,
            would: None,
        }
    }

    /// A denial by the host itself.
    #[doc(hidden)]
    pub fn host_error(rule: &str, message: impl fmt::Display) -> Self {
        Self::new(Self::HOST, Severity::Error, rule, message.to_string())
    }

    /// Whether the finding causes a denial.
    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// Whether the finding reports that its plugin failed, instead of a result of that plugin.
    pub fn is_failure(&self) -> bool {
        self.rule == Self::PLUGIN_ERROR
    }

    /// `plugin/rule`, the form that a waiver uses.
    pub fn id(&self) -> String {
        format!("{}/{}", self.plugin, self.rule)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.id(), Escaped(&self.message))?;
        if !self.pointer.is_empty() {
            write!(f, " (at {})", Escaped(&self.pointer))?;
        }
        Ok(())
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Info => "info",
            Self::Warning => "warning",
            Self::Error => "error",
        })
    }
}
