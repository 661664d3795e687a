//! Registration of malformed, malicious and oversized catalogs.

use std::assert_matches;

use serde_json::json;
use toolgate::{Call, DenialReason, Json, Kind, Listing, Refusal, RegisterError};

use crate::harness::*;

#[tokio::test]
async fn malformed_definition_is_dropped_without_affecting_others() {
    let host = build_host("[limits]\ndefinition = '1KiB'\ndepth = 5").await;
    let deep = json!({ "name": "deep", "a": [[[[[]]]]] }).to_string();
    let large = create_tool_with_description("large", &"x".repeat(1024)).to_string();
    let malformed = [
        "7",
        r#"{"name":7}"#,
        r#"{"name":"a","name":"b"}"#,
        r#"{"name":"c","Name":"d"}"#,
        &deep,
        &large,
    ];
    let definitions = malformed
        .map(|text| text.parse::<Json>().unwrap())
        .into_iter()
        .chain([create_tool("good").into()]);
    let catalog = host.register(Listing::new("bank").with(Kind::Tool, definitions)).await.unwrap();

    assert_eq!(list_visible_names(&host, &catalog, Kind::Tool), ["good"]);
    let rule_ids: Vec<_> = catalog.report().flat_map(get_rule_ids).collect();
    assert_eq!(rule_ids, [["toolgate/malformed"; 5].as_slice(), &["toolgate/too-large"]].concat());
    for name in ["a", "b", "c", "d", "deep", "large", ""] {
        assert_matches!(
            authorize_call(&host, &catalog, name, json!({})).await,
            Err(Refusal::Hidden(_))
        );
    }
}

#[tokio::test]
async fn identical_duplicate_is_listed_once_and_conflicting_duplicates_are_dropped() {
    let host = build_host("").await;
    let listing = create_listing([
        create_tool("same"),
        create_tool_with_description("split", "One."),
        create_tool("same"),
        create_tool_with_description("split", "Two."),
    ]);
    let catalog = host.register(listing).await.unwrap();
    assert_eq!(list_visible_names(&host, &catalog, Kind::Tool), ["same"]);
    assert_eq!(get_rule_ids(find_capability(&catalog, "split")), ["toolgate/duplicate-name"]);
}

#[tokio::test]
async fn on_deny_reject_fails_only_the_affected_list() {
    let host = build_host("[register]\non_deny = 'reject'").await;
    let listing =
        create_listing([create_tool("good"), create_tool_with_description("bad", INJECTION_TEXT)])
            .with(Kind::Prompt, [json!({ "name": "hello" })]);
    let catalog = host.register(listing).await.unwrap();
    assert_matches!(
        host.list(&catalog, &create_caller(), Kind::Tool),
        Err(DenialReason::ListRejected(_))
    );
    assert!(authorize_call(&host, &catalog, "good", json!({})).await.is_err());
    assert_eq!(list_visible_names(&host, &catalog, Kind::Prompt), ["hello"]);
}

#[tokio::test]
async fn rejects_catalog_over_entry_limit() {
    let host = build_host("[limits]\nentries = 2").await;
    assert!(host.register(create_listing(["a", "b"].map(create_tool))).await.is_ok());
    let result = host.register(create_listing(["a", "b", "c"].map(create_tool))).await;
    assert_matches!(result, Err(RegisterError::TooManyEntries { entry_count: 3, limit: 2 }));
}

#[tokio::test]
async fn hidden_resource_is_not_readable_through_equivalent_uri_or_template() {
    let manifest =
        "[[plugin]]\nsource = 'builtin:allowlist'\nsettings = { deny = ['file:///private/*'] }";
    let host = build_host(manifest).await;
    let listing = Listing::new("bank")
        .with(Kind::Resource, [json!({ "uri": "note://a/bad", "description": INJECTION_TEXT })])
        .with(
            Kind::ResourceTemplate,
            [
                json!({ "uriTemplate": "db://secret/{id}", "description": INJECTION_TEXT }),
                json!({ "uriTemplate": "db://{table}/public" }),
            ],
        );
    let catalog = host.register(listing).await.unwrap();
    for (uri, is_readable) in [
        ("note://a/unlisted", true),
        ("note://a/bad", false),
        ("note://a/x/../%62ad", false),
        ("db://secret/7", false),
        ("db://secret/7/8", false),
        ("db://secret/public", true),
        ("file:///open/a b.txt", true),
        ("file:///private/unlisted", false),
        ("file:///open/../private/unlisted", false),
    ] {
        let verdict = host.before(&catalog, &create_caller(), &Call::resource(uri)).await;
        assert_eq!(!matches!(verdict, Err(Refusal::Hidden(_))), is_readable, "{uri}");
    }
}
