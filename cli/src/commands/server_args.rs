//! Arguments and setup shared by `serve` and `extmcp`.

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use anyhow::Result;
use clap::Args;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use toolgate_gateway::{ReloadableHost, admin};

#[derive(Args)]
pub struct AdminArgs {
    /// The listen address for /healthz, /readyz and /metrics, which are not authenticated.
    #[arg(long, value_name = "ADDR", value_parser = parse_socket_address)]
    admin: Option<SocketAddr>,
}

impl AdminArgs {
    /// Starts the admin listener if `--admin` is set.
    pub async fn start_listener(&self, reloadable_host: &Arc<ReloadableHost>) -> Result<()> {
        if let Some(address) = self.admin {
            let address = admin::start(reloadable_host.clone(), address).await?;
            tracing::info!("metrics are at http://{address}/metrics");
        }
        Ok(())
    }
}

/// Raises the soft limit on file descriptors to the hard limit, if permitted. A few hundred clients
/// would exhaust the default.
pub fn raise_open_file_limit() {
    let hard_limit = getrlimit(Resource::Nofile).maximum;
    _ = setrlimit(Resource::Nofile, Rlimit { current: hard_limit, maximum: hard_limit });
}

/// Resolves `HOST:PORT` to its first address.
pub fn parse_socket_address(text: &str) -> Result<SocketAddr, &'static str> {
    let address = text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    address.ok_or("expected a resolvable host and a port, such as 127.0.0.1:8642")
}
