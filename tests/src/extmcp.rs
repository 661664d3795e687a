//! An ExtMCP client. The protobuf messages are defined independently of the server's definitions,
//! so that an incorrect field number on either side fails a test.

use anyhow::{Context, Result, ensure};
use bytes::{BufMut, Bytes};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http2::{SendRequest, handshake};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use prost_types::value::Kind;
use prost_types::{ListValue, Struct};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};

/// The input of `CheckRequest` and `CheckResponse`.
#[derive(Clone, Message)]
#[expect(missing_docs, reason = "the names are the protocol's")]
pub struct CheckInput {
    #[prost(string, repeated, tag = "1")]
    pub service_names: Vec<String>,
    #[prost(string, tag = "2")]
    pub method: String,
    #[prost(message, optional, tag = "3")]
    pub metadata_context: Option<Struct>,
    #[prost(bytes = "bytes", optional, tag = "4")]
    pub body: Option<Bytes>,
}

/// The output of `CheckRequest` and `CheckResponse`.
#[derive(Message)]
#[expect(missing_docs, reason = "the names are the protocol's")]
pub struct CheckResult {
    #[prost(message, optional, tag = "1")]
    pub pass: Option<()>,
    #[prost(bytes = "vec", optional, tag = "2")]
    pub mutated: Option<Vec<u8>>,
    #[prost(message, optional, tag = "3")]
    pub error: Option<AuthorizationError>,
    #[prost(message, optional, tag = "5")]
    pub metadata: Option<Struct>,
}

/// The error that the gateway returns to its client instead of a result.
#[derive(Message)]
#[expect(missing_docs, reason = "the names are the protocol's")]
pub struct AuthorizationError {
    #[prost(int32, tag = "1")]
    pub code: i32,
    #[prost(string, tag = "2")]
    pub reason: String,
    #[prost(string, optional, tag = "3")]
    pub mcp_error: Option<String>,
}

impl CheckInput {
    /// Creates a request. `metadata` is omitted unless it is a JSON object.
    pub fn new(servers: &[&str], method: &str, metadata: &Value, body: impl ToString) -> Self {
        Self {
            service_names: servers.iter().map(ToString::to_string).collect(),
            method: method.into(),
            metadata_context: metadata.as_object().map(to_protobuf_struct),
            body: Some(body.to_string().into()),
        }
    }
}

impl CheckResult {
    /// Returns the ticket that the gateway must pass to the matching `CheckResponse`.
    pub fn ticket(&self) -> Option<&str> {
        match &self.metadata.as_ref()?.fields.get("ticket")?.kind {
            Some(Kind::StringValue(ticket)) => Some(ticket),
            _ => None,
        }
    }
}

fn to_protobuf_struct(object: &serde_json::Map<String, Value>) -> Struct {
    Struct {
        fields: object
            .iter()
            .map(|(key, member)| (key.clone(), to_protobuf_value(member)))
            .collect(),
    }
}

fn to_protobuf_value(json: &Value) -> prost_types::Value {
    let kind = match json {
        Value::Null => Kind::NullValue(0),
        Value::Bool(boolean) => Kind::BoolValue(*boolean),
        Value::Number(number) => Kind::NumberValue(number.as_f64().unwrap_or_default()),
        Value::String(text) => Kind::StringValue(text.clone()),
        Value::Array(elements) => {
            Kind::ListValue(ListValue { values: elements.iter().map(to_protobuf_value).collect() })
        }
        Value::Object(members) => Kind::StructValue(to_protobuf_struct(members)),
    };
    kind.into()
}

/// An ExtMCP client on one HTTP/2 connection.
#[derive(Clone)]
pub struct ExtMcpClient(SendRequest<Full<Bytes>>);

impl ExtMcpClient {
    /// Performs the HTTP/2 handshake on `socket`.
    pub async fn connect(
        socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) -> Result<Self> {
        let (sender, connection) = handshake(TokioExecutor::new(), TokioIo::new(socket)).await?;
        tokio::spawn(connection);
        Ok(Self(sender))
    }

    /// Sends `request` to the gRPC method `rpc`, which is `CheckRequest` or `CheckResponse`.
    pub async fn send_check(&mut self, rpc: &str, request: &CheckInput) -> Result<CheckResult> {
        let mut frame = vec![0];
        frame.put_u32(request.encoded_len().try_into()?);
        request.encode(&mut frame)?;
        let url = format!("http://localhost/agentgateway.dev.ext_mcp.ExtMcp/{rpc}");
        let builder = hyper::Request::post(url).header("content-type", "application/grpc");
        let response = self.0.send_request(builder.body(Full::new(frame.into()))?).await?;
        let (head, body) = response.into_parts();
        let body = body.collect().await?;
        let status = body.trailers().unwrap_or(&head.headers).get("grpc-status");
        ensure!(status.is_some_and(|status| status == "0"), "gRPC status {status:?}");
        Ok(CheckResult::decode(
            body.to_bytes().get(5..).context("gRPC response is shorter than its 5-byte prefix")?,
        )?)
    }
}
