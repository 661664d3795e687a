//! `toolgate serve`.

use std::net::SocketAddr;

use anyhow::Result;
use clap::Args;
use toolgate_gateway::http::Service;

use super::local_user::get_local_caller;
use super::server_args::{AdminArgs, parse_socket_address, raise_open_file_limit};
use crate::exit_status::ExitStatus;
use crate::options::Options;
use crate::signals::ShutdownSignals;

#[derive(Args)]
#[command(
    after_help = "Example:\n  toolgate serve --manifest toolgate.toml --listen 127.0.0.1:8642"
)]
pub struct Serve {
    /// The listen address. A non-loopback address requires `[auth]`.
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8642", value_parser = parse_socket_address)]
    listen: SocketAddr,
    #[command(flatten)]
    admin: AdminArgs,
}

impl Serve {
    pub async fn execute(self, options: &Options) -> Result<ExitStatus> {
        let signals = ShutdownSignals::install()?;
        let proxy = options.run_proxy(async |reloadable_host| {
            let service =
                Service::bind(reloadable_host.clone(), self.listen, get_local_caller()).await?;
            let shutdown = signals.listen_with_drain(&reloadable_host);
            raise_open_file_limit();
            self.admin.start_listener(&reloadable_host).await?;
            for server in &reloadable_host.host().manifest().servers {
                tracing::info!("listening on http://{}/mcp/{}", service.address(), server.name);
            }
            service.run(shutdown).await;
            Ok(ExitStatus::Clean)
        });
        proxy.await
    }
}
