//! The Streamable HTTP front end, which serves each `[[server]]` of the manifest at `/mcp/NAME`.
//!
//! The thread that runs [`Service::run`] accepts connections and applies reloads. Each connection
//! moves to a worker thread, where its requests pass through `middleware` to `router`, and from
//! there to an `HttpSession`.
//!
//! # Shutdown
//!
//! 1. The listener closes, and `/readyz` starts to fail.
//! 2. `GET` and subscription streams are closed, because they would never complete.
//! 3. Connections get `serve.drain` to finish their in-flight requests.
//! 4. Every session is cancelled, which stops its upstream and fails its remaining requests.
//! 5. Connections get `FLUSH_TIMEOUT` to write those errors.
//! 6. The workers are dropped, which aborts every remaining task.
//!
//! The workers outlive step 4, because they run the tasks that terminate child processes. Session
//! tables that a reload has retired take part in every step. Reloads and key refreshes continue
//! until step 6.
//!
//! # Lock order
//!
//! `ReloadableState::retired_tables`, then `SessionTable::sessions`, then `HttpSession::streams`,
//! then `HttpSession::last_used_at`. None is held across an `await`.

mod authentication;
mod body_limit;
mod headers;
mod hostname;
mod http_session;
mod id_mapping;
mod jwks;
mod middleware;
mod origin_validation;
mod request_task;
mod response;
mod response_stream;
mod router;
mod session_table;
mod state;
mod streams;
#[cfg(test)]
mod test_support;
mod token_verifier;
mod workers;
mod write_timeout;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpStream;
use toolgate::Caller;

pub use self::authentication::check_auth;
use self::state::ReloadableState;
use self::workers::WorkerPool;
use self::write_timeout::WriteTimeout;
use crate::error::StartError;
use crate::listener::{ConnectionGuard, Listener, OpenConnections};
use crate::reload::ReloadableHost;

const MAX_CONNECTIONS: usize = 50_000;
/// Limits the size of a request's headers, and the bytes of a body that are read ahead.
const MAX_READ_BUFFER_BYTES: usize = 64 << 10;
/// Also the idle timeout of a keep-alive connection.
const HEADER_READ_TIMEOUT: Duration = Duration::from_secs(75);
/// Time to write the error responses of requests that shutdown aborted.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// An HTTP server for every `[[server]]` of the manifest, each at `/mcp/NAME`.
pub struct Service {
    listener: Listener<SocketAddr>,
    state: Arc<ReloadableState>,
    workers: WorkerPool,
}

impl Service {
    /// Validates the configuration and binds `address`. Without `[auth]`, every caller is
    /// `local_user`.
    ///
    /// # Errors
    ///
    /// Fails if `[[server]]`, `[auth]` or `[serve]` is invalid, if `address` is not a loopback
    /// address and `[auth]` is absent, or if `address` cannot be bound.
    pub async fn bind(
        reloadable_host: Arc<ReloadableHost>,
        address: SocketAddr,
        local_user: Caller,
    ) -> Result<Self, StartError> {
        let state = Arc::new(ReloadableState::new(reloadable_host, address, local_user).await?);
        let listener = Listener::bind(address, MAX_CONNECTIONS).await?;
        let workers = WorkerPool::start().map_err(StartError::System)?;
        for runtime in workers.runtimes() {
            state.reloadable_host().heartbeats.monitor_runtime(runtime);
        }
        Ok(Self { listener, state, workers })
    }

    /// Returns the bound address, in which port 0 is resolved.
    pub fn address(&self) -> SocketAddr {
        *self.listener.local_address()
    }

    /// Serves until `interrupt` completes. In-flight requests then get `serve.drain` to finish.
    pub async fn run(self, interrupt: impl Future<Output = ()>) {
        let Self { listener, state, mut workers } = self;
        let spawn_connection = |socket: TcpStream, guard| {
            // `into_std` deregisters the socket, so that the worker's runtime can register it.
            if let Ok(socket) = socket.into_std() {
                workers.spawn(serve_connection(socket, guard, state.clone()));
            }
        };
        let serve = async {
            let connections = listener.accept_until(interrupt, spawn_connection).await;
            shut_down(&state, &connections).await;
        };
        tokio::select! {
            () = serve => {}
            () = state.run_background_tasks() => {}
        }
    }
}

async fn serve_connection(
    socket: std::net::TcpStream,
    guard: ConnectionGuard,
    state: Arc<ReloadableState>,
) {
    let Ok(socket) = TcpStream::from_std(socket) else { return };
    let service = service_fn(|request| middleware::handle_request(&state, request));
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .max_buf_size(MAX_READ_BUFFER_BYTES)
        .header_read_timeout(HEADER_READ_TIMEOUT)
        .serve_connection(TokioIo::new(WriteTimeout::new(socket)), service);
    guard.run_connection(connection).await;
}

async fn shut_down(state: &ReloadableState, connections: &OpenConnections) {
    let reloadable_host = state.reloadable_host();
    reloadable_host.begin_shutdown();
    for table in state.collect_session_tables() {
        table.close_long_lived_streams();
    }
    connections.drain(reloadable_host.host().manifest().serve.drain).await;
    join_all(state.collect_session_tables().iter().map(|table| table.close())).await;
    connections.drain(FLUSH_TIMEOUT).await;
}
