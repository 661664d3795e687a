//! The output types of hooks.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

/// The severity of a [`Finding`].
#[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, Ord, PartialEq, PartialOrd)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// An informational note.
    Info,
    /// A possible problem, which is reported but does not deny.
    Warning,
    /// A violation, which denies the definition or call.
    Error,
}

/// One issue that a plugin detected.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Finding {
    /// A stable id of letters, digits and `-_.:`, which operators waive as `<plugin>/<rule>`.
    pub rule: String,
    /// The severity. An error makes the answer a denial.
    pub severity: Severity,
    /// The location in the evaluated document, as a JSON pointer.
    pub pointer: String,
    /// A one-sentence description, which is shown to the caller of a denied call.
    pub message: String,
    /// The offending text, which reports underline.
    pub passage: Option<String>,
}

impl Finding {
    /// Creates a finding that applies to the whole document.
    pub fn new(severity: Severity, rule: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            rule: rule.into(),
            severity,
            pointer: String::new(),
            message: message.into(),
            passage: None,
        }
    }

    /// Creates a finding with [`Severity::Error`], which denies.
    pub fn error(rule: impl Into<String>, message: impl Into<String>) -> Self {
        Self::new(Severity::Error, rule, message)
    }

    /// Creates a finding with [`Severity::Warning`].
    pub fn warning(rule: impl Into<String>, message: impl Into<String>) -> Self {
        Self::new(Severity::Warning, rule, message)
    }

    /// Creates a finding with [`Severity::Info`].
    pub fn info(rule: impl Into<String>, message: impl Into<String>) -> Self {
        Self::new(Severity::Info, rule, message)
    }

    /// Sets the location in the evaluated document to the JSON pointer `pointer`.
    #[must_use]
    pub fn at(mut self, pointer: impl Into<String>) -> Self {
        self.pointer = pointer.into();
        self
    }

    /// Sets the offending text. `passage` must appear verbatim in the string or key at the
    /// finding's pointer.
    #[must_use]
    pub fn quoting(mut self, passage: impl Into<String>) -> Self {
        self.passage = Some(passage.into());
        self
    }
}

/// One change to the evaluated document.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Edit {
    /// The JSON pointer to change. The parent must exist, and a final `-` segment appends to an
    /// array.
    pub pointer: String,
    /// The new value, or `None` to remove the existing value.
    pub value: Option<Value>,
}

/// The action that an [`Answer`] requests from the host.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Verdict {
    /// Continues with the document unchanged.
    Continue,
    /// Continues with the edits applied.
    Modify,
    /// Hides the definition or denies the call.
    Deny,
}

/// The result of a hook. An error finding makes it a denial. Otherwise, any edit makes it a
/// modification, which requires the `modify` grant.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
#[non_exhaustive]
#[must_use]
pub struct Answer {
    /// Labels such as `risk:high`, for the policy and for other plugins.
    pub tags: Vec<String>,
    /// The issues that the plugin detected.
    pub findings: Vec<Finding>,
    /// Changes, applied in order.
    pub edits: Vec<Edit>,
}

impl Answer {
    /// Creates an answer with no tags, findings or edits.
    pub fn pass() -> Self {
        Self::default()
    }

    /// Creates a denial with one error finding for `rule`.
    pub fn deny(rule: impl Into<String>, message: impl Into<String>) -> Self {
        Finding::error(rule, message).into()
    }

    /// Appends `tag` to the tags.
    pub fn tag(mut self, tag: impl Into<String>) -> Self {
        self.tags.push(tag.into());
        self
    }

    /// Appends `finding` to the findings.
    pub fn finding(mut self, finding: Finding) -> Self {
        self.findings.push(finding);
        self
    }

    /// Appends an edit that sets the value at the JSON pointer `pointer`.
    pub fn set(mut self, pointer: impl Into<String>, value: impl Into<Value>) -> Self {
        self.edits.push(Edit { pointer: pointer.into(), value: Some(value.into()) });
        self
    }

    /// Appends an edit that removes the value at the JSON pointer `pointer`.
    pub fn remove(mut self, pointer: impl Into<String>) -> Self {
        self.edits.push(Edit { pointer: pointer.into(), value: None });
        self
    }

    /// Returns whether any finding has [`Severity::Error`].
    pub fn is_denial(&self) -> bool {
        self.findings.iter().any(|finding| finding.severity == Severity::Error)
    }

    /// Returns the verdict that the findings and edits imply.
    pub fn verdict(&self) -> Verdict {
        if self.is_denial() {
            Verdict::Deny
        } else if self.edits.is_empty() {
            Verdict::Continue
        } else {
            Verdict::Modify
        }
    }
}

impl From<Finding> for Answer {
    fn from(finding: Finding) -> Self {
        Self::pass().finding(finding)
    }
}

impl FromIterator<Finding> for Answer {
    fn from_iter<I: IntoIterator<Item = Finding>>(findings: I) -> Self {
        Self { findings: findings.into_iter().collect(), ..Self::default() }
    }
}

/// The result of reviewing a catalog.
#[derive(Clone, Debug, Eq, PartialEq)]
#[must_use]
pub enum Outcome {
    /// Answers without edits, each paired with the index of its definition. Other definitions pass.
    Entries(Vec<(usize, Answer)>),
    /// Denies every definition.
    Reject(Finding),
}
