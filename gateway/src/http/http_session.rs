//! A [`Session`] connected to its upstream and to its client's HTTP responses.
//!
//! # Response ordering
//!
//! A message for the client normally passes through two queues: the session's outbound queue, from
//! which the forwarding loop takes it, and the channel of the stream that [`Streams`] selects. A
//! response may skip both, but must never overtake an earlier message, such as a progress
//! notification. [`HttpSession::try_bypass_queue`] therefore checks each of the three locations in
//! which an earlier message can be:
//!
//! 1. The outbound queue: `ReservedResponse::is_next_in_queue`.
//! 2. The forwarding loop, which holds a second sender of the stream while it has a message for it.
//! 3. The stream's channel.
//!
//! The loop dequeues a message and clones that sender under one lock of `streams`, which the bypass
//! also takes, so a message cannot be missed between 1 and 2. The checks follow the direction in
//! which messages move, so none can be missed between 2 and 3.
//!
//! # Lock order
//!
//! The session table's lock, then `streams`, then `last_used_at`. None is held across an `await`.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::mpsc::Receiver;
use tokio::sync::mpsc::error::SendTimeoutError;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use toolgate::{Caller, Digest};
use toolgate_mcp::message::MessageKind;
use toolgate_mcp::peer::ReservedResponse;
use toolgate_mcp::request_meta::ProtocolMode;
use toolgate_mcp::upstream::StopReason;
use toolgate_mcp::{Message, Upstream, UpstreamError};

use super::streams::{Route, Streams};
use crate::server_context::ServerContext;
use crate::session::{OutboundChannels, Session};

/// Bounds how long a stream that the client does not read can block the session's other streams.
const STALL_TIMEOUT: Duration = Duration::from_secs(5);
/// Time to enqueue, and again to forward, the errors of requests that were open at termination.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(250);

pub(super) struct HttpSession {
    session: Arc<Session>,
    /// The identity of the only caller that may use the session.
    owner: Digest,
    /// A stateless session is shared by all of its owner's stateless requests.
    protocol_mode: ProtocolMode,
    streams: Mutex<Streams>,
    last_used_at: Mutex<Instant>,
    is_expired_upstream: AtomicBool,
    cancellation: CancellationToken,
}

impl HttpSession {
    pub(super) fn new(session: Arc<Session>, owner: &Caller, protocol_mode: ProtocolMode) -> Self {
        Self {
            session,
            owner: owner.identity(),
            protocol_mode,
            streams: Mutex::new(Streams::new(protocol_mode)),
            last_used_at: Mutex::new(Instant::now()),
            is_expired_upstream: AtomicBool::new(false),
            cancellation: CancellationToken::new(),
        }
    }

    pub(super) fn session(&self) -> &Arc<Session> {
        &self.session
    }

    pub(super) fn protocol_mode(&self) -> ProtocolMode {
        self.protocol_mode
    }

    pub(super) fn owner(&self) -> Digest {
        self.owner
    }

    pub(super) fn is_owned_by(&self, caller: &Caller) -> bool {
        self.owner == caller.identity()
    }

    /// Returns whether the upstream server has reported that its session no longer exists.
    pub(super) fn is_expired_upstream(&self) -> bool {
        self.is_expired_upstream.load(Ordering::Relaxed)
    }

    pub(super) fn lock_streams(&self) -> MutexGuard<'_, Streams> {
        self.streams.lock()
    }

    /// Signals [`run`](Self::run) to stop the upstream and return.
    pub(super) fn cancel(&self) {
        self.cancellation.cancel();
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.cancellation.is_cancelled()
    }

    pub(super) fn reset_idle_timer(&self) {
        *self.last_used_at.lock() = Instant::now();
    }

    pub(super) fn last_used_at(&self) -> Instant {
        *self.last_used_at.lock()
    }

    /// Returns the time since the last use, or `None` while a stream is open.
    pub(super) fn idle_duration(&self) -> Option<Duration> {
        (!self.streams.lock().has_open_stream()).then(|| self.last_used_at.lock().elapsed())
    }

    /// Forwards messages until the upstream disconnects or the session is cancelled.
    ///
    /// `on_disconnect` runs before the open requests fail, so that a client which retries at once
    /// cannot reach this session again.
    pub(super) async fn run(
        &self,
        context: &ServerContext,
        upstream: &Upstream,
        channels: OutboundChannels,
        on_disconnect: impl FnOnce(),
    ) {
        let OutboundChannels { client: mut to_client, server: to_server } = channels;
        // A separate task, so that the background work is not polled for each message.
        let session = self.session.clone();
        let background_task =
            AbortOnDropHandle::new(tokio::spawn(
                async move { session.run_background_tasks().await },
            ));
        let transport = async {
            self.run_transport(context, upstream, to_server).await;
            on_disconnect();
            self.session.handle_server_close();
            self.session.handle_client_close();
            _ = timeout(FLUSH_TIMEOUT, self.session.wait_until_drained()).await;
        };
        tokio::select! {
            () = transport => {}
            () = self.forward_to_streams(&mut to_client) => {}
        }
        drop(background_task);
        to_client.close();
        _ = timeout(FLUSH_TIMEOUT, self.forward_to_streams(&mut to_client)).await;
        self.streams.lock().close();
    }

    /// Returns the response and closes its stream, if no earlier message is in flight to
    /// `receiver`. Otherwise enqueues the response behind that message and returns `None`.
    pub(super) fn try_bypass_queue(
        &self,
        reserved: ReservedResponse,
        receiver: &Receiver<Message>,
    ) -> Option<Message> {
        self.reset_idle_timer();
        let mut streams = self.streams.lock();
        if let MessageKind::Response(id) = reserved.response.kind()
            && reserved.is_next_in_queue
            && receiver.sender_strong_count() == 1
            && receiver.is_empty()
        {
            streams.close_request_stream(id);
            return Some(reserved.response);
        }
        reserved.enqueue();
        None
    }

    async fn run_transport(
        &self,
        context: &ServerContext,
        upstream: &Upstream,
        to_server: Receiver<Message>,
    ) {
        let account = self.session.server_account();
        let stop = self.cancellation.cancelled().map(|()| StopReason::Requested);
        let result = upstream.run_transport(&self.session, to_server, account, stop).await;
        if let Err(error) = result {
            let is_expired = matches!(error, UpstreamError::SessionEnded);
            self.is_expired_upstream.store(is_expired, Ordering::Relaxed);
            tracing::warn!("server `{}`: {error}", context.server);
        }
    }

    /// Moves each message from the outbound queue to its stream, until the queue is closed.
    async fn forward_to_streams(&self, to_client: &mut Receiver<Message>) {
        while let Some(route) = poll_fn(|cx| self.poll_next_route(to_client, cx)).await {
            if let Route::Send { sender, message } = route
                && let Err(SendTimeoutError::Timeout(_)) =
                    sender.send_timeout(message, STALL_TIMEOUT).await
            {
                self.streams.lock().close_stalled_stream(&sender);
            }
        }
    }

    /// Dequeues and routes a message under one lock, as [`Self::try_bypass_queue`] requires.
    fn poll_next_route(
        &self,
        to_client: &mut Receiver<Message>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Route>> {
        let mut streams = self.streams.lock();
        let Some(message) = ready!(to_client.poll_recv(cx)) else { return Poll::Ready(None) };
        if let MessageKind::Response(_) = message.kind() {
            self.reset_idle_timer();
        }
        Poll::Ready(Some(streams.route_message(message)))
    }
}
