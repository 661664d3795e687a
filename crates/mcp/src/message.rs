//! JSON-RPC messages. Only the envelope is parsed eagerly; other values stay as raw JSON.

use std::sync::{Arc, LazyLock, OnceLock};

use bytes::Bytes;
use regex::bytes::Regex;
use smol_str::SmolStr;
use toolgate_core::{Caller, Json, JsonError, JsonObject, Reply};

use crate::budget::{Account, BufferError, BufferedText, EXEMPT_BYTES, Reservation};
use crate::mcp_headers::ParamHeaders;
use crate::method::Method;
use crate::request_meta::RequestMeta;
use crate::rpc_error::{PARSE_ERROR, RpcError};
use crate::trace::TraceContext;

/// The member of `_meta` that names the subscription which a message belongs to.
pub const SUBSCRIPTION_ID_KEY: &str = "io.modelcontextprotocol/subscriptionId";

const ENVELOPE_KEYS: &[&str] = &["jsonrpc", "id", "method", "params", "result", "error"];
const MAX_ID_BYTES: usize = 1024;
/// [`Message::to_chunks`] avoids copying a result above this size.
const LARGE_RESULT_BYTES: usize = 64 << 10;
/// The length of the prefix of an invalid message that is searched for a `method` member.
const METHOD_SEARCH_BYTES: usize = 256;

/// A request id or a progress token, compared by value: `1` equals `1.0`.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum RequestId {
    /// An integer.
    Number(i128),
    /// A string, unescaped.
    String(String),
}

impl RequestId {
    /// Returns `None` unless `json` is an integer or a string of at most 1,024 bytes.
    pub fn from_json(json: &Json) -> Option<Self> {
        let text = json.text();
        if text.len() > MAX_ID_BYTES {
            return None;
        }
        match text.trim_suffix(".0").parse() {
            Ok(number) => Some(Self::Number(number)),
            Err(_) => json.to().map(Self::String),
        }
    }
}

/// The three kinds of JSON-RPC message.
#[derive(Clone, Debug)]
pub enum MessageKind {
    /// A message with a `method` and an `id`.
    Request(RequestId),
    /// A message with a `method` and no `id`.
    Notification,
    /// A message with an `id`, and a `result` or an `error`.
    Response(RequestId),
}

/// A well-formed request, notification or response. Unknown members are preserved.
#[derive(Clone, Debug)]
pub struct Message(Box<MessageInner>);

/// Boxed, because a message is moved through many queues and futures.
#[derive(Clone, Debug)]
struct MessageInner {
    envelope: JsonObject,
    kind: MessageKind,
    method: Method,
    context: MessageContext,
    cached_params: OnceLock<JsonObject>,
    cached_request_meta: OnceLock<RequestMeta>,
}

/// Transport metadata that accompanies a message.
#[derive(Clone, Debug, Default)]
pub struct MessageContext {
    /// The client request on whose response stream the message arrived, or is to be sent.
    pub related_request_id: Option<RequestId>,
    /// The sender, on a transport that authenticates each message.
    pub caller: Option<Caller>,
    /// The `Mcp-Param-*` headers, if the inbound or outbound transport has them.
    pub param_headers: Option<ParamHeaders>,
    /// The W3C trace context headers.
    pub trace: TraceContext,
    /// The part of `limits.buffer` that is reserved for the message. `None` for a small message.
    pub reservation: Option<Arc<Reservation>>,
}

/// An invalid or oversized message, with as much of its envelope as could be recovered.
#[derive(Debug)]
pub struct ParseError {
    /// The apparent `id`, so that the pending request can be failed.
    pub id: Option<Json>,
    /// Whether the text appears to be a request or a notification.
    pub has_method: bool,
    /// The error to respond with.
    pub error: RpcError,
}

impl ParseError {
    /// Returns the error for a message that was not buffered. `excerpt` is searched for its id.
    pub(crate) fn from_buffer_error(excerpt: &[u8], error: BufferError) -> Self {
        Self::new(excerpt, error.into())
    }

