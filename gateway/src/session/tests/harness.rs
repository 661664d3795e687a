//! A session in which the test acts as the client, and the server responds to list requests from a
//! script.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use toolgate::{Caller, Host, HostBuilder, State};
use toolgate_mcp::Message;

use crate::reload::ReloadableHost;
use crate::server_context::ServerContext;
use crate::session::Session;

const MANIFEST_PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/session/tests/toolgate.toml");
const SERVER_NAME: &str = "bank";
/// The value of `proxy.timeout` in the manifest.
pub const PROXY_TIMEOUT: Duration = Duration::from_secs(4);
/// The value of `register.max_age` in the manifest.
pub const MAX_AGE: Duration = Duration::from_secs(3);
pub const INVALID_PARAMS: i64 = -32602;
pub const INTERNAL_ERROR: i64 = -32603;
pub const DENIED: i64 = 403;
/// The timeout for receiving a message.
const RECEIVE_TIMEOUT: Duration = Duration::from_secs(120);

/// Computes the tools to list from the params of `tools/list`.
type ToolLister = Box<dyn Fn(&Value) -> Value + Send>;

struct ServerScript {
    list_tools: ToolLister,
    fetch_count: usize,
    /// The `capabilities` in the response to the proxy's own `server/discover`.
    capabilities: Value,
}

/// A message from the session, with its recipient.
pub enum Delivery {
    Client(Value),
    Server(Message),
}

pub struct Harness {
    pub session: Arc<Session>,
    pub host: Host,
    script: Arc<Mutex<ServerScript>>,
    client_inbox: mpsc::Receiver<Message>,
    /// The messages to the server, other than `tools/list`.
    server_inbox: mpsc::UnboundedReceiver<Message>,
}

impl Harness {
    /// Starts a session without policies or plugins, whose server lists the tool `pay`.
    pub async fn start() -> Self {
        Self::start_with(|builder| builder).await
    }

    pub async fn start_with(configure: impl FnOnce(HostBuilder) -> HostBuilder) -> Self {
        let builder =
            configure(Host::builder().state(State::in_memory()).without_default_plugins());
        let reloadable_host =
            ReloadableHost::load(builder, Some(MANIFEST_PATH.into())).await.unwrap();
        let host = reloadable_host.host();
        let context = ServerContext::new(reloadable_host, SERVER_NAME.into(), None);
        let (session, outbound) = Session::new(context, Caller::named("teller"));

        let list_tools = Box::new(|_: &Value| json!([create_tool("pay")]));
        let capabilities = json!({ "tools": {} });
        let script = ServerScript { list_tools, fetch_count: 0, capabilities };
        let script = Arc::new(Mutex::new(script));
        let (to_inbox, server_inbox) = mpsc::unbounded_channel();
        tokio::spawn(run_server(session.clone(), script.clone(), outbound.server, to_inbox));
        tokio::spawn({
            let session = session.clone();
            async move { session.run_background_tasks().await }
        });
        Self { session, host, script, client_inbox: outbound.client, server_inbox }
    }

    pub fn set_capabilities(&self, capabilities: Value) {
        self.script.lock().capabilities = capabilities;
    }

    pub fn set_tools(&self, tools: Value) {
        self.set_tool_lister(move |_| tools.clone());
    }

    pub fn set_tool_lister(&self, list_tools: impl Fn(&Value) -> Value + Send + 'static) {
        self.script.lock().list_tools = Box::new(list_tools);
    }

    /// Returns the number of `tools/list` requests that the server has received.
    pub fn fetch_count(&self) -> usize {
        self.script.lock().fetch_count
    }

    pub async fn send_from_client(&self, message: Message) {
        self.session.handle_client_message(Ok(message)).await;
    }

    pub async fn send_from_server(&self, message: Message) {
        self.session.handle_server_message(Ok(message)).await;
    }

    pub async fn receive_at_client(&mut self) -> Value {
        to_value(&timeout(RECEIVE_TIMEOUT, self.client_inbox.recv()).await.unwrap().unwrap())
    }

    pub async fn receive_at_server(&mut self) -> Message {
        timeout(RECEIVE_TIMEOUT, self.server_inbox.recv()).await.unwrap().unwrap()
    }

