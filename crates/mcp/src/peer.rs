//! One side of a connection: its outbound queue, and the open requests in each direction.
//!
//! # Invariants
//!
//! - Messages reach the transport in the order in which they enter the outbound queue. The queue is
//!   bounded, so a peer that stops reading applies backpressure to every sender.
//! - An id is unique among the open requests of one direction. A duplicate is rejected, because
//!   each of the two requests could receive the other's response.
//! - An outbound id is registered before its request is queued, so no response arrives early. The
//!   id stays registered after the caller stops waiting, so a late response is discarded and
//!   cannot be matched with a later request.
//! - An inbound request gets at most one response, and none once it is cancelled. Its id is
//!   released after a queue slot is reserved and before the response is visible, because the peer
//!   may reuse the id immediately.
//! - A response may bypass the queue only if [`ReservedResponse::is_next_in_queue`]. Otherwise it
//!   could precede a notification that belongs to its request.
//!
//! # Lock order
//!
//! `outbound_requests` and `inbound_requests` are never held together, or across an `await`.

use std::collections::hash_map::Entry;
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use futures_util::future::{AbortHandle, Abortable};
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, oneshot};
use toolgate_core::{Json, JsonObject};

use crate::message::{Message, ParseError, RequestId};
use crate::method::Method;
use crate::rpc_error::RpcError;

const QUEUE_CAPACITY: usize = 64;
const MAX_INBOUND_REQUESTS: usize = 10_000;
/// Includes cancelled requests, which are evicted only when this limit is reached.
const MAX_OUTBOUND_REQUESTS: usize = 100_000;
/// After this number of warnings, a warning is logged only when the warning count is a power of
/// two.
const UNTHROTTLED_WARNING_COUNT: u64 = 10;

/// The side of the gateway that a [`Peer`] represents.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum PeerRole {
    /// The MCP client.
    Client,
    /// The upstream MCP server.
    Server,
}

impl fmt::Display for PeerRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Client => "client",
            Self::Server => "server",
        })
    }
}

/// The gateway's JSON-RPC state for one client or one server.
pub struct Peer {
    role: PeerRole,
    queue: mpsc::Sender<Message>,
    /// Requests that await the peer's response. `None` after [`Self::close`].
    outbound_requests: Mutex<Option<HashMap<RequestId, oneshot::Sender<Message>>>>,
    /// Requests from the peer whose handlers are running.
    inbound_requests: Mutex<HashMap<RequestId, AbortHandle>>,
    inbound_request_finished: Notify,
    /// Starts at a random value, so that a peer cannot predict the gateway's ids.
    next_id: AtomicU64,
    warning_count: AtomicU64,
}

/// A response with a reserved slot in the outbound queue.
pub struct ReservedResponse {
    /// The response, which a transport may take to send it directly.
    pub response: Message,
    /// Whether the queue held no other message or reservation when the slot was reserved.
    pub is_next_in_queue: bool,
    permit: mpsc::OwnedPermit<Message>,
}

impl ReservedResponse {
    /// Appends the response to the outbound queue.
    pub fn enqueue(self) {
        self.permit.send(self.response);
    }
}

impl Peer {
    /// Returns the peer, and the receiver from which its transport takes outbound messages.
    pub fn new(role: PeerRole) -> (Self, mpsc::Receiver<Message>) {
        let (queue, receiver) = mpsc::channel(QUEUE_CAPACITY);
        let peer = Self {
            role,
            queue,
            outbound_requests: Mutex::new(Some(HashMap::default())),
            inbound_requests: Mutex::default(),
            inbound_request_finished: Notify::new(),
            next_id: RandomState::new().hash_one(()).into(),
            warning_count: AtomicU64::new(0),
        };
        (peer, receiver)
    }

    /// Queues `message`, waiting for capacity. Discards it if the transport has stopped.
    pub async fn send(&self, message: Message) {
        _ = self.queue.send(message).await;
    }

    /// Queues `notification`, or discards it if the queue is full.
    pub fn try_send(&self, notification: Message) {
        _ = self.queue.try_send(notification);
    }

    /// Queues an error response to the request `raw_id`.
    pub async fn send_error(&self, raw_id: Json, error: RpcError) {
        self.send(Message::error_response(raw_id, error)).await;
    }

