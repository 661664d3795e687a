//! Each limit, tested at its value, at its value plus one, and far above its value. Memory use must
//! not grow with rejected input.

use serde_json::{Value, json};

use crate::harness::*;

const MAX_MEMORY_GROWTH: usize = 32 * MIB;

/// Asserts that `limit` is the largest accepted size, and that `oversize` is rejected within
/// `MAX_MEMORY_GROWTH`. `is_accepted` sends an input of the given size.
#[track_caller]
fn assert_limit(
    env: &TestEnvironment,
    limit: usize,
    oversize: usize,
    is_accepted: impl Fn(&mut Client, usize) -> bool,
) {
    let mut client = env.connect_client();
    assert!(is_accepted(&mut client, limit), "size {limit} is rejected");
    assert!(!is_accepted(&mut client, limit + 1), "size {limit} + 1 is accepted");
    let initial_peak = read_peak_resident_bytes(client.process());
    assert!(!is_accepted(&mut client, oversize));
    assert!(
        read_peak_resident_bytes(client.process()).saturating_sub(initial_peak) < MAX_MEMORY_GROWTH
    );
    assert!(is_accepted(&mut client, limit), "size {limit} is rejected after oversized input");
}

/// Returns `text` with its `_` replaced by padding, to a total of `length` bytes.
fn pad_to_length(text: &str, length: usize) -> String {
    text.replace('_', &"x".repeat(length + 1 - text.len()))
}

fn create_environment(limit: &str) -> TestEnvironment {
    let policy = "permit (principal, action, resource);
        forbid (principal, action, resource == Tool::\"wire\") unless { context.approved };";
    let env = TestEnvironment::with_policy(
        &format!("pins.new = 'trust'\nlimits.{limit}\n{NO_DEFAULT_PLUGINS}"),
        policy,
    );
    env.set_mock_script(json!({ "tools": [create_tool("pay"), create_tool("wire")] }));
    env
}

fn call_with_raw_arguments(client: &mut Client, name: &str, arguments: &str) -> Value {
    let params = format!(r#"{{"name":"{name}","arguments":{arguments}}}"#);
    client.send(format!(r#"{{"jsonrpc":"2.0","id":0,"method":"tools/call","params":{params}}}"#));
    client.wait_for_response(&json!(0))
}

fn is_listed_first(env: &TestEnvironment, client: &mut Client, script: Value, name: &str) -> bool {
    env.set_mock_script(script);
    client.request("tools/list", json!({}))["result"]["tools"][0]["name"] == name
}

#[test]
fn enforces_message_size_limit() {
    assert_limit(
        &create_environment("message = 100000"),
        100_000,
        4 * MAX_MEMORY_GROWTH,
        |client, size| {
            client
                .send(pad_to_length(r#"{"jsonrpc":"2.0","id":0,"method":"ping","pad":"_"}"#, size));
            client.wait_for_response(&json!(0)).get("result").is_some()
        },
    );
}

#[test]
fn enforces_depth_limit() {
    assert_limit(&create_environment("depth = 100"), 100, 1_000_000, |client, depth| {
        let arguments = format!(r#"{{"a":{}{}}}"#, "[".repeat(depth - 1), "]".repeat(depth - 1));
        call_with_raw_arguments(client, "pay", &arguments).get("result").is_some()
    });
}

#[test]
fn enforces_approval_size_limit() {
    assert_limit(&create_environment("approval = 10000"), 10_000, 1_000_000, |client, size| {
        call_with_raw_arguments(client, "wire", &pad_to_length(r#"{"a":"_"}"#, size))
            .to_string()
            .contains("approval_id")
    });
}

#[test]
fn enforces_definition_size_limit() {
    let env = create_environment("definition = 10000");
    assert_limit(&env, 10_000, 1_000_000, |client, size| {
        let tool: Value =
            pad_to_length(&create_tool_with_description("big", "_").to_string(), size)
                .parse()
                .unwrap();
        is_listed_first(&env, client, json!({ "tools": [tool] }), "big")
    });
}

#[test]
fn enforces_entry_count_limit() {
    let env = create_environment("entries = 100");
    assert_limit(&env, 100, 20_000, |client, count| {
        let definitions = Vec::from_iter((0..count).map(|index| create_tool(&format!("t{index}"))));
        is_listed_first(&env, client, json!({ "tools": definitions }), "t0")
    });
}

#[test]
fn enforces_page_count_limit() {
    let env = create_environment("pages = 10");
    assert_limit(&env, 10, 2_000, |client, count| {
        let definitions = Vec::from_iter((0..count).map(|index| create_tool(&format!("t{index}"))));
        is_listed_first(&env, client, json!({ "tools": definitions, "pageSize": 1 }), "t0")
    });
}
