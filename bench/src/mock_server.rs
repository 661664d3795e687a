//! A minimal MCP server, over stdio or HTTP, with precomputed results.

use std::io::{BufRead, Write};
use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures_util::stream::{self, Iter};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1::Builder;
use hyper::service::service_fn;
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::net::TcpListener;
use toolgate::{Json, JsonObject};

use crate::workload::create_parcel_tool;

/// The argument that makes this program a stdio server.
pub const STDIO_ARGUMENT: &str = "be-a-server";

type ChunkedBody = StreamBody<Iter<std::vec::IntoIter<Result<Frame<Bytes>, !>>>>;

#[derive(Clone, Copy, PartialEq)]
pub enum ResponseFormat {
    Json,
    /// Server-sent events, which the official SDKs use.
    EventStream,
}

/// The result for each method.
#[derive(Clone)]
pub struct MockResults {
    pub initialize: Json,
    pub list: Json,
    pub call: Json,
}

impl MockResults {
    /// The call result is about `result_bytes` of text with occasional escape sequences.
    pub fn new(tool_count: usize, result_bytes: usize) -> Self {
        let format_line = |index| {
            format!(
                "Parcel {index:08} left bay 12 at noon, and weighs 4 kg by the \"new\" scales.\n"
            )
        };
        let text = String::from_iter((0..result_bytes.div_ceil(77)).map(format_line));
        let tools = Json::array(&Vec::from_iter((0..tool_count).map(create_parcel_tool)));
        let initialize = json!({
            "protocolVersion": "2025-06-18",
            "capabilities": { "tools": {} },
            "serverInfo": { "name": "bench", "version": "1" },
        });
        Self {
            initialize: initialize.into(),
            list: JsonObject::default().with("tools", tools).into(),
            call: json!({ "content": [{ "type": "text", "text": text }] }).into(),
        }
    }

    pub fn get_result(&self, request: &JsonObject) -> Json {
        match request.get("method").map(Json::text) {
            Some(r#""initialize""#) => self.initialize.clone(),
            Some(r#""tools/list""#) => self.list.clone(),
            _ => self.call.clone(),
        }
    }
}

/// Serves 500 tools. Exits without a response if a request's params contain `"die"`.
pub fn serve_stdio() -> Result<()> {
    let results = MockResults::new(500, 1);
    for line in std::io::stdin().lock().lines() {
        let request = line?.parse::<Json>()?.members(&[])?;
        ensure!(
            !request.get("params").is_some_and(|params| params.text().contains(r#""die""#)),
            "exiting because the request's params contain `die`"
        );
        if let Some(id) = request.get("id") {
            let result = results.get_result(&request);
            let response = format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"result\":{result}}}\n");
            std::io::stdout().write_all(response.as_bytes())?;
        }
    }
    Ok(())
}

pub async fn start_server(format: ResponseFormat, results: MockResults) -> Result<SocketAddr> {
    start_server_with_handler(format, move |request| Some(results.get_result(request))).await
}

/// Starts an HTTP server that closes the connection when `handler` returns `None`.
pub async fn start_server_with_handler(
    format: ResponseFormat,
    handler: impl Fn(&JsonObject) -> Option<Json> + Clone + Send + Sync + 'static,
) -> Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let handler = handler.clone();
            let service =
                service_fn(move |request| handle_request(request, format, handler.clone()));
            _ = socket.set_nodelay(true);
            tokio::spawn(Builder::new().serve_connection(TokioIo::new(socket), service));
        }
    });
    Ok(address)
}

async fn handle_request(
    request: Request<Incoming>,
    format: ResponseFormat,
    handler: impl Fn(&JsonObject) -> Option<Json>,
) -> Result<Response<ChunkedBody>> {
    let mut status = if request.method() == Method::POST { 202 } else { 405 };
    let message =
        JsonObject::from_bytes(request.collect().await?.to_bytes(), &[]).unwrap_or_default();
    let (media_type, prefix, suffix) = match format {
        ResponseFormat::EventStream => ("text/event-stream", "event: message\ndata: ", "}\n\n"),
        ResponseFormat::Json => ("application/json", "", "}"),
    };
    let mut chunks: Vec<Bytes> = Vec::new();
    if let Some(id) = message.get("id") {
        let envelope = format!(r#"{prefix}{{"jsonrpc":"2.0","id":{id},"result":"#);
        let result = handler(&message).context("`handler` closed the connection")?;
        chunks = vec![envelope.into(), result.into(), suffix.into()];
        status = 200;
    }
    let mut response = Response::builder()
        .status(status)
        .header("content-type", media_type)
        .header("mcp-session-id", "bench");
    if format == ResponseFormat::Json {
        response = response.header("content-length", chunks.iter().map(Bytes::len).sum::<usize>());
    }
    let frames = Vec::from_iter(chunks.into_iter().map(|chunk| Ok(Frame::data(chunk))));
    Ok(response.body(StreamBody::new(stream::iter(frames)))?)
}
