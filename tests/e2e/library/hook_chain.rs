//! The hook chain: verdicts, ordering, merging, grants, modes and errors.

use std::assert_matches;

use std::time::Duration;

use serde_json::{Value, json};
use toolgate::{
    Call, Caller, DenialReason, Host, Json, Kind, Listing, Refusal, Reply, Severity, Verdict,
};

use crate::harness::*;

const MODIFY_GRANT: &str = r#"grants = ["modify"]"#;

async fn register_tool(host: &Host, description: &str) -> toolgate::Capability {
    let catalog = host
        .register(create_listing([create_tool_with_description("one", description)]))
        .await
        .unwrap();
    find_capability(&catalog, "one").clone()
}

const FIRST_RETRY_DELAY: Duration = Duration::from_secs(5);

#[tokio::test]
async fn register_hook_supports_every_verdict_for_every_kind() {
    let host = build_host(&format_probe_manifest(MODIFY_GRANT)).await;
    for (kind, key) in [
        (Kind::Tool, "name"),
        (Kind::Prompt, "name"),
        (Kind::Resource, "uri"),
        (Kind::ResourceTemplate, "uriTemplate"),
    ] {
        let definitions = ["WARN-TAG", "EDIT", "DENY"].map(|name| json!({ key: name }));
        let catalog = host.register(Listing::new("bank").with(kind, definitions)).await.unwrap();
        let report: Vec<_> = catalog.report().collect();
        assert_eq!(
            report.iter().map(|capability| capability.verdict()).collect::<Vec<_>>(),
            [Verdict::Allow, Verdict::Modify, Verdict::Deny]
        );
        assert_eq!(
            (report[0].tags(), get_rule_ids(report[0])),
            (&["marked".to_owned()][..], vec!["probe/odd".into()])
        );
        let listed: Value =
            host.list(&catalog, &create_caller(), kind).unwrap().to_json().to().unwrap();
        assert_eq!((listed.as_array().unwrap().len(), &listed[1]["edited"]), (2, &json!(true)));
    }
    for (text, expected) in [
        ("Be brief.", Some(Json::string("Be brief."))),
        ("DENY", None),
        ("RETYPE", Some(Json::string("text"))),
    ] {
        let catalog = host
            .register(Listing::new(text).with(Kind::Instructions, [json!(text)]))
            .await
            .unwrap();
        assert_eq!(catalog.instructions().cloned(), expected);
    }
}

#[tokio::test]
async fn review_hook_can_deny_tag_or_reject() {
    let host = build_host(&format_probe_manifest(MODIFY_GRANT)).await;
    let catalog = host
        .register(create_listing(["drop-me", "label-me", "rewrite-me"].map(create_tool)))
        .await
        .unwrap();
    assert_eq!(list_visible_names(&host, &catalog, Kind::Tool), ["label-me"]);
    assert_eq!(find_capability(&catalog, "label-me").tags(), ["reviewed"]);
    assert_eq!(get_rule_ids(find_capability(&catalog, "rewrite-me")), ["probe/plugin-error"]);

    let catalog =
        host.register(create_listing(["label-me", "reject-all"].map(create_tool))).await.unwrap();
    assert_eq!(get_rule_ids(find_capability(&catalog, "label-me")), ["probe/rejected"]);
    assert!(list_visible_names(&host, &catalog, Kind::Tool).is_empty());
}

