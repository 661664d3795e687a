//! The open HTTP responses of one session, and the routing of each outbound message to one of them.
//!
//! # Invariants
//!
//! - A response goes only to the stream of its own request, and closes that stream. Events have no
//!   ids and are never replayed, so there is no second path to a result.
//! - A request id stays reserved until its response is routed or its stream is closed here, even if
//!   the client has disconnected.
//! - [`Streams`] holds the only long-lived sender of each stream. Removing it ends the HTTP
//!   response, and a second sender means that a message is in flight.
//! - Several clients share a stateless session, so a message whose recipient is ambiguous is
//!   dropped. A handshake session has one client, so any stream will do, or else the backlog.
//! - The backlog is smaller than a channel, so it always fits into a new stream.
//!
//! # Lock order
//!
//! The owning `HttpSession` keeps [`Streams`] behind one mutex. No method here locks or waits.

use std::collections::VecDeque;

use http::HeaderMap;
use indexmap::IndexMap;
use tokio::sync::mpsc::{self, Receiver, Sender};
use toolgate_mcp::budget::Reservation;
use toolgate_mcp::message::MessageKind;
use toolgate_mcp::request_meta::ProtocolMode;
use toolgate_mcp::{Message, Method, RequestId, RpcError, media_type};

use super::id_mapping::{PROGRESS_TOKEN_KEY, find_progress_token};

const CHANNEL_CAPACITY: usize = 32;
/// Leaves one slot of a new channel for the response.
const BACKLOG_CAPACITY: usize = CHANNEL_CAPACITY - 1;

/// The response formats that a request's `Accept` header allows.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum AcceptedFormat {
    JsonOnly,
    JsonOrEventStream,
}

impl AcceptedFormat {
    pub(super) fn from_headers(headers: &HeaderMap) -> Self {
        if media_type::accepts_event_stream(headers) {
            Self::JsonOrEventStream
        } else {
            Self::JsonOnly
        }
    }
}

/// The result of routing one message.
pub(super) enum Route {
    /// The caller must send `message`, after it has released the lock.
    Send {
        sender: Sender<Message>,
        message: Message,
    },
    Backlogged,
    Dropped,
}

struct RequestStream {
    sender: Sender<Message>,
    progress_token: Option<RequestId>,
    format: AcceptedFormat,
    is_subscription: bool,
}

impl RequestStream {
    /// Returns the sender if the stream can carry messages other than its response.
    fn event_sender(&self) -> Option<&Sender<Message>> {
        let accepts_events = self.format == AcceptedFormat::JsonOrEventStream;
        (accepts_events && !self.sender.is_closed()).then_some(&self.sender)
    }
}

pub(super) struct Streams {
    protocol_mode: ProtocolMode,
    request_streams: IndexMap<RequestId, RequestStream, foldhash::fast::RandomState>,
    /// The stream of the session's `GET` request.
    standalone_stream: Option<Sender<Message>>,
    /// Messages that arrived while no stream could carry them.
    backlog: VecDeque<Message>,
    is_closed: bool,
}

impl Streams {
    pub(super) fn new(protocol_mode: ProtocolMode) -> Self {
        Self {
            protocol_mode,
            request_streams: IndexMap::default(),
            standalone_stream: None,
            backlog: VecDeque::new(),
            is_closed: false,
        }
    }

    /// Opens the stream of `request`. Fails if a pending request already has `id`.
    pub(super) fn open_request_stream(
        &mut self,
        id: &RequestId,
        request: &Message,
        format: AcceptedFormat,
    ) -> Result<Receiver<Message>, RpcError> {
        if self.request_streams.contains_key(id) {
            return Err(RpcError::invalid_request("the id is in use"));
        }
        let (sender, receiver) = mpsc::channel(CHANNEL_CAPACITY);
        if format == AcceptedFormat::JsonOrEventStream {
            self.flush_backlog(&sender);
        }
        if !self.is_closed {
            let progress_token =
                find_progress_token(request).as_ref().and_then(RequestId::from_json);
            let is_subscription = *request.method() == Method::SubscriptionsListen;
            let stream = RequestStream { sender, progress_token, format, is_subscription };
            self.request_streams.insert(id.clone(), stream);
        }
        Ok(receiver)
    }

