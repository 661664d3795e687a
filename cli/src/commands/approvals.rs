//! `toolgate approvals`.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use serde::Serialize;
use toolgate::store::GrantExtent;
use toolgate::{Approval, Approvals, Escaped, Json, Kind};

use crate::exit_status::ExitStatus;
use crate::options::{Format, Options};
use crate::style::{self, BOLD, ERROR, SUCCESS, WARNING, paint, print_json};

#[derive(Subcommand)]
pub enum Command {
    /// List pending and granted calls, with their arguments.
    #[command(after_help = "Example:\n  toolgate approvals list --format json")]
    List {
        /// The output format.
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Allow a pending call once, when it is repeated with the same arguments.
    #[command(after_help = "Example:\n  toolgate approvals grant ID")]
    Grant {
        /// The approval id from the call's error.
        id: String,
        /// Allow all of this caller's calls to this definition, with any arguments, for
        /// `approvals.scope_expires`.
        #[arg(long)]
        for_scope: bool,
    },
    /// Remove a pending call, or revoke its grant.
    #[command(after_help = "Example:\n  toolgate approvals refuse ID")]
    Refuse {
        /// The approval id from the call's error.
        id: String,
    },
}

impl Command {
    pub async fn execute(self, options: &Options) -> Result<ExitStatus> {
        let approvals =
            Approvals::open(&options.load_manifest()?, &options.resolve_state()?).await?;
        match self {
            Self::List { format } => print_approvals(approvals.list().await?, format)?,
            Self::Grant { id, for_scope } => {
                let granted = if for_scope {
                    ensure!(
                        approvals.scope_lifetime().is_some(),
                        "the manifest forbids scope grants (`approvals.allow_for_scope` is false, \
                         or `approvals.scope_expires` is zero); omit `--for-scope` to allow one call"
                    );
                    approvals.grant_for_scope(&id).await?
                } else {
                    approvals.grant(&id).await?
                };
                let approval = granted.with_context(|| format_unknown_id(&id))?;
                print_decision(paint(SUCCESS, "granted"), approval)?;
            }
            Self::Refuse { id } => {
                let approval =
                    approvals.deny(&id).await?.with_context(|| format_unknown_id(&id))?;
                print_decision(paint(ERROR, "refused"), approval)?;
            }
        }
        Ok(ExitStatus::Clean)
    }
}

fn format_unknown_id(id: &str) -> String {
    format!(
        "approval `{}` does not exist or has expired; run `toolgate approvals list` with the \
         proxy's `--state-dir` to see the pending calls",
        Escaped(id)
    )
}

fn print_approvals(approvals: Vec<Approval>, format: Format) -> io::Result<()> {
    let entries: Vec<_> = approvals.into_iter().map(Entry::from).collect();
    if let Format::Json = format {
        return print_json(&Report { approvals: entries });
    }
    let mut out = style::stdout();
    if entries.is_empty() {
        writeln!(out, "No pending approvals.")?;
    }
    for entry in &entries {
        let status =
            if entry.granted { paint(SUCCESS, "granted") } else { paint(WARNING, "waiting") };
        write_entry(&mut out, status, entry)?;
    }
    out.flush()
}

fn print_decision(status: impl Display, approval: Approval) -> io::Result<()> {
    let mut out = style::stdout();
    write_entry(&mut out, status, &approval.into())?;
    out.flush()
}

fn write_entry(out: &mut impl Write, status: impl Display, entry: &Entry) -> io::Result<()> {
    let capability = entry.kind.display_named(&entry.name);
    let server = Escaped(&entry.server);
    writeln!(out, "{} {status} {capability} of {server}", paint(BOLD, &entry.id))?;
    for (label, text) in [
        ("caller", entry.caller.as_str()),
        ("arguments", entry.arguments.text()),
        ("reason", &entry.reason),
        ("expires", &entry.expires),
    ] {
        writeln!(out, "  {label:9}  {}", Escaped(text))?;
    }
    if entry.for_scope {
        writeln!(
            out,
            "  {:9}  this caller's calls to this definition, with any arguments",
            "scope"
        )?;
    }
    Ok(())
}

#[derive(Serialize)]
struct Report {
    approvals: Vec<Entry>,
}

#[derive(Serialize)]
struct Entry {
    id: String,
    server: String,
    kind: Kind,
    name: String,
    caller: String,
    arguments: Json,
    reason: String,
    granted: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    for_scope: bool,
    expires: String,
}

impl From<Approval> for Entry {
    fn from(approval: Approval) -> Self {
        let Approval { id, server, kind, name, subject, arguments, reason, granted, .. } = approval;
        let expires = humantime::format_rfc3339_seconds(approval.expires).to_string();
        let for_scope = approval.extent == GrantExtent::Scope;
        Self {
            id,
            server,
            kind,
            name,
            caller: subject,
            arguments,
            reason,
            granted,
            for_scope,
            expires,
        }
    }
}
