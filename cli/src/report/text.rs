//! `--format text`: a summary, then each definition's findings with their passages underlined.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, Write};

use toolgate::{Capability, Catalog, Escaped, Finding, Severity, Verdict};
use unicode_width::UnicodeWidthChar;

use super::excerpt::Excerpt;
use super::{describe_verdict, is_shown_by_default, iter_capabilities};
use crate::style::{self, BOLD, DIM, ERROR, SUCCESS, WARNING, format_count, paint};

/// The column at which an excerpt wraps, even inside a word.
const HARD_WRAP_COLUMN: usize = 92;
/// The column from which an excerpt wraps at the next space.
const SOFT_WRAP_COLUMN: usize = 76;

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Verbosity {
    /// Prints the most important findings, and counts the remaining findings by rule.
    Normal,
    /// Prints every definition and finding.
    Verbose,
}

/// One line of an excerpt, and the carets that mark the passage in it.
#[derive(Default)]
struct UnderlinedLine {
    text: String,
    underline: String,
}

pub fn print_report(catalogs: &[Catalog], verbosity: Verbosity) -> io::Result<()> {
    let is_verbose = verbosity == Verbosity::Verbose;
    let mut output = style::stdout();
    write_summary(&mut output, catalogs)?;

    let mut omitted_counts = BTreeMap::<String, usize>::new();
    for capability in iter_capabilities(catalogs) {
        let mut visible_findings = Vec::new();
        for finding in capability.findings() {
            if is_verbose || is_shown_by_default(capability, finding) {
                visible_findings.push(finding);
            } else {
                *omitted_counts.entry(finding.id()).or_default() += 1;
            }
        }
        if is_verbose || !visible_findings.is_empty() {
            write_heading(&mut output, capability)?;
        }
        for finding in visible_findings {
            write_finding(&mut output, capability, finding)?;
        }
    }
    if !omitted_counts.is_empty() {
        writeln!(output, "\nOther findings, which `--verbose` shows:")?;
    }
    for (rule, finding_count) in omitted_counts {
        writeln!(output, "{finding_count:>7}  {rule}")?;
    }
    output.flush()
}

fn write_summary(output: &mut impl Write, catalogs: &[Catalog]) -> io::Result<()> {
    let mut totals = Vec::new();
    for verdict in [Verdict::Allow, Verdict::Modify, Verdict::Hold, Verdict::Deny] {
        let total = iter_capabilities(catalogs)
            .filter(|capability| capability.verdict() == verdict)
            .count();
        if total > 0 || verdict == Verdict::Allow {
            totals
                .push(paint_by_verdict(verdict, format!("{total} {}", describe_verdict(verdict))));
        }
    }
    let definitions = format_count(iter_capabilities(catalogs).count(), "definition");
    let servers = format_count(catalogs.len(), "server");
    writeln!(output, "{definitions} from {servers}: {}", totals.join(", "))
}

fn paint_by_verdict(verdict: Verdict, text: impl Display) -> String {
    let style = match verdict {
        Verdict::Allow | Verdict::Modify => SUCCESS,
        Verdict::Hold => WARNING,
        Verdict::Deny => ERROR,
    };
    paint(style, text).to_string()
}

fn write_heading(output: &mut impl Write, capability: &Capability) -> io::Result<()> {
    let verdict = paint_by_verdict(capability.verdict(), describe_verdict(capability.verdict()));
    write!(output, "\n{verdict} {} of {}", paint(BOLD, capability), Escaped(capability.server()))?;
    if !capability.tags().is_empty() {
        write!(output, " [{}]", Escaped(&capability.tags().join(" ")))?;
    }
    writeln!(output, "\n  {}", paint(DIM, capability.hash()))
}

pub fn write_finding(
    output: &mut impl Write,
    capability: &Capability,
    finding: &Finding,
) -> io::Result<()> {
    let style = match finding.severity {
        Severity::Error => ERROR,
        Severity::Warning => WARNING,
        Severity::Info => DIM,
    };
    writeln!(output, "  {} {finding}", paint(style, finding.severity))?;
    let Some(excerpt) = Excerpt::from_finding(capability, finding) else { return Ok(()) };
    for UnderlinedLine { text, underline } in wrap_excerpt(&excerpt) {
        writeln!(output, "    | {}", text.trim_end())?;
        if underline.contains('^') {
            writeln!(output, "    | {}", paint(style, underline.trim_end()))?;
        }
    }
    Ok(())
}

fn wrap_excerpt(excerpt: &Excerpt) -> Vec<UnderlinedLine> {
    let mut lines = Vec::new();
    let mut line = UnderlinedLine::default();
    for (part, marker) in [(&excerpt.before, " "), (&excerpt.passage, "^"), (&excerpt.after, " ")] {
        for character in part.chars() {
            line.text.push(character);
            line.underline.push_str(&marker.repeat(character.width().unwrap_or_default()));
            let wrap_column = if character == ' ' { SOFT_WRAP_COLUMN } else { HARD_WRAP_COLUMN };
            if line.underline.len() >= wrap_column {
                lines.push(std::mem::take(&mut line));
            }
        }
    }
    if !line.text.is_empty() {
        lines.push(line);
    }
    lines
}
