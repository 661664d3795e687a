//! Counts matches by rule, so that any number of secrets produces one finding per rule.

use std::collections::BTreeMap;

use toolgate_sdk::{Finding, Pointer, Severity};

#[derive(Default)]
pub struct MatchCounts(BTreeMap<&'static str, RuleMatches>);

struct RuleMatches {
    first_pointer: String,
    count: usize,
}

impl MatchCounts {
    pub fn record_match(&mut self, rule: &'static str, pointer: &Pointer) {
        self.0
            .entry(rule)
            .or_insert_with(|| RuleMatches { first_pointer: pointer.to_string(), count: 0 })
            .count += 1;
    }

    pub fn count_matches(&self) -> usize {
        self.0.values().map(|matches| matches.count).sum()
    }

    pub fn into_findings(
        self,
        severity: Severity,
        message_prefix: &str,
    ) -> impl Iterator<Item = Finding> {
        self.0.into_iter().map(move |(rule, RuleMatches { first_pointer, count })| {
            let plural = if count == 1 { "" } else { "s" };
            let message = format!("{message_prefix} {count} credential{plural} ({rule})");
            Finding::new(severity, rule, message).at(first_pointer)
        })
    }
}
