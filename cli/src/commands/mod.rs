//! The command line, with one module for each subcommand and for each shared group of arguments.

mod approvals;
mod audit;
mod catalog_args;
mod check;
mod explain;
mod extmcp;
mod local_user;
mod pins;
mod plugin;
mod run;
mod scan;
mod serve;
mod server_args;
mod store;
mod upstream_args;
mod wrap;

use std::io::{self, Write};

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use tokio::runtime::{Builder, Runtime};

use crate::exit_status::ExitStatus;
use crate::options::Options;
use crate::style;

/// Decides which MCP tools, prompts and resources an agent may see and use.
#[derive(Parser)]
#[command(name = "toolgate", version, max_term_width = 100)]
#[command(
    after_help = "Exit status: 0 clean or allowed, 1 something denied or held, 2 could not run."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Subcommand)]
pub enum Command {
    /// Scan definitions and report findings. Writes no pins.
    Scan(scan::Scan),
    /// Proxy one MCP server over stdio, as the command that a client starts.
    Run(run::Run),
    /// Serve a Streamable HTTP proxy for each `[[server]]` in the manifest.
    Serve(serve::Serve),
    /// Serve agentgateway's ExtMCP hook over gRPC.
    Extmcp(extmcp::ExtMcp),
    /// Add `toolgate run` to each server in an MCP client's configuration.
    Wrap(wrap::Wrap),
    /// Load the manifest, plugins and policy, and report errors and warnings.
    Check(check::Check),
    /// Explain whether a capability would be listed and a call allowed. Writes no pins.
    Explain(explain::Explain),
    /// Review new and changed definitions.
    #[command(subcommand)]
    Pins(pins::Command),
    /// List, grant or refuse pending approvals.
    #[command(subcommand)]
    Approvals(approvals::Command),
    /// Filter and summarise the audit log.
    Audit(Box<audit::Audit>),
    /// Move pins and approvals between SQLite and PostgreSQL.
    #[command(subcommand)]
    Store(store::Command),
    /// Create, build, test, inspect and publish a plugin.
    #[command(subcommand)]
    Plugin(plugin::Command),
    /// Print the manifest's JSON Schema, for an editor.
    #[command(after_help = "Example:\n  toolgate schema > toolgate.schema.json")]
    Schema,
    /// Print a shell completion script.
    #[command(after_help = "Example:\n  source <(toolgate completions bash)")]
    Completions {
        /// The shell to generate completions for.
        shell: Shell,
    },
}

impl Command {
    /// Builds the runtime, which is multi-threaded only for `scan` and `extmcp`.
    pub fn build_runtime(&self) -> io::Result<Runtime> {
        let mut builder = match self {
            Self::Scan(_) | Self::Extmcp(_) => Builder::new_multi_thread(),
            _ => Builder::new_current_thread(),
        };
        builder.enable_all().build()
    }

    pub async fn execute(self, options: &Options) -> Result<ExitStatus> {
        match self {
            Self::Scan(scan) => scan.execute(options).await,
            Self::Run(run) => run.execute(options).await,
            Self::Serve(serve) => serve.execute(options).await,
            Self::Wrap(wrap) => wrap.execute(options).await,
            Self::Plugin(plugin) => plugin.execute(options).await,
            Self::Check(check) => check.execute(options).await,
            Self::Explain(explain) => explain.execute(options).await,
            Self::Approvals(approvals) => approvals.execute(options).await,
            Self::Pins(pins) => pins.execute(options).await,
            Self::Extmcp(extmcp) => extmcp.execute(options).await,
            Self::Audit(audit) => audit.execute(options),
            Self::Store(store) => store.execute(options).await,
            Self::Schema => {
                style::print_json(&toolgate::Manifest::json_schema())?;
                Ok(ExitStatus::Clean)
            }
            Self::Completions { shell } => {
                // `generate` panics on a write error such as a broken pipe, so buffer the script.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "toolgate", &mut script);
                io::stdout().write_all(&script)?;
                Ok(ExitStatus::Clean)
            }
        }
    }
}
