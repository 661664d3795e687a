//! One client's session with its server.
//!
//! [`Session`] owns a [`ClientState`], and an [`UpstreamSession`] for the server. [`routing`] maps
//! each method to one of the [`handlers`], which receives both and calls [`crate::enforce`]. No
//! state of a server is stored outside its `UpstreamSession`.
//!
//! # Message order
//!
//! - A notification is handled to completion before the transport passes in the next message.
//! - A request runs inline until it first waits, and then moves to a task. Requests that need no
//!   list fetch, hook or approval therefore reach the other peer in the order received.
//! - A response is queued when its handler finishes. It follows every notification that the server
//!   sent before it, and does not wait for the responses to earlier requests.
//! - A handler for a server message never fetches a list, because the response would arrive on the
//!   stream that the handler is blocking.

mod approval;
mod background;
mod catalog_cache;
mod client;
mod handlers;
mod rejection_log;
mod routing;
mod status_tool;
mod subscriptions;
mod task_table;
#[cfg(test)]
mod tests;
mod timeout;
mod upstream;

use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::mpsc;
use tokio_util::task::TaskTracker;
use toolgate::manifest::Limits;
use toolgate::{Caller, Json};
use toolgate_mcp::budget::{Account, Direction};
use toolgate_mcp::message::MessageKind;
use toolgate_mcp::peer::{Peer, PeerRole, ReservedResponse};
use toolgate_mcp::upstream::MessageHandler;
use toolgate_mcp::{Message, ParseError, RequestId, RpcError};

use self::client::ClientState;
use self::upstream::UpstreamSession;
use crate::server_context::ServerContext;

/// The future that handles one request. The output is `None` if the request needs no further
/// response.
type RequestFuture = BoxFuture<'static, Option<ReservedResponse>>;

/// The queues of messages that a session sends. A full queue blocks the opposite peer.
#[derive(Debug)]
pub struct OutboundChannels {
    /// Messages to the client.
    pub client: mpsc::Receiver<Message>,
    /// Messages to the server.
    pub server: mpsc::Receiver<Message>,
}

/// Enforces the host's decisions on the messages between one client and its server.
///
/// A transport passes in each peer's messages, sends the messages from the [`OutboundChannels`],
/// and polls [`run_background_tasks`](Self::run_background_tasks) for the life of the session.
pub struct Session {
    client: ClientState,
    upstream: UpstreamSession,
    /// Buffers the server's messages, and the responses that the session builds.
    server_account: Account,
    /// The spawned client requests. Closed from the start, so `wait` returns whenever it is empty.
    request_tasks: TaskTracker,
}

impl Session {
    /// Creates a session in which `caller` is the default for any request that has no caller.
    pub fn new(
        server_context: Arc<ServerContext>,
        caller: Caller,
    ) -> (Arc<Self>, OutboundChannels) {
        let (client_peer, to_client) = Peer::new(PeerRole::Client);
        let (server_peer, to_server) = Peer::new(PeerRole::Server);
        let limits = server_context.reloadable_host.host().manifest().limits;
        let session = Self {
            server_account: create_account(
                Direction::FromServer,
                &caller,
                &server_context.server,
                &limits,
            ),
            client: ClientState::new(client_peer, caller),
            upstream: UpstreamSession::new(server_peer, server_context),
            request_tasks: TaskTracker::new(),
        };
        session.request_tasks.close();
        (Arc::new(session), OutboundChannels { client: to_client, server: to_server })
    }

    /// Returns the account in which a transport buffers the server's messages.
    pub(crate) fn server_account(&self) -> Account {
        self.server_account
    }

    /// Handles the client's next message, without waiting for the response to a request.
    pub async fn handle_client_message(self: &Arc<Self>, message: Result<Message, ParseError>) {
        let message = match message {
            Ok(message) => message,
            Err(error) => return self.client.peer.handle_parse_error(error).await,
        };
        match message.kind().clone() {
            MessageKind::Response(id) => self.client.peer.deliver_response(&id, message),
            MessageKind::Notification => {
                Box::pin(handlers::handle_client_notification(
                    &self.client,
                    &self.upstream,
                    message,
                ))
                .await;
            }
            MessageKind::Request(id) => {
                if let Some(remainder) = poll_inline(self.start_client_request(id, message)).await {
                    self.request_tasks.spawn(remainder);
                }
            }
        }
    }