    /// Sends `request` and waits for its response, which may be an error response.
    ///
    /// # Errors
    ///
    /// Fails if the peer disconnects, the id is in use, or too many requests are pending.
    pub async fn send_request(&self, request: Message) -> Result<Message, RpcError> {
        let build_disconnect_error =
            || RpcError::internal(format_args!("the {} has disconnected", self.role));
        let Some(id) = request.request_id().cloned() else {
            return Err(RpcError::internal("cannot await a response to a message without an `id`"));
        };
        let permit = self.queue.reserve().await.map_err(|_| build_disconnect_error())?;
        let (response_sender, response_receiver) = oneshot::channel();
        {
            let mut requests = self.outbound_requests.lock();
            let requests = requests.as_mut().ok_or_else(build_disconnect_error)?;
            if requests.len() == MAX_OUTBOUND_REQUESTS {
                requests.retain(|_, sender| !sender.is_closed());
            }
            register_id(requests, id, response_sender, MAX_OUTBOUND_REQUESTS)?;
        }
        permit.send(request);
        response_receiver.await.map_err(|_| build_disconnect_error())
    }

    /// Sends a request that originates in the gateway, and waits for its response.
    ///
    /// # Errors
    ///
    /// Fails as [`send_request`](Self::send_request) does.
    pub async fn call_method(
        &self,
        method: Method,
        params: JsonObject,
    ) -> Result<Message, RpcError> {
        self.send_request(self.build_request(method, params)).await
    }

    /// Creates a request with a new id from the gateway's id sequence.
    pub fn build_request(&self, method: Method, params: JsonObject) -> Message {
        let id = format!("toolgate-{:x}", self.next_id.fetch_add(1, Ordering::Relaxed));
        Message::request(id, method, params)
    }

    /// Returns whether the request `id` was sent to the peer and has no response yet.
    pub fn is_awaiting_response(&self, id: &RequestId) -> bool {
        self.outbound_requests.lock().as_ref().is_some_and(|requests| requests.contains_key(id))
    }

    /// Completes the outbound request `id` with `response`. An unsolicited response is discarded.
    pub fn deliver_response(&self, id: &RequestId, response: Message) {
        match self.outbound_requests.lock().as_mut().and_then(|requests| requests.remove(id)) {
            Some(response_sender) => _ = response_sender.send(response),
            None => self.warn_rate_limited("dropped a response whose `id` matches no request"),
        }
    }

    /// Returns whether [`close`](Self::close) was called.
    pub fn is_closed(&self) -> bool {
        self.outbound_requests.lock().is_none()
    }

    /// Fails every outbound request, pending or future.
    pub fn close(&self) {
        self.outbound_requests.lock().take();
    }

    /// Fails the request that an invalid message responds to, or else sends an error response.
    ///
    /// An error response is sent to a server only if the message appears to be a request, because
    /// many servers write log lines to stdout and cannot handle a response to a log line.
    pub async fn handle_parse_error(&self, ParseError { id, has_method, error }: ParseError) {
        self.warn_rate_limited("rejected a malformed or oversized message");
        let raw_id = id.unwrap_or(Json::NULL);
        let is_client = self.role == PeerRole::Client;
        match RequestId::from_json(&raw_id) {
            Some(id) if !has_method && self.is_awaiting_response(&id) => {
                let message = format!("invalid response from the {}: {error}", self.role);
                let response = Message::error_response(raw_id, RpcError::internal(message));
                self.deliver_response(&id, response);
            }
            Some(_) if has_method || is_client => self.send_error(raw_id, error).await,
            None if is_client => self.send_error(Json::NULL, error).await,
            _ => {}
        }
    }

    /// Logs a protocol violation by the peer, with exponentially decreasing frequency.
    pub fn warn_rate_limited(&self, message: impl fmt::Display) {
        match self.warning_count.fetch_add(1, Ordering::Relaxed) + 1 {
            ..=UNTHROTTLED_WARNING_COUNT => tracing::warn!("from the {}: {message}", self.role),
            count if count.is_power_of_two() => {
                tracing::warn!("from the {}: {message} ({count} warnings so far)", self.role);
            }
            _ => {}
        }
    }

