use std::time::Duration;

use bytes::Bytes;
use serde_json::{Value, json};
use tokio::time::sleep;
use toolgate::manifest::{Grant, PluginEntry, Source};
use toolgate::{Caller, Json};
use toolgate_mcp::{Message, RpcError};

use super::harness::*;

const TTL: Duration = Duration::from_secs(4);

/// Starts a session in which the `redact` plugin's after hook applies to every call.
async fn start_with_after_hook() -> Harness {
    let mut redact = PluginEntry::new(Source::try_from("builtin:redact".to_owned()).unwrap());
    redact.grants = vec![Grant::Modify];
    redact.timeout = Some(Duration::from_secs(60));
    Harness::start_with(|builder| builder.plugin(redact)).await
}

/// Starts the task `job`, and returns the buffer of its call, which the arguments borrow.
async fn start_task(harness: &mut Harness) -> Bytes {
    let params = json!({ "name": "pay", "arguments": { "amount": 1 }, "task": {} });
    let buffer = encode_request(1, "tools/call", params);
    let task = json!({ "taskId": "job", "status": "working", "ttl": TTL.as_millis() });
    let request = Message::parse(buffer.clone()).unwrap();
    let response = harness.exchange_with_server(request, json!({ "task": task })).await;
    assert_eq!(response["result"]["task"], task);
    buffer
}

fn create_task_request(method: &str) -> Message {
    create_request(2, method, json!({ "taskId": "job" }))
}

fn create_text_result(text: &str) -> Value {
    json!({ "content": [{ "type": "text", "text": text }] })
}

fn create_result_with_secret() -> Value {
    create_text_result(&format!("ghp_{}", "a1B2".repeat(9)))
}

fn assert_redacted(result: &Value) {
    let text = result["content"][0]["text"].as_str().unwrap();
    assert!(text.contains("REDACTED") && !text.contains("a1B2"), "{text}");
}

#[tokio::test(start_paused = true)]
async fn rejects_task_of_another_session() {
    let mut harness = Harness::start().await;
    for method in ["tasks/get", "tasks/result", "tasks/update", "tasks/cancel"] {
        let response = harness.exchange_with_proxy(create_task_request(method)).await;
        assert_eq!(response["error"]["code"], INVALID_PARAMS, "{method}");
    }
}

#[tokio::test(start_paused = true)]
async fn task_without_after_hook_keeps_no_arguments() {
    let mut harness = Harness::start().await;
    assert!(start_task(&mut harness).await.is_unique());
    sleep(2 * TTL).await;
    for _ in 0..2 {
        harness.assert_served(create_task_request("tasks/result")).await;
    }
}

#[tokio::test(start_paused = true)]
async fn finished_task_releases_arguments_and_repeats_edit() {
    let mut harness = start_with_after_hook().await;
    let arguments = start_task(&mut harness).await;
    let state = json!({ "taskId": "job", "status": "completed" });
    harness.exchange_with_server(create_task_request("tasks/get"), state).await;
    assert!(!arguments.is_unique(), "the after hook has yet to see the result");

    for _ in 0..2 {
        let request = create_task_request("tasks/result");
        let response = harness.exchange_with_server(request, create_result_with_secret()).await;
        assert_redacted(&response["result"]);
        assert!(arguments.is_unique());
    }
}

#[tokio::test(start_paused = true)]
async fn outcome_in_task_state_releases_arguments_and_repeats_edit() {
    let mut harness = start_with_after_hook().await;
    let arguments = start_task(&mut harness).await;
    let state =
        json!({ "taskId": "job", "status": "completed", "result": create_result_with_secret() });

    harness.send_from_server(create_notification("notifications/tasks", state.clone())).await;
    assert_redacted(&harness.receive_at_client().await["params"]["result"]);
    assert!(arguments.is_unique());
    let response = harness.exchange_with_server(create_task_request("tasks/get"), state).await;
    assert_redacted(&response["result"]["result"]);
}

