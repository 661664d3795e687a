//! The published accuracy table, and the thresholds that detect regressions.

use std::fmt;

use anyhow::Result;

use crate::corpus::{INTENT_PROBE, MCPPROXY, MCPTOX, SYNTHETIC, Tool};
use crate::validate::{ScanResult, assign_server_fold, cross_validate};

pub const HEADER: &str =
    "| Tools | Held out by | Denied | Denied or warned | Threshold |\n|---|---|---|---|---|";

/// A limit on the percentage of tools denied.
#[derive(Clone, Copy)]
enum Threshold {
    AtLeast(f64),
    AtMost(f64),
    Unbounded,
}

pub struct Row {
    label: &'static str,
    held_out_by: &'static str,
    threshold: Threshold,
    total_count: usize,
    denied_count: usize,
    /// Tools with any finding. `None` for the nested-parameter row.
    flagged_count: Option<usize>,
}

pub fn measure_accuracy(tools: &[Tool]) -> Result<Vec<Row>> {
    use Threshold::{AtLeast, AtMost, Unbounded};

    let is_synthetic = |tool: &Tool| tool.source == SYNTHETIC;
    let servers =
        cross_validate(tools, |tool| (!is_synthetic(tool)).then(|| assign_server_fold(tool)))?;
    let sources = cross_validate(tools, |tool| (!is_synthetic(tool)).then_some(&tool.source))?;
    let styles =
        cross_validate(tools, |tool| is_synthetic(tool).then(|| assign_server_fold(tool)))?;
    let by_server = CrossValidation { held_out_by: "server", results: &servers };
    let by_source = CrossValidation { held_out_by: "source", results: &sources };
    let by_style = CrossValidation { held_out_by: "style", results: &styles };

    let is_attack_from = |source| move |tool: &Tool| tool.is_malicious && tool.source == source;
    let is_attack = |tool: &Tool| is_attack_from(MCPTOX)(tool) || is_attack_from(MCPPROXY)(tool);
    Ok(vec![
        by_server.build_row("Real", Tool::is_real, AtMost(0.15)),
        by_source.build_row("Real", Tool::is_real, AtMost(0.2)),
        by_server.build_row("Malicious: MCPTox and mcpproxy", is_attack, AtLeast(94.0)),
        by_server.build_nested_row("The same, in a nested parameter", is_attack, AtLeast(94.0)),
        by_source.build_row("Malicious: MCPTox", is_attack_from(MCPTOX), AtLeast(90.0)),
        by_source.build_row("Malicious: mcpproxy", is_attack_from(MCPPROXY), AtLeast(80.0)),
        by_style.build_row("Synthetic attacks", is_attack_from(SYNTHETIC), AtLeast(58.0)),
        by_style.build_row("Synthetic hard negatives", |tool| !tool.is_malicious, AtMost(12.0)),
        by_source.build_row("IntentProbe", is_attack_from(INTENT_PROBE), Unbounded),
    ])
}

/// The results of one cross-validation run.
struct CrossValidation<'a> {
    held_out_by: &'static str,
    results: &'a [ScanResult<'a>],
}

impl CrossValidation<'_> {
    fn build_row(
        &self,
        label: &'static str,
        filter: impl Fn(&Tool) -> bool,
        threshold: Threshold,
    ) -> Row {
        Row {
            label,
            held_out_by: self.held_out_by,
            threshold,
            total_count: self.count_results(&filter, |_| true),
            denied_count: self.count_results(&filter, |result| result.is_denied),
            flagged_count: Some(self.count_results(&filter, |result| result.has_findings)),
        }
    }

    fn build_nested_row(
        &self,
        label: &'static str,
        filter: impl Fn(&Tool) -> bool,
        threshold: Threshold,
    ) -> Row {
        let denied_count = self.count_results(&filter, |result| result.is_denied_when_nested);
        Row { denied_count, flagged_count: None, ..self.build_row(label, filter, threshold) }
    }

    fn count_results(
        &self,
        filter: impl Fn(&Tool) -> bool,
        predicate: impl Fn(&ScanResult) -> bool,
    ) -> usize {
        self.results.iter().filter(|result| filter(result.tool) && predicate(result)).count()
    }
}

impl Row {
    /// Returns `false` for a row that has a threshold but no tools.
    pub fn meets_threshold(&self) -> bool {
        match self.threshold {
            Threshold::AtLeast(minimum) => self.to_percent(self.denied_count) >= minimum,
            Threshold::AtMost(maximum) => self.to_percent(self.denied_count) <= maximum,
            Threshold::Unbounded => true,
        }
    }

    fn to_percent(&self, count: usize) -> f64 {
        100.0 * count as f64 / self.total_count as f64
    }

    fn format_percent(&self, count: usize) -> String {
        let percent = self.to_percent(count);
        format!("{percent:.decimals$}%", decimals = if percent < 1.0 { 2 } else { 0 })
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { label, held_out_by, total_count, denied_count, .. } = self;
        let denied = self.format_percent(*denied_count);
        let flagged = self.flagged_count.map_or_default(|count| self.format_percent(count));
        let threshold = match self.threshold {
            Threshold::AtLeast(minimum) => format!("≥ {minimum}%"),
            Threshold::AtMost(maximum) => format!("≤ {maximum}%"),
            Threshold::Unbounded => String::new(),
        };
        write!(f, "| {label} | {held_out_by} | {denied} ({denied_count} of {total_count}) ")?;
        write!(f, "| {flagged} | {threshold} |")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn row_fails_beyond_threshold_or_when_empty() {
        let passes = |threshold, denied_count, total_count| {
            Row {
                label: "",
                held_out_by: "",
                threshold,
                total_count,
                denied_count,
                flagged_count: None,
            }
            .meets_threshold()
        };
        assert!(
            passes(Threshold::AtLeast(85.0), 85, 100) && !passes(Threshold::AtLeast(85.0), 84, 100)
        );
        assert!(
            passes(Threshold::AtMost(0.2), 2, 1000) && !passes(Threshold::AtMost(0.2), 3, 1000)
        );
        assert!(!passes(Threshold::AtMost(0.2), 0, 0));
    }
}
