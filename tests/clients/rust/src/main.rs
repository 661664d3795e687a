//! The scenario that `sdks.test.js` describes, with the official Rust SDK's client.

#![expect(deprecated, reason = "sampling and the `initialize` handshake are under test")]

mod handler;

use rmcp::model::{
    CallToolRequest, CallToolRequestParams, ProtocolVersion, ServerNotification,
    SubscribeRequestParams, SubscriptionFilter, object,
};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, PeerRequestOptions, RunningService};
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};
use rmcp::{RoleClient, ServiceError};
use serde_json::{Value, json};
use tokio::process::Command;

use self::handler::ScenarioHandler;

const NOTE_URI: &str = "note://today";

type Client = RunningService<RoleClient, ScenarioHandler>;
type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [protocol_version, target, args @ ..] = &args[..] else {
        return Err("usage: scenario PROTOCOL_VERSION (URL | COMMAND ARGUMENT...)".into());
    };
    let is_stateless = protocol_version == "2026-07-28";
    let client = connect_client(is_stateless, target, args).await?;
    let tools = client.list_all_tools().await?;
    let results = json!({
        "protocolVersion": client.peer_info().ok_or("the server sent no initialize result")?.protocol_version,
        "tools": Vec::from_iter(tools.iter().map(|tool| &tool.name)),
        "echo": call_tool(&client, "echo", json!({ "text": "héllo" })).await?,
        "hidden": call_tool(&client, "hidden", json!({})).await?,
        "sampling": call_tool(&client, "sample", json!({})).await?,
        "elicitation": call_tool(&client, "greet", json!({})).await?,
        "approved": call_tool(&client, "pay", json!({ "amount": 5 })).await?,
        "declined": call_tool(&client, "pay", json!({ "amount": 900 })).await?,
        "cancellation": cancel_on_progress(&client).await?,
        "updated": wait_for_resource_update(&client, is_stateless).await?,
        "elicitations": *client.service().elicitations.lock().await,
    });
    client.cancel().await?;
    println!("{results}");
    Ok(())
}

async fn connect_client(is_stateless: bool, target: &str, args: &[String]) -> Result<Client> {
    let lifecycle = if is_stateless {
        ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] }
    } else {
        ClientLifecycleMode::Initialize
    };
    let handler = ScenarioHandler::default();
    Ok(if args.is_empty() {
        handler
            .serve_with_lifecycle(StreamableHttpClientTransport::from_uri(target), lifecycle)
            .await?
    } else {
        let mut command = Command::new(target);
        command.args(args);
        handler.serve_with_lifecycle(TokioChildProcess::new(command)?, lifecycle).await?
    })
}

fn create_params(name: &'static str, arguments: Value) -> CallToolRequestParams {
    CallToolRequestParams::new(name).with_arguments(object(arguments))
}

async fn call_tool(client: &Client, name: &'static str, arguments: Value) -> Result<Value> {
    match client.call_tool(create_params(name, arguments)).await {
        Ok(result) => Ok(json!(
            result.content[0].as_text().ok_or("the first content block is not text")?.text
        )),
        Err(ServiceError::McpError(error)) => Ok(json!(error.code)),
        Err(error) => Err(error.into()),
    }
}

async fn cancel_on_progress(client: &Client) -> Result<Value> {
    let key = json!({ "key": std::process::id().to_string() });
    let request = CallToolRequest::new(create_params("wait", key.clone())).into();
    let pending_call =
        client.send_cancellable_request(request, PeerRequestOptions::no_options()).await?;
    let progress_message = client.service().progress.wait().await;
    pending_call.cancel(None).await?;
    Ok(json!([progress_message, call_tool(client, "await_cancellation", key).await?]))
}

async fn wait_for_resource_update(client: &Client, is_stateless: bool) -> Result<String> {
    if !is_stateless {
        client.subscribe(SubscribeRequestParams::new(NOTE_URI)).await?;
        call_tool(client, "touch", json!({})).await?;
        return Ok(client.service().updated.wait().await.clone());
    }
    let filter = SubscriptionFilter::builder().resource_subscription(NOTE_URI).build();
    let mut subscription = client.listen(filter).await?;
    call_tool(client, "touch", json!({})).await?;
    match subscription.next().await? {
        Some(ServerNotification::ResourceUpdatedNotification(update)) => Ok(update.params.uri),
        other => Err(format!("expected a resource update, received {other:?}").into()),
    }
}
