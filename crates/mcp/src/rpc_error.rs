//! JSON-RPC error objects and their codes.

use std::fmt;

use serde_json::{Value, json};
use toolgate_core::{Escaped, Json, JsonError, Kind};

use crate::request_meta::ProtocolMode;

/// The message is not valid JSON.
pub const PARSE_ERROR: i64 = -32700;
/// The message is not a valid request.
pub const INVALID_REQUEST: i64 = -32600;
/// The method is unknown or not allowed.
pub const METHOD_NOT_FOUND: i64 = -32601;
/// The gateway or the server failed.
pub const INTERNAL_ERROR: i64 = -32603;
/// An `Mcp-*` header differs from the body.
pub const HEADER_MISMATCH: i64 = -32020;
/// A policy, a plugin or the user denied the request.
pub const DENIED: i64 = 403;
const INVALID_PARAMS: i64 = -32602;
const RESOURCE_NOT_FOUND: i64 = -32002;

/// A JSON-RPC error object from the gateway or from a server.
#[derive(Clone, Debug)]
pub struct RpcError(pub Json);

impl RpcError {
    /// Creates an error without `data`.
    pub fn new(code: i64, message: impl fmt::Display) -> Self {
        Self(json!({ "code": code, "message": message.to_string() }).into())
    }

    fn with_data(code: i64, message: impl fmt::Display, data: Value) -> Self {
        Self(json!({ "code": code, "message": message.to_string(), "data": data }).into())
    }

    /// Creates an "invalid params" error.
    pub fn invalid_params(message: impl fmt::Display) -> Self {
        Self::new(INVALID_PARAMS, format_args!("Invalid params: {message}"))
    }

    /// Creates an [`INVALID_REQUEST`] error.
    pub fn invalid_request(message: impl fmt::Display) -> Self {
        Self::new(INVALID_REQUEST, format_args!("Invalid request: {message}"))
    }

    /// Creates a [`HEADER_MISMATCH`] error for `header_name`.
    pub fn header_mismatch(header_name: impl fmt::Display) -> Self {
        let cause = "is missing, repeated or malformed, or disagrees with the body";
        Self::new(HEADER_MISMATCH, format_args!("Header mismatch: `{header_name}` {cause}"))
    }

    /// Creates a [`METHOD_NOT_FOUND`] error.
    pub fn method_not_found() -> Self {
        Self::new(METHOD_NOT_FOUND, "Method not found")
    }

    /// Creates an [`INTERNAL_ERROR`] that names Toolgate as its source.
    pub fn internal(message: impl fmt::Display) -> Self {
        Self::new(INTERNAL_ERROR, format_args!("Toolgate: {message}"))
    }

    /// Creates a [`DENIED`] error that names Toolgate as its source.
    pub fn denied(reason: impl fmt::Display) -> Self {
        Self::new(DENIED, format_args!("Toolgate: {reason}"))
    }

    /// Creates a [`DENIED`] error with `approval_id` in its `data`.
    pub fn approval_required(reason: impl fmt::Display, approval_id: &str) -> Self {
        let data = json!({ "approval_id": approval_id });
        Self::with_data(DENIED, format_args!("Toolgate: {reason}"), data)
    }

    /// Creates the MCP error for a nonexistent capability. A hidden capability produces the same
    /// error.
    pub fn unknown_capability(kind: Kind, name: &str, mode: ProtocolMode) -> Self {
        if matches!(kind, Kind::Tool | Kind::Prompt) {
            let name = Escaped(name);
            return Self::new(INVALID_PARAMS, format_args!("Unknown {kind}: {name:.200}"));
        }
        let code = match mode {
            ProtocolMode::Stateless => INVALID_PARAMS,
            ProtocolMode::Handshake => RESOURCE_NOT_FOUND,
        };
        Self::with_data(code, "Resource not found", json!({ "uri": name }))
    }

    /// Returns `code`, unless a server sent an error without an integer `code`.
    pub fn code(&self) -> Option<i64> {
        self.0.members(&[]).ok()?.get("code")?.to()
    }
}

impl From<JsonError> for RpcError {
    fn from(error: JsonError) -> Self {
        Self::invalid_params(error)
    }
}

impl fmt::Display for RpcError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let message = self.0.string_at("/message").unwrap_or_default();
        write!(f, "{:.500}", Escaped(message.trim_prefix("Toolgate: ")))
    }
}

impl std::error::Error for RpcError {}
