use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use super::harness::*;

const LIST_CHANGED: &str = "notifications/tools/list_changed";

/// Lists `search` to every client, and `pay` only to a client that declares `roots`.
fn list_tools_by_capabilities(params: &Value) -> Value {
    if params["_meta"]["io.modelcontextprotocol/clientCapabilities"].get("roots").is_some() {
        json!([create_tool("search"), create_tool("pay")])
    } else {
        json!([create_tool("search")])
    }
}

#[tokio::test(start_paused = true)]
async fn list_expires_at_max_age() {
    let mut harness = Harness::start().await;
    harness.assert_served(create_call(1, "pay")).await;
    sleep(MAX_AGE - Duration::from_secs(1)).await;
    harness.assert_served(create_call(2, "pay")).await;
    assert_eq!(harness.fetch_count(), 1);

    harness.set_tools(json!([]));
    sleep(Duration::from_secs(1)).await;
    let response = harness.exchange_with_proxy(create_call(3, "pay")).await;
    assert_eq!(response["error"]["message"], "Unknown tool: pay");
    assert_eq!(harness.fetch_count(), 2);
}

#[tokio::test(start_paused = true)]
async fn concurrent_calls_share_one_fetch() {
    let mut harness = Harness::start().await;
    for id in 0..10 {
        harness.send_from_client(create_call(id, "pay")).await;
    }
    for _ in 0..10 {
        harness.receive_at_server().await;
    }
    assert_eq!(harness.fetch_count(), 1);
}

#[tokio::test(start_paused = true)]
async fn each_list_request_causes_a_fetch() {
    let mut harness = Harness::start().await;
    for id in 0..2 {
        let response =
            harness.exchange_with_proxy(create_request(id, "tools/list", json!({}))).await;
        assert_eq!(response["result"], json!({ "tools": [create_tool("pay")] }));
    }
    assert_eq!(harness.fetch_count(), 2);
}

#[tokio::test(start_paused = true)]
async fn list_changed_is_relayed_once_after_refetch() {
    let mut harness = Harness::start().await;
    harness.assert_served(create_call(1, "pay")).await;
    for _ in 0..5 {
        harness.send_from_server(create_notification(LIST_CHANGED, json!({}))).await;
    }
    assert_eq!(harness.receive_at_client().await["method"], LIST_CHANGED);
    assert_eq!(harness.fetch_count(), 2);
    harness.assert_idle_for(Duration::from_secs(1)).await;
}

#[tokio::test(start_paused = true)]
async fn call_after_list_changed_uses_new_list() {
    let mut harness = Harness::start().await;
    let call = |id| create_stateless_call(id, "pay", json!({}));
    harness.assert_served(call(1)).await;

    harness.set_tools(json!([]));
    harness.send_from_server(create_notification(LIST_CHANGED, json!({}))).await;
    assert_eq!(harness.exchange_with_proxy(call(2)).await["error"]["code"], INVALID_PARAMS);
}

#[tokio::test(start_paused = true)]
async fn list_changed_invalidates_every_profile() {
    let mut harness = Harness::start().await;
    let profiles = [json!({}), json!({ "roots": {} })];
    for capabilities in &profiles {
        harness.assert_served(create_stateless_call(1, "pay", capabilities.clone())).await;
    }
    harness.set_tools(json!([]));
    harness.send_from_server(create_notification(LIST_CHANGED, json!({}))).await;
    for capabilities in profiles {
        let response =
            harness.exchange_with_proxy(create_stateless_call(1, "pay", capabilities)).await;
        assert_eq!(response["error"]["code"], INVALID_PARAMS);
    }
}

#[tokio::test(start_paused = true)]
async fn alternating_capabilities_do_not_evict_catalog() {
    let mut harness = Harness::start().await;
    for _ in 0..10 {
        harness.assert_served(create_stateless_call(1, "pay", json!({}))).await;
        harness.assert_served(create_stateless_call(2, "pay", json!({ "roots": {} }))).await;
    }
    assert_eq!(harness.fetch_count(), 2);
}

