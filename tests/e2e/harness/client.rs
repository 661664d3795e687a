//! An MCP client that can also send malformed messages.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use serde_json::{Value, json};

use super::http::{HttpClient, HttpResponse};
use super::wait::TEST_TIMEOUT;

/// How long [`Client::received_within_timeout`] waits for another message.
const NOTIFICATION_TIMEOUT: Duration = Duration::from_millis(150);
const PROTOCOL_VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";

pub struct Client {
    transport: ClientTransport,
    lines: Receiver<String>,
    /// Messages received while waiting for a different message.
    pub unread: Vec<Value>,
    last_id: u64,
}

enum ClientTransport {
    Stdio(Child),
    Http(HttpClient, Sender<String>),
}

impl Client {
    pub fn spawn_stdio(mut command: Command, stderr: PathBuf) -> Self {
        let stderr = File::options().create(true).append(true).open(stderr).unwrap();
        let mut process =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr).spawn().unwrap();
        let (sender, lines) = channel();
        let output = BufReader::new(process.stdout.take().unwrap());
        spawn_line_forwarder(output.lines().map_while(Result::ok), sender);
        Self { transport: ClientTransport::Stdio(process), lines, unread: Vec::new(), last_id: 0 }
    }

    pub fn from_http_client(http_client: HttpClient) -> Self {
        let (sender, lines) = channel();
        Self {
            transport: ClientTransport::Http(http_client, sender),
            lines,
            unread: Vec::new(),
            last_id: 0,
        }
    }

    /// Creates an HTTP client and initializes a session with no capabilities.
    pub fn connect_http(http_client: &HttpClient) -> Self {
        let mut client = Self::from_http_client(http_client.clone());
        client.initialize(json!({}));
        client
    }

    pub fn process(&mut self) -> &mut Child {
        let ClientTransport::Stdio(process) = &mut self.transport else {
            panic!("the client's transport is not stdio")
        };
        process
    }

    /// Returns the underlying HTTP client, which carries the `Mcp-Session-Id` header.
    pub fn http_client(&self) -> HttpClient {
        let ClientTransport::Http(http_client, _) = &self.transport else {
            panic!("the client's transport is not HTTP")
        };
        http_client.clone()
    }

    pub fn initialize(&mut self, capabilities: Value) -> Value {
        let params = json!({
            "protocolVersion": "2025-11-25", "capabilities": capabilities,
            "clientInfo": { "name": "test", "version": "1" },
        });
        let mut response = self.request("initialize", params);
        self.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        response["result"].take()
    }

    pub fn send(&mut self, line: impl ToString) {
        let line = line.to_string();
        let ClientTransport::Http(http_client, sender) = &mut self.transport else {
            let stdin = self.process().stdin.as_mut().unwrap();
            return stdin.write_all((line + "\n").as_bytes()).unwrap();
        };
        let message: Value = line.parse().unwrap_or_default();
        let socket = add_mcp_headers(http_client, &message).open_request("POST", &line);
        if message["method"] == "initialize" {
            let response = HttpResponse::read(socket);
            let Some(session_id) = response.header("mcp-session-id") else {
                panic!("`initialize` response has no `Mcp-Session-Id`: {}", response.into_text());
            };
            *http_client = http_client.with_header("Mcp-Session-Id", session_id);
            spawn_line_forwarder(response.into_lines(), sender.clone());
            spawn_line_forwarder(http_client.send("GET", "").into_lines(), sender.clone());
        } else if message.get("id").is_some() && message.get("method").is_some() {
            // The response head is read lazily, on the forwarding thread, so that requests can overlap.
            let response = std::iter::once_with(|| HttpResponse::read(socket));
            spawn_line_forwarder(response.flat_map(HttpResponse::into_lines), sender.clone());
        } else {
            spawn_line_forwarder(HttpResponse::read(socket).into_lines(), sender.clone());
        }
    }

    pub fn next_id(&self) -> u64 {
        self.last_id + 1
    }

    /// Sends a request without waiting for the response, and returns its id.
    pub fn send_request(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        self.send(
            json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params }),
        );
        self.last_id.into()
    }

    pub fn read_line(&mut self) -> String {
        self.lines.recv_timeout(TEST_TIMEOUT).unwrap()
    }

    pub fn wait_for_message(&mut self, predicate: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(index) = self.unread.iter().position(&predicate) {
                return self.unread.remove(index);
            }
            let message = serde_json::from_str(&self.read_line()).unwrap();
            self.unread.push(message);
        }
    }

    pub fn wait_for_response(&mut self, id: &Value) -> Value {
        self.wait_for_message(|message| {
            message.get("id") == Some(id) && message.get("method").is_none()
        })
    }

    pub fn wait_for_method(&mut self, method: &str) -> Value {
        self.wait_for_message(|message| message["method"] == method)
    }

    /// Reads messages until none arrives for [`NOTIFICATION_TIMEOUT`], then removes one message
    /// with `method`. Returns whether such a message existed.
    pub fn received_within_timeout(&mut self, method: &str) -> bool {
        while let Ok(line) = self.lines.recv_timeout(NOTIFICATION_TIMEOUT) {
            self.unread.push(serde_json::from_str(&line).unwrap());
        }
        let index = self.unread.iter().position(|message| message["method"] == method);
        if let Some(index) = index {
            self.unread.remove(index);
        }
        index.is_some()
    }

    /// Sends a request and waits for its response.
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send_request(method, params);
        self.wait_for_response(&id)
    }

    pub fn call_tool(&mut self, name: &str, arguments: Value) -> Value {
        self.request("tools/call", json!({ "name": name, "arguments": arguments }))
    }

    /// Calls the tool `name` with no arguments, and returns the error code, or `None` on success.
    pub fn get_call_error_code(&mut self, name: &str) -> Option<i64> {
        self.call_tool(name, json!({}))["error"]["code"].as_i64()
    }

    pub fn list_tool_names(&mut self) -> Vec<String> {
        let response = self.request("tools/list", json!({}));
        let tools = response["result"]["tools"].as_array().unwrap_or_else(|| panic!("{response}"));
        tools.iter().map(|tool| tool["name"].as_str().unwrap().into()).collect()
    }

    /// Makes the mock server write `lines` to the proxy.
    pub fn emit_mock_lines(&mut self, lines: &[&dyn ToString]) {
        let lines: Vec<_> = lines.iter().map(|line| line.to_string()).collect();
        self.request("ping", json!({ "_meta": { "mock": { "emit": lines } } }));
    }

    /// Closes the proxy's stdin and returns its exit status. Does nothing over HTTP.
    pub fn close(&mut self) -> Option<i32> {
        let ClientTransport::Stdio(process) = &mut self.transport else { return None };
        process.stdin.take();
        process.wait().unwrap().code()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.close();
    }
}

fn spawn_line_forwarder(
    mut lines: impl Iterator<Item = String> + Send + 'static,
    sender: Sender<String>,
) {
    std::thread::spawn(move || lines.try_for_each(|line| sender.send(line)));
}

/// Adds the `_meta` members of a stateless request to `params`.
pub fn add_stateless_meta(mut params: Value) -> Value {
    params["_meta"][PROTOCOL_VERSION_KEY] = "2026-07-28".into();
    params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({});
    params
}

/// Adds the `Mcp-*` headers that mirror `message`, if it is a stateless request.
pub fn add_mcp_headers(http_client: &HttpClient, message: &Value) -> HttpClient {
    let params = &message["params"];
    let Some(protocol_version) = params["_meta"][PROTOCOL_VERSION_KEY].as_str() else {
        return http_client.clone();
    };
    let http_client = http_client
        .with_header("MCP-Protocol-Version", protocol_version)
        .with_header("Mcp-Method", message["method"].as_str().unwrap());
    let name = ["name", "uri", "taskId"].iter().find_map(|key| params[key].as_str());
    name.map_or(http_client.clone(), |name| http_client.with_header("Mcp-Name", name))
}
