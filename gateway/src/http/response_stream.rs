//! The receiving end of one stream, and its conversion to an HTTP response.
//!
//! A `POST` gets a JSON response if the first message on its stream is the JSON-RPC response.
//! Otherwise it gets an event stream, as a `GET` always does.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::stream::{self, StreamExt};
use http::StatusCode;
use tokio::runtime::Handle;
use tokio::sync::mpsc::Receiver;
use tokio::time::timeout;
use toolgate::{Json, Reply};
use toolgate_mcp::message::MessageKind;
use toolgate_mcp::request_meta::ProtocolMode;
use toolgate_mcp::rpc_error::{HEADER_MISMATCH, METHOD_NOT_FOUND};
use toolgate_mcp::{Message, Method, RequestId, RpcError};

use super::http_session::HttpSession;
use super::id_mapping::IdMapping;
use super::request_task::RequestTask;
use super::response::{Event, Response, build_event_stream_response, build_message_response};
use super::streams::AcceptedFormat;

/// Maximum idle time on an event stream, because proxies and clients close idle connections.
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(15);
const UNSUPPORTED_PROTOCOL_VERSION: i64 = -32022;

/// Distinguishes the requests whose failure affects the session or the HTTP status.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum RequestKind {
    Initialize,
    /// A stateless client's probe of whether the server is also stateless.
    Discover,
    Other,
}

impl RequestKind {
    pub(super) fn from_method(method: &Method) -> Self {
        match method {
            Method::Initialize => Self::Initialize,
            Method::ServerDiscover => Self::Discover,
            _ => Self::Other,
        }
    }
}

/// A request that has no response yet. In a stateless session, both fields hold the proxy id.
pub(super) struct PendingRequest {
    pub id: RequestId,
    pub raw_id: Json,
}

/// The messages that remain to be sent in one HTTP response.
pub(super) struct ResponseStream {
    pub http_session: Arc<HttpSession>,
    pub receiver: Receiver<Message>,
    /// `None` on a `GET` stream, and after the response.
    pub pending_request: Option<PendingRequest>,
    pub id_mapping: Option<IdMapping>,
    /// The token's expiry, which ends a `GET` or subscription stream.
    pub expires_at: Option<SystemTime>,
}

impl ResponseStream {
    /// Runs `task` until the first event is available, which determines the response's format.
    pub(super) async fn into_post_response(
        mut self,
        task: RequestTask,
        format: AcceptedFormat,
        request_kind: RequestKind,
    ) -> Response {
        let first_event = tokio::select! {
            biased;
            Some(reserved) = task.run_inline() => {
                match self.http_session.try_bypass_queue(reserved, &self.receiver) {
                    Some(response) => Event::Message(self.prepare_message(response)),
                    None => self.receive_first_event(format).await,
                }
            }
            event = self.receive_first_event(format) => event,
        };
        match first_event {
            Event::Message(response) if matches!(response.kind(), MessageKind::Response(_)) => {
                let Reply::Failure(error) = response.reply() else {
                    return build_message_response(StatusCode::OK, &response);
                };
                if request_kind == RequestKind::Initialize
                    && self.http_session.protocol_mode() == ProtocolMode::Handshake
                {
                    self.http_session.cancel();
                }
                let status = self.select_error_status(&RpcError(error), request_kind);
                build_message_response(status, &response)
            }
            event => self.into_event_stream(event),
        }
    }

    pub(super) fn into_event_stream(self, first_event: Event) -> Response {
        let remaining_events = stream::unfold(self, |mut response_stream| async move {
            Some((response_stream.receive_event().await?, response_stream))
        });
        build_event_stream_response(stream::iter([first_event]).chain(remaining_events))
    }

    /// Returns a keep-alive if the stream has already ended, so that there is always a response.
    async fn receive_first_event(&mut self, format: AcceptedFormat) -> Event {
        let event = match format {
            AcceptedFormat::JsonOrEventStream => self.receive_event().await,
            AcceptedFormat::JsonOnly => self.receive_message().await.map(Event::Message),
        };
        event.unwrap_or(Event::KeepAlive)
    }

    /// Returns `None` once the stream is closed or `expires_at` has passed.
    async fn receive_event(&mut self) -> Option<Event> {
        let event = match timeout(KEEP_ALIVE_INTERVAL, self.receive_message()).await {
            Ok(message) => Event::Message(message?),
            Err(_) => Event::KeepAlive,
        };
        self.expires_at.is_none_or(|expires_at| SystemTime::now() < expires_at).then_some(event)
    }

    /// Receives the next message. If the stream closes before the response, returns an error
    /// response instead.
    async fn receive_message(&mut self) -> Option<Message> {
        let message = match self.receiver.recv().await {
            Some(message) => message,
            None => Message::error_response(
                self.abort_pending_request()?,
                RpcError::internal("the request was aborted before it had a response"),
            ),
        };
        Some(self.prepare_message(message))
    }

    /// Restores the client's ids in `message`, and clears `pending_request` if it is the response.
    fn prepare_message(&mut self, message: Message) -> Message {
        if let MessageKind::Response(_) = message.kind() {
            self.pending_request = None;
        }
        match &self.id_mapping {
            Some(id_mapping) => id_mapping.restore_client_ids(message),
            None => message,
        }
    }

    /// Stops waiting for the response, and returns the request's raw id. In the stateless protocol,
    /// closing a stream cancels its request, so the cancellation is forwarded too.
    fn abort_pending_request(&mut self) -> Option<Json> {
        let PendingRequest { id, raw_id } = self.pending_request.take()?;
        if self.http_session.protocol_mode() == ProtocolMode::Stateless
            && let Ok(runtime) = Handle::try_current()
        {
            self.http_session.lock_streams().close_request_stream(&id);
            let session = self.http_session.session().clone();
            let cancellation = Message::cancellation(raw_id.clone());
            runtime.spawn(async move { session.handle_client_message(Ok(cancellation)).await });
        }
        Some(raw_id)
    }

    fn select_error_status(&self, error: &RpcError, request_kind: RequestKind) -> StatusCode {
        if self.http_session.is_expired_upstream() {
            return StatusCode::NOT_FOUND;
        }
        if self.http_session.protocol_mode() == ProtocolMode::Handshake {
            return StatusCode::OK;
        }
        match error.code() {
            Some(METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
            Some(UNSUPPORTED_PROTOCOL_VERSION..=HEADER_MISMATCH) => StatusCode::BAD_REQUEST,
            // Status 400 makes the client fall back to `initialize`.
            _ if request_kind == RequestKind::Discover => StatusCode::BAD_REQUEST,
            _ => StatusCode::OK,
        }
    }
}

impl Drop for ResponseStream {
    fn drop(&mut self) {
        self.abort_pending_request();
    }
}
