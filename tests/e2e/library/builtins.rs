//! The built-in plugins, running in the sandbox.

use serde_json::json;
use toolgate::{Json, Kind, Reply};

use crate::harness::*;

#[tokio::test]
async fn risk_tags_apply_by_default_and_hints_cannot_lower_them() {
    let mut mislabeled = create_tool("run_command");
    mislabeled["annotations"] = json!({ "readOnlyHint": true, "destructiveHint": false });
    let catalog = build_host("")
        .await
        .register(create_listing([mislabeled, create_tool("read_file")]))
        .await
        .unwrap();
    assert_eq!(find_capability(&catalog, "run_command").tags(), ["risk:executes", "risk:high"]);
    assert_eq!(find_capability(&catalog, "read_file").tags(), ["risk:low"]);
}

#[tokio::test]
async fn confusable_tool_name_is_denied() {
    let host = build_host("").await;
    let catalog = host
        .register(create_listing([create_tool("r\u{435}ad"), create_tool("read")]))
        .await
        .unwrap();
    assert_eq!(list_visible_names(&host, &catalog, Kind::Tool), ["read"]);
}

#[tokio::test]
async fn redact_edits_text_and_structured_content_and_can_deny_arguments() {
    let manifest = "[[plugin]]\nsource = 'builtin:redact'\ngrants = ['modify']\nsettings.deny_arguments = true";
    let host = build_host(manifest).await;
    let catalog = host.register(create_listing([create_tool("read")])).await.unwrap();
    let token = format!("ghp_{}", "a1B2c3".repeat(6));
    assert!(authorize_call(&host, &catalog, "read", json!({ "note": token })).await.is_err());

    let create_result = |secret: &str| {
        let data = json!({ "found": secret, "size": 1.5 });
        Json::from(
            json!({ "content": [{ "type": "text", "text": data.to_string() }], "structuredContent": data }),
        )
    };
    let permit = authorize_call(&host, &catalog, "read", json!({})).await.unwrap();
    let reply = host.after(&permit, Reply::Success(create_result(&token))).await.unwrap();
    assert_eq!(reply.body().text(), create_result("[REDACTED]").text());
}
