//! The stdio front end: one client, one session and one server.
//!
//! # Shutdown
//!
//! Shutdown starts when the client closes its input, a write to the client fails, `interrupt`
//! completes or the server exits. The steps run in this order:
//!
//! 1. If the client closed its input, the requests that it already sent get `DRAIN_TIMEOUT` to
//!    finish.
//! 2. The upstream transport stops, and terminates the server's process group.
//! 3. Each request that is still open fails, and has `ERROR_TIMEOUT` to queue its error.
//! 4. The writer has `FLUSH_TIMEOUT` to write the queue to the client.
//!
//! Every wait has a timeout, so a peer that stops reading cannot block shutdown. The writer runs
//! during all four steps, because a request cannot finish while the client's queue is full. No lock
//! is held between steps, and the only signal is the cancellation token that stops the writer.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use toolgate::Caller;
use toolgate_mcp::budget::Direction;
use toolgate_mcp::ndjson::{MessageReader, write_messages};
use toolgate_mcp::upstream::StopReason;
use toolgate_mcp::{Upstream, UpstreamError};

use crate::server_context::ServerContext;
use crate::session::{Session, create_account};

const DRAIN_TIMEOUT: Duration = Duration::from_millis(1800);
const ERROR_TIMEOUT: Duration = Duration::from_millis(250);
const FLUSH_TIMEOUT: Duration = Duration::from_millis(1800);

/// The identity and the streams of a stdio client.
pub struct Client<R, W, H> {
    /// The caller of every request.
    pub caller: Caller,
    /// The stream of messages from the client.
    pub input: R,
    /// The stream of messages to the client.
    pub output: W,
    /// Completes when the client closes `input`. Reading alone may not detect the close, because a
    /// server that stops reading blocks the proxy before the proxy reaches the end of `input`.
    pub hung_up: H,
}

/// Proxies between `client` and `upstream` until either disconnects or `interrupt` completes.
///
/// A server's process group is terminated before this function returns.
///
/// # Errors
///
/// Fails if the server cannot be started, or ends abnormally while the client is connected.
pub async fn proxy(
    server_context: Arc<ServerContext>,
    upstream: &Upstream,
    client: Client<impl AsyncRead + Unpin, impl AsyncWrite + Unpin, impl Future<Output = ()>>,
    interrupt: impl Future<Output = ()>,
) -> Result<(), UpstreamError> {
    let Client { caller, input, output, hung_up } = client;
    let reloadable_host = server_context.reloadable_host.clone();
    let limits = reloadable_host.host().manifest().limits;
    let client_account =
        create_account(Direction::FromClient, &caller, &server_context.server, &limits);
    let (session, mut outbound) = Session::new(server_context, caller);

    let stop_writer = CancellationToken::new();
    let writer =
        write_messages(&mut outbound.client, output, stop_writer.cancelled()).map(drop).shared();
    let reader = MessageReader::new(input, client_account);
    let stop_transport = async {
        tokio::select! {
            closed_at = serve_client(&session, reader, hung_up) => StopReason::ClientClosed(closed_at),
            () = interrupt => StopReason::Requested,
            () = writer.clone() => StopReason::Requested,
        }
    };
    let foreground = async {
        let result = upstream
            .run_transport(&session, outbound.server, session.server_account(), stop_transport)
            .await;
        session.handle_server_close();
        _ = timeout(ERROR_TIMEOUT, session.wait_until_drained()).await;
        stop_writer.cancel();
        _ = timeout(FLUSH_TIMEOUT, writer.clone()).await;
        result
    };
    let background = async {
        tokio::join!(
            writer.clone(),
            session.run_background_tasks(),
            reloadable_host.run_reload_loop(async |_| Ok(()))
        );
        std::future::pending().await
    };
    tokio::select! {
        result = foreground => result,
        never = background => never,
    }
}

/// Passes the client's messages to `session` until the input closes, then drains open requests.
///
/// Returns the time at which the input closed.
async fn serve_client(
    session: &Arc<Session>,
    mut reader: MessageReader<impl AsyncRead + Unpin>,
    hung_up: impl Future<Output = ()>,
) -> Instant {
    let read_to_end = async {
        while let Some(message) = reader.next_message().await {
            session.handle_client_message(message).await;
        }
        session.handle_client_close();
    };
    let read_to_end = read_to_end.shared();
    tokio::select! {
        () = read_to_end.clone() => {}
        () = hung_up => {}
    }
    let closed_at = Instant::now();
    _ = timeout(DRAIN_TIMEOUT, read_to_end.then(|()| session.wait_until_drained())).await;
    closed_at
}
