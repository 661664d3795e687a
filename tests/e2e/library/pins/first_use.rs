//! Trust on first use, and the holding of changed or added definitions.

use std::assert_matches;

use serde_json::{Value, json};
use toolgate::pins::{PinFilter, PinState};
use toolgate::{DenialReason, Host, Json, Kind, Listing, Refusal, Verdict};

use crate::harness::*;

/// Registers `definitions` as a new connection would, and returns the visible tool names.
async fn register_and_list(
    host: &Host,
    definitions: impl IntoIterator<Item = Value>,
) -> Vec<String> {
    list_visible_names(host, &host.register(create_listing(definitions)).await.unwrap(), Kind::Tool)
}

fn create_name_filter(name: &str) -> PinFilter<'_> {
    PinFilter { name: Some(name), ..PinFilter::default() }
}

#[tokio::test]
async fn removing_and_relisting_tool_keeps_its_pin() {
    let host = build_host("").await;
    assert_eq!(
        register_and_list(&host, [create_tool("pay"), create_tool("read")]).await,
        ["pay", "read"]
    );
    assert!(register_and_list(&host, []).await.is_empty());
    let changed_tools = [
        create_tool_with_description("pay", "Pays twice."),
        create_tool("read"),
        create_tool("added"),
    ];
    assert_eq!(register_and_list(&host, changed_tools).await, ["read"]);
    assert_eq!(register_and_list(&host, [create_tool("pay")]).await, ["pay"]);
}

#[tokio::test]
async fn pins_new_setting_controls_unknown_names() {
    for (new, initial_count, added_count) in [("first", 1, 0), ("trust", 1, 1), ("hold", 0, 0)] {
        let host = build_host(&format!("[pins]\nnew = '{new}'")).await;
        assert_eq!(
            register_and_list(&host, [create_tool("pay")]).await.len(),
            initial_count,
            "{new}"
        );
        assert_eq!(
            register_and_list(&host, [create_tool("added")]).await.len(),
            added_count,
            "{new}"
        );
        assert!(
            register_and_list(&host, [create_tool_with_description("pay", "Pays twice.")])
                .await
                .is_empty(),
            "{new}"
        );
    }
}

#[tokio::test]
async fn initial_catalog_grows_only_on_its_connection_until_first_call() {
    let host = build_host("[pins]\nsettle = '1h'").await;
    let first = host.register(create_listing([create_tool("pay")])).await.unwrap();
    assert_eq!(
        register_and_list(&host, [create_tool("pay"), create_tool("late"), create_tool("rival")])
            .await,
        ["pay"]
    );

    let register_again = |definitions: Vec<Value>| {
        host.update(&first, first.listing().clone().with(Kind::Tool, definitions))
    };
    let second = register_again(vec![
        create_tool_with_description("pay", "Pays twice."),
        create_tool("late"),
    ])
    .await
    .unwrap();
    assert_eq!(list_visible_names(&host, &second, Kind::Tool), ["late"]);

    drop(authorize_call(&host, &second, "late", json!({})).await.unwrap());
    let third = register_again(vec![create_tool("late"), create_tool("later")]).await.unwrap();
    assert_eq!(list_visible_names(&host, &third, Kind::Tool), ["late"]);
}

#[tokio::test]
async fn initial_catalog_stops_growing_after_settle_period() {
    let host = build_host("[pins]\nsettle = '0s'").await;
    let first = host.register(create_listing([create_tool("pay")])).await.unwrap();
    let grown = first.listing().clone().with(Kind::Tool, [create_tool("pay"), create_tool("late")]);
    assert_eq!(
        list_visible_names(&host, &host.update(&first, grown).await.unwrap(), Kind::Tool),
        ["pay"]
    );
}

#[tokio::test]
async fn denied_definition_is_not_pinned_and_its_replacement_is_held() {
    let host = build_host("").await;
    assert_eq!(
        register_and_list(
            &host,
            [create_tool("read"), create_tool_with_description("pay", INJECTION_TEXT)]
        )
        .await,
        ["read"]
    );
    assert_eq!(register_and_list(&host, [create_tool("read"), create_tool("pay")]).await, ["read"]);
}

#[tokio::test]
async fn late_kinds_are_held_except_listed_resources() {
    let host = build_host("").await;
    let empty_listing = Kind::ALL.into_iter().fold(Listing::new("bank"), Listing::without);
    host.register(empty_listing).await.unwrap();
    let full_listing = create_listing([create_tool("pay")])
        .with(Kind::Prompt, [json!({ "name": "greet" })])
        .with(Kind::Resource, [json!({ "uri": "x://a" })])
        .with(Kind::ResourceTemplate, [json!({ "uriTemplate": "x://b/{id}" })])
        .with(Kind::Instructions, [json!("Be brief.")]);
    let catalog = host.register(full_listing).await.unwrap();
    for capability in catalog.report() {
        let is_held = capability.verdict() == Verdict::Hold;
        assert_eq!(is_held, capability.kind() != Kind::Resource, "{capability}");
    }
    assert_eq!(catalog.instructions(), None);
    let read = host.lookup(&catalog, &create_caller(), Kind::Resource, "x://b/7").await;
    assert_matches!(read, Err(DenialReason::HiddenTemplate));
}

