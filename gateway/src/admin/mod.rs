//! The admin endpoints `/healthz`, `/readyz` and `/metrics`, for orchestrators and Prometheus.

mod endpoints;

use std::future::{pending, ready};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http::Request;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpStream;

pub(crate) use self::endpoints::handle_probe;
use crate::error::StartError;
use crate::listener::{ConnectionGuard, Listener};
use crate::reload::ReloadableHost;

const MAX_CONNECTIONS: usize = 256;
const HEADER_READ_TIMEOUT: Duration = Duration::from_secs(10);

/// Serves the admin endpoints on `address`, without authentication, and returns the bound address.
/// The server runs until the runtime shuts down, so it still responds while a front end drains.
///
/// # Errors
///
/// Fails if `address` cannot be bound.
pub async fn start(
    reloadable_host: Arc<ReloadableHost>,
    address: SocketAddr,
) -> Result<SocketAddr, StartError> {
    let listener = Listener::bind(address, MAX_CONNECTIONS).await?;
    let local_address = *listener.local_address();
    tokio::spawn(listener.accept_until(pending(), move |socket, guard| {
        tokio::spawn(serve_connection(socket, guard, reloadable_host.clone()));
    }));
    Ok(local_address)
}

async fn serve_connection(
    socket: TcpStream,
    guard: ConnectionGuard,
    reloadable_host: Arc<ReloadableHost>,
) {
    let service = service_fn(move |request: Request<_>| {
        ready(Ok::<_, !>(endpoints::route_request(&reloadable_host, request.uri().path())))
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_READ_TIMEOUT)
        .serve_connection(TokioIo::new(socket), service);
    guard.run_connection(connection).await;
}
