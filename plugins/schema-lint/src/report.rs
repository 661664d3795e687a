//! Collects findings at their configured severities.

use toolgate_sdk::{Answer, Finding};

use crate::settings::{Rule, Settings};

/// Applies to each rule separately, so that findings of a waived rule cannot displace others.
const MAX_FINDINGS_PER_RULE: u8 = 6;

pub struct Report<'a> {
    settings: &'a Settings,
    findings: Vec<Finding>,
    counts: [u8; Rule::COUNT],
}

impl<'a> Report<'a> {
    pub fn new(settings: &'a Settings) -> Self {
        Self { settings, findings: Vec::new(), counts: [0; Rule::COUNT] }
    }

    /// Adds a finding. `pointer` is called only if the finding is retained, because a pointer can
    /// be as long as the definition.
    pub fn add_finding(&mut self, rule: Rule, message: &str, pointer: impl FnOnce() -> String) {
        self.add_finding_with_passage(rule, message, pointer, None);
    }

    pub fn add_finding_with_passage(
        &mut self,
        rule: Rule,
        message: &str,
        pointer: impl FnOnce() -> String,
        passage: Option<&str>,
    ) {
        if let Some(severity) = self.settings.get_severity(rule)
            && let Some(count) = self.counts.get_mut(rule as usize)
            && *count < MAX_FINDINGS_PER_RULE
        {
            *count += 1;
            let mut finding = Finding::new(severity, rule.id(), message).at(pointer());
            finding.passage = passage.map(Into::into);
            self.findings.push(finding);
        }
    }
}

impl From<Report<'_>> for Answer {
    fn from(report: Report<'_>) -> Self {
        report.findings.into_iter().collect()
    }
}
