//! A minimal MCP client over one HTTP/1.1 connection.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::Request;
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::header::HeaderValue;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use crate::workload::{CALL_PARAMS, INITIALIZE_PARAMS, STATELESS_CALL_PARAMS, format_request};

const SESSION_HEADERS: &[(&str, &str)] = &[("mcp-protocol-version", "2025-06-18")];
const STATELESS_HEADERS: &[(&str, &str)] = &[
    ("mcp-protocol-version", "2026-07-28"),
    ("mcp-method", "tools/call"),
    ("mcp-name", "find_parcels_7"),
];
const INITIALIZED_NOTIFICATION: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;

/// The number of leading bytes of a response that are searched for `"result"`.
const INSPECTED_BYTES: usize = 200;

#[derive(Default)]
struct CallerHeaders {
    authorization: Option<HeaderValue>,
    session_id: Option<HeaderValue>,
}

pub struct HttpClient {
    sender: SendRequest<Full<Bytes>>,
    path: &'static str,
    headers: &'static [(&'static str, &'static str)],
    /// Requests use these headers in round-robin order.
    callers: Vec<CallerHeaders>,
    last_id: usize,
}

impl HttpClient {
    /// Connects with one session and no token.
    pub async fn connect(address: SocketAddr) -> Result<Self> {
        Self::open_sessions(address, "/mcp/bank", [None]).await
    }

    /// Connects with one session for each of `tokens`.
    pub async fn open_sessions(
        address: SocketAddr,
        path: &'static str,
        tokens: impl IntoIterator<Item = Option<String>>,
    ) -> Result<Self> {
        let mut client = Self::open_connection(address, path).await?;
        let mut callers = Vec::new();
        for token in tokens {
            let authorization =
                token.map(|token| format!("Bearer {token}").try_into()).transpose()?;
            client.callers.push(CallerHeaders { authorization, session_id: None });
            client.complete_request("initialize", INITIALIZE_PARAMS).await?;
            _ = client.post_message(INITIALIZED_NOTIFICATION.into()).await?;
            client.complete_request("tools/call", CALL_PARAMS).await?;
            callers.append(&mut client.callers);
        }
        Ok(Self { callers, ..client })
    }

    /// Connects without a session. The headers are valid only for `STATELESS_CALL_PARAMS`.
    pub async fn connect_stateless(address: SocketAddr) -> Result<Self> {
        let mut client = Self::open_connection(address, "/mcp/bank").await?;
        client.headers = STATELESS_HEADERS;
        client.callers.push(CallerHeaders::default());
        client.complete_request("tools/call", STATELESS_CALL_PARAMS).await?;
        Ok(client)
    }

    async fn open_connection(address: SocketAddr, path: &'static str) -> Result<Self> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let (sender, connection) = handshake(TokioIo::new(socket)).await?;
        tokio::spawn(connection);
        Ok(Self { sender, path, headers: SESSION_HEADERS, callers: Vec::new(), last_id: 0 })
    }

    /// Sends a request and reads the entire response. Fails unless the response is a result.
    pub async fn complete_request(&mut self, method: &str, params: &str) -> Result<()> {
        let mut body = self.send_request(method, params).await?;
        let mut prefix = Vec::new();
        while let Some(frame) = body.frame().await {
            if let Some(data) = frame?.data_ref() {
                prefix.extend(data.iter().take(INSPECTED_BYTES - prefix.len()));
            }
        }
        let prefix = String::from_utf8_lossy(&prefix);
        ensure!(prefix.contains(r#""result":"#), "`{method}` failed: {prefix}");
        Ok(())
    }

    /// Sends a request and returns the unread response body.
    pub async fn send_request(&mut self, method: &str, params: &str) -> Result<Incoming> {
        self.last_id += 1;
        self.post_message(format_request(self.last_id, method, params)).await
    }

    async fn post_message(&mut self, body: String) -> Result<Incoming> {
        let caller_index = self.last_id % self.callers.len();
        let caller = self.callers.get_mut(caller_index).context("the client has no callers")?;
        let mut request = Request::post(self.path)
            .header("host", "localhost")
            .header("content-type", "application/json")
            .header("accept", "application/json, text/event-stream");
        for (name, value) in self.headers {
            request = request.header(*name, *value);
        }
        if let Some(authorization) = &caller.authorization {
            request = request.header("authorization", authorization);
        }
        if let Some(session_id) = &caller.session_id {
            request = request.header("mcp-session-id", session_id);
        }
        self.sender.ready().await?;
        let response = self.sender.send_request(request.body(body.into())?).await?;
        if caller.session_id.is_none() && self.headers == SESSION_HEADERS {
            // Copy the id, because a clone would retain the connection's entire read buffer.
            let id = response.headers().get("mcp-session-id");
            caller.session_id = id.map(|id| HeaderValue::from_bytes(id.as_bytes())).transpose()?;
        }
        Ok(response.into_body())
    }
}
