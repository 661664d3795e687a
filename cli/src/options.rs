//! Global flags, which every command accepts.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use clap::{Args, ValueEnum};
use toolgate::{Host, Manifest, State};
use toolgate_gateway::{CommandHint, ReloadableHost};
use tracing::level_filters::LevelFilter;

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Options {
    /// The manifest file. If omitted, the default plugins and pinning are enabled.
    #[arg(long, global = true, env = "TOOLGATE_MANIFEST", value_name = "FILE")]
    pub manifest: Option<PathBuf>,
    /// The directory for pins, approvals, the audit log and compiled plugins. The default is the
    /// per-user state and cache directories.
    #[arg(long, global = true, env = "TOOLGATE_STATE_DIR", value_name = "DIR")]
    pub state_dir: Option<PathBuf>,
    /// The log level on stderr: off, error, warn, info, debug or trace.
    #[arg(long, global = true, env = "TOOLGATE_LOG", value_name = "LEVEL", default_value = "info")]
    pub log: LevelFilter,
}

impl Options {
    /// Loads `--manifest`, or returns the default manifest if the flag is absent.
    pub fn load_manifest(&self) -> Result<Manifest> {
        match &self.manifest {
            Some(path) => Ok(Manifest::load(path)?),
            None => Ok(Manifest::default()),
        }
    }

    /// Returns the directories under `--state-dir`, or the per-user ones if the flag is absent.
    pub fn resolve_state(&self) -> Result<State> {
        match &self.state_dir {
            Some(directory) => Ok(State::at(directory)),
            None => Ok(State::per_user()?),
        }
    }

    /// Returns the program and flags that reproduce these options in any working directory and
    /// environment.
    pub fn build_command_hint(&self) -> Result<CommandHint> {
        let mut flags = Vec::new();
        for (flag, path) in [("--manifest", &self.manifest), ("--state-dir", &self.state_dir)] {
            if let Some(path) = path {
                flags.extend([flag.into(), std::path::absolute(path)?.display().to_string()]);
            }
        }
        Ok(CommandHint { program: resolve_program_name(), flags })
    }

    /// Builds a host for a command that records nothing.
    pub async fn build_host(&self) -> Result<Host> {
        let builder = Host::builder().manifest(self.load_manifest()?).without_audit_check();
        Ok(builder.state(self.resolve_state()?).build().await?)
    }

    /// Runs `proxy` with a reloadable host, and then flushes the audit log, even if `proxy` failed.
    pub async fn run_proxy<T>(
        &self,
        proxy: impl AsyncFnOnce(Arc<ReloadableHost>) -> Result<T>,
    ) -> Result<T> {
        let builder = Host::builder().state(self.resolve_state()?);
        let reloadable_host = ReloadableHost::load(builder, self.manifest.clone()).await?;
        let result = proxy(reloadable_host.clone()).await;
        reloadable_host.host().audit().flush();
        result
    }
}

/// Returns `argv[0]`, made absolute unless it is a plain name that was resolved through `PATH`.
fn resolve_program_name() -> String {
    let program = PathBuf::from(std::env::args_os().next().unwrap_or("toolgate".into()));
    if program.components().count() > 1
        && let Ok(absolute_path) = std::path::absolute(&program)
    {
        return absolute_path.display().to_string();
    }
    program.display().to_string()
}

/// The value of `--format` for commands that print only text or JSON.
#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}