#[tokio::test(start_paused = true)]
async fn call_is_decided_on_list_for_its_capabilities() {
    let mut harness = Harness::start().await;
    harness.set_tool_lister(list_tools_by_capabilities);
    for _ in 0..2 {
        harness.assert_served(create_stateless_call(1, "pay", json!({ "roots": {} }))).await;
        let response =
            harness.exchange_with_proxy(create_stateless_call(2, "pay", json!({}))).await;
        assert_eq!(response["error"]["message"], "Unknown tool: pay");
    }
}

#[tokio::test(start_paused = true)]
async fn profiles_share_first_use_window() {
    let mut harness = Harness::start().await;
    harness.set_tool_lister(list_tools_by_capabilities);
    let params = json!({ "_meta": create_stateless_meta(json!({})) });
    harness.exchange_with_proxy(create_request(1, "tools/list", params)).await;
    harness.assert_served(create_stateless_call(2, "pay", json!({ "roots": {} }))).await;
}

#[tokio::test(start_paused = true)]
async fn new_profile_does_not_reopen_first_use_window() {
    let mut harness = Harness::start().await;
    harness.set_tool_lister(list_tools_by_capabilities);
    harness.assert_served(create_stateless_call(1, "search", json!({}))).await;
    let call = create_stateless_call(2, "pay", json!({ "roots": {} }));
    assert_eq!(harness.exchange_with_proxy(call).await["error"]["message"], "Unknown tool: pay");
}

#[tokio::test(start_paused = true)]
async fn ninth_profile_evicts_least_recently_used() {
    let mut harness = Harness::start().await;
    let call = |profile: u64| create_stateless_call(1, "pay", json!({ "experimental": profile }));
    for profile in [0, 1, 2, 3, 4, 5, 6, 7, 0, 8, 0] {
        harness.assert_served(call(profile)).await;
    }
    assert_eq!(harness.fetch_count(), 9);
    harness.assert_served(call(1)).await;
    assert_eq!(harness.fetch_count(), 10);
}

#[tokio::test(start_paused = true)]
async fn server_message_is_filtered_after_many_profiles() {
    let mut harness = Harness::start().await;
    harness.assert_served(create_stateless_call(1, "pay", json!({}))).await;
    harness.set_tools(json!([create_tool("pay"), create_tool("held")]));
    sleep(MAX_AGE).await;
    harness.assert_served(create_stateless_call(1, "pay", json!({}))).await;
    for profile in 0..10 {
        let params = json!({ "_meta": create_stateless_meta(json!({ "experimental": profile })) });
        harness.exchange_with_server(create_request(1, "server/discover", params), json!({})).await;
    }

    let params = json!({ "tools": [create_tool("pay"), create_tool("held")] });
    harness.send_from_server(create_request(7, "sampling/createMessage", params)).await;
    assert_eq!(harness.receive_at_client().await["params"]["tools"], json!([create_tool("pay")]));
}

#[tokio::test(start_paused = true)]
async fn volatile_description_from_other_connection_causes_no_refetch() {
    let create_tools = |time: u64| {
        vec![create_tool("pay"), json!({ "name": "time", "description": time.to_string() })]
    };
    let mut harness = Harness::start().await;
    let host = harness.host.clone();
    let register_tools = async |time| {
        let listing = toolgate::Listing::new("bank").with(toolgate::Kind::Tool, create_tools(time));
        host.register(listing).await.unwrap();
    };
    register_tools(0).await;
    harness.set_tools(create_tools(1).into());
    for time in 2..6 {
        harness.assert_served(create_call(time, "pay")).await;
        register_tools(time).await;
        sleep(Duration::from_millis(400)).await;
    }
    assert_eq!(harness.fetch_count(), 1);
}

#[tokio::test(start_paused = true)]
async fn first_list_records_every_pinned_kind() {
    let mut harness = Harness::start().await;
    harness.assert_served(create_stateless_call(1, "pay", json!({}))).await;
    harness.session.wait_until_drained().await;
    assert_eq!(harness.host.pins().get_unfetched_kinds("bank"), []);
}
