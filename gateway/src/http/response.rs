//! HTTP response types and constructors.

use std::fmt;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use http::header::{CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderValue, StatusCode};
use http_body_util::{Either, Full, StreamBody};
use hyper::body::Frame;
use toolgate::Json;
use toolgate_mcp::{Message, RpcError, media_type};

type StreamingBody = StreamBody<BoxStream<'static, Result<Frame<Bytes>, !>>>;
pub(super) type ResponseBody = Either<Full<Bytes>, StreamingBody>;
pub(super) type Response = http::Response<ResponseBody>;

/// A rejected request: an HTTP status, and a JSON-RPC error for the body.
pub(super) struct HttpError {
    status: StatusCode,
    error: RpcError,
}

impl HttpError {
    pub(super) fn new(status: StatusCode, error: RpcError) -> Self {
        Self { status, error }
    }

    pub(super) fn invalid_request(status: StatusCode, message: impl fmt::Display) -> Self {
        Self::new(status, RpcError::invalid_request(message))
    }

    /// Builds the response for a request whose JSON-RPC id is unknown.
    pub(super) fn into_response(self) -> Response {
        self.into_response_with_id(Json::NULL)
    }

    pub(super) fn into_response_with_id(self, raw_id: Json) -> Response {
        build_json_response(self.status, Message::error_response(raw_id, self.error).to_line())
    }
}

impl From<RpcError> for HttpError {
    fn from(error: RpcError) -> Self {
        Self::new(StatusCode::BAD_REQUEST, error)
    }
}

/// An item of a server-sent event stream.
pub(super) enum Event {
    Message(Message),
    KeepAlive,
}

impl Event {
    fn encode(self) -> Bytes {
        match self {
            Self::Message(message) => {
                let event = [b"event: message\ndata: ", &*message.to_line(), b"\n\n"].concat();
                message.attach_reservation(event.into())
            }
            Self::KeepAlive => Bytes::from_static(b":\n\n"),
        }
    }
}

pub(super) fn build_empty_response(status: StatusCode) -> Response {
    let mut response = Response::new(Either::Left(Full::default()));
    *response.status_mut() = status;
    response
}

pub(super) fn build_json_response(status: StatusCode, json: impl Into<Bytes>) -> Response {
    build_response(status, media_type::JSON, Either::Left(Full::new(json.into())))
}

/// Builds a JSON response from `message`. A large result is sent in chunks, to avoid copying it.
pub(super) fn build_message_response(status: StatusCode, message: &Message) -> Response {
    let Some(chunks) = message.to_chunks() else {
        return build_json_response(status, message.attach_reservation(message.to_line().into()));
    };
    let content_length: usize = chunks.iter().map(Bytes::len).sum();
    let body = build_streaming_body(stream::iter(chunks));
    let mut response = build_response(status, media_type::JSON, body);
    response.headers_mut().insert(CONTENT_LENGTH, content_length.into());
    response
}

pub(super) fn build_event_stream_response(
    events: impl Stream<Item = Event> + Send + 'static,
) -> Response {
    let body = build_streaming_body(events.map(Event::encode));
    let mut response = build_response(StatusCode::OK, media_type::EVENT_STREAM, body);
    let headers = response.headers_mut();
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    // Disables response buffering in nginx.
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}

fn build_streaming_body(chunks: impl Stream<Item = Bytes> + Send + 'static) -> ResponseBody {
    Either::Right(StreamBody::new(chunks.map(|chunk| Ok(Frame::data(chunk))).boxed()))
}

fn build_response(status: StatusCode, content_type: &'static str, body: ResponseBody) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
