//! State written by release 0.1.0 stays usable, in SQLite and in PostgreSQL.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::harness::*;

const SERVER_NAME: &str = "depot";
const GRANTED_APPROVAL_ID: &str = "21c370625d4d";
const PENDING_APPROVAL_ID: &str = "1681c9adba5f";

/// The recorded approvals expire in 2028. Each test postpones the expiry by 400 years, a full cycle
/// of the Gregorian calendar, so that only the year in `approvals list` changes.
const EXPIRY_OFFSET_MS: u64 = 146_097 * 24 * 60 * 60 * 1000;

fn read_release_file(name: &str) -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("releases/0.1.0").join(name)).unwrap()
}

fn read_release_text(name: &str) -> String {
    String::from_utf8(read_release_file(name)).unwrap()
}

/// Creates an environment with the released files except the store. `store_config` is prepended
/// to the manifest.
fn copy_release(store_config: &str) -> TestEnvironment {
    let manifest = read_release_text("toolgate.toml");
    let env = TestEnvironment::new(&format!("{store_config}{manifest}"));
    for name in ["policy.cedar", "approved.json", "changed.json", "state/audit.jsonl"] {
        env.write_file(name, read_release_file(name));
    }
    env
}

/// Runs `test` on a copy of the released state in each store.
fn for_each_store(test: impl Fn(&TestEnvironment)) {
    let sqlite_env = copy_release("");
    sqlite_env.write_file("state/toolgate.db", read_release_file("state/toolgate.db"));

    let postgres = Postgres::new();
    let postgres_env = copy_release(&postgres.create_database());
    postgres_env.execute_sql(&read_release_text("postgres.sql"));

    for (store_name, env) in [("SQLite", sqlite_env), ("PostgreSQL", postgres_env)] {
        eprintln!("store: {store_name}");
        env.execute_sql(&format!("UPDATE approvals SET expires = expires + {EXPIRY_OFFSET_MS}"));
        test(&env);
    }
}

fn list_as_json(env: &TestEnvironment, command: &str) -> String {
    env.run_command(&[command, "list", "--format", "json"]).expect_status(0).stdout
}

/// Returns the `name` and `hash` of each element of `entries` whose `key` is `value`, sorted.
fn collect_versions(entries: &Value, key: &str, value: &str) -> Vec<String> {
    let matching = entries.as_array().unwrap().iter().filter(|entry| entry[key] == value);
    let mut versions: Vec<_> =
        matching.map(|entry| format!("{} {}", entry["name"], entry["hash"])).collect();
    versions.sort();
    versions
}

#[test]
fn pins_and_approvals_match_recorded_json() {
    let expected_approvals = read_release_text("approvals.json").replace("\"2028-", "\"2428-");
    for_each_store(|env| {
        assert_eq!(list_as_json(env, "pins"), read_release_text("pins.json"));
        assert_eq!(list_as_json(env, "approvals"), expected_approvals);
    });
}

#[test]
fn lockfile_is_reproduced_byte_for_byte_and_verifies() {
    let released_lockfile = read_release_text("toolgate.lock");
    for_each_store(|env| {
        env.run_command(&["pins", "lock"]).expect_status(0);
        assert_eq!(env.read_file("toolgate.lock"), released_lockfile);

        let manifest = env.read_file("toolgate.toml");
        env.write_file("toolgate.toml", manifest + "\n[pins]\nlock = 'toolgate.lock'");
        env.run_command(&["pins", "lock"]).expect_status(0);
        assert_eq!(env.read_file("toolgate.lock"), released_lockfile);

        let scan = ["scan", "--name", SERVER_NAME, "approved.json", "--format", "json"];
        let report = env.run_command(&scan).parse_json();
        let lockfile: Value = released_lockfile.parse().unwrap();
        let locked = lockfile["servers"][SERVER_NAME].as_array().unwrap();
        let capabilities = report["capabilities"].as_array().unwrap();
        let allowed = capabilities.iter().filter(|capability| capability["verdict"] == "allow");
        assert_eq!(
            Vec::from_iter(allowed.map(|capability| &capability["hash"])),
            Vec::from_iter(locked.iter().map(|pin| &pin["hash"]))
        );
    });
}

#[test]
fn audit_command_reads_every_record() {
    let env = copy_release("");
    let records = env.run_command(&["audit", "--records", "--format", "json"]).expect_status(0);
    assert_eq!(records.stdout, read_release_text("state/audit.jsonl"));
    let calls = env.run_command(&["audit", "--phase", "call", "--format", "json"]).expect_status(0);
    assert_eq!(calls.parse_json()["decisions"], 3);
}

#[test]
fn changed_catalog_holds_recorded_definitions() {
    let recorded_pins = read_release_text("pins.json");
    let expected =
        collect_versions(&recorded_pins.parse::<Value>().unwrap()["pins"], "state", "held");
    assert_eq!(expected.len(), 2);
    for_each_store(|env| {
        let scan = ["scan", "--name", SERVER_NAME, "changed.json", "--format", "json"];
        let report = env.run_command(&scan).expect_status(1).parse_json();
        assert_eq!(collect_versions(&report["capabilities"], "verdict", "hold"), expected);

        env.run_command(&["pins", "record", "--name", SERVER_NAME, "changed.json"])
            .expect_status(1);
        assert_eq!(list_as_json(env, "pins"), recorded_pins);
    });
}

/// The approvals are bound to the caller `root`. `extmcp` takes the caller from claims, whereas
/// `run` would take the user who runs the test.
#[test]
fn granted_approval_is_consumed_by_its_call() {
    for_each_store(|env| {
        let mut extmcp = ExtMcpHarness::start(env);
        extmcp.metadata = json!({ "claims": { "sub": "root" } });
        let mut call_refund = |arguments: Value| {
            let params = json!({ "name": "refund", "arguments": arguments });
            extmcp.forward_request(
                &[SERVER_NAME],
                "tools/call",
                params,
                |_| json!({ "content": [] }),
            )
        };
        let granted_arguments = json!({ "id": "granted", "amount": 5 });

        let pending = call_refund(json!({ "id": "waiting", "amount": 7 }));
        assert_eq!(pending["error"]["data"]["approval_id"], PENDING_APPROVAL_ID, "{pending}");

        assert_eq!(call_refund(granted_arguments.clone()), json!({ "result": { "content": [] } }));
        assert!(!list_as_json(env, "approvals").contains(GRANTED_APPROVAL_ID));

        let repeated = call_refund(granted_arguments);
        assert_ne!(repeated["error"]["data"]["approval_id"].as_str().unwrap(), GRANTED_APPROVAL_ID);
    });
}
