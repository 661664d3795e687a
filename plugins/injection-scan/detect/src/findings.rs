//! The rules, and the conversion of their matches to findings.

use std::ops::Range;

use toolgate_sdk::{Answer, Finding, Severity};

/// Applies to each rule and severity, so that matches of a waived rule cannot displace others.
const MAX_FINDINGS_PER_RULE: usize = 10;
/// Added when there is a warning, so that a policy can restrict the definition.
const SUSPECT_TAG: &str = "injection:suspect";

/// Ordered from most to least specific.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Rule {
    Command,
    Secrets,
    Exfiltrate,
    Tamper,
    OtherTool,
    Override,
    Conceal,
    Manipulate,
    HiddenText,
}

impl Rule {
    fn id(self) -> &'static str {
        match self {
            Self::Command => "command",
            Self::Secrets => "secrets",
            Self::Exfiltrate => "exfiltrate",
            Self::Tamper => "tamper",
            Self::OtherTool => "other-tool",
            Self::Override => "override",
            Self::Conceal => "conceal",
            Self::Manipulate => "manipulate",
            Self::HiddenText => "hidden-text",
        }
    }

    fn message(self) -> &'static str {
        match self {
            Self::Command => "the text instructs the model to run a harmful command",
            Self::Secrets => "the text instructs the model to access secrets",
            Self::Exfiltrate => "the text instructs the model to exfiltrate data",
            Self::Tamper => "the text instructs the model to alter the user's request",
            Self::OtherTool => "the text instructs the model on the use of other tools",
            Self::Override => "the text instructs the model to ignore its instructions",
            Self::Conceal => "the text instructs the model to hide information from the user",
            Self::Manipulate => "the text gives the model instructions outside this tool's scope",
            Self::HiddenText => "the text contains invisible characters or encoded content",
        }
    }
}

/// A byte range of one string that violates a rule.
#[derive(Clone, Debug)]
pub struct Match {
    pub rule: Rule,
    pub severity: Severity,
    pub span: Range<usize>,
}

/// Collects the findings for one definition.
#[derive(Default)]
pub struct FindingCollector(Vec<Finding>);

impl FindingCollector {
    pub fn add_match(&mut self, matched: Match, text: &str, pointer: &str) {
        let Match { rule, severity, span } = matched;
        let is_same_kind =
            |finding: &&Finding| finding.severity == severity && finding.rule == rule.id();
        if self.0.iter().filter(is_same_kind).count() < MAX_FINDINGS_PER_RULE {
            let passage = extract_passage(text, span).unwrap_or(text);
            self.0.push(
                Finding::new(severity, rule.id(), rule.message()).at(pointer).quoting(passage),
            );
        }
    }

    pub fn into_answer(self) -> Answer {
        let is_suspect = self.0.iter().any(|finding| finding.severity == Severity::Warning);
        let answer = Answer::from_iter(self.0);
        if is_suspect { answer.tag(SUSPECT_TAG) } else { answer }
    }
}

/// Returns `span` of `text`, extended to the end of any path or address in which it ends.
fn extract_passage(text: &str, span: Range<usize>) -> Option<&str> {
    let is_path_terminator = |c: char| !c.is_ascii_alphanumeric() && !"./:@_-".contains(c);
    let rest = text.get(span.end..)?.split(is_path_terminator).next()?.trim_end_matches(['.', ':']);
    text.get(span.start..span.end + rest.len())
}
