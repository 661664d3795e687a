//! Request handling shared by both transports.

use std::collections::HashMap;
use std::num::NonZeroU64;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::json;
use toolgate::{Json, JsonObject, Kind};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Script {
    instructions: Option<String>,
    version: String,
    page_size: Option<usize>,
    /// Returns a new `nextCursor` with every page, so pagination never ends.
    endless: bool,
    ttl_ms: Option<u64>,
    list_delay_ms: u64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct MockDirective {
    /// Lines to write before the response.
    emit: Vec<String>,
    /// Sends a progress notification before the response.
    progress: bool,
    delay_ms: u64,
    /// Sends a progress notification at this interval during `delay_ms`.
    progress_interval_ms: Option<NonZeroU64>,
    result: Option<Json>,
    error: Option<Json>,
    /// Suppresses the response.
    silent: bool,
    /// Exits with this status instead of responding.
    exit: Option<i32>,
}

/// Distinguishes the response to a request from the messages that precede it.
#[derive(Clone, Copy, PartialEq)]
pub enum MessageKind {
    Intermediate,
    Response,
}

/// Passes each message that `request` produces to `send`, ending with the response.
pub fn handle_request(
    request: &JsonObject,
    script: &Json,
    mut send: impl FnMut(&str, MessageKind),
) -> Result<()> {
    let params = request.get("params").cloned().unwrap_or(Json::EMPTY_OBJECT);
    let meta = params.members(&[])?.get("_meta").and_then(Json::to::<HashMap<String, Json>>);
    let directive: MockDirective =
        meta.as_ref().and_then(|meta| meta.get("mock")?.to()).unwrap_or_default();
    directive.emit.iter().for_each(|line| send(line, MessageKind::Intermediate));
    let progress_token = meta.as_ref().and_then(|meta| meta.get("progressToken"));
    let mut send_progress = |progress: u64| {
        if let Some(token) = progress_token {
            let params = json!({ "progressToken": token, "progress": progress });
            send(&format_notification("progress", params), MessageKind::Intermediate);
        }
    };
    if directive.progress {
        send_progress(1);
    }
    match directive.progress_interval_ms {
        Some(interval_ms) => {
            for progress in 1..=directive.delay_ms / interval_ms {
                thread::sleep(Duration::from_millis(interval_ms.get()));
                send_progress(progress);
            }
        }
        None => thread::sleep(Duration::from_millis(directive.delay_ms)),
    }
    if let Some(status) = directive.exit {
        std::process::exit(status);
    }

    let method: String =
        request.get("method").and_then(Json::to).context("request has no `method`")?;
    if method == "subscriptions/listen" && meta.is_some() {
        let meta = json!({ "io.modelcontextprotocol/subscriptionId": request.get("id") });
        send(
            &format_notification("subscriptions/acknowledged", json!({ "_meta": meta })),
            MessageKind::Intermediate,
        );
        return Ok(());
    }
    let result = directive.result.or(build_result(&method, &params, script)?);
    let outcome = match (directive.error, result) {
        (Some(error), _) => format!(r#""error":{error}"#),
        (None, Some(result)) => format!(r#""result":{result}"#),
        (None, None) => r#""error":{"code":-32601,"message":"Method not found"}"#.to_owned(),
    };
    if !directive.silent {
        let id = request.get("id").context("request has no `id`")?;
        send(&format!(r#"{{{outcome},"jsonrpc":"2.0","id":{id}}}"#), MessageKind::Response);
    }
    Ok(())
}

fn format_notification(method: &str, params: serde_json::Value) -> String {
    json!({ "jsonrpc": "2.0", "method": format!("notifications/{method}"), "params": params })
        .to_string()
}

fn build_result(method: &str, params: &Json, script: &Json) -> Result<Option<Json>> {
    let lists = script.members(&[])?;
    let script: Script = script.to().context("script has an invalid setting")?;
    let kind = match method {
        "initialize" | "server/discover" => {
            return Ok(Some(build_initialize_result(&lists, script)));
        }
        "tools/list" => Kind::Tool,
        "prompts/list" => Kind::Prompt,
        "resources/list" => Kind::Resource,
        "resources/templates/list" => Kind::ResourceTemplate,
        _ => return Ok(Some(JsonObject::default().with("echo", params.clone()).into())),
    };
    let Some(definitions) = lists.get(kind.result_key()) else { return Ok(None) };
    thread::sleep(Duration::from_millis(script.list_delay_ms));
    let definitions = definitions.elements()?;
    let start_index: usize = params.string_at("/cursor").map_or(Ok(0), |cursor| cursor.parse())?;
    let page_size = script.page_size.unwrap_or(definitions.len());
    let mut page = JsonObject::default()
        .with(kind.result_key(), Json::array(definitions.iter().skip(start_index).take(page_size)));
    if script.endless || start_index + page_size < definitions.len() {
        page.set("nextCursor", Json::string(&(start_index + page_size).to_string()));
    }
    if let Some(ttl_ms) = script.ttl_ms {
        page.set("ttlMs", json!(ttl_ms));
    }
    Ok(Some(page.into()))
}

fn build_initialize_result(lists: &JsonObject, script: Script) -> Json {
    let capability_names =
        ["tools", "prompts", "resources"].into_iter().filter(|key| lists.get(key).is_some());
    let mut result = JsonObject::default()
        .with("protocolVersion", json!("2025-11-25"))
        .with(
            "capabilities",
            capability_names.map(|key| (key, json!({}))).collect::<serde_json::Value>(),
        )
        .with("serverInfo", json!({ "name": "mock", "version": script.version }));
    if let Some(instructions) = &script.instructions {
        result.set("instructions", Json::string(instructions));
    }
    result.into()
}

pub fn read_script(script_path: &str) -> Result<Json> {
    Ok(Json::from_bytes(std::fs::read(script_path)?.into())?)
}
