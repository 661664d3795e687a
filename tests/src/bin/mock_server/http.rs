//! The Streamable HTTP transport. The server prints its URL and exits at EOF on stdin.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Mutex;
use std::thread;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::json;
use toolgate::{Json, JsonObject};

use crate::handler::{MessageKind, handle_request, read_script};

const SSE_RESPONSE_HEAD: &str =
    "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: Text/Event-Stream\r\n";

/// The response to replay when a client resumes an interrupted stream.
static REPLAY_RESPONSE: Mutex<String> = Mutex::new(String::new());

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct HttpScript {
    /// The HTTP status to return for every request.
    status: Option<u16>,
    /// Ends each stream before its response, which is replayed for `Last-Event-ID`.
    interrupts_streams: bool,
    /// JSON documents to serve, by path.
    documents: HashMap<String, Json>,
}

pub fn serve_http(script_path: &str, log: File) -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    println!("http://{}", listener.local_addr()?);
    thread::spawn(|| {
        _ = std::io::stdin().read_to_end(&mut Vec::new());
        std::process::exit(0)
    });
    thread::scope(|scope| {
        for socket in listener.incoming().flatten() {
            scope.spawn(|| handle_connection(socket, script_path, &log));
        }
    });
    Ok(())
}

fn handle_connection(mut socket: TcpStream, script_path: &str, mut log: &File) -> Result<()> {
    let mut reader = BufReader::new(socket.try_clone()?);
    let mut head =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let request_line = head.next().context("connection closed before the request line")?;
    let header_pairs = head
        .filter_map(|line| line.split_once(": ").map(|(name, value)| (name.into(), value.into())));
    let headers: BTreeMap<String, String> = header_pairs.collect();
    let mut body = vec![0; headers.get("content-length").map_or(Ok(0), |length| length.parse())?];
    reader.read_exact(&mut body)?;

    let message = JsonObject::from_bytes(body.into(), &[]).unwrap_or_default();
    let record = message.clone().with("http", json!(request_line)).with("headers", json!(headers));
    log.write_all(format!("{}\n", record.to_json()).as_bytes())?;

    let script = read_script(script_path)?;
    let http_script: HttpScript = script.to().context("script has an invalid HTTP setting")?;
    let document = request_line.split(' ').nth(1).and_then(|path| http_script.documents.get(path));
    let is_request = message.get("method").is_some() && message.get("id").is_some();
    let status = match (http_script.status, document) {
        (Some(status), _) => status,
        (_, Some(document)) => {
            return Ok(write!(socket, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{document}")?);
        }
        _ if headers.contains_key("last-event-id") => {
            let response = REPLAY_RESPONSE.lock().ok().context("replay mutex is poisoned")?.clone();
            return Ok(write!(socket, "{SSE_RESPONSE_HEAD}\r\ndata: {response}\n\n")?);
        }
        _ if is_request => return stream_response(socket, &message, &script, &http_script, log),
        _ if request_line.starts_with("POST") => 202,
        _ => 405,
    };
    Ok(write!(socket, "HTTP/1.1 {status} -\r\nConnection: close\r\n\r\n")?)
}

fn stream_response(
    mut socket: TcpStream,
    request: &JsonObject,
    script: &Json,
    http_script: &HttpScript,
    mut log: &File,
) -> Result<()> {
    write!(socket, "{SSE_RESPONSE_HEAD}Mcp-Session-Id: upstream-session\r\n\r\n: a comment\r\n")?;
    let mut has_responded = false;
    handle_request(request, script, |line, kind| {
        let is_response = kind == MessageKind::Response;
        has_responded |= is_response;
        _ = match REPLAY_RESPONSE.lock() {
            Ok(mut replay_response) if http_script.interrupts_streams && is_response => {
                *replay_response = line.into();
                write!(socket, "id: 1\nretry: 10\ndata:\n\n")
            }
            _ => write!(socket, "data: {line}\r\n\r\n"),
        };
    })?;
    // Without a response, the stream stays open until the client disconnects.
    if !has_responded {
        _ = socket.read_to_end(&mut Vec::new());
        log.write_all(b"{\"method\":\"disconnected\"}\n")?;
    }
    Ok(())
}