    pub async fn receive_at_either_peer(&mut self) -> Delivery {
        tokio::select! {
            Some(message) = self.client_inbox.recv() => Delivery::Client(to_value(&message)),
            Some(message) = self.server_inbox.recv() => Delivery::Server(message),
            () = sleep(RECEIVE_TIMEOUT) => panic!("neither peer received a message"),
        }
    }

    /// Sends `request`, expects it at the server, and returns it as it was forwarded.
    pub async fn forward_request(&mut self, request: Message) -> Message {
        self.send_from_client(request).await;
        self.receive_at_server().await
    }

    /// Sends `request`, makes the server return `result`, and returns the response that the client
    /// receives.
    pub async fn exchange_with_server(&mut self, request: Message, result: Value) -> Value {
        let forwarded = self.forward_request(request).await;
        self.send_from_server(forwarded.success_response(result)).await;
        self.receive_at_client().await
    }

    /// Sends `request`, and returns the response, asserting that the server never received it.
    pub async fn exchange_with_proxy(&mut self, request: Message) -> Value {
        self.send_from_client(request).await;
        let response = self.receive_at_client().await;
        assert!(self.server_inbox.is_empty(), "the request was forwarded");
        response
    }

    /// Asserts that `request` reaches the server, and that its result reaches the client.
    pub async fn assert_served(&mut self, request: Message) {
        let response = self.exchange_with_server(request, json!({ "content": [] })).await;
        assert_eq!(response["result"], json!({ "content": [] }), "{response}");
    }

    /// Asserts that neither peer receives a message within `duration`.
    pub async fn assert_idle_for(&mut self, duration: Duration) {
        sleep(duration).await;
        assert_eq!(self.client_inbox.try_recv().ok().as_ref().map(to_value), None);
        assert_eq!(self.server_inbox.try_recv().ok().as_ref().map(to_value), None);
    }
}

async fn run_server(
    session: Arc<Session>,
    script: Arc<Mutex<ServerScript>>,
    mut from_session: mpsc::Receiver<Message>,
    to_inbox: mpsc::UnboundedSender<Message>,
) {
    while let Some(message) = from_session.recv().await {
        if is_prefetch_request(&message) {
            let capabilities = script.lock().capabilities.clone();
            let response = message.success_response(json!({ "capabilities": capabilities }));
            session.handle_server_message(Ok(response)).await;
            continue;
        }
        if message.method().as_str() != "tools/list" {
            _ = to_inbox.send(message);
            continue;
        }
        let tools = {
            let mut script = script.lock();
            script.fetch_count += 1;
            (script.list_tools)(&to_value(&message)["params"])
        };
        session
            .handle_server_message(Ok(message.success_response(json!({ "tools": tools }))))
            .await;
    }
}

/// Whether `message` is the proxy's own request for a pinned kind other than tools.
fn is_prefetch_request(message: &Message) -> bool {
    let methods = ["server/discover", "prompts/list", "resources/templates/list"];
    methods.contains(&message.method().as_str()) && message.raw_id().text().contains("toolgate-")
}

pub fn create_tool(name: &str) -> Value {
    json!({ "name": name, "inputSchema": { "type": "object" } })
}

pub fn encode_request(id: u64, method: &str, params: Value) -> Bytes {
    json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }).to_string().into()
}

pub fn create_request(id: u64, method: &str, params: Value) -> Message {
    Message::parse(encode_request(id, method, params)).unwrap()
}

pub fn create_notification(method: &str, params: Value) -> Message {
    parse_message(json!({ "jsonrpc": "2.0", "method": method, "params": params }))
}

pub fn create_response(id: &Value, result: Value) -> Message {
    parse_message(json!({ "jsonrpc": "2.0", "id": id, "result": result }))
}

pub fn create_call(id: u64, tool: &str) -> Message {
    create_request(id, "tools/call", json!({ "name": tool }))
}

pub fn create_stateless_call(id: u64, tool: &str, capabilities: Value) -> Message {
    let meta = create_stateless_meta(capabilities);
    create_request(id, "tools/call", json!({ "name": tool, "_meta": meta }))
}

pub fn create_stateless_meta(capabilities: Value) -> Value {
    json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": capabilities,
    })
}

pub fn to_value(message: &Message) -> Value {
    serde_json::from_slice(&message.to_line()).unwrap()
}

fn parse_message(message: Value) -> Message {
    Message::parse(message.to_string().into()).unwrap()
}
