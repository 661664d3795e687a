//! The Streamable HTTP transport to a server, in either protocol mode.
//!
//! # Invariants
//!
//! - Each request produces exactly one response for the handler: the server's, or an error.
//! - A response is accepted only on the stream of its own request.
//! - Messages are sent concurrently, except that none starts while `notifications/initialized` is
//!   being sent.
//! - A message is never posted twice. An interrupted stream is resumed with `GET`.

use std::future::pending;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use futures_util::future::{AbortHandle, Abortable, Aborted, BoxFuture};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use http::header::{ACCEPT, CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Method as HttpMethod, Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use toolgate_core::JsonObject;

use super::response_decoder::{MAX_RECONNECT_DELAY, ResponseDecoder, ResumeState};
use super::{Endpoint, MessageHandler, StopReason, UpstreamError};
use crate::budget::Account;
use crate::message::{Message, MessageKind, RequestId};
use crate::method::Method;
use crate::rpc_error::RpcError;
use crate::{mcp_headers, media_type};

/// Timeout for posting a notification or a response, and for reading an error body.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(30);
/// Timeout for optional cleanup: draining a stream after its response, and deleting the session.
const CLEANUP_TIMEOUT: Duration = Duration::from_millis(700);
/// The 4xx statuses after which a `GET` is retried.
const RETRYABLE_STATUSES: [StatusCode; 2] = [StatusCode::CONFLICT, StatusCode::TOO_MANY_REQUESTS];
const MAX_IN_FLIGHT_MESSAGES: usize = 20_000;
/// Capacity for the session id, the protocol version, `Host` and `Content-Length`.
const IMPLICIT_HEADER_COUNT: usize = 4;
/// Keeps a request within the capacity of a `HeaderMap`. HTTP servers accept far fewer headers.
const MAX_PARAM_HEADERS: usize = 1_000;
const MAX_ERROR_BODY_BYTES: usize = 64 << 10;

type Header = (HeaderName, HeaderValue);

pub(super) async fn run_transport(
    endpoint: &Endpoint,
    handler: &Arc<impl MessageHandler>,
    mut outbound: mpsc::Receiver<Message>,
    account: Account,
    stop: impl Future<Output = StopReason>,
) -> Result<(), UpstreamError> {
    let transport = HttpTransport::new(endpoint, handler, account)?;
    tokio::select! {
        () = transport.send_messages(&mut outbound) => {}
        () = transport.session_ended.cancelled() => return Err(UpstreamError::SessionEnded),
        _ = stop => {}
    }
    if transport.session_id.get().is_some() {
        let delete = transport.send_http_request(HttpMethod::DELETE, &[], Bytes::new());
        _ = timeout(CLEANUP_TIMEOUT, delete.boxed()).await;
    }
    Ok(())
}

struct HttpTransport<'a, H> {
    endpoint: &'a Endpoint,
    handler: &'a Arc<H>,
    account: Account,
    common_headers: HeaderMap,
    session_id: OnceLock<HeaderValue>,
    /// The protocol version from the `initialize` result. Never set in stateless mode.
    negotiated_version: OnceLock<HeaderValue>,
    in_flight_requests: Mutex<HashMap<RequestId, AbortHandle>>,
    /// Cancelled when the server responds with 404 to `session_id`.
    session_ended: CancellationToken,
}

/// A response, and the remainder of the stream on which it was received.
struct ReceivedResponse {
    response: Message,
    decoder: ResponseDecoder,
}

