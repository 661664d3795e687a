//! An HTTP client that can also send invalid requests.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use serde_json::Value;

use super::wait::TEST_TIMEOUT;

const DEFAULT_HEADERS: [(&str, &str); 3] = [
    ("Host", "localhost"),
    ("Content-Type", "application/json"),
    ("Accept", "application/json, text/event-stream"),
];

/// An endpoint, and the headers of every request to it.
#[derive(Clone)]
pub struct HttpClient {
    pub address: String,
    pub path: String,
    pub headers: Vec<(String, String)>,
}

impl HttpClient {
    pub fn new(address: &str, path: &str) -> Self {
        let headers = DEFAULT_HEADERS.map(|(name, value)| (name.into(), value.into())).into();
        Self { address: address.into(), path: path.into(), headers }
    }

    /// Sets a header, replacing any header whose name equals `name` case-sensitively.
    pub fn with_header(&self, name: &str, value: &str) -> Self {
        let mut http_client = self.clone();
        http_client.headers.retain(|(existing_name, _)| existing_name != name);
        http_client.headers.push((name.into(), value.into()));
        http_client
    }

    pub fn with_path(&self, path: &str) -> Self {
        Self { path: path.into(), ..self.clone() }
    }

    pub fn post(&self, body: impl ToString) -> HttpResponse {
        self.send("POST", &body.to_string())
    }

    /// Sends a request and reads the response head.
    pub fn send(&self, method: &str, body: &str) -> HttpResponse {
        HttpResponse::read(self.open_request(method, body))
    }

    /// Writes a request and returns the socket. HTTP/1.0 avoids chunked response bodies.
    pub fn open_request(&self, method: &str, body: &str) -> TcpStream {
        let mut socket = TcpStream::connect(&self.address).unwrap();
        socket.set_read_timeout(Some(TEST_TIMEOUT)).unwrap();
        let headers: String =
            self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let path = &self.path;
        let length = body.len();
        let request =
            format!("{method} {path} HTTP/1.0\r\n{headers}Content-Length: {length}\r\n\r\n{body}");
        // The server may reject the request and close the socket before the body is written.
        _ = socket.write_all(request.as_bytes());
        socket
    }
}

pub struct HttpResponse {
    pub status: u16,
    head: Vec<String>,
    body: BufReader<TcpStream>,
}

impl HttpResponse {
    pub fn read(socket: TcpStream) -> Self {
        let mut body = BufReader::new(socket);
        let head: Vec<_> =
            (&mut body).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        Self { status: head[0].split(' ').nth(1).unwrap().parse().unwrap(), head, body }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    pub fn into_text(self) -> String {
        std::io::read_to_string(self.body).unwrap()
    }

    /// Returns each JSON-RPC message in the body, which is JSON or an SSE stream.
    pub fn into_lines(self) -> impl Iterator<Item = String> {
        let lines = self.body.lines().map_while(Result::ok);
        lines
            .map(|line| line.trim_start_matches("data: ").to_owned())
            .filter(|line| line.starts_with('{'))
    }

    pub fn into_messages(self) -> impl Iterator<Item = Value> {
        self.into_lines().map(|line| line.parse().unwrap())
    }

    /// Parses the last message in the body.
    pub fn parse_json(self) -> Value {
        self.into_messages().last().unwrap()
    }
}
