//! Corruption and migration of the SQLite store.

use std::assert_matches;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use toolgate::{RegisterError, State};

use crate::harness::*;

const STORE_PATH: &str = "state/toolgate.db";

fn create_pinned_environment() -> TestEnvironment {
    let env = TestEnvironment::new("");
    env.set_mock_script(json!({ "tools": [create_tool("pay")] }))
        .connect_client()
        .list_tool_names();
    env
}

#[test]
fn corrupt_or_newer_store_is_rejected_and_not_modified() {
    type Corruption = fn(&TestEnvironment, Vec<u8>);
    let cases: [(Corruption, &str); 6] = [
        (|env, _| env.write_file(STORE_PATH, ""), "is corrupt"),
        (|env, bytes| env.write_file(STORE_PATH, &bytes[..5000]), "is corrupt"),
        (|env, bytes| env.write_file(STORE_PATH, vec![b'x'; bytes.len()]), "is corrupt"),
        (|env, _| env.execute_sql("DELETE FROM servers"), "is corrupt"),
        (|env, _| env.execute_sql("UPDATE pins SET definition = '{}'"), "is corrupt"),
        (|env, _| env.execute_sql("PRAGMA user_version = 99"), "upgrade Toolgate"),
    ];
    for (corrupt_store, message) in cases {
        let env = create_pinned_environment();
        corrupt_store(&env, std::fs::read(env.resolve_path(STORE_PATH)).unwrap());
        let corrupt_bytes = std::fs::read(env.resolve_path(STORE_PATH)).unwrap();
        for command in [&["scan", "bank.json"][..], &["pins", "approve", "bank"]] {
            assert_contains_all(
                &env.run_command(command).expect_status(2).stderr,
                &["toolgate.db", message],
            );
        }
        assert!(std::fs::read(env.resolve_path(STORE_PATH)).unwrap() == corrupt_bytes, "{message}");
    }
}

#[test]
fn proxy_denies_calls_until_corrupt_store_is_repaired() {
    let env = create_pinned_environment();
    assert_eq!(
        env.resolve_path(STORE_PATH).metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
    let mut client = env.connect_client();
    env.execute_sql("ALTER TABLE servers RENAME TO renamed");
    let error = client.call_tool("pay", json!({}))["error"].to_string();
    assert_contains_all(&error, &["is corrupt"]);
    assert!(env.read_received_messages("tools/call").is_empty());
    env.execute_sql("ALTER TABLE renamed RENAME TO servers");
    assert_eq!(client.get_call_error_code("pay"), None);

    std::fs::rename(env.resolve_path(STORE_PATH), env.resolve_path("moved.db")).unwrap();
    wait_for_value(|| {
        client.request("tools/list", json!({})).to_string().find("moved or replaced")
    });
    std::os::unix::fs::symlink("nowhere", env.resolve_path(STORE_PATH)).unwrap();
    env.run_command(&["scan", "bank.json"]).expect_status(2);
}

#[tokio::test]
async fn call_on_fresh_catalog_does_not_read_store() {
    let env = TestEnvironment::new("");
    let host = create_host_builder("")
        .unwrap()
        .state(State::at(env.resolve_path("state")))
        .build()
        .await
        .unwrap();
    let catalog = host.register(create_listing([create_tool("pay")])).await.unwrap();
    env.execute_sql("PRAGMA user_version = 99");
    assert_matches!(host.refresh(&catalog).await, Err(RegisterError::Store(_)));
    assert!(authorize_call(&host, &catalog, "pay", json!({})).await.is_ok());
}

#[test]
fn migration_from_version_1_keeps_pins() {
    let env = create_pinned_environment();
    env.execute_sql("DROP TABLE approvals; PRAGMA user_version = 1");
    env.set_mock_script(json!({ "tools": [create_tool("pay"), create_tool("added")] }));
    assert_eq!(env.connect_client().list_tool_names(), ["pay", "toolgate_status"]);
    assert_contains_all(
        &env.run_command(&["approvals", "list"]).expect_status(0).stdout,
        &["No pending approvals"],
    );
}