    /// Opens the `GET` stream and closes the previous `GET` stream, whose connection has probably
    /// failed.
    pub(super) fn open_standalone_stream(&mut self) -> Receiver<Message> {
        let (sender, receiver) = mpsc::channel(CHANNEL_CAPACITY);
        self.flush_backlog(&sender);
        self.standalone_stream = (!self.is_closed).then_some(sender);
        receiver
    }

    pub(super) fn close_request_stream(&mut self, id: &RequestId) {
        self.request_streams.swap_remove(id);
    }

    /// Closes the stream of `stalled`, which the client has stopped reading.
    pub(super) fn close_stalled_stream(&mut self, stalled: &Sender<Message>) {
        self.standalone_stream.take_if(|sender| sender.same_channel(stalled));
        self.request_streams.retain(|_, stream| !stream.sender.same_channel(stalled));
    }

    /// Closes the `GET` stream and the subscription streams, which never complete unless they are
    /// closed.
    pub(super) fn close_long_lived_streams(&mut self) {
        self.standalone_stream = None;
        self.request_streams.retain(|_, stream| !stream.is_subscription);
    }

    /// Closes every stream, including any that is opened later.
    pub(super) fn close(&mut self) {
        *self = Self { is_closed: true, ..Self::new(self.protocol_mode) };
    }

    /// Returns whether the client is still connected to any stream.
    pub(super) fn has_open_stream(&self) -> bool {
        self.request_streams.values().any(|stream| !stream.sender.is_closed())
            || self.standalone_sender().is_some()
    }

    pub(super) fn route_message(&mut self, message: Message) -> Route {
        if let MessageKind::Response(id) = message.kind() {
            return match self.request_streams.swap_remove(id) {
                Some(stream) => Route::Send { sender: stream.sender, message },
                None => Route::Dropped,
            };
        }
        let related_sender =
            self.find_related_stream(&message).and_then(RequestStream::event_sender);
        let sender = related_sender.or_else(|| match self.protocol_mode {
            ProtocolMode::Handshake => self.find_handshake_fallback(&message),
            ProtocolMode::Stateless => self.find_stateless_fallback(&message),
        });
        if let Some(sender) = sender {
            return Route::Send { sender: sender.clone(), message };
        }
        // The backlog has no timeout, so it must not block other sessions from using the overflow
        // slot.
        let reservation = message.context().reservation.as_deref();
        if self.protocol_mode == ProtocolMode::Stateless
            || self.backlog.len() >= BACKLOG_CAPACITY
            || reservation.is_some_and(Reservation::holds_overflow_slot)
        {
            return Route::Dropped;
        }
        self.backlog.push_back(message);
        Route::Backlogged
    }

    fn flush_backlog(&mut self, sender: &Sender<Message>) {
        for message in self.backlog.drain(..) {
            _ = sender.try_send(message);
        }
    }

    /// Returns the sender of the `GET` stream, if the client is still connected to it.
    fn standalone_sender(&self) -> Option<&Sender<Message>> {
        self.standalone_stream.as_ref().filter(|sender| !sender.is_closed())
    }

    /// Finds the request that `message` belongs to: by the upstream stream that carried it, by its
    /// subscription id, or by its progress token.
    fn find_related_stream(&self, message: &Message) -> Option<&RequestStream> {
        if let Some(id) = &message.context().related_request_id
            && let Some(stream) = self.request_streams.get(id)
        {
            return Some(stream);
        }
        if let Some(id) = message.subscription_id()
            && let Some(stream) = self.request_streams.get(&id)
        {
            return Some(stream);
        }
        let token = RequestId::from_json(message.params(&[]).ok()?.get(PROGRESS_TOKEN_KEY)?)?;
        self.request_streams.values().find(|stream| stream.progress_token.as_ref() == Some(&token))
    }

