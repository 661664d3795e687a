//! The output of `audit`: individual records, or a summary.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::fmt::{self, Display};
use std::io::{self, Write};

use serde::Serialize;
use serde_json::json;
use toolgate::audit::{Outcome, Phase, Record, RecordedFinding};
use toolgate::{Escaped, Kind, Severity};

use crate::options::Format;
use crate::style::{self, BOLD, DIM, ERROR, SUCCESS, WARNING, format_count, paint, print_json};

/// The maximum number of rows under each heading of the text summary.
const MAX_ROWS: usize = 50;

#[derive(Default)]
pub struct Summary {
    verdict_counts: BTreeMap<Outcome, usize>,
    groups: BTreeMap<GroupKey, GroupCounts>,
    dropped_count: u64,
}

/// The fields by which records are grouped.
#[derive(Eq, Ord, PartialEq, PartialOrd, Serialize)]
struct GroupKey {
    server: String,
    kind: Option<Kind>,
    name: String,
    phase: Phase,
    verdict: Outcome,
    would: Option<Outcome>,
    /// The deciding rules, or the reason if there are none.
    #[serde(rename = "grounds")]
    reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    method: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    findings: Vec<RecordedFinding>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    edited_by: Vec<String>,
}

impl GroupKey {
    fn is_unchanged_allow(&self) -> bool {
        self.verdict == Outcome::Allow && self.would.is_none()
    }
}

#[derive(Default)]
struct GroupCounts {
    record_count: usize,
    callers: HashSet<String>,
}

#[derive(Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    key: &'a GroupKey,
    #[serde(rename = "count")]
    record_count: usize,
    #[serde(rename = "callers")]
    caller_count: usize,
}

impl Summary {
    /// Counts the dropped records that `record` reports. Call this before filtering, because a
    /// dropped record could have matched any filter.
    pub fn count_dropped_records(&mut self, record: &Record<'_>) {
        if record.phase == Phase::Lost {
            self.dropped_count += record.count.unwrap_or_default();
        }
    }

    pub fn add_record(&mut self, record: &Record<'_>) {
        if record.phase == Phase::Lost {
            return;
        }
        *self.verdict_counts.entry(record.verdict).or_default() += 1;
        let has_warning = record.findings.iter().any(|finding| finding.severity > Severity::Info);
        if record.verdict == Outcome::Allow && record.would.is_none() && !has_warning {
            return;
        }
        for key in build_group_keys(record) {
            let counts = self.groups.entry(key).or_default();
            counts.record_count += 1;
            if let Some(caller) = &record.caller {
                counts.callers.insert(caller.to_string());
            }
        }
    }

    pub fn print(&self, format: Format) -> io::Result<()> {
        let rows = self.groups.iter().map(|(key, counts)| Row {
            key,
            record_count: counts.record_count,
            caller_count: counts.callers.len(),
        });
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by_key(|row| (Reverse(row.record_count), row.key));
        let (warned, changed): (Vec<_>, Vec<_>) =
            rows.iter().partition(|row| row.key.is_unchanged_allow());
        let (monitored, enforced): (Vec<_>, Vec<_>) =
            changed.into_iter().partition(|row| row.key.would.is_some());
        let decision_count = self.verdict_counts.values().sum();
        if let Format::Json = format {
            return print_json(&json!({
                "decisions": decision_count, "verdicts": self.verdict_counts,
                "lost": self.dropped_count, "would": monitored, "enforced": enforced,
                "warned": warned,
            }));
        }

        let mut out = style::stdout();
        write!(out, "{}", format_count(decision_count, "decision"))?;
        for (verdict, verdict_count) in &self.verdict_counts {
            write!(out, ", {verdict_count} {}", verdict.as_str())?;
        }
        writeln!(out)?;
        if self.dropped_count > 0 {
            let records = format_count(self.dropped_count as usize, "audit record");
            writeln!(out, "{}: the write buffer was full", paint(ERROR, records + " dropped"))?;
        }
        write_rows(&mut out, "Enforcing would change these", &monitored)?;
        write_rows(&mut out, "Denied or changed", &enforced)?;
        write_rows(&mut out, "Allowed with warnings", &warned)?;
        out.flush()
    }
}

fn write_rows(out: &mut impl Write, heading: &str, rows: &[&Row<'_>]) -> io::Result<()> {
    if !rows.is_empty() {
        writeln!(out, "\n{}", paint(BOLD, heading))?;
    }
    for row in rows.iter().take(MAX_ROWS) {
        write!(out, "{:7}  {}", row.record_count, row.key)?;
        if row.caller_count > 0 {
            write!(out, "  ({})", format_count(row.caller_count, "caller"))?;
        }
        writeln!(out)?;
    }
    match rows.len().saturating_sub(MAX_ROWS) {
        0 => Ok(()),
        omitted_count => {
            writeln!(out, "and {omitted_count} more; add a filter, or `--format json`")
        }
    }
}

pub fn write_record(out: &mut impl Write, record: &Record<'_>, format: Format) -> io::Result<()> {
    if let Format::Json = format {
        return out.write_all(record.to_line().as_bytes());
    }
    let time = humantime::format_rfc3339_seconds(record.time);
    let caller =
        Escaped(record.subject.as_deref().or(record.caller.as_deref()).unwrap_or_default());
    build_group_keys(record)
        .try_for_each(|key| writeln!(out, "{time}  {key}  {}", paint(DIM, &caller)))
}

/// Yields one key for each name in `record`. The record of a list can contain multiple names.
fn build_group_keys(record: &Record<'_>) -> impl Iterator<Item = GroupKey> {
    let rules = Vec::from_iter(record.deciding_rules()).join(", ");
    let reason = if rules.is_empty() { record.reason.clone().unwrap_or_default() } else { rules };
    let names =
        if record.names.is_empty() { std::slice::from_ref(&record.name) } else { &record.names };
    names.iter().map(move |name| GroupKey {
        server: record.server.to_string(),
        kind: record.kind,
        name: name.to_string(),
        phase: record.phase,
        verdict: record.verdict,
        would: record.would,
        reason: reason.clone(),
        method: record.method.as_deref().map(Into::into),
        findings: record.findings.clone(),
        edited_by: record.edited_by.to_vec(),
    })
}

impl Display for GroupKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (style, verdict) = match (self.would, self.verdict) {
            (Some(would), _) => (WARNING, format!("would {}", would.as_str())),
            (None, Outcome::Allow | Outcome::Modify) => (SUCCESS, self.verdict.as_str().into()),
            (None, _) => (ERROR, self.verdict.as_str().into()),
        };
        write!(
            f,
            "{:14}  {:8}  {}",
            paint(style, verdict),
            self.phase.as_str(),
            Escaped(&self.server)
        )?;
        match self.kind {
            Some(kind) if self.name.is_empty() => write!(f, " {}", kind.result_key())?,
            Some(kind) => write!(f, " {}", kind.display_named(&self.name))?,
            None => {}
        }
        if let Some(method) = &self.method {
            write!(f, " {}", Escaped(method))?;
        }
        if !self.reason.is_empty() {
            write!(f, ": {}", Escaped(&self.reason))?;
        }
        if !self.edited_by.is_empty() {
            write!(f, "; edited by {}", Escaped(&self.edited_by.join(", ")))?;
        }
        for finding in self.findings.iter().filter(|finding| finding.rule != self.reason) {
            write!(f, "; {} {}", finding.severity, Escaped(&finding.rule))?;
        }
        Ok(())
    }
}