#[tokio::test(start_paused = true)]
async fn denies_changed_result_of_finished_task() {
    let mut harness = start_with_after_hook().await;
    start_task(&mut harness).await;
    for _ in 0..2 {
        harness.assert_served(create_task_request("tasks/result")).await;
    }
    let request = create_task_request("tasks/result");
    let response = harness.exchange_with_server(request, create_result_with_secret()).await;
    assert_eq!(response["error"]["code"], DENIED);
}

#[tokio::test(start_paused = true)]
async fn result_can_be_retried_after_transient_error() {
    let mut harness = start_with_after_hook().await;
    start_task(&mut harness).await;
    let forwarded = harness.forward_request(create_task_request("tasks/result")).await;
    let error = Message::error_response(forwarded.raw_id(), RpcError::internal("connection reset"));
    harness.send_from_server(error).await;
    assert_eq!(harness.receive_at_client().await["error"]["code"], INTERNAL_ERROR);

    let request = create_task_request("tasks/result");
    let response = harness.exchange_with_server(request, create_result_with_secret()).await;
    assert_redacted(&response["result"]);
}

#[tokio::test(start_paused = true)]
async fn cancelled_task_releases_arguments() {
    let mut harness = start_with_after_hook().await;
    let arguments = start_task(&mut harness).await;
    let state = json!({ "taskId": "job", "status": "cancelled" });
    harness.exchange_with_server(create_task_request("tasks/cancel"), state).await;
    assert!(arguments.is_unique());
}

#[tokio::test(start_paused = true)]
async fn expired_task_releases_arguments_and_denies_result() {
    let mut harness = start_with_after_hook().await;
    let arguments = start_task(&mut harness).await;
    sleep(TTL / 2).await;
    assert!(!arguments.is_unique());
    sleep(TTL).await;
    assert!(arguments.is_unique());

    let request = create_task_request("tasks/result");
    let response = harness.exchange_with_server(request, create_result_with_secret()).await;
    assert_eq!(response["error"]["code"], DENIED);
}

#[tokio::test(start_paused = true)]
async fn pending_result_request_outlives_ttl() {
    let mut harness = start_with_after_hook().await;
    start_task(&mut harness).await;
    let forwarded = harness.forward_request(create_task_request("tasks/result")).await;
    harness.assert_idle_for(2 * PROXY_TIMEOUT).await;
    harness.send_from_server(forwarded.success_response(create_result_with_secret())).await;
    assert_redacted(&harness.receive_at_client().await["result"]);
}

#[tokio::test(start_paused = true)]
async fn input_requests_are_filtered_for_caller_of_request() {
    let policy =
        r#"permit (principal, action, resource) when { principal.claim_role == "admin" };"#;
    let mut harness = Harness::start_with(|builder| builder.policy(policy)).await;
    let with_role = |role: &str, mut request: Message| {
        let claims = Json::from(json!({ "sub": "teller", "role": role }));
        request.context_mut().caller = Some(Caller::from_claims(claims).unwrap());
        request
    };
    let call = with_role("admin", create_stateless_call(1, "pay", json!({})));
    harness.exchange_with_server(call, json!({ "resultType": "task", "taskId": "job" })).await;
    let sampling =
        json!({ "method": "sampling/createMessage", "params": { "tools": [create_tool("pay")] } });
    let state = json!({ "taskId": "job", "inputRequests": { "sample": sampling } });

    for (role, latest_role, expected_tools) in
        [("guest", "admin", json!([])), ("admin", "guest", json!([create_tool("pay")]))]
    {
        let forwarded =
            harness.forward_request(with_role(role, create_task_request("tasks/get"))).await;
        harness.assert_served(with_role(latest_role, create_request(3, "ping", json!({})))).await;
        harness.send_from_server(forwarded.success_response(state.clone())).await;
        let response = harness.receive_at_client().await;
        assert_eq!(
            response["result"]["inputRequests"]["sample"]["params"]["tools"],
            expected_tools
        );
    }
}
