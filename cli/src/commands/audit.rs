//! `toolgate audit`.

use std::io::Write;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Result, ensure};
use clap::Args;
use toolgate::audit::{self, DecisionSource, Outcome as Verdict, Phase, Record};
use toolgate::manifest::Glob;

use crate::exit_status::ExitStatus;
use crate::options::{Format, Options};
use crate::report::audit::{Summary, write_record};
use crate::style;

#[derive(Args)]
#[command(after_help = "Examples:
  toolgate audit --would --since 7d
  toolgate audit --records --verdict deny --server bank")]
pub struct Audit {
    /// The log files to read, such as each replica's. The default is the state directory's log.
    files: Vec<PathBuf>,
    /// Print each record instead of a summary.
    #[arg(long)]
    records: bool,
    /// The output format. With `--records`, `json` prints JSON Lines.
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Args)]
#[command(next_help_heading = "Filters")]
struct Filter {
    /// Only verdicts that monitor mode did not enforce. The exit status is 1 if any match.
    #[arg(long)]
    would: bool,
    /// Only from this time: an age like `2h`, or a timestamp like `2027-01-31T09:00:00Z`.
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<SystemTime>,
    /// Only before this time.
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<SystemTime>,
    /// Only these servers.
    #[arg(long, value_name = "GLOB", value_parser = Glob::new)]
    server: Option<Glob>,
    /// Only tools, prompts or resources with these names.
    #[arg(long, alias = "tool", value_name = "GLOB", value_parser = Glob::new)]
    name: Option<Glob>,
    /// Only decisions by these rules (`plugin/rule`) or policy ids, or with findings of these rules.
    #[arg(long, value_name = "GLOB", value_parser = Glob::new)]
    rule: Option<Glob>,
    /// Only this caller: a pseudonym, or a subject if subjects are recorded.
    #[arg(long)]
    caller: Option<String>,
    /// Only this phase.
    #[arg(long, value_parser = Phase::NAMES.to_vec())]
    phase: Option<String>,
    /// Only this verdict. With `--would`, this matches the unenforced verdict.
    #[arg(long, value_parser = Verdict::NAMES.to_vec())]
    verdict: Option<String>,
    /// Only this decision source.
    #[arg(long, value_parser = DecisionSource::NAMES.to_vec())]
    by: Option<String>,
}

impl Audit {
    pub fn execute(self, options: &Options) -> Result<ExitStatus> {
        let files = if self.files.is_empty() {
            audit::list_files(&options.load_manifest()?, &options.resolve_state()?)
        } else {
            self.files
        };
        // Without this check, the command would report that enforcement is safe for a mistyped
        // directory.
        ensure!(
            !(files.is_empty() && self.filter.would),
            "there is no audit log; pass the proxy's `--state-dir` and `--manifest`, or a log file"
        );
        let mut out = style::stdout();
        let mut summary = Summary::default();
        let mut has_match = false;
        for path in &files {
            let mut reader = audit::Reader::open(path)?;
            while let Some(record) = reader.next_record()? {
                summary.count_dropped_records(&record);
                let Some(record) = self.filter.apply(record) else { continue };
                has_match = true;
                if self.records {
                    write_record(&mut out, &record, self.format)?;
                } else {
                    summary.add_record(&record);
                }
            }
        }
        out.flush()?;
        if !self.records {
            summary.print(self.format)?;
        }
        Ok(ExitStatus::from_is_clean(!(self.filter.would && has_match)))
    }
}

impl Filter {
    /// Returns `record` with only its matching `names`, or `None` if it does not match.
    fn apply<'a>(&self, mut record: Record<'a>) -> Option<Record<'a>> {
        let matches_value = |expected: &Option<String>, actual: Option<&str>| {
            expected.is_none() || expected.as_deref() == actual
        };
        let matches_glob = |glob: &Option<Glob>, actual: &str| {
            glob.as_ref().is_none_or(|glob| glob.matches(actual))
        };
        record.names.retain(|name| matches_glob(&self.name, name));
        let verdict = record.would.filter(|_| self.would).unwrap_or(record.verdict);
        let matches_rule = |glob: &Glob| {
            let finding_rules = record.findings.iter().map(|finding| finding.rule.as_str());
            record.deciding_rules().chain(finding_rules).any(|rule| glob.matches(rule))
        };
        let is_match = (!self.would || record.would.is_some())
            && self.since.is_none_or(|since| since <= record.time)
            && self.until.is_none_or(|until| record.time < until)
            && matches_glob(&self.server, &record.server)
            && (matches_glob(&self.name, &record.name) || !record.names.is_empty())
            && self.rule.as_ref().is_none_or(matches_rule)
            && (matches_value(&self.caller, record.caller.as_deref())
                || matches_value(&self.caller, record.subject.as_deref()))
            && matches_value(&self.phase, Some(record.phase.as_str()))
            && matches_value(&self.verdict, Some(verdict.as_str()))
            && matches_value(&self.by, record.by.map(DecisionSource::as_str));
        is_match.then_some(record)
    }
}

fn parse_time(text: &str) -> Result<SystemTime, &'static str> {
    let time = match humantime::parse_duration(text) {
        Ok(age) => SystemTime::now().checked_sub(age),
        Err(_) => humantime::parse_rfc3339_weak(text).ok(),
    };
    time.ok_or("expected an age like `2h`, or a timestamp like `2027-01-31T09:00:00Z`")
}
