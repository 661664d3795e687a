//! Argument validation: no encoding of the arguments bypasses a policy.

use serde_json::{Value, json};
use toolgate::{Call, Json, Kind, Listing};

use crate::harness::*;

const POLICY: &str = r#"permit (principal, action, resource);
forbid (principal, action, resource == Tool::"pay") when {
    (context has arg_city && context.arg_city == "Oslo")
    || (context has args.order.total && context.args.order.total.greaterThan(decimal("20.0")))
    || context has arg_note_present
};
forbid (principal, action, resource == Prompt::"pay") when { context has arg_city && context.arg_city == "Oslo" };"#;

/// Returns the denial message, or `allowed`, for each element of `calls`.
async fn authorize_calls(schema: Value, calls: &[&str]) -> Vec<String> {
    let host = build_host_with_policy(NO_DEFAULT_PLUGINS, POLICY).await;
    let listing = create_listing([json!({ "name": "pay", "inputSchema": schema })]);
    let catalog = host.register(listing).await.unwrap();
    let mut outcomes = Vec::new();
    for arguments in calls {
        let call = Call::tool("pay", arguments.parse::<Json>().unwrap());
        let verdict = host.before(&catalog, &create_caller(), &call).await;
        outcomes.push(verdict.map_or_else(|refusal| refusal.to_string(), |_| "allowed".into()));
    }
    outcomes
}

async fn assert_outcomes(schema: Value, cases: &[(&str, &str)]) {
    let calls: Vec<_> = cases.iter().map(|(arguments, _)| *arguments).collect();
    for (outcome, (arguments, expected)) in authorize_calls(schema, &calls).await.iter().zip(cases)
    {
        assert!(outcome.contains(expected), "{arguments}: {outcome}");
    }
}

#[tokio::test]
async fn rejects_arguments_that_policy_and_server_could_parse_differently() {
    let schema = json!({
        "type": "object",
        "properties": {
            "city": { "type": "string" },
            "order": { "anyOf": [{ "$ref": "#/$defs/order" }, { "type": "null" }] },
            "lines": { "type": "array", "items": { "properties": { "sku": {} } } },
        },
        "$defs": { "order": { "type": "object", "properties": { "total": { "type": "number" } } } },
    });
    let cases = [
        (r#"{"city":"Lima","order":{"total":19.99},"id":1e30}"#, "allowed"),
        (r#"{"city":["Oslo"]}"#, "`/city` is not of type \"string\""),
        (r#"{"order":{"total":"900"}}"#, "`/order` is not valid"),
        (r#"{"City":"Oslo"}"#, "write `city`, not `City`"),
        (r#"{"city":"Lima","CITY":"Oslo"}"#, "write `city`"),
        (r#"{"order":{"Total":900}}"#, "write `total`"),
        (r#"{"lines":[{"ſku":1}]}"#, "write `sku`"),
        (r#"{"order":{"total":1e15}}"#, "beyond"),
        (r#"{"order":{"total":1e400}}"#, "beyond"),
        (r#"{"note_present":false}"#, "marker of `note`"),
        (r#"{"city":"Lima","city":"Oslo"}"#, "repeated"),
    ];
    assert_outcomes(schema, &cases).await;
}

#[tokio::test]
async fn open_schema_still_validates_names_read_by_policy() {
    let cases = [
        (r#"{"Other":1,"order":{"Rest":1}}"#, "allowed"),
        (r#"{"City":"Oslo"}"#, "write `city`"),
        (r#"{"order":{"TOTAL":900}}"#, "write `total`"),
    ];
    assert_outcomes(json!({ "type": "object" }), &cases).await;
}

#[tokio::test]
async fn valid_arguments_pass_in_any_schema_dialect() {
    for dialect in ["http://json-schema.org/draft-07/schema#", "https://example.com/own"] {
        let properties = json!({ "to": { "format": "email" }, "id": {}, "ID": {} });
        let schema = json!({ "$schema": dialect, "properties": properties });
        assert_outcomes(schema, &[(r#"{"to":"desk","id":1,"ID":2}"#, "allowed")]).await;
    }
}

#[tokio::test]
async fn invalid_or_too_expensive_schema_denies_call() {
    let recursive_schema = json!({ "properties": { "a": { "$ref": "#" } }, "required": ["never"] });
    let deep = format!("{}1{}", r#"{"a":"#.repeat(60), "}".repeat(60));
    assert_outcomes(
        json!({ "anyOf": [recursive_schema, recursive_schema] }),
        &[(&deep, "exceeds the limit of")],
    )
    .await;
    assert_outcomes(json!({ "$ref": "#" }), &[("{}", "cyclic reference")]).await;
    for schema in [json!({ "$ref": "#/lost" }), json!({ "required": 1 })] {
        assert_outcomes(schema, &[("{}", "unresolvable reference")]).await;
    }
}

#[tokio::test]
async fn arguments_are_not_validated_unless_policy_reads_them() {
    let host = build_host_with_policy(NO_DEFAULT_PLUGINS, POLICY).await;
    let strict = json!({ "name": "read", "inputSchema": { "required": ["path"] } });
    let catalog = host.register(create_listing([strict])).await.unwrap();
    assert!(authorize_call(&host, &catalog, "read", json!({ "Path": 1e30 })).await.is_ok());
}

#[tokio::test]
async fn prompt_arguments_must_be_strings() {
    let host = build_host_with_policy(NO_DEFAULT_PLUGINS, POLICY).await;
    let listing = Listing::new("bank").with(Kind::Prompt, [json!({ "name": "pay" })]);
    let catalog = host.register(listing).await.unwrap();
    for (city, is_allowed) in
        [(json!("Lima"), true), (json!("Oslo"), false), (json!(["Oslo"]), false)]
    {
        let call = Call::prompt("pay", json!({ "city": city }));
        assert_eq!(
            host.before(&catalog, &create_caller(), &call).await.is_ok(),
            is_allowed,
            "{city}"
        );
    }
}

#[tokio::test]
async fn equivalent_uri_cannot_reach_forbidden_resource() {
    let policy = r#"permit (principal, action, resource);
        forbid (principal, action, resource == Resource::"file:///private/my%20a");"#;
    let host = build_host_with_policy(NO_DEFAULT_PLUGINS, policy).await;
    let catalog = host.register(Listing::new("bank")).await.unwrap();
    let is_allowed =
        async |uri| host.before(&catalog, &create_caller(), &Call::resource(uri)).await.is_ok();
    assert!(is_allowed("file:///open/my a").await);
    for uri in [
        "file:///private/my a",
        " file:///private/my%20a ",
        r"file:///private\my%20a",
        "file:/private/my%20a",
        "file://localhost/private/my%20a",
        "file:///open/%2e./private/my%20a",
    ] {
        assert!(!is_allowed(uri).await, "{uri}");
    }
}