    /// Returns the future that handles the client's `request`, for a transport to poll.
    pub(crate) fn start_client_request(
        self: &Arc<Self>,
        id: RequestId,
        request: Message,
    ) -> RequestFuture {
        self.client.record_caller(&request);
        let session = self.clone();
        Box::pin(async move {
            let Self { client, upstream, .. } = &*session;
            let raw_id = request.raw_id();
            // The handler retains the arguments after the transport has dropped `request`.
            let _reservation = request.context().reservation.clone();
            let handler = pin!(async {
                let mut response =
                    handlers::handle_client_request(client, upstream, request).await?;
                response.ensure_reservation(&session.server_account).await?;
                Ok(response)
            });
            client.peer.serve_request(id, raw_id, handler).await
        })
    }

    /// Handles the server's next message, without waiting for the response to a request.
    pub async fn handle_server_message(self: &Arc<Self>, message: Result<Message, ParseError>) {
        let message = match message {
            Ok(message) => message,
            Err(error) => return self.upstream.peer.handle_parse_error(error).await,
        };
        match message.kind().clone() {
            MessageKind::Response(id) => self.upstream.peer.deliver_response(&id, message),
            MessageKind::Notification => {
                Box::pin(handlers::handle_server_notification(
                    &self.client,
                    &self.upstream,
                    message,
                ))
                .await;
            }
            MessageKind::Request(id) => {
                let raw_id = message.raw_id();
                let filter = handlers::filter_server_request(&self.client, &self.upstream, message);
                let request = self.start_server_request(id, raw_id, Box::pin(filter).await);
                if let Some(remainder) = poll_inline(request).await {
                    tokio::spawn(remainder);
                }
            }
        }
    }

    fn start_server_request(
        self: &Arc<Self>,
        id: RequestId,
        raw_id: Json,
        request: Result<Message, RpcError>,
    ) -> RequestFuture {
        let session = self.clone();
        Box::pin(async move {
            let Self { client, upstream, .. } = &*session;
            let handler = pin!(handlers::handle_server_request(client, upstream, request));
            upstream.peer.serve_request(id, raw_id, handler).await
        })
    }

    /// Applies list changes, pin changes and reloads, and releases expired tasks. Never returns.
    pub async fn run_background_tasks(&self) {
        background::maintain_upstream(&self.client, &self.upstream).await;
    }

    /// Records that the client's input has ended, which fails each request sent to the client and
    /// ends its subscriptions.
    pub fn handle_client_close(&self) {
        self.client.close();
    }

    /// Records that the server's output has ended, which fails each request sent to the server.
    pub fn handle_server_close(&self) {
        self.upstream.peer.close();
    }

    /// Returns whether any of the client's requests is in flight.
    pub(crate) fn has_client_requests(&self) -> bool {
        self.client.peer.has_inbound_requests()
    }

    /// Waits until the response to each of the client's requests is queued, and the server's first
    /// catalog is pinned.
    pub async fn wait_until_drained(&self) {
        self.client.peer.wait_until_idle().await;
        // The peer releases a request's id just before the request's task queues the response.
        self.request_tasks.wait().await;
        self.upstream.catalogs.wait_for_prefetch().await;
    }
}

impl MessageHandler for Session {
    async fn handle_message(self: &Arc<Self>, message: Result<Message, ParseError>) {
        self.handle_server_message(message).await;
    }
}

/// Creates the account of `caller` with `server`. Each such pair has a separate share of
/// `limits.buffer`, so a stalled server does not block its caller's messages to other servers.
pub(crate) fn create_account(
    direction: Direction,
    caller: &Caller,
    server: &str,
    limits: &Limits,
) -> Account {
    Account::new(direction, (caller.identity(), server), limits)
}

/// Polls `request` once, and returns the future that finishes it if it has to wait.
async fn poll_inline(request: RequestFuture) -> Option<impl Future<Output = ()>> {
    let mut request = request.map(|response| {
        if let Some(response) = response {
            response.enqueue();
        }
    });
    // An exhausted cooperative budget would otherwise let a later message be handled before this
    // message.
    let poll = futures_util::poll!(tokio::task::unconstrained(&mut request));
    poll.is_pending().then_some(request)
}
