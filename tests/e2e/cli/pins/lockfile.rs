//! A manifest that names a lockfile allows exactly the locked definitions.

use serde_json::json;
use toolgate::Json;

use crate::harness::*;

const LOCKFILE_CONFIG: &str = "[pins]\nlock = 'toolgate.lock'";

/// Creates an environment with a lockfile that pins `pay`, and an empty store.
fn create_locked_environment() -> TestEnvironment {
    let source_env = TestEnvironment::new(NO_DEFAULT_PLUGINS);
    let pay = r#"{"name":"pay","inputSchema":{"type":"object"},"x":[1.50e400,"é\u202e"]}"#;
    source_env.set_mock_script(format!(r#"{{"tools":[{pay}]}}"#).parse::<Json>().unwrap());
    source_env.connect_client().get_call_error_code("pay");
    source_env.run_command(&["pins", "lock"]).expect_status(0);

    let env = TestEnvironment::new(&format!("{NO_DEFAULT_PLUGINS}{LOCKFILE_CONFIG}"));
    env.write_file("toolgate.lock", source_env.read_file("toolgate.lock"));
    env.write_file("bank.json", source_env.read_file("bank.json"));
    env
}

#[test]
fn lockfile_is_deterministic_sorted_and_escaped() {
    let env = create_locked_environment();
    let text = env.read_file("toolgate.lock");
    assert_contains_all(&text, &["\"version\": 1", "  1.50e400,\n", r#""é\u202e""#]);
    assert!(text.find("inputSchema") < text.rfind("\"name\""), "keys are not sorted");
    env.run_command(&["pins", "lock"]).expect_status(0);
    assert_eq!(env.read_file("toolgate.lock"), text);
}

#[test]
fn approval_takes_effect_only_after_locking() {
    let env = create_locked_environment();
    env.run_command(&["scan", "bank.json"]).expect_status(0);
    env.run_command(&["scan", "bank.json", "--name", "other"]).expect_status(1);

    env.set_mock_script(json!({ "tools": [create_tool("pay"), create_tool("added")] }));
    env.run_command(&["scan", "bank.json"]).expect_status(1);
    assert_eq!(env.connect_client().list_tool_names(), ["toolgate_status"]);
    assert_contains_all(
        &env.run_command(&["pins", "diff"]).stdout,
        &["changed tool `pay`", "new tool `added`"],
    );
    assert_contains_all(&env.run_command(&["pins", "approve", "bank"]).stdout, &["pins lock"]);
    assert_eq!(env.connect_client().list_tool_names(), ["toolgate_status"]);
    assert_contains_all(
        &env.run_command(&["pins", "diff"]).expect_status(1).stdout,
        &["not in the lockfile", "`added`"],
    );

    env.run_command(&["pins", "lock"]).expect_status(0);
    assert_eq!(env.connect_client().list_tool_names(), ["pay", "added"]);
    env.run_command(&["pins", "revoke", "bank", "pay"]).expect_status(0);
    env.run_command(&["pins", "lock"]).expect_status(0);
    assert_eq!(env.connect_client().list_tool_names(), ["added", "toolgate_status"]);
}

#[test]
fn lock_keeps_existing_entries_and_adds_only_named_servers() {
    let env = create_locked_environment();
    let text = env.read_file("toolgate.lock");
    env.run_command(&["pins", "record", "--name", "other", "bank.json"]).expect_status(1);
    env.run_command(&["pins", "approve", "other"]).expect_status(0);
    env.run_command(&["pins", "lock"]).expect_status(0);
    assert_eq!(env.read_file("toolgate.lock"), text);

    env.write_file("toolgate.toml", NO_DEFAULT_PLUGINS);
    env.run_command(&["pins", "lock", "other"]).expect_status(0);
    assert_contains_all(&env.read_file("toolgate.lock"), &[r#""bank""#, r#""other""#]);
}

#[test]
fn rejects_missing_newer_or_tampered_lockfile() {
    let env = create_locked_environment();
    let text = env.read_file("toolgate.lock");
    for (contents, message) in [
        (text.replace('é', "e"), "tool `pay` does not match its hash"),
        (text.replace("\"version\": 1", "\"version\": 2"), "upgrade Toolgate"),
        (format!("<<<<<<< ours\n{text}"), "bad lockfile"),
    ] {
        env.write_file("toolgate.lock", contents);
        assert_contains_all(
            &env.run_command(&["scan", "bank.json"]).expect_status(2).stderr,
            &[message],
        );
    }
    std::fs::remove_file(env.resolve_path("toolgate.lock")).unwrap();
    assert_contains_all(
        &env.run_command(&["scan", "bank.json"]).expect_status(2).stderr,
        &["pins lock"],
    );
}
