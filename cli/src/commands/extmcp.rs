//! `toolgate extmcp`.

use anyhow::Result;
use clap::Args;
use toolgate_gateway::extmcp::{Address, Service};

use super::server_args::{AdminArgs, parse_socket_address, raise_open_file_limit};
use crate::exit_status::ExitStatus;
use crate::options::Options;
use crate::signals::ShutdownSignals;

#[derive(Args)]
#[command(
    after_help = "Example:\n  toolgate extmcp --manifest toolgate.toml --listen unix:/run/toolgate.sock"
)]
pub struct ExtMcp {
    /// The listen address: `HOST:PORT` or `unix:PATH`. A non-loopback address requires
    /// `[extmcp.tls]`.
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8643", value_parser = parse_listen_address)]
    listen: Address,
    #[command(flatten)]
    admin: AdminArgs,
}

impl ExtMcp {
    pub async fn execute(self, options: &Options) -> Result<ExitStatus> {
        let signals = ShutdownSignals::install()?;
        let proxy = options.run_proxy(async |reloadable_host| {
            let service = Service::bind(reloadable_host.clone(), self.listen).await?;
            let shutdown = signals.listen_with_drain(&reloadable_host);
            raise_open_file_limit();
            self.admin.start_listener(&reloadable_host).await?;
            tracing::info!("listening on {}", service.address());
            service.run(shutdown).await;
            Ok(ExitStatus::Clean)
        });
        proxy.await
    }
}

fn parse_listen_address(text: &str) -> Result<Address, &'static str> {
    match text.strip_prefix("unix:") {
        Some(path) => Ok(Address::Unix(path.into())),
        None => parse_socket_address(text).map(Address::Tcp),
    }
}
