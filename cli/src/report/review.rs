//! The output of `pins diff`: the definitions that need review, and the commands to resolve them.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use anstyle::AnsiColor;
use anyhow::Result;
use serde::Serialize;
use similar::{ChangeTag, TextDiff};
use toolgate::pins::{DroppedDefinition, PendingReview};
use toolgate::{Digest, Escaped, Finding, Json, Kind, Severity};

use super::diff::{Edit, EditGroup, compute_edits, group_edits};
use crate::options::{Format, Options};
use crate::style::{self, BOLD, DIM, ERROR, WARNING, format_count, paint, print_json};

/// The time limit for the word diffs of one server. Later edits are highlighted more coarsely.
const WORD_DIFF_TIMEOUT: Duration = Duration::from_secs(2);

pub struct ServerReview {
    pub server: String,
    pub review: PendingReview,
}

/// Prints `reviews`. `name` is the filter that produced them, which the printed command repeats.
pub fn print_reviews(
    reviews: &[ServerReview],
    name: Option<&str>,
    format: Format,
    options: &Options,
) -> Result<()> {
    if let Format::Json = format {
        let servers = reviews.iter().map(ServerEntry::new).collect::<Result<_>>()?;
        return Ok(print_json(&Report { servers })?);
    }
    let mut out = style::stdout();
    if reviews.is_empty() {
        writeln!(out, "Nothing is held.")?;
    }
    for ServerReview { server, review } in reviews {
        writeln!(
            out,
            "{}: {} held, {} dropped",
            paint(BOLD, Escaped(server)),
            format_count(review.held.len(), "definition"),
            review.dropped.len(),
        )?;
        review
            .dropped
            .iter()
            .try_for_each(|dropped| write_dropped_definition(&mut out, dropped))?;
        write_held_changes(&mut out, review)?;
        if !review.held.is_empty() {
            let hash = review.hash().to_string();
            let mut arguments = vec!["pins", "approve", server];
            if let Some(name) = name {
                arguments.push(name);
            }
            arguments.extend(["--hash", &hash]);
            let command = options.build_command_hint()?.format_command(&arguments);
            writeln!(out, "\nTo approve exactly this:\n  {}", Escaped(&command))?;
        }
        if !review.unlocked.is_empty() {
            writeln!(out, "\nApproved in the store, and not in the lockfile:")?;
            for pin in &review.unlocked {
                writeln!(out, "{}  {}", paint(DIM, pin.hash), pin.kind.display_named(&pin.name))?;
            }
            write_lock_hint(&mut out, server, options)?;
        }
    }
    Ok(out.flush()?)
}

pub fn write_lock_hint(out: &mut impl Write, server: &str, options: &Options) -> Result<()> {
    let command = options.build_command_hint()?.format_command(&["pins", "lock", server]);
    Ok(writeln!(out, "To apply this to the enforced lockfile, run:\n  {}", Escaped(&command))?)
}

fn write_held_changes(out: &mut impl Write, review: &PendingReview) -> Result<()> {
    let deadline = Instant::now() + WORD_DIFF_TIMEOUT;
    for EditGroup { changes, edits } in group_edits(&review.held)? {
        let is_new = changes.iter().all(|change| change.approved.is_none());
        let names = changes
            .iter()
            .map(|change| change.held.kind.display_named(&change.held.name).to_string());
        let names = names.collect::<Vec<_>>().join(", ");
        let label = paint(WARNING, if is_new { "new" } else { "changed" });
        writeln!(out, "\n{label} {}", paint(BOLD, names))?;
        edits.iter().try_for_each(|edit| write_edit(out, edit, deadline))?;
    }
    writeln!(out)?;
    for pin in review.held.iter().map(|change| &change.held) {
        writeln!(out, "{}  {}", paint(DIM, pin.hash), pin.kind.display_named(&pin.name))?;
        for finding in pin.findings.iter().filter(|finding| finding.severity == Severity::Warning) {
            writeln!(out, "  {} {finding}", paint(WARNING, finding.severity))?;
        }
    }
    Ok(())
}

fn write_edit(out: &mut impl Write, edit: &Edit, deadline: Instant) -> io::Result<()> {
    if !edit.pointer.is_empty() {
        writeln!(out, "  {}", Escaped(&edit.pointer))?;
    }
    let [old, new] = [&edit.old, &edit.new].map(|side| side.as_ref().map_or("", Json::text));
    let words = TextDiff::configure().deadline(deadline).diff_words(old, new);
    let is_replacement = edit.old.is_some() && edit.new.is_some();
    for (text, sign, tag, color) in [
        (old, '-', ChangeTag::Delete, AnsiColor::Red),
        (new, '+', ChangeTag::Insert, AnsiColor::Green),
    ] {
        if text.is_empty() {
            continue;
        }
        let base_style = color.on_default();
        write!(out, "    {} ", paint(base_style, sign))?;
        for word in
            words.iter_all_changes().filter(|word| [tag, ChangeTag::Equal].contains(&word.tag()))
        {
            let style =
                if is_replacement && word.tag() == tag { base_style.invert() } else { base_style };
            write!(out, "{}", paint(style, Escaped(word.value())))?;
        }
        writeln!(out)?;
    }
    Ok(())
}

fn write_dropped_definition(out: &mut impl Write, dropped: &DroppedDefinition) -> io::Result<()> {
    let DroppedDefinition { kind, name, hash, findings, .. } = dropped;
    writeln!(out, "\n{} {}", paint(ERROR, "dropped"), paint(BOLD, kind.display_named(name)))?;
    for finding in findings {
        writeln!(out, "  {} {finding}", paint(ERROR, finding.severity))?;
        if let Some(passage) = &finding.passage {
            writeln!(out, "    | {}", Escaped(passage))?;
        }
    }
    if findings.iter().all(|finding| finding.plugin != Finding::HOST) {
        let rules: BTreeSet<_> = findings.iter().map(Finding::id).collect();
        let waivers = rules.iter().map(|rule| format!(r#"{{ rule = "{rule}", hash = "{hash}" }}"#));
        let waivers = waivers.collect::<Vec<_>>().join(", ");
        writeln!(out, "  If this version is benign, add to the manifest:")?;
        writeln!(out, "    [[route]]\n    on_register.waive = [{waivers}]")?;
    }
    Ok(())
}

#[derive(Serialize)]
struct Report<'a> {
    servers: Vec<ServerEntry<'a>>,
}

#[derive(Serialize)]
struct ServerEntry<'a> {
    server: &'a str,
    hash: Digest,
    held: Vec<HeldEntry<'a>>,
    dropped: &'a [DroppedDefinition],
    unlocked: Vec<Digest>,
}

#[derive(Serialize)]
struct HeldEntry<'a> {
    kind: Kind,
    name: &'a str,
    hash: Digest,
    approved_hash: Option<Digest>,
    edits: Vec<Edit>,
    findings: &'a [Finding],
}

impl<'a> ServerEntry<'a> {
    fn new(ServerReview { server, review }: &'a ServerReview) -> Result<Self> {
        let held = review.held.iter().map(|change| {
            Ok(HeldEntry {
                kind: change.held.kind,
                name: &change.held.name,
                hash: change.held.hash,
                approved_hash: change.approved.as_ref().map(|pin| pin.hash),
                edits: compute_edits(change)?,
                findings: &change.held.findings,
            })
        });
        Ok(Self {
            server,
            hash: review.hash(),
            held: held.collect::<Result<_>>()?,
            dropped: &review.dropped,
            unlocked: review.unlocked.iter().map(|pin| pin.hash).collect(),
        })
    }
}