    /// Runs `handler` for the inbound request `id`, and reserves a queue slot for its response.
    ///
    /// Returns `None` if the request is cancelled, if the transport has stopped, or if `id` cannot
    /// be registered, in which case an error response is already queued.
    pub async fn serve_request(
        &self,
        id: RequestId,
        raw_id: Json,
        handler: Pin<&mut impl Future<Output = Result<Message, RpcError>>>,
    ) -> Option<ReservedResponse> {
        let (abort_handle, abort_registration) = AbortHandle::new_pair();
        let registered = register_id(
            &mut self.inbound_requests.lock(),
            id.clone(),
            abort_handle,
            MAX_INBOUND_REQUESTS,
        );
        if let Err(error) = registered {
            self.send_error(raw_id, error).await;
            return None;
        }
        let outcome = Abortable::new(handler, abort_registration).await.ok();
        // A cancelled `handler` holds its locks until this function returns, so it must not wait
        // for queue capacity.
        let permit = match outcome {
            Some(_) => self.queue.clone().reserve_owned().await.ok(),
            None => None,
        };
        self.inbound_requests.lock().remove(&id);
        self.inbound_request_finished.notify_waiters();
        let response = outcome?.unwrap_or_else(|error| Message::error_response(raw_id, error));
        let is_next_in_queue = self.queue.capacity() == QUEUE_CAPACITY - 1;
        Some(ReservedResponse { response, is_next_in_queue, permit: permit? })
    }

    /// Aborts the handler of the inbound request `id`, if it is running.
    pub fn cancel_request(&self, id: &RequestId) {
        if let Some(abort_handle) = self.inbound_requests.lock().get(id) {
            abort_handle.abort();
        }
    }

    /// Returns whether the peer is waiting for a response from the gateway.
    pub fn has_inbound_requests(&self) -> bool {
        !self.inbound_requests.lock().is_empty()
    }

    /// Waits until no inbound request is open.
    pub async fn wait_until_idle(&self) {
        loop {
            // Created before the check, so that a notification between the check and the wait is
            // not missed.
            let request_finished = self.inbound_request_finished.notified();
            if !self.has_inbound_requests() {
                return;
            }
            request_finished.await;
        }
    }
}

fn register_id<T>(
    requests: &mut HashMap<RequestId, T>,
    id: RequestId,
    value: T,
    limit: usize,
) -> Result<(), RpcError> {
    if requests.len() >= limit {
        return Err(RpcError::internal(format_args!(
            "{limit} requests are already pending, which is the limit; retry later"
        )));
    }
    let Entry::Vacant(entry) = requests.entry(id) else {
        return Err(RpcError::invalid_request("the id is in use"));
    };
    entry.insert(value);
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};
    use std::pin::pin;
    use std::task::Poll;

    use futures_util::poll;

    use super::*;

    const ID: RequestId = RequestId::Number(1);

    #[tokio::test]
    async fn cancelled_request_finishes_while_queue_is_full() {
        let (peer, _receiver) = Peer::new(PeerRole::Client);
        for _ in 0..QUEUE_CAPACITY {
            peer.try_send(Message::notification(Method::Progress));
        }
        let handler = pin!(pending());
        let mut request = pin!(peer.serve_request(ID, Json::NULL, handler));
        assert!(poll!(&mut request).is_pending());
        assert!(peer.has_inbound_requests());

        peer.cancel_request(&ID);
        assert!(matches!(poll!(request), Poll::Ready(None)));
        assert!(!peer.has_inbound_requests());
    }

    #[tokio::test]
    async fn response_is_next_only_in_empty_queue() {
        let (peer, _receiver) = Peer::new(PeerRole::Client);
        for expected in [true, false] {
            let handler = pin!(ready(Err(RpcError::method_not_found())));
            let reserved = peer.serve_request(ID, Json::NULL, handler).await.unwrap();
            assert_eq!(reserved.is_next_in_queue, expected);
            reserved.enqueue();
        }
    }

    #[tokio::test]
    async fn cancelled_outbound_id_stays_registered_until_response() {
        let (peer, _receiver) = Peer::new(PeerRole::Server);
        let request = peer.build_request(Method::Ping, JsonObject::default());
        assert!(poll!(pin!(peer.send_request(request.clone()))).is_pending());
        assert!(matches!(poll!(pin!(peer.send_request(request.clone()))), Poll::Ready(Err(_))));

        let late_response = request.success_response(Json::EMPTY_OBJECT);
        peer.deliver_response(request.request_id().unwrap(), late_response);
        assert!(poll!(pin!(peer.send_request(request))).is_pending());
    }
}
