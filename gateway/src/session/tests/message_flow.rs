use std::time::Duration;

use futures_util::FutureExt;
use serde_json::json;
use tokio::time::timeout;
use toolgate_mcp::Message;

use super::harness::*;

const SECOND: Duration = Duration::from_secs(1);

fn create_cancellation(id: u64) -> Message {
    create_notification("notifications/cancelled", json!({ "requestId": id }))
}

fn create_listen_request(id: u64) -> Message {
    let meta = create_stateless_meta(json!({}));
    let params = json!({ "notifications": { "toolsListChanged": true }, "_meta": meta });
    create_request(id, "subscriptions/listen", params)
}

#[tokio::test(start_paused = true)]
async fn requests_reach_server_in_order() {
    let mut harness = Harness::start().await;
    harness.assert_served(create_call(0, "pay")).await;
    let requests =
        [create_call(1, "pay"), create_request(2, "ping", json!({})), create_call(3, "pay")];
    for request in requests {
        harness.send_from_client(request).await;
    }
    for expected_id in 1..=3 {
        assert_eq!(to_value(&harness.receive_at_server().await)["id"], expected_id);
    }
}

#[tokio::test(start_paused = true)]
async fn response_follows_its_notifications_and_precedes_slower_response() {
    let mut harness = Harness::start().await;
    let slow = harness.forward_request(create_call(1, "pay")).await;
    let fast = harness.forward_request(create_call(2, "pay")).await;

    harness.send_from_server(create_notification("notifications/message", json!({}))).await;
    harness.send_from_server(fast.success_response(json!({}))).await;
    assert_eq!(harness.receive_at_client().await["method"], "notifications/message");
    assert_eq!(harness.receive_at_client().await["id"], 2);
    harness.send_from_server(slow.success_response(json!({}))).await;
    assert_eq!(harness.receive_at_client().await["id"], 1);
}

#[tokio::test(start_paused = true)]
async fn cancellation_is_relayed_and_suppresses_response() {
    let mut harness = Harness::start().await;
    let forwarded = harness.forward_request(create_call(1, "pay")).await;
    harness.send_from_client(create_cancellation(1)).await;
    assert_eq!(to_value(&harness.receive_at_server().await), to_value(&create_cancellation(1)));

    harness.send_from_server(forwarded.success_response(json!({}))).await;
    harness.assert_idle_for(PROXY_TIMEOUT + SECOND).await;
}

#[tokio::test(start_paused = true)]
async fn call_cancelled_during_fetch_is_not_forwarded() {
    let mut harness = Harness::start().await;
    harness.send_from_client(create_call(1, "pay")).await;
    harness.send_from_client(create_cancellation(1)).await;
    harness.assert_idle_for(SECOND).await;
    harness.assert_served(create_call(2, "pay")).await;
}

#[tokio::test(start_paused = true)]
async fn rejects_unrecognized_and_handshake_only_methods() {
    let mut harness = Harness::start().await;
    let params = json!({ "_meta": create_stateless_meta(json!({})) });
    for method in ["vendor/method", "initialize", "tasks/list"] {
        let response = harness.exchange_with_proxy(create_request(1, method, params.clone())).await;
        assert_eq!(response["error"]["code"], -32601, "{method}");
    }
}

#[tokio::test(start_paused = true)]
async fn subscription_receives_list_changed_after_acknowledgement() {
    let mut harness = Harness::start().await;
    let meta = json!({ "io.modelcontextprotocol/subscriptionId": 1 });
    let list_changed =
        create_notification("notifications/tools/list_changed", json!({ "_meta": meta }));
    harness.forward_request(create_listen_request(1)).await;
    harness.send_from_server(list_changed.clone()).await;
    harness.assert_idle_for(SECOND).await;

    let method = "notifications/subscriptions/acknowledged";
    harness.send_from_server(create_notification(method, json!({ "_meta": meta }))).await;
    let acknowledgement = harness.receive_at_client().await;
    assert_eq!(acknowledgement["params"]["notifications"], json!({ "toolsListChanged": true }));
    harness.send_from_server(list_changed.clone()).await;
    assert_eq!(harness.receive_at_client().await, to_value(&list_changed));

    harness.send_from_server(create_cancellation(1)).await;
    assert_eq!(harness.receive_at_client().await["result"]["resultType"], "complete");
}

#[tokio::test(start_paused = true)]
async fn server_close_fails_open_requests() {
    let mut harness = Harness::start().await;
    harness.forward_request(create_call(1, "pay")).await;
    harness.session.handle_server_close();
    timeout(SECOND, harness.session.wait_until_drained()).await.unwrap();

    let response = harness.receive_at_client().now_or_never().unwrap();
    assert_eq!(response["id"], 1);
    assert_eq!(response["error"]["code"], INTERNAL_ERROR);
}

#[tokio::test(start_paused = true)]
async fn drain_waits_for_calls_but_not_subscriptions() {
    let mut harness = Harness::start().await;
    let call = harness.forward_request(create_call(1, "pay")).await;
    harness.forward_request(create_listen_request(2)).await;
    harness.session.handle_client_close();
    assert!(timeout(SECOND, harness.session.wait_until_drained()).await.is_err());

    harness.send_from_server(call.success_response(json!({}))).await;
    timeout(SECOND, harness.session.wait_until_drained()).await.unwrap();
    assert_eq!(harness.receive_at_client().await["id"], 1);
}

#[tokio::test(start_paused = true)]
async fn client_close_fails_server_requests() {
    let mut harness = Harness::start().await;
    harness.send_from_server(create_request(7, "roots/list", json!({}))).await;
    assert_eq!(harness.receive_at_client().await["method"], "roots/list");
    harness.session.handle_client_close();

    let response = to_value(&harness.receive_at_server().await);
    assert_eq!(response["id"], 7);
    assert_eq!(response["error"]["code"], INTERNAL_ERROR);
}
