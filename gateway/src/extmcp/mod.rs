//! agentgateway's ExtMCP hook. The gateway forwards the messages, and requests a check of each
//! message over gRPC.

mod call_filter;
mod catalog_cache;
mod check;
mod list_filter;
mod list_progress;
mod metadata;
mod pending_calls;
mod prefix;
mod proto;
mod service;
mod skill_filter;
#[cfg(test)]
mod tests;
mod tls;

use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;
use toolgate::{Host, Manifest};
use tower::ServiceExt;

use self::service::ExtMcpService;
use crate::error::StartError;
pub use crate::listener::Address;
use crate::listener::{ConnectionGuard, Listener, Socket};
use crate::reload::ReloadableHost;

const MAX_CONNECTIONS: usize = 4096;
const MAX_CONCURRENT_STREAMS: u32 = 1024;
const TLS_HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(60);

/// A listening server for the gRPC service `agentgateway.dev.ext_mcp.ExtMcp`.
pub struct Service {
    reloadable_host: Arc<ReloadableHost>,
    listener: Listener<Address>,
    tls_acceptor: Option<TlsAcceptor>,
}

impl Service {
    /// Loads `extmcp.tls` and binds `address`.
    ///
    /// # Errors
    ///
    /// Fails if `extmcp.tls` is invalid, if it is missing and `address` is neither loopback nor a
    /// Unix socket, or if `address` cannot be bound.
    pub async fn bind(
        reloadable_host: Arc<ReloadableHost>,
        address: Address,
    ) -> Result<Self, StartError> {
        let tls_acceptor = configure_tls(reloadable_host.host().manifest(), &address)?;
        let listener = Listener::bind(address, MAX_CONNECTIONS).await?;
        Ok(Self { reloadable_host, listener, tls_acceptor })
    }

    /// Returns the bound address, in which port 0 is resolved.
    pub fn address(&self) -> &Address {
        self.listener.local_address()
    }

    /// Serves until `interrupt` completes, then waits at most `serve.drain` for in-flight checks.
    pub async fn run(self, interrupt: impl Future<Output = ()>) {
        let Self { reloadable_host, listener, tls_acceptor } = self;
        let address = listener.local_address().clone();
        let tls_acceptor = Mutex::new(tls_acceptor);
        let service = Arc::new(ExtMcpService::new(reloadable_host.clone()));

        let apply_config = async |host: &Host| {
            *tls_acceptor.lock() = configure_tls(host.manifest(), &address)?;
            Ok(())
        };
        let stop = async {
            tokio::select! {
                () = reloadable_host.run_reload_loop(apply_config) => {}
                () = interrupt => {}
            }
        };
        let spawn_connection = |socket, guard| {
            let tls_acceptor = tls_acceptor.lock().clone();
            tokio::spawn(serve_connection(socket, guard, tls_acceptor, service.clone()));
        };
        let connections = listener.accept_until(stop, spawn_connection).await;
        reloadable_host.begin_shutdown();
        connections.drain(reloadable_host.host().manifest().serve.drain).await;
    }
}

/// Validates `extmcp.tls`, if `manifest` has it.
///
/// # Errors
///
/// Fails if a file cannot be read, or does not contain a usable certificate or key.
pub fn check_tls(manifest: &Manifest) -> Result<(), StartError> {
    if let Some(files) = &manifest.extmcp.tls {
        tls::build_acceptor(files)?;
    }
    Ok(())
}

/// Returns `None` if `address` is served without TLS, which is allowed only for a local address.
fn configure_tls(
    manifest: &Manifest,
    address: &Address,
) -> Result<Option<TlsAcceptor>, StartError> {
    match (&manifest.extmcp.tls, address) {
        (Some(files), _) => tls::build_acceptor(files).map(Some),
        (None, Address::Tcp(address)) if !address.ip().is_loopback() => {
            Err(StartError::UnauthenticatedListener(*address, "[extmcp.tls]"))
        }
        (None, _) => Ok(None),
    }
}

async fn serve_connection(
    socket: Socket,
    guard: ConnectionGuard,
    tls_acceptor: Option<TlsAcceptor>,
    service: Arc<ExtMcpService>,
) {
    let stream = match tls_acceptor {
        None => Either::Left(socket),
        Some(acceptor) => match timeout(TLS_HANDSHAKE_TIMEOUT, acceptor.accept(socket)).await {
            Ok(Ok(tls_stream)) => Either::Right(tls_stream),
            Ok(Err(error)) => return tracing::warn!("TLS handshake failed: {error}"),
            Err(_) => return,
        },
    };
    let handle_request = service_fn(move |request| service.to_grpc_server().oneshot(request));
    let connection = http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .keep_alive_interval(KEEP_ALIVE_INTERVAL)
        .max_concurrent_streams(MAX_CONCURRENT_STREAMS)
        .serve_connection(TokioIo::new(stream), handle_request);
    guard.run_connection(connection).await;
}
