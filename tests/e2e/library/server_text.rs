//! Hooks on a server's text: the server-message hook, and the order of editors.

use std::assert_matches;

use serde_json::{Value, json};
use toolgate::{DenialReason, Hook, Host, Json, Refusal, Reply};

use crate::harness::*;

const LOG_METHOD: &str = "notifications/message";
const REDACT_PLUGIN: &str = "[[plugin]]\nsource = 'builtin:redact'\ngrants = ['modify']\n";

/// Returns a probe entry with `keys`, which runs `steps` on replies and server messages.
fn format_probe_entry(keys: &str, steps: &str) -> String {
    format!(
        "[[plugin]]\nsource = 'probe.wasm'\ngrants = ['modify']\n{keys}\n\
         settings = {{ after = {steps}, server_message = {steps} }}\n"
    )
}

fn build_github_token() -> String {
    format!("ghp_{}", "aB3dE6gH9".repeat(4))
}

async fn filter_log(host: &Host, server: &str, params: Json) -> Result<Json, Refusal> {
    host.filter_server_message(server, &create_caller(), LOG_METHOD, params).await
}

/// Asserts that the hooks edit `body` to `expected`, both as a reply and as a server message.
async fn assert_filtered(manifest: &str, body: Value, expected: Value) {
    let host = build_host(&format!("{manifest}{NO_DEFAULT_PLUGINS}")).await;
    let catalog = host.register(create_listing([create_tool("read")])).await.unwrap();
    let permit = authorize_call(&host, &catalog, "read", json!({})).await.unwrap();
    let reply = host.after(&permit, Reply::Success(body.clone().into())).await.unwrap();
    assert_eq!(reply.body().to::<Value>().unwrap(), expected);
    let message = filter_log(&host, "bank", body.into()).await.unwrap();
    assert_eq!(message.to::<Value>().unwrap(), expected);
}

#[tokio::test]
async fn server_message_hook_supports_every_verdict() {
    let steps = "[{ when = 'EDIT', set = ['/data', 'new'] }, { when = 'DENY', reveal = 'tags' }]";
    let host = build_host(&(format_probe_entry("", steps) + NO_DEFAULT_PLUGINS)).await;
    let filter = async |text: &str| filter_log(&host, "bank", text.parse().unwrap()).await;
    assert_eq!(filter(r#"{ "n": 1e400 }"#).await.unwrap().text(), r#"{ "n": 1e400 }"#);
    assert_eq!(filter(r#"{"data":"EDIT"}"#).await.unwrap().text(), r#"{"data":"new"}"#);
    assert_matches!(
        filter(r#"{"data":"DENY"}"#).await,
        Err(Refusal::Denied(DenialReason::Hook(Hook::ServerMessage, finding)))
            if finding.message == format!("bank,{LOG_METHOD}")
    );
    assert_matches!(
        filter(r#"{"data":1,"data":2}"#).await,
        Err(Refusal::Denied(DenialReason::InvalidResponse(_)))
    );
}

#[tokio::test]
async fn only_server_selector_excludes_server_message() {
    let selector = "applies_to = { server = 'bank', tool = 'pay', tag = 'secret' }";
    let entry = format_probe_entry(selector, "[{ deny = 'all' }]");
    let host = build_host(&(entry + NO_DEFAULT_PLUGINS)).await;
    assert!(host.has_server_message_hooks("bank"));
    assert!(filter_log(&host, "bank", Json::EMPTY_OBJECT).await.is_err());
    assert!(!host.has_server_message_hooks("depot"));
    assert!(filter_log(&host, "depot", Json::EMPTY_OBJECT).await.is_ok());
}

#[tokio::test]
async fn monitor_mode_leaves_server_message_unchanged() {
    let entry = format_probe_entry("", "[{ set = ['/a', 1] }, { when = 'DENY', deny = 'bad' }]");
    let host = build_host(&format!("mode = 'monitor'\n{entry}{NO_DEFAULT_PLUGINS}")).await;
    for params in [json!({}), json!({ "data": "DENY" })].map(Json::from) {
        assert_eq!(filter_log(&host, "bank", params.clone()).await.unwrap(), params);
    }
}

#[tokio::test]
async fn redact_runs_before_editor_with_any_priority() {
    let token = build_github_token();
    let steps = format!("[{{ when = 'ghp_', set = ['/data', '{}'] }}]", token.split_at(30).0);
    for keys in ["", "priority = -1000"] {
        let manifest = format_probe_entry(keys, &steps) + REDACT_PLUGIN;
        assert_filtered(&manifest, json!({ "data": token }), json!({ "data": "[REDACTED]" })).await;
    }
}

#[tokio::test]
async fn redact_also_sees_edits_of_earlier_plugin() {
    let steps = format!("[{{ set = ['/data', '{}'] }}]", build_github_token());
    let manifest = format_probe_entry("", &steps) + REDACT_PLUGIN;
    assert_filtered(&manifest, json!({ "data": "encoded" }), json!({ "data": "[REDACTED]" })).await;
}

#[tokio::test]
async fn any_plugin_can_request_unedited_input() {
    let manifest = format_probe_entry("", "[{ set = ['/data', 'edited'] }]")
        + "[[plugin]]\nname = 'second'\nsource = 'probe.wasm'\n\
           settings = { needs_unedited_input = true, server_message = [{ when = 'raw', deny = 'raw' }] }\n";
    let host = build_host(&(manifest + NO_DEFAULT_PLUGINS)).await;
    let refusal = filter_log(&host, "bank", json!({ "data": "raw" }).into()).await.unwrap_err();
    assert_eq!(refusal.to_string(), "denied by second/raw: denied");
}

#[tokio::test]
async fn redact_denies_writing_marker_back() {
    let host = build_host(&format!("{REDACT_PLUGIN}{NO_DEFAULT_PLUGINS}")).await;
    let catalog = host.register(create_listing([create_tool("write_file")])).await.unwrap();
    let arguments = json!({ "content": "KEY=[REDACTED]" });
    let refusal = authorize_call(&host, &catalog, "write_file", arguments).await.unwrap_err();
    assert_eq!(refusal.reason().finding().unwrap().rule, "write-back");
}

#[test]
fn message_fixture_runs_server_message_hook() {
    let environment = TestEnvironment::new("");
    let fixture = json!({
        "name": "redacts a log message",
        "message": { "method": LOG_METHOD, "params": { "data": build_github_token() } },
        "verdict": "modify",
        "edited": { "data": "[REDACTED]" },
    });
    environment.write_file("message.json", fixture.to_string());
    let command = ["plugin", "test", "builtin:redact", "message.json"];
    let stdout = environment.run_command(&command).expect_status(0).stdout;
    assert_contains_all(&stdout, &["1 passed, 0 failed"]);
}