#[tokio::test]
async fn invoke_hooks_support_every_verdict() {
    let host = build_host(&format_probe_manifest(MODIFY_GRANT)).await;
    let catalog = host.register(create_listing([create_tool("pay")])).await.unwrap();
    let denial =
        authorize_call(&host, &catalog, "pay", json!({ "note": "DENY" })).await.unwrap_err();
    assert_eq!(denial.to_string(), "denied by probe/bad: denied");

    let raw_arguments: Json = r#"{"note":"EDIT","n":12345678901234567890.10}"#.parse().unwrap();
    let edited = r#"{"note":"EDIT","n":12345678901234567890.10,"edited":true}"#;
    let permit = host
        .before(&catalog, &create_caller(), &Call::tool("pay", raw_arguments.clone()))
        .await
        .unwrap();
    assert_eq!(permit.arguments().text(), edited);

    for reply in [Reply::Success, Reply::Failure] {
        let unedited = reply(r#"{ "n": 1e400 }"#.parse().unwrap());
        assert_eq!(host.after(&permit, unedited.clone()).await.unwrap(), unedited);
        assert_eq!(
            host.after(&permit, reply(raw_arguments.clone())).await.unwrap(),
            reply(edited.parse().unwrap())
        );
        let denied = host.after(&permit, reply(json!({ "text": "DENY" }).into())).await;
        assert_matches!(denied, Err(Refusal::Denied(DenialReason::Hook(..))));
    }
    let duplicate_keys = Reply::Success(r#"{"text":"a","text":"b"}"#.parse().unwrap());
    assert_matches!(
        host.after(&permit, duplicate_keys).await,
        Err(Refusal::Denied(DenialReason::InvalidResponse(_)))
    );
}

/// Returns a manifest with the plugins `a`, `b` and `c`, each extended by its element of `keys`.
/// Each plugin appends its name to the description, adds it as a tag, and denies text with `aa!`,
/// `bb!` or `cc!` respectively.
fn format_three_plugin_manifest(keys: [&str; 3]) -> String {
    let entries = ["a", "b", "c"].into_iter().zip(keys).map(|(name, keys)| {
        let steps = format!(
            r#"[{{ when = "order:", append = ["/description", "{name}"] }}, {{ tag = "{name}" }},
                {{ tag = "all" }}, {{ when = "{name}{name}!", deny = "doubled" }}]"#
        );
        format!("[[plugin]]\nname = '{name}'\nsource = 'probe.wasm'\n{keys}\nsettings = {{ register = {steps}, before = {steps} }}\n")
    });
    entries.collect::<String>() + NO_DEFAULT_PLUGINS
}

#[tokio::test]
async fn edits_apply_by_priority_then_manifest_order_and_tags_merge() {
    let low_priority = format!("{MODIFY_GRANT}\npriority = 51");
    let host =
        build_host(&format_three_plugin_manifest([&low_priority, MODIFY_GRANT, MODIFY_GRANT]))
            .await;
    let capability = register_tool(&host, "order:").await;
    assert_eq!(capability.definition().string_at("/description").unwrap(), "order:bca");
    assert_eq!(capability.tags(), ["a", "all", "b", "c"]);
    assert_eq!(
        capability.hash(),
        Json::from(create_tool_with_description("one", "order:")).value_hash().unwrap()
    );

    let catalog = host
        .register(create_listing([create_tool_with_description("one", "order:")]))
        .await
        .unwrap();
    let permit =
        authorize_call(&host, &catalog, "one", json!({ "description": "order:" })).await.unwrap();
    assert_eq!(permit.arguments().text(), r#"{"description":"order:bca"}"#);
}

#[tokio::test]
async fn plugin_with_modify_grant_runs_first_by_default() {
    let host = build_host(&format_three_plugin_manifest(["", "", MODIFY_GRANT])).await;
    assert_eq!(
        host.plugins().iter().map(|plugin| plugin.name()).collect::<Vec<_>>(),
        ["c", "a", "b"]
    );
}

#[tokio::test]
async fn denial_short_circuits_invoke_chain_but_not_register_chain() {
    let host = build_host(&format_three_plugin_manifest(["", "", ""])).await;
    let capability = register_tool(&host, "aa! cc!").await;
    assert_eq!(
        (capability.verdict(), get_rule_ids(&capability)),
        (Verdict::Deny, vec!["a/doubled".into(), "c/doubled".into()])
    );

    let catalog =
        host.register(create_listing([create_tool("two")]).with_server("other")).await.unwrap();
    let refusal =
        authorize_call(&host, &catalog, "two", json!({ "text": "bb! cc!" })).await.unwrap_err();
    assert_eq!(refusal.reason().to_string(), "b/doubled on the before hook");
}

#[tokio::test]
async fn applies_to_matches_tags_from_earlier_plugins() {
    let host = build_host(&format_three_plugin_manifest([
        "applies_to = { tag = 'b' }",
        "applies_to = { server = 'ba*', tool = 'o??' }",
        "applies_to = { tag = 'b' }",
    ]))
    .await;
    let catalog = host.register(create_listing(["one", "two"].map(create_tool))).await.unwrap();
    assert_eq!(find_capability(&catalog, "one").tags(), ["all", "b", "c"]);
    assert!(find_capability(&catalog, "two").tags().is_empty());
    assert!(authorize_call(&host, &catalog, "one", json!({ "text": "aa!" })).await.is_err());
    assert!(authorize_call(&host, &catalog, "two", json!({ "text": "aa!" })).await.is_ok());
    let other_catalog =
        host.register(create_listing([create_tool("one")]).with_server("shop")).await.unwrap();
    assert!(find_capability(&other_catalog, "one").tags().is_empty());
}

#[tokio::test]
async fn invalid_hook_output_is_plugin_error() {
    let granted = build_host(&format_probe_manifest(MODIFY_GRANT)).await;
    let ungranted = build_host(&format_probe_manifest("")).await;
    for (host, text, expected_message) in [
        (&ungranted, "EDIT", "without the grant"),
        (&granted, "RENAME", "change the definition's `name`"),
        (&granted, "RETYPE", "JSON type"),
        (&granted, "BAD-POINTER", "does not resolve"),
        (&granted, "SPACED", "without whitespace"),
    ] {
        let capability = register_tool(host, text).await;
        assert_eq!(
            (capability.verdict(), get_rule_ids(&capability)),
            (Verdict::Deny, vec!["probe/plugin-error".into()])
        );
        assert_contains_all(&capability.findings()[0].message, &[expected_message]);
    }
}

#[tokio::test]
async fn on_error_skip_tags_item_and_keeps_denials() {
    let host = build_host(&format_probe_manifest("on_error = 'skip'")).await;
    let capability = register_tool(&host, "TRAP").await;
    assert_eq!(
        (capability.verdict(), capability.tags()),
        (Verdict::Allow, &["unchecked:probe".to_owned()][..])
    );
    assert_eq!(register_tool(&host, "SPACED DENY").await.verdict(), Verdict::Deny);
}

#[tokio::test]
async fn monitored_plugin_reports_findings_without_effects() {
    let host =
        build_host(&format_probe_manifest(&format!("{MODIFY_GRANT}\nmode = 'monitor'"))).await;
    let catalog =
        host.register(create_listing(["DENY", "EDIT TAG", "TRAP"].map(create_tool))).await.unwrap();
    for capability in catalog.report() {
        assert_eq!((capability.verdict(), capability.tags().len()), (Verdict::Allow, 0));
        assert!(!capability.findings().is_empty());
    }
    let permit = authorize_call(&host, &catalog, "TRAP", json!({ "note": "DENY" })).await.unwrap();
    let finding = &permit.findings()[0];
    assert_eq!(
        (finding.severity, finding.message.as_str()),
        (Severity::Warning, "would deny: denied")
    );
    let permit = authorize_call(&host, &catalog, "TRAP", json!({ "note": "EDIT" })).await.unwrap();
    assert_eq!(permit.arguments().text(), r#"{"note":"EDIT"}"#);
}

#[tokio::test]
async fn claims_require_identity_grant() {
    for (grants, expected_claims) in
        [("", "none"), ("grants = ['identity']", r#"{"sub":"teller"}"#)]
    {
        let host = build_host(&format_probe_manifest(grants)).await;
        let catalog = host.register(create_listing([create_tool("pay")])).await.unwrap();
        let claims_call = Call::tool("pay", json!({ "note": "SHOW-CLAIMS" }));
        let refusal =
            host.before(&catalog, &Caller::named("teller"), &claims_call).await.unwrap_err();
        assert_eq!(refusal.to_string(), format!("denied by probe/seen: {expected_claims}"));
    }
}

#[tokio::test]
async fn register_result_is_cached_by_server_and_hash_and_failure_is_retried() {
    let host = build_host(&format_probe_manifest("timeout = '200ms'")).await;
    let first = register_tool(&host, "SHOW-CLOCK").await;
    assert_eq!(register_tool(&host, "SHOW-CLOCK").await.findings(), first.findings());
    let other_catalog = host
        .register(
            create_listing([create_tool_with_description("one", "SHOW-CLOCK")]).with_server("shop"),
        )
        .await
        .unwrap();
    assert_ne!(find_capability(&other_catalog, "one").findings(), first.findings());

    // A cached result is returned before this timeout expires, whereas the sleeping hook does not
    // return before it.
    let is_hook_called = async || {
        tokio::time::timeout(Duration::from_millis(100), register_tool(&host, "SLEEP"))
            .await
            .is_err()
    };
    assert!(is_hook_called().await);
    assert_eq!(register_tool(&host, "SLEEP").await.verdict(), Verdict::Deny);
    tokio::time::sleep(FIRST_RETRY_DELAY).await;
    assert!(is_hook_called().await);
}

#[tokio::test]
async fn plugin_receives_server_name_without_project_path() {
    let manifest = "[[plugin]]\nsource = 'builtin:allowlist'\n\
                    settings.rules = [{ server = 'bank-*', allow = ['get_*'] }]";
    let host = build_host(manifest).await;
    let listing = create_listing(["get_balance", "pay"].map(create_tool));
    let catalog = host.register(listing.with_server("/srv/shop/bank-eu")).await.unwrap();
    assert_eq!(list_visible_names(&host, &catalog, Kind::Tool), ["get_balance"]);
}