impl<'a, H: MessageHandler> HttpTransport<'a, H> {
    fn new(
        endpoint: &'a Endpoint,
        handler: &'a Arc<H>,
        account: Account,
    ) -> Result<Self, UpstreamError> {
        let mut headers = endpoint.read_headers()?;
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(media_type::JSON));
        let user_agent = HeaderValue::from_static(concat!("toolgate/", env!("CARGO_PKG_VERSION")));
        headers.entry(USER_AGENT).or_insert(user_agent);
        Ok(Self {
            endpoint,
            handler,
            account,
            common_headers: headers,
            session_id: OnceLock::new(),
            negotiated_version: OnceLock::new(),
            in_flight_requests: Mutex::default(),
            session_ended: CancellationToken::new(),
        })
    }

    fn has_completed_handshake(&self) -> bool {
        self.negotiated_version.get().is_some()
    }

    /// Sends each message from `outbound`. Never returns.
    async fn send_messages(&self, outbound: &mut mpsc::Receiver<Message>) {
        let mut in_flight = FuturesUnordered::<BoxFuture<'_, ()>>::new();
        loop {
            let message = tokio::select! {
                biased;
                Some(()) = in_flight.next() => continue,
                Some(message) = outbound.recv(), if in_flight.len() < MAX_IN_FLIGHT_MESSAGES => message,
                else => pending().await,
            };
            if let Some(id) = message.request_id() {
                in_flight.push(self.start_request(id.clone(), message).boxed());
            } else if *message.method() == Method::Initialized {
                self.send_one_way_message(message).boxed().await;
                in_flight.push(self.maintain_get_stream().boxed());
            } else if let Some(id) = message.cancelled_request_id() {
                self.abort_request(&id);
                // In stateless mode, closing the request's stream cancels the request.
                if self.has_completed_handshake() {
                    in_flight.push(self.send_one_way_message(message).boxed());
                }
            } else {
                in_flight.push(self.send_one_way_message(message).boxed());
            }
        }
    }

    /// Registers `id` before the future is polled, so that the next message can cancel it.
    fn start_request(&self, id: RequestId, request: Message) -> impl Future<Output = ()> + Send {
        let (abort_handle, abort_registration) = AbortHandle::new_pair();
        self.in_flight_requests.lock().insert(id.clone(), abort_handle);
        async move {
            let outcome = Abortable::new(self.fetch_response(&id, &request), abort_registration)
                .await
                .unwrap_or_else(|Aborted| Err(RpcError::internal("the request was cancelled")));
            self.in_flight_requests.lock().remove(&id);
            match outcome {
                Ok(ReceivedResponse { response, mut decoder }) => {
                    self.handler.handle_message(Ok(response)).await;
                    // A connection can be reused only after its body has been read to the end.
                    _ = timeout(CLEANUP_TIMEOUT, self.forward_stream(&mut decoder)).await;
                }
                Err(error) => {
                    let response = Message::error_response(request.raw_id(), error);
                    self.handler.handle_message(Ok(response)).await;
                }
            }
        }
    }

    fn abort_request(&self, id: &RequestId) {
        if let Some(abort_handle) = self.in_flight_requests.lock().get(id) {
            abort_handle.abort();
        }
    }

    /// Posts `request`, and passes the messages that precede its response to the handler.
    async fn fetch_response(
        &self,
        id: &RequestId,
        request: &Message,
    ) -> Result<ReceivedResponse, RpcError> {
        let is_initialize = *request.method() == Method::Initialize;
        let http_response = self.post_message(request).await?;
        if is_initialize {
            self.record_session_id(http_response.headers());
        }
        let mut decoder = ResponseDecoder::new(http_response, self.account, ResumeState::default());
        let mut last_error = None;
        loop {
            while let Some(message) = decoder.next_message().await {
                let mut message = match message {
                    Ok(message) => message,
                    Err(parse_error) => {
                        last_error = Some(parse_error.error);
                        // The rejected message is probably the response, and may never end.
                        if decoder.has_exceeded_limit {
                            break;
                        }
                        continue;
                    }
                };
                match message.kind() {
                    MessageKind::Response(response_id) if response_id == id => {
                        if is_initialize {
                            self.record_negotiated_version(&message);
                        }
                        return Ok(ReceivedResponse { response: message, decoder });
                    }
                    MessageKind::Response(_) => {}
                    MessageKind::Request(_) | MessageKind::Notification => {
                        message.context_mut().related_request_id = Some(id.clone());
                        self.handler.handle_message(Ok(message)).await;
                    }
                }
            }
            if let Some(error) = last_error {
                let message = format!("invalid response from the server: {error}");
                return Err(RpcError::internal(message));
            }
            let is_resumable = decoder.resume_state.last_event_id.is_some()
                && (is_initialize || self.has_completed_handshake());
            if !is_resumable {
                return Err(RpcError::internal("the server's stream ended without a response"));
            }
            sleep(decoder.resume_state.reconnect_delay()).await;
            decoder =
                Box::pin(self.open_get_stream(decoder.resume_state)).await?.ok_or_else(|| {
                    RpcError::internal("the server rejected the `GET` that resumes its stream")
                })?;
        }
    }

    fn record_session_id(&self, headers: &HeaderMap) {
        // Copied, because a clone would retain the connection's whole read buffer.
        if let Some(session_id) = headers.get(mcp_headers::SESSION_ID)
            && let Ok(session_id) = HeaderValue::from_bytes(session_id.as_bytes())
        {
            _ = self.session_id.set(session_id);
        }
    }

    fn record_negotiated_version(&self, initialize_response: &Message) {
        if let Ok(result) = initialize_response.result(&[])
            && let Some(version) = result.get("protocolVersion")
            && let Some(version) = version.to::<String>()
            && let Ok(version) = version.try_into()
        {
            _ = self.negotiated_version.set(version);
        }
    }

    /// Posts a notification or a response. A failure is only logged.
    async fn send_one_way_message(&self, message: Message) {
        if let Ok(Err(error)) = timeout(DELIVERY_TIMEOUT, self.post_message(&message)).await {
            tracing::debug!("the server rejected a message, with code {:?}", error.code());
        }
    }

    /// Keeps the stream for unsolicited messages open, with exponential backoff after an error.
    /// Returns if the server does not support this stream.
    async fn maintain_get_stream(&self) {
        let mut resume_state = ResumeState::default();
        let mut delay = Duration::ZERO;
        loop {
            sleep(delay).await;
            match self.open_get_stream(resume_state.clone()).await {
                Ok(Some(mut decoder)) => {
                    self.forward_stream(&mut decoder).await;
                    resume_state = decoder.resume_state;
                    delay = resume_state.reconnect_delay();
                }
                Ok(None) => return,
                Err(_) => {
                    delay = (2 * delay).clamp(resume_state.reconnect_delay(), MAX_RECONNECT_DELAY);
                }
            }
        }
    }

    /// Passes all remaining messages except responses to the handler.
    async fn forward_stream(&self, decoder: &mut ResponseDecoder) {
        while let Some(message) = decoder.next_message().await {
            if !matches!(message.as_ref().map(Message::kind), Ok(MessageKind::Response(_))) {
                self.handler.handle_message(message).await;
            }
        }
    }

    /// Returns `None` if the server does not support `GET`, and an error if a retry may succeed.
    async fn open_get_stream(
        &self,
        resume_state: ResumeState,
    ) -> Result<Option<ResponseDecoder>, RpcError> {
        let header =
            resume_state.last_event_id.as_ref().and_then(|id| build_header("last-event-id", id));
        let response =
            self.send_http_request(HttpMethod::GET, header.as_slice(), Bytes::new()).await?;
        let status = response.status();
        if status.is_server_error() || RETRYABLE_STATUSES.contains(&status) {
            return Err(read_error_response(response).await);
        }
        let is_stream = status.is_success()
            && media_type::has_content_type(response.headers(), media_type::EVENT_STREAM);
        Ok(is_stream.then(|| ResponseDecoder::new(response, self.account, resume_state)))
    }

    async fn post_message(&self, message: &Message) -> Result<Response<Incoming>, RpcError> {
        let mut headers = if self.has_completed_handshake() {
            Vec::new()
        } else {
            build_stateless_headers(message)
        };
        headers.extend(message.context().trace.headers());
        let body = message.to_line().into();
        let response = self.send_http_request(HttpMethod::POST, &headers, body).await?;
        if response.status() == StatusCode::NOT_FOUND && self.session_id.get().is_some() {
            self.session_ended.cancel();
        }
        if response.status().is_success() {
            Ok(response)
        } else {
            Err(Box::pin(read_error_response(response)).await)
        }
    }

    async fn send_http_request(
        &self,
        method: HttpMethod,
        extra_headers: &[Header],
        body: Bytes,
    ) -> Result<Response<Incoming>, RpcError> {
        let build_headers = || self.build_headers(extra_headers);
        self.endpoint.send_request(method, build_headers, body).await.map_err(|cause| {
            let error = RpcError::internal(format_args!("cannot reach the server: {cause}"));
            let authority = self.endpoint.uri().authority().map_or("", |host| host.as_str());
            tracing::warn!("{authority}: {error}");
            error
        })
    }

    fn build_headers(&self, extra_headers: &[Header]) -> HeaderMap {
        let capacity = self.common_headers.len() + extra_headers.len() + IMPLICIT_HEADER_COUNT;
        let mut headers = HeaderMap::with_capacity(capacity);
        for (name, value) in &self.common_headers {
            headers.append(name, value.clone());
        }
        if let Some(session_id) = self.session_id.get() {
            headers.insert(mcp_headers::SESSION_ID, session_id.clone());
        }
        if let Some(version) = self.negotiated_version.get() {
            headers.insert(mcp_headers::PROTOCOL_VERSION, version.clone());
        }
        headers.extend(extra_headers.iter().cloned());
        headers
    }
}

