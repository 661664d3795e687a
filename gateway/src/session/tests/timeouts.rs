use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep};
use toolgate_mcp::Message;

use super::harness::*;

const SECOND: Duration = Duration::from_secs(1);

fn create_call_with_token(id: u64, token: &str) -> Message {
    create_request(id, "tools/call", json!({ "name": "pay", "_meta": { "progressToken": token } }))
}

async fn report_progress(harness: &mut Harness, token: &str) {
    let params = json!({ "progressToken": token, "progress": 1 });
    harness.send_from_server(create_notification("notifications/progress", params)).await;
    assert_eq!(harness.receive_at_client().await["method"], "notifications/progress");
}

async fn assert_times_out_at(harness: &mut Harness, id: u64, deadline: Instant) {
    let response = harness.receive_at_client().await;
    assert_eq!(response["id"], id);
    assert_eq!(response["error"]["code"], INTERNAL_ERROR);
    assert_eq!(
        response["error"]["message"],
        "Toolgate: the server did not respond within `proxy.timeout` (4s)"
    );
    assert_eq!(Instant::now(), deadline);
    let cancellation = to_value(&harness.receive_at_server().await);
    assert_eq!(cancellation["method"], "notifications/cancelled");
    assert_eq!(cancellation["params"]["requestId"], id);
}

#[tokio::test(start_paused = true)]
async fn timeout_fails_and_cancels_request() {
    let mut harness = Harness::start().await;
    let forwarded = harness.forward_request(create_call(1, "pay")).await;
    assert_times_out_at(&mut harness, 1, Instant::now() + PROXY_TIMEOUT).await;

    harness.send_from_server(forwarded.success_response(json!({}))).await;
    harness.assert_idle_for(SECOND).await;
}

#[tokio::test(start_paused = true)]
async fn progress_extends_only_its_own_request() {
    let mut harness = Harness::start().await;
    harness.forward_request(create_call_with_token(1, "active")).await;
    harness.forward_request(create_call_with_token(2, "stalled")).await;
    let started_at = Instant::now();

    sleep(PROXY_TIMEOUT / 2).await;
    report_progress(&mut harness, "active").await;
    assert_times_out_at(&mut harness, 2, started_at + PROXY_TIMEOUT).await;
    assert_times_out_at(&mut harness, 1, started_at + PROXY_TIMEOUT / 2 + PROXY_TIMEOUT).await;
}

#[tokio::test(start_paused = true)]
async fn progress_extends_timeout_at_most_twelvefold() {
    let mut harness = Harness::start().await;
    harness.forward_request(create_call_with_token(1, "active")).await;
    let started_at = Instant::now();
    for _ in 0..12 {
        sleep(PROXY_TIMEOUT - SECOND / 10).await;
        report_progress(&mut harness, "active").await;
    }
    assert_times_out_at(&mut harness, 1, started_at + 12 * PROXY_TIMEOUT).await;
}

#[tokio::test(start_paused = true)]
async fn timeout_is_suspended_while_server_waits_for_client() {
    let mut harness = Harness::start().await;
    harness.forward_request(create_call(1, "pay")).await;
    harness.send_from_server(create_request(7, "elicitation/create", json!({}))).await;
    let elicitation = harness.receive_at_client().await;
    harness.assert_idle_for(PROXY_TIMEOUT + SECOND).await;

    harness.send_from_client(create_response(&elicitation["id"], json!({}))).await;
    assert_eq!(to_value(&harness.receive_at_server().await)["id"], 7);
    assert_times_out_at(&mut harness, 1, Instant::now() + PROXY_TIMEOUT).await;
}
