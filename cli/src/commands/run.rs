//! `toolgate run`.

use std::path::Path;

use anyhow::{Result, bail};
use clap::{ArgGroup, Args};
use toolgate::Manifest;
use toolgate_gateway::ServerContext;
use toolgate_gateway::stdio::Client;

use super::local_user::get_local_caller;
use super::upstream_args::{NamedUpstream, UpstreamArgs};
use crate::exit_status::ExitStatus;
use crate::options::Options;
use crate::signals::ShutdownSignals;
use crate::stdio;

#[derive(Args)]
#[command(
    after_help = "Example:\n  toolgate run --name files -- npx @modelcontextprotocol/server-filesystem ~/notes"
)]
#[command(group = ArgGroup::new("source").required(true))]
pub struct Run {
    #[command(flatten)]
    upstream: UpstreamArgs,
}

impl Run {
    pub async fn execute(self, options: &Options) -> Result<ExitStatus> {
        let NamedUpstream { name, upstream } = self.upstream.resolve()?;
        let signals = ShutdownSignals::install()?;
        let proxy = options.run_proxy(async |reloadable_host| {
            reject_audit_on_stdout(reloadable_host.host().manifest())?;
            let command_hint = options.build_command_hint()?;
            let server_context = ServerContext::new(reloadable_host, name, Some(command_hint));
            let client = Client {
                caller: get_local_caller(),
                input: stdio::open_stdin()?,
                output: stdio::open_stdout()?,
                hung_up: stdio::wait_for_stdin_hangup(),
            };
            let shutdown = signals.listen();
            toolgate_gateway::stdio::proxy(server_context, &upstream, client, shutdown).await?;
            Ok(ExitStatus::Clean)
        });
        proxy.await
    }
}

/// Fails if audit records would be written into the client's message stream.
fn reject_audit_on_stdout(manifest: &Manifest) -> Result<()> {
    let stdout_paths = ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"].map(Path::new);
    match manifest.audit.file.as_deref() {
        Some(file) if manifest.audit.enabled && stdout_paths.contains(&file) => bail!(
            "`audit.file` is `{}`, which carries the MCP messages of `run`; use `/dev/stderr` or a file",
            file.display()
        ),
        _ => Ok(()),
    }
}
