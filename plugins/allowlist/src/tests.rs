use toolgate_sdk::{Kind, Value, json};

use super::*;

/// Returns the id of the rule that denies `name`, or `"pass"`.
fn evaluate_name(settings: &Value, server: &str, kind: Kind, name: &str) -> String {
    let mut capability = Capability::new(kind, json!({}));
    capability.server = server.into();
    capability.name = name.into();
    let answer = Allowlist::load(settings.clone()).unwrap().register(&capability);
    answer.findings.first().map_or("pass".into(), |finding| finding.rule.clone())
}

fn evaluate_tool(settings: &Value, name: &str) -> String {
    evaluate_name(settings, "files", Kind::Tool, name)
}

#[test]
fn deny_overrides_allow_and_unlisted_name_is_denied() {
    let settings = json!({ "allow": ["read_*"], "deny": ["read_secrets"] });
    assert_eq!(evaluate_tool(&settings, "read_file"), "pass");
    assert_eq!(evaluate_tool(&settings, "read_secrets"), "denied");
    assert_eq!(evaluate_tool(&settings, "write_file"), "not-allowed");
}

#[test]
fn missing_allow_list_allows_all_and_empty_list_allows_none() {
    assert_eq!(evaluate_tool(&json!({ "deny": ["rm"] }), "ls"), "pass");
    assert_eq!(evaluate_tool(&json!({ "allow": [] }), "ls"), "not-allowed");
}

#[test]
fn wildcard_matches_slashes_and_newlines() {
    for glob in ["file:///etc/*", "*.pem", "*key*"] {
        for uri in ["file:///etc/ssl/key.pem", "file:///etc/a\nb/key.pem"] {
            assert_eq!(
                evaluate_name(&json!({ "deny": [glob] }), "files", Kind::Resource, uri),
                "denied"
            );
        }
    }
}

#[test]
fn rule_applies_only_to_its_server_and_kind() {
    let settings = json!({ "rules": [{ "server": "bank-*", "kind": "tool", "allow": ["get"] }] });
    assert_eq!(evaluate_name(&settings, "bank-eu", Kind::Tool, "pay"), "not-allowed");
    assert_eq!(evaluate_name(&settings, "bank-eu", Kind::Prompt, "pay"), "pass");
    assert_eq!(evaluate_name(&settings, "shop", Kind::Tool, "pay"), "pass");
}

#[test]
fn applicable_allow_lists_are_combined() {
    let settings = json!({ "allow": ["get"], "rules": [{ "server": "bank", "allow": ["pay"] }] });
    assert_eq!(evaluate_name(&settings, "bank", Kind::Tool, "get"), "pass");
    assert_eq!(evaluate_name(&settings, "bank", Kind::Tool, "pay"), "pass");
    assert_eq!(evaluate_name(&settings, "shop", Kind::Tool, "pay"), "not-allowed");
}

#[test]
fn instructions_require_explicit_kind() {
    let evaluate_name =
        |settings| evaluate_name(&settings, "files", Kind::Instructions, "instructions");
    assert_eq!(evaluate_name(json!({ "allow": [], "rules": [{ "deny": ["*"] }] })), "pass");
    assert_eq!(
        evaluate_name(json!({ "rules": [{ "kind": "instructions", "deny": ["*"] }] })),
        "denied"
    );
}

#[test]
fn rejects_empty_unknown_or_malformed_settings() {
    for (settings, expected) in [
        (json!({}), "expected an `allow` or a `deny` list"),
        (json!({ "rules": [{ "server": "a" }] }), "rules[0]: expected an `allow`"),
        (json!({ "alow": ["a"] }), "unknown field `alow`"),
        (json!({ "rules": [{ "deny": [], "sever": "a" }] }), "unknown field `sever`"),
        (json!({ "deny": ["[a"] }), "error parsing glob '[a'"),
    ] {
        let error = Allowlist::load(settings).err().unwrap();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn rejects_project_path_in_server_glob() {
    let load = |server| Allowlist::load(json!({ "rules": [{ "server": server, "allow": [] }] }));
    assert!(load("bank").is_ok());
    assert!(load("/srv/shop/bank").is_err());
}
