//! Guests that violate the plugin contract, and backward compatibility with contract 0.1.

use serde_json::json;
use toolgate::{Host, LoadError};

use crate::harness::*;

async fn load_raw_guest(placeholder: &str, text: &str) -> Result<Host, LoadError> {
    create_host_builder(NO_DEFAULT_PLUGINS)
        .unwrap()
        .plugin(build_raw_guest(placeholder, text))
        .build()
        .await
}

#[tokio::test]
async fn incompatible_guest_is_rejected_at_load() {
    let http_import =
        r#"(import "wasi:http/outgoing-handler@0.2.0" (instance (export "handle" (func))))"#;
    for (placeholder, text, expected_parts) in [
        ("VERSION", "0.2.0", ["lifecycle@0.2.0", "contract 0.1"]),
        ("IMPORT", http_import, ["wasi:http/outgoing-handler@0.2.0", "contract 0.1"]),
        ("START", "(loop br 0)", ["could not be configured", "timed out"]),
    ] {
        assert_contains_all(
            &load_raw_guest(placeholder, text).await.unwrap_err().to_string(),
            &expected_parts,
        );
    }
}

#[tokio::test]
async fn configure_timeout_rejects_plugin() {
    let manifest = format!(
        "{NO_DEFAULT_PLUGINS}[[plugin]]\nsource = 'probe.wasm'\nsettings.configure = 'spin'"
    );
    assert_contains_all(
        &create_host_builder(&manifest).unwrap().build().await.unwrap_err().to_string(),
        &["timed out"],
    );
}

#[tokio::test]
async fn table_exhaustion_or_malformed_output_denies_only_that_call() {
    for hook_body in [
        "(loop (br_if 0 (i32.ne (table.grow (ref.null func) (i32.const 50000)) (i32.const -1)))) unreachable",
        "(i32.store (i32.const 64) (i32.const 9))",
        "(return (i32.const -4))",
        "(i32.store (i32.const 80) (i32.const -1))",
    ] {
        let host = load_raw_guest("BEFORE", hook_body).await.unwrap();
        let catalog = host.register(create_listing([create_tool("pay")])).await.unwrap();
        let refusal = authorize_call(&host, &catalog, "pay", json!({ "a": 1 })).await.unwrap_err();
        assert_contains_all(&refusal.to_string(), &["raw/plugin-error"]);
        assert!(authorize_call(&host, &catalog, "pay", json!({})).await.is_ok(), "{hook_body}");
    }
}

/// `contract-0.1.wasm` is the example plugin as built for contract 0.1.0. Never rebuild it.
#[tokio::test]
async fn plugin_built_for_contract_0_1_still_runs() {
    let host = build_host("[[plugin]]\nsource = 'contract-0.1.wasm'\nsettings.limit = 5").await;
    let catalog = host.register(create_listing([create_tool("pay")])).await.unwrap();
    assert!(authorize_call(&host, &catalog, "pay", json!({ "amount": 5 })).await.is_ok());
    let refusal = authorize_call(&host, &catalog, "pay", json!({ "amount": 6 })).await.unwrap_err();
    assert_contains_all(&refusal.to_string(), &["amount-cap/over-limit"]);
}
