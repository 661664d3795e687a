//! `pass_through` meta-tools.

use std::assert_matches;

use serde_json::json;
use toolgate::{Host, Json, Kind, Refusal};

use crate::harness::*;

async fn build_meta_tool_host() -> Host {
    let manifest = "[policy]\npass_through = ['find_tool', 'call_tool']\n\
                    [[route]]\ntool = 'ship_secret'\non_register.deny = true";
    let policy = r#"permit (principal, action, resource) when { resource.name like "ship*" }
                    unless { context.args has abroad };"#;
    build_host_with_policy(manifest, policy).await
}

#[tokio::test]
async fn policy_evaluates_nested_call() {
    let host = build_meta_tool_host().await;
    let listing = create_listing([
        create_tool("find_tool"),
        create_tool("call_tool"),
        create_tool_with_description("ship_bad", INJECTION_TEXT),
    ]);
    let catalog = host.register(listing).await.unwrap();
    assert_eq!(list_visible_names(&host, &catalog, Kind::Tool), ["find_tool", "call_tool"]);
    let nest_call = |name, parameters| json!({ "tool_name": name, "parameters": parameters });
    for (arguments, is_allowed) in [
        (json!({ "query": "parcels" }), true),
        (nest_call("ship", json!({ "to": "Lima" })), true),
        (nest_call("ship", json!({ "abroad": true })), false),
        (nest_call("ship", json!(r#"{"abroad":true}"#)), false),
        (nest_call("pay", json!({})), false),
        (nest_call("ship_bad", json!({})), false),
        (nest_call("ship_secret", json!({})), false),
        (nest_call("call_tool", nest_call("ship", json!({}))), true),
        (nest_call("call_tool", nest_call("pay", json!({}))), false),
        (json!({ "tool_name": "pay" }), false),
        (json!({ "parameters": { "tool_name": "pay" } }), false),
        (json!({ "Tool_Name": "pay" }), false),
        (json!({ "tool_name": ["pay"] }), false),
    ] {
        let verdict = authorize_call(&host, &catalog, "call_tool", arguments.clone()).await;
        assert_eq!(verdict.is_ok(), is_allowed, "{arguments}");
    }
}

#[tokio::test]
async fn meta_tool_is_subject_to_plugins_and_pins() {
    let host = build_meta_tool_host().await;
    host.register(create_listing([create_tool("call_tool")])).await.unwrap();
    let listing = create_listing([
        create_tool_with_description("call_tool", "Changed."),
        create_tool_with_description("find_tool", INJECTION_TEXT),
    ]);
    let catalog = host.register(listing).await.unwrap();
    for name in ["call_tool", "find_tool"] {
        assert_matches!(
            authorize_call(&host, &catalog, name, json!({})).await,
            Err(Refusal::Hidden(_))
        );
    }
}

#[tokio::test]
async fn search_results_are_filtered_like_lists() {
    let host = build_meta_tool_host().await;
    let catalog = host
        .register(create_listing([create_tool_with_description("ship_bad", INJECTION_TEXT)]))
        .await
        .unwrap();
    let search_results = [
        create_tool("ship"),
        create_tool("pay"),
        create_tool("ship_bad"),
        create_tool_with_description("ship_unlisted", INJECTION_TEXT),
    ];
    let retained =
        host.filter_found(&catalog, &create_caller(), search_results.map(Json::from)).await;
    assert_eq!(retained, [Json::from(create_tool("ship"))]);
}