/// Returns `None` if `name` or `value` is not valid in HTTP.
fn build_header(name: impl TryInto<HeaderName>, value: &str) -> Option<Header> {
    Some((name.try_into().ok()?, value.try_into().ok()?))
}

/// Returns the `Mcp-*` headers that repeat the body of `message`, if it is stateless.
fn build_stateless_headers(message: &Message) -> Vec<Header> {
    let mut headers = Vec::new();
    let Some(version) = message.request_meta().protocol_version() else { return headers };
    let Ok(params) = message.params(&[]) else { return headers };
    headers.extend(build_header(mcp_headers::PROTOCOL_VERSION, &version));
    headers.extend(build_header(mcp_headers::METHOD, message.method().as_str()));
    if let Some(name) = mcp_headers::find_name(message.method(), params) {
        headers.extend(build_header(mcp_headers::NAME, &mcp_headers::encode_value(&name)));
    }
    if let Some(param_headers) = &message.context().param_headers {
        for (name, value) in param_headers.iter().take(MAX_PARAM_HEADERS) {
            headers.extend(build_header(name, &mcp_headers::encode_value(value)));
        }
    }
    headers
}

/// Returns the JSON-RPC error in the body of `response`, or else an error that names its status.
///
/// The body of a 401 response is ignored: it refers to Toolgate's credentials, and not to the
/// client's credentials.
async fn read_error_response(response: Response<Incoming>) -> RpcError {
    let status = response.status();
    let body = Limited::new(response.into_body(), MAX_ERROR_BODY_BYTES).collect();
    if let Ok(Ok(body)) = timeout(DELIVERY_TIMEOUT, body).await
        && status != StatusCode::UNAUTHORIZED
        && let Ok(envelope) = JsonObject::from_bytes(body.to_bytes(), &[])
        && let Some(error) = envelope.get("error").cloned().map(RpcError)
        && error.code().is_some()
    {
        return error;
    }
    let help = match status.as_u16() {
        401 => {
            "; give Toolgate a token for it, with `--bearer VARIABLE` or `headers` in its \
             `[[server]]`. Toolgate does no OAuth login, and forwards no client's token"
        }
        404 | 405 => "; check that the URL is its Streamable HTTP endpoint, not its older SSE one",
        300..=399 => "; give the URL that it redirects to",
        _ => "",
    };
    RpcError::internal(format_args!("the server responded with {status}{help}"))
}