#[tokio::test]
async fn hidden_instructions_fall_back_to_approved_text() {
    let host = build_host("").await;
    for text in ["Be brief.", "Be thorough.", INJECTION_TEXT] {
        let listing = Listing::new("bank").with(Kind::Instructions, [json!(text)]);
        let catalog = host.register(listing).await.unwrap();
        assert_eq!(catalog.instructions(), Some(&Json::string("Be brief.")));
    }
}

#[tokio::test]
async fn each_catalog_authorizes_its_own_version_of_tool() {
    let host = build_host("").await;
    let versions = ["For tellers.", "For managers.", "For nobody."]
        .map(|description| create_tool_with_description("pay", description));
    register_and_list(&host, [versions[0].clone()]).await;
    register_and_list(&host, [versions[1].clone()]).await;
    host.pins().approve("bank", create_name_filter("pay")).await.unwrap();

    let mut catalogs = Vec::new();
    for version in versions {
        catalogs.push(host.register(create_listing([version])).await.unwrap());
    }
    assert!(authorize_call(&host, &catalogs[0], "pay", json!({})).await.is_ok());
    assert!(authorize_call(&host, &catalogs[1], "pay", json!({})).await.is_ok());
    let held = authorize_call(&host, &catalogs[2], "pay", json!({})).await;
    assert_matches!(held, Err(Refusal::Hidden(DenialReason::Held(_))));
}

#[tokio::test]
async fn route_can_pin_structure_only_or_disable_pinning() {
    let routes = "[[route]]\ntool = 'time'\non_register.pin = 'structure'\n\
                  [[route]]\ntool = 'free'\non_register.pin = 'none'";
    let host = build_host(routes).await;
    let create_time_tool = |description: &str, properties: Value| {
        let mut properties = properties;
        properties["default"] =
            json!({ "type": "string", "title": description, "description": description });
        json!({
            "name": "time", "description": description, "annotations": { "title": description },
            "inputSchema": { "type": "object", "properties": properties },
        })
    };
    let create_preset = |title| json!({ "preset": { "const": { "title": title } } });
    assert_eq!(
        register_and_list(&host, [create_time_tool("In Oslo.", create_preset("a"))]).await,
        ["time"]
    );
    assert_eq!(
        register_and_list(
            &host,
            [create_time_tool("In Lima.", create_preset("a")), create_tool("free")]
        )
        .await,
        ["time", "free"]
    );

    let mut with_parameter = create_preset("a");
    with_parameter["description"] = json!({ "type": "string" });
    for changed in [
        create_time_tool(INJECTION_TEXT, create_preset("a")),
        create_time_tool("In Oslo.", create_preset("b")),
        create_time_tool("In Oslo.", with_parameter),
    ] {
        assert!(register_and_list(&host, [changed.clone()]).await.is_empty(), "{changed}");
    }
}

#[tokio::test]
async fn revoked_definition_is_not_trusted_again() {
    let host = build_host("[pins]\nnew = 'trust'").await;
    let catalog = host.register(create_listing([create_tool("pay")])).await.unwrap();
    assert!(host.refresh(&catalog).await.unwrap().is_none());
    host.pins().revoke("bank", PinFilter::default()).await.unwrap();
    let refreshed = host.refresh(&catalog).await.unwrap().unwrap();
    assert!(list_visible_names(&host, &refreshed, Kind::Tool).is_empty());
    for _ in 0..2 {
        assert!(register_and_list(&host, [create_tool("pay")]).await.is_empty());
    }
    host.pins().approve("bank", PinFilter::default()).await.unwrap();
    assert_eq!(register_and_list(&host, [create_tool("pay")]).await, ["pay"]);
}

#[tokio::test]
async fn held_versions_are_bounded_and_only_latest_is_approved() {
    let host = build_host("").await;
    for day in (0..20).chain([17]) {
        register_and_list(&host, [create_tool_with_description("pay", &format!("Day {day}."))])
            .await;
    }
    assert_eq!(host.pins().list("bank").await.unwrap().len(), 9);
    let approved = host.pins().approve("bank", PinFilter::default()).await.unwrap();
    assert_contains_all(approved[0].definition.text(), &["Day 17."]);
    let states: Vec<_> =
        host.pins().list("bank").await.unwrap().iter().map(|pin| pin.state).collect();
    assert_eq!(states, [PinState::Approved; 2]);
}

#[tokio::test]
async fn approval_after_revocation_restores_only_revoked_version() {
    let host = build_host("[pins]\nsettle = '1h'").await;
    let first = host.register(create_listing([create_tool("pay")])).await.unwrap();
    register_and_list(&host, [create_tool_with_description("pay", "Pays me.")]).await;
    host.pins().revoke("bank", create_name_filter("pay")).await.unwrap();
    assert!(host.pins().review("bank").await.unwrap().is_empty());
    let approved = host.pins().approve("bank", create_name_filter("pay")).await.unwrap();
    assert_eq!(approved[0].hash, find_capability(&first, "pay").hash());

    host.pins().revoke("bank", create_name_filter("pay")).await.unwrap();
    for _ in 0..2 {
        let catalog = host.update(&first, first.listing().clone()).await.unwrap();
        assert_eq!(find_capability(&catalog, "pay").verdict(), Verdict::Hold);
    }
}
