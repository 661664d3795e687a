//! `toolgate store`.

use std::io::Write;

use anyhow::Result;
use clap::{Subcommand, ValueEnum};
use toolgate::store::{self, StoreBackend};

use crate::exit_status::ExitStatus;
use crate::options::Options;
use crate::style::format_count;

#[derive(Subcommand)]
pub enum Command {
    /// Copy all pins and approvals between the state directory and the manifest's database.
    #[command(
        after_help = "Example:\n  toolgate store move --manifest toolgate.toml --to postgres"
    )]
    Move {
        /// The destination. It must not have any of the source's servers.
        #[arg(long, value_enum)]
        to: BackendArg,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum BackendArg {
    /// The database that `store.postgres` names.
    Postgres,
    /// The state directory.
    Sqlite,
}

impl Command {
    pub async fn execute(self, options: &Options) -> Result<ExitStatus> {
        let destination = match self {
            Self::Move { to: BackendArg::Postgres } => StoreBackend::Postgres,
            Self::Move { to: BackendArg::Sqlite } => StoreBackend::Sqlite,
        };
        let summary =
            store::transfer(&options.load_manifest()?, &options.resolve_state()?, destination)
                .await?;
        writeln!(
            std::io::stdout(),
            "Moved {} of {}, and {}.",
            format_count(summary.pin_count, "pin"),
            format_count(summary.server_count, "server"),
            format_count(summary.approval_count, "approval"),
        )?;
        Ok(ExitStatus::Clean)
    }
}