    fn new(text: &[u8], error: RpcError) -> Self {
        Self { id: recover_id(text), has_method: starts_with_method(text), error }
    }
}

/// Finds `id` in invalid `text`, at the positions where serializers write it: among the first or
/// the last members.
fn recover_id(text: &[u8]) -> Option<Json> {
    #[expect(clippy::expect_used, reason = "the pattern is a constant")]
    static ID_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        let string = r#""[^"\\]*"\s*:\s*"[^"\\]*""#;
        let id = r#""id"\s*:\s*(-?[0-9]+|"[^"\\]*")"#;
        let pattern = format!(
            r"(?-u)^\s*\{{(?:\s*{string}\s*,)*\s*{id}|,\s*{id}(?:\s*,\s*{string})*\s*\}}\s*$"
        );
        Regex::new(&pattern).expect("the pattern is valid")
    });
    let captures = ID_PATTERN.captures(text)?;
    let id = captures.get(1).or_else(|| captures.get(2))?;
    Json::from_bytes(Bytes::copy_from_slice(id.as_bytes())).ok()
}

/// Returns whether `"method"` occurs near the start of `text`, before `"result"` and `"error"`.
fn starts_with_method(text: &[u8]) -> bool {
    let head = text.get(..METHOD_SEARCH_BYTES).unwrap_or(text);
    let find_key = |key: &str| memchr::memmem::find(head, key.as_bytes());
    let Some(method_index) = find_key(r#""method""#) else { return false };
    [r#""result""#, r#""error""#].into_iter().filter_map(find_key).all(|index| method_index < index)
}

impl Message {
    /// Parses one message.
    ///
    /// # Errors
    ///
    /// Rejects invalid JSON-RPC, batches, and keys that parsers could interpret differently.
    pub fn parse(text: Bytes) -> Result<Self, ParseError> {
        let message = match JsonObject::from_bytes(text.clone(), ENVELOPE_KEYS) {
            Ok(envelope) => Self::from_envelope(envelope).map_err(RpcError::invalid_request),
            Err(JsonError::Syntax(error)) => {
                Err(RpcError::new(PARSE_ERROR, format!("Parse error: {error}")))
            }
            Err(JsonError::Expected(_)) => {
                Err(RpcError::invalid_request("send one object; batches are not accepted"))
            }
            Err(error) => Err(RpcError::invalid_request(error)),
        };
        message.map_err(|error| ParseError::new(&text, error))
    }

    /// Parses `text` into a message, which takes over its reservation.
    ///
    /// # Errors
    ///
    /// Fails like [`parse`](Self::parse).
    pub fn from_buffered(text: BufferedText) -> Result<Self, ParseError> {
        let mut message = Self::parse(text.bytes)?;
        message.0.context.reservation = text.reservation;
        Ok(message)
    }

    fn from_envelope(mut envelope: JsonObject) -> Result<Self, &'static str> {
        if envelope.get("jsonrpc").map(Json::text) != Some(r#""2.0""#) {
            return Err("`jsonrpc` must be \"2.0\"");
        }
        let parse_id = |id| RequestId::from_json(id).ok_or("`id` must be a string or an integer");
        let id = envelope.get("id").map(parse_id).transpose()?;
        // Some serializers write both `result` and `error`, with the unused member set to null.
        let unused_key = if envelope.get_non_null("error").is_some() { "result" } else { "error" };
        if envelope.get(unused_key).is_some_and(Json::is_null) {
            envelope.remove(unused_key);
        }
        match (id, ["method", "result", "error"].map(|key| envelope.get(key))) {
            (id, [Some(method), None, None]) => {
                let method_name: SmolStr = method.to().ok_or("`method` must be a string")?;
                let kind = id.map_or(MessageKind::Notification, MessageKind::Request);
                Ok(Self::new(envelope, kind, method_name.as_str().into()))
            }
            (Some(id), [None, Some(_), None] | [None, None, Some(_)]) => {
                Ok(Self::new(envelope, MessageKind::Response(id), Method::Absent))
            }
            _ => Err("a message must have a `method`, or an `id` with a `result` or an `error`"),
        }
    }

    fn new(envelope: JsonObject, kind: MessageKind, method: Method) -> Self {
        Self(Box::new(MessageInner {
            envelope,
            kind,
            method,
            context: MessageContext::default(),
            cached_params: OnceLock::new(),
            cached_request_meta: OnceLock::new(),
        }))
    }

    /// Creates a notification without params.
    pub fn notification(method: Method) -> Self {
        let envelope = create_envelope().with("method", Json::string(method.as_str()));
        Self::new(envelope, MessageKind::Notification, method)
    }

    /// Creates a request with a string `id`.
    pub fn request(id: String, method: Method, params: JsonObject) -> Self {
        Self::notification(method).with_params(params).with_request_id(id)
    }

    /// Creates the notification that cancels the request `raw_id`.
    pub fn cancellation(raw_id: Json) -> Self {
        let params = JsonObject::default().with("requestId", raw_id);
        Self::notification(Method::Cancelled).with_params(params)
    }

    /// Creates a response. `raw_id` is null if the request's id could not be parsed.
    pub fn response(raw_id: Json, reply: Reply) -> Self {
        let id = RequestId::from_json(&raw_id).unwrap_or(RequestId::String(String::new()));
        let envelope = create_envelope().with("id", raw_id);
        Self::new(envelope, MessageKind::Response(id), Method::Absent).with_reply(reply)
    }

    /// Creates an error response to the request `raw_id`.
    pub fn error_response(raw_id: Json, error: RpcError) -> Self {
        Self::response(raw_id, Reply::Failure(error.0))
    }

    /// Creates a response to this request with `result`.
    pub fn success_response(&self, result: impl Into<Json>) -> Self {
        Self::response(self.raw_id(), Reply::Success(result.into()))
    }

    /// Returns whether this is a request, a notification or a response.
    pub fn kind(&self) -> &MessageKind {
        &self.0.kind
    }

    /// Returns the method, which is [`Method::Absent`] for a response.
    pub fn method(&self) -> &Method {
        &self.0.method
    }

    /// Returns the transport metadata.
    pub fn context(&self) -> &MessageContext {
        &self.0.context
    }

    /// Returns the transport metadata for modification.
    pub fn context_mut(&mut self) -> &mut MessageContext {
        &mut self.0.context
    }

    /// Returns the literal `id`, or null for a notification.
    pub fn raw_id(&self) -> Json {
        self.0.envelope.get("id").cloned().unwrap_or(Json::NULL)
    }

    /// Returns the id if this is a request.
    pub fn request_id(&self) -> Option<&RequestId> {
        if let MessageKind::Request(id) = &self.0.kind { Some(id) } else { None }
    }

    /// Returns `params.requestId` if this is a cancellation.
    pub fn cancelled_request_id(&self) -> Option<RequestId> {
        if self.0.method != Method::Cancelled {
            return None;
        }
        RequestId::from_json(self.params(&["requestId"]).ok()?.get("requestId")?)
    }

    /// Returns the id of the subscription that this notification belongs to.
    pub fn subscription_id(&self) -> Option<RequestId> {
        let meta = self.params(&[]).ok()?.get("_meta")?.members(&[]).ok()?;
        RequestId::from_json(meta.get(SUBSCRIPTION_ID_KEY)?)
    }

    /// Returns the params, which are parsed on first use. Missing params are an empty object.
    ///
    /// # Errors
    ///
    /// Fails if `params` is not an object, repeats a key, or has a case variant of one of
    /// `known_keys`, which must list every key that the caller bases a decision on.
    pub fn params(&self, known_keys: &[&str]) -> Result<&JsonObject, JsonError> {
        if let Some(params) = self.0.cached_params.get() {
            return params.check_key_case(known_keys).map(|()| params);
        }
        let params = match self.0.envelope.get_non_null("params") {
            Some(raw_params) => raw_params.members(known_keys)?,
            None => JsonObject::default(),
        };
        Ok(self.0.cached_params.get_or_init(|| params))
    }

    /// Searches the raw params for `text`, which is cheaper than parsing them to look for a key.
    pub fn params_contain_text(&self, text: &str) -> bool {
        self.0.envelope.get("params").is_some_and(|params| params.text().contains(text))
    }

    /// Returns the stateless protocol's `_meta`, which is parsed on first use.
    pub fn request_meta(&self) -> &RequestMeta {
        let parse_meta = || self.params(&[]).map_or_default(RequestMeta::from_params);
        self.0.cached_request_meta.get_or_init(parse_meta)
    }

    /// Returns the `result` or the `error` of a response.
    pub fn reply(&self) -> Reply {
        match self.0.envelope.get("error") {
            Some(error) => Reply::Failure(error.clone()),
            None => Reply::Success(self.0.envelope.get("result").cloned().unwrap_or(Json::NULL)),
        }
    }

    /// Parses the `result` of a response, with `known_keys` as for [`params`](Self::params).
    ///
    /// # Errors
    ///
    /// Returns the response's own error, or an internal error if `result` cannot be parsed.
    pub fn result(&self, known_keys: &[&str]) -> Result<JsonObject, RpcError> {
        match self.reply() {
            Reply::Failure(error) => Err(RpcError(error)),
            Reply::Success(result) => result.members(known_keys).map_err(|error| {
                RpcError::internal(format_args!("cannot parse the result: {error}"))
            }),
        }
    }

    /// Sets the `id`, which makes a notification a request.
    pub fn with_request_id(mut self, id: String) -> Self {
        self.0.envelope.set("id", Json::string(&id));
        self.0.kind = MessageKind::Request(RequestId::String(id));
        self
    }

    /// Replaces the params.
    pub fn with_params(mut self, params: impl Into<Json>) -> Self {
        self.0.envelope.set("params", params);
        self.0.cached_params.take();
        self.0.cached_request_meta.take();
        self
    }

    /// Replaces the `result` or `error` with `reply`.
    pub fn with_reply(mut self, reply: Reply) -> Self {
        let (key, unused_key) = match reply {
            Reply::Success(_) => ("result", "error"),
            Reply::Failure(_) => ("error", "result"),
        };
        self.0.envelope.remove(unused_key);
        self.0.envelope.set(key, reply.body().clone());
        self
    }

    /// Replaces the `result` or `error` with `result`.
    pub fn with_result(self, result: JsonObject) -> Self {
        self.with_reply(Reply::Success(result.into()))
    }

    /// Returns the total length of the envelope's values.
    pub(crate) fn byte_count(&self) -> usize {
        self.0.envelope.iter().map(|(_, value)| value.text().len()).sum()
    }

    /// Reserves the budget for a message that no transport has read, such as a cached list.
    ///
    /// # Errors
    ///
    /// Fails if the share of `account` stays full.
    pub async fn ensure_reservation(&mut self, account: &Account) -> Result<(), BufferError> {
        let byte_count = self.byte_count();
        if byte_count > EXEMPT_BYTES && self.0.context.reservation.is_none() {
            let reserve = Box::pin(async {
                let mut reservation = Reservation::new(*account);
                reservation.cover_allocated(byte_count).await?;
                Ok(reservation.finish(byte_count))
            });
            self.0.context.reservation = reserve.await?;
        }
        Ok(())
    }

    /// Makes `output`, a serialization of this message, hold its reservation until it is dropped.
    pub fn attach_reservation(&self, output: Bytes) -> Bytes {
        match self.0.context.reservation.clone() {
            Some(reservation) => {
                Bytes::from_owner(ReservedOutput { output, _reservation: reservation })
            }
            None => output,
        }
    }

    /// Serializes the message without line breaks.
    ///
    /// A line break between tokens is whitespace in JSON, but a line-oriented reader would parse
    /// the text after it as a second message that was never authorized.
    pub fn to_line(&self) -> Vec<u8> {
        let mut line = self.0.envelope.to_text().into_bytes();
        if contains_line_break(&line) {
            line.retain(|byte| !matches!(byte, b'\n' | b'\r'));
        }
        line
    }

    /// Serializes like [`to_line`](Self::to_line), but shares the buffer of a large `result`.
    ///
    /// Returns `None` unless `result` is over 64 KiB and has no line break.
    pub fn to_chunks(&self) -> Option<[Bytes; 3]> {
        let result = self.0.envelope.get("result")?;
        let result_text = result.text().as_bytes();
        if result_text.len() <= LARGE_RESULT_BYTES || contains_line_break(result_text) {
            return None;
        }
        let mut without_result = self.clone();
        without_result.0.envelope.remove("result");
        let mut head = without_result.to_line();
        head.pop();
        head.extend_from_slice(br#","result":"#);
        Some([
            head.into(),
            self.attach_reservation(result.clone().into()),
            Bytes::from_static(b"}"),
        ])
    }
}

struct ReservedOutput {
    output: Bytes,
    _reservation: Arc<Reservation>,
}

impl AsRef<[u8]> for ReservedOutput {
    fn as_ref(&self) -> &[u8] {
        &self.output
    }
}

fn create_envelope() -> JsonObject {
    JsonObject::default().with("jsonrpc", Json::string("2.0"))
}

fn contains_line_break(text: &[u8]) -> bool {
    memchr::memchr2(b'\n', b'\r', text).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recovers_id_from_either_end_of_invalid_message() {
        for (text, id, has_method) in [
            (r#"{"jsonrpc":"2.0","id":7,"method":"a","method":"b"}"#, Some("7"), true),
            (r#"{"result":{"id":1,"method":NaN},"jsonrpc":"2.0","id":"x"}"#, Some(r#""x""#), false),
            (r#"{"method":"a","params":{"b":1,"id":1}}"#, None, true),
            (r#"[{"jsonrpc":"2.0","id":7,"method":"a"}]"#, None, true),
        ] {
            let error = Message::parse(text.into()).unwrap_err();
            assert_eq!(error.id.as_ref().map(Json::text), id, "{text}");
            assert_eq!(error.has_method, has_method, "{text}");
        }
    }

    #[test]
    fn parses_method_after_unescaping() {
        for (literal, expected) in [
            (r"tools\/c\u0061ll", Method::ToolsCall),
            ("Tools/Call", Method::Unknown("Tools/Call".into())),
            ("", Method::Unknown("".into())),
        ] {
            let text = format!(r#"{{"jsonrpc":"2.0","method":"{literal}"}}"#);
            assert_eq!(Message::parse(text.into()).unwrap().method(), &expected);
        }
    }

    #[test]
    fn chunks_of_large_result_concatenate_to_line() {
        let text = format!(r#"{{"jsonrpc":"2.0","id":1,"result":["{}"]}}"#, "x".repeat(1 << 17));
        let message = Message::parse(text.clone().into()).unwrap();
        assert_eq!(message.to_chunks().unwrap().concat(), message.to_line());
        assert!(Message::parse(text.replace('[', "[\n").into()).unwrap().to_chunks().is_none());
    }

    #[test]
    fn cached_params_are_revalidated_and_replaceable() {
        let text = r#"{"jsonrpc":"2.0","id":1,"method":"a","params":{"Name":"x"}}"#;
        let message = Message::parse(text.into()).unwrap();
        assert!(message.params(&["uri"]).is_ok());
        assert_eq!(message.params(&["name"]), Err(JsonError::AmbiguousKey("Name".into())));

        let new_params = JsonObject::default().with("name", Json::string("y"));
        assert_eq!(message.with_params(new_params.clone()).params(&["name"]), Ok(&new_params));
    }

    #[test]
    fn serialization_removes_line_breaks() {
        let text = "{\"jsonrpc\":\"2.0\",\"method\":\"a\",\"params\":{\"b\":\r{}\r}}";
        let line = Message::parse(text.into()).unwrap().to_line();
        assert_eq!(line, br#"{"jsonrpc":"2.0","method":"a","params":{"b":{}}}"#);
    }
}