    /// Prefers a request stream for a server request or a log message, which probably concerns a
    /// call and should precede its result. Prefers the `GET` stream for any other notification.
    fn find_handshake_fallback(&self, message: &Message) -> Option<&Sender<Message>> {
        let request_sender =
            self.request_streams.values().rev().find_map(RequestStream::event_sender);
        if message.request_id().is_some() || *message.method() == Method::LogMessage {
            request_sender.or(self.standalone_sender())
        } else {
            self.standalone_sender().or(request_sender)
        }
    }

    /// Routes a log message to the only pending call, if there is exactly one. A stdio server does
    /// not report which request a log message concerns.
    fn find_stateless_fallback(&self, message: &Message) -> Option<&Sender<Message>> {
        if *message.method() != Method::LogMessage || message.context().related_request_id.is_some()
        {
            return None;
        }
        let mut calls = self.request_streams.values().filter(|stream| !stream.is_subscription);
        match (calls.next(), calls.next()) {
            (Some(only_call), None) => only_call.event_sender(),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use toolgate_mcp::message::SUBSCRIPTION_ID_KEY;

    use super::super::test_support::create_message;
    use super::AcceptedFormat::{JsonOnly, JsonOrEventStream};
    use super::*;

    fn open_stream(
        streams: &mut Streams,
        request: Value,
        format: AcceptedFormat,
    ) -> Result<Receiver<Message>, RpcError> {
        let request = create_message(request);
        streams.open_request_stream(request.request_id().unwrap(), &request, format)
    }

    /// Opens the stream of a call whose progress token is `100 + id`.
    fn open_call(streams: &mut Streams, id: u32) -> Receiver<Message> {
        let params = json!({ "_meta": { "progressToken": 100 + id } });
        let request = json!({ "id": id, "method": "tools/call", "params": params });
        open_stream(streams, request, JsonOrEventStream).unwrap()
    }

    fn open_subscription(streams: &mut Streams, id: u32) -> Receiver<Message> {
        let request = json!({ "id": id, "method": "subscriptions/listen" });
        open_stream(streams, request, JsonOrEventStream).unwrap()
    }

    fn create_response(id: u32) -> Message {
        create_message(json!({ "id": id, "result": {} }))
    }

    fn create_log_message() -> Message {
        Message::notification(Method::LogMessage)
    }

    #[track_caller]
    fn assert_routed_to(streams: &mut Streams, message: Message, expected: &mut Receiver<Message>) {
        let Route::Send { sender, message } = streams.route_message(message) else {
            panic!("the message was routed to no stream");
        };
        sender.try_send(message).unwrap();
        assert!(expected.try_recv().is_ok(), "the message was routed to another stream");
    }

    #[test]
    fn response_closes_only_its_own_stream() {
        let mut streams = Streams::new(ProtocolMode::Handshake);
        let mut first = open_call(&mut streams, 1);
        let second = open_call(&mut streams, 2);
        assert_routed_to(&mut streams, create_response(1), &mut first);
        assert!(first.is_closed());
        assert!(!second.is_closed());
    }

    #[test]
    fn response_without_request_stream_is_dropped() {
        let mut streams = Streams::new(ProtocolMode::Handshake);
        let _standalone_stream = streams.open_standalone_stream();
        assert!(matches!(streams.route_message(create_response(1)), Route::Dropped));
    }

    #[test]
    fn id_stays_reserved_after_disconnect_until_response() {
        let mut streams = Streams::new(ProtocolMode::Handshake);
        let request = json!({ "id": 1, "method": "ping" });
        drop(open_call(&mut streams, 1));
        assert!(!streams.has_open_stream());
        assert!(open_stream(&mut streams, request.clone(), JsonOnly).is_err());
        streams.route_message(create_response(1));
        assert!(open_stream(&mut streams, request, JsonOnly).is_ok());
    }

    #[test]
    fn routes_by_related_request_subscription_id_and_progress_token() {
        for protocol_mode in [ProtocolMode::Handshake, ProtocolMode::Stateless] {
            let mut streams = Streams::new(protocol_mode);
            let mut call = open_call(&mut streams, 1);
            let mut subscription = open_subscription(&mut streams, 2);
            let _latest_call = open_call(&mut streams, 3);

            let mut log_message = create_log_message();
            log_message.context_mut().related_request_id = Some(RequestId::Number(1));
            assert_routed_to(&mut streams, log_message, &mut call);

            let params = json!({ "_meta": { SUBSCRIPTION_ID_KEY: 2 } });
            let update = json!({ "method": "notifications/tools/list_changed", "params": params });
            assert_routed_to(&mut streams, create_message(update), &mut subscription);

            let params = json!({ "progressToken": 101 });
            let progress = json!({ "method": "notifications/progress", "params": params });
            assert_routed_to(&mut streams, create_message(progress), &mut call);
        }
    }

    #[test]
    fn handshake_fallback_depends_on_message_kind() {
        let mut streams = Streams::new(ProtocolMode::Handshake);
        let mut standalone_stream = streams.open_standalone_stream();
        let mut call = open_call(&mut streams, 1);
        let server_request = create_message(json!({ "id": 1, "method": "ping" }));
        let list_changed = Message::notification(Method::ToolsListChanged);
        assert_routed_to(&mut streams, server_request, &mut call);
        assert_routed_to(&mut streams, create_log_message(), &mut call);
        assert_routed_to(&mut streams, list_changed.clone(), &mut standalone_stream);
        drop(standalone_stream);
        assert_routed_to(&mut streams, list_changed, &mut call);
    }

    #[test]
    fn stateless_log_message_requires_exactly_one_call() {
        let mut streams = Streams::new(ProtocolMode::Stateless);
        let _subscription = open_subscription(&mut streams, 1);
        assert!(matches!(streams.route_message(create_log_message()), Route::Dropped));
        let mut call = open_call(&mut streams, 2);
        assert_routed_to(&mut streams, create_log_message(), &mut call);

        let mut for_finished_call = create_log_message();
        for_finished_call.context_mut().related_request_id = Some(RequestId::Number(9));
        assert!(matches!(streams.route_message(for_finished_call), Route::Dropped));

        let _second_call = open_call(&mut streams, 3);
        assert!(matches!(streams.route_message(create_log_message()), Route::Dropped));
    }

    #[test]
    fn backlog_is_bounded_and_skips_json_only_streams() {
        let mut streams = Streams::new(ProtocolMode::Handshake);
        for _ in 0..BACKLOG_CAPACITY {
            assert!(matches!(streams.route_message(create_log_message()), Route::Backlogged));
        }
        let request = json!({ "id": 1, "method": "ping" });
        let json_only = open_stream(&mut streams, request, JsonOnly).unwrap();
        assert!(matches!(streams.route_message(create_log_message()), Route::Dropped));
        assert!(json_only.is_empty());
        assert_eq!(streams.open_standalone_stream().len(), BACKLOG_CAPACITY);
    }

    #[test]
    fn new_standalone_stream_closes_previous_one() {
        let mut streams = Streams::new(ProtocolMode::Handshake);
        let previous = streams.open_standalone_stream();
        let current = streams.open_standalone_stream();
        assert!(previous.is_closed());
        assert!(!current.is_closed());
    }

    #[test]
    fn closing_long_lived_streams_keeps_calls_open() {
        let mut streams = Streams::new(ProtocolMode::Handshake);
        let standalone_stream = streams.open_standalone_stream();
        let subscription = open_subscription(&mut streams, 1);
        let call = open_call(&mut streams, 2);
        streams.close_long_lived_streams();
        assert!(standalone_stream.is_closed());
        assert!(subscription.is_closed());
        assert!(!call.is_closed());
    }

    #[test]
    fn close_applies_to_streams_opened_later() {
        let mut streams = Streams::new(ProtocolMode::Handshake);
        let call = open_call(&mut streams, 1);
        streams.close();
        assert!(call.is_closed());
        assert!(open_call(&mut streams, 2).is_closed());
        assert!(streams.open_standalone_stream().is_closed());
    }
}
