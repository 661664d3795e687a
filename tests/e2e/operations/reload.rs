//! Reloading the manifest, plugins and policies without a restart.

use std::io::Write;

use serde_json::json;
use toolgate_tests::get_wasm_directory;

use super::run_under_load;
use crate::harness::*;

const PERMIT_READ: &str = r#"permit (principal, action, resource == Tool::"read");"#;

fn create_environment(manifest: &str) -> TestEnvironment {
    let env = TestEnvironment::with_policy(manifest, PERMIT_ALL);
    env.set_mock_script(json!({ "tools": [create_tool("pay"), create_tool("read")] }));
    env
}

fn edit_manifest(env: &TestEnvironment, from: &str, to: &str) {
    env.write_file("toolgate.toml", env.read_file("toolgate.toml").replace(from, to));
}

fn wait_for_log(env: &TestEnvironment, part: &str) {
    wait_until(|| env.read_file("stderr.txt").contains(part));
}

#[test]
fn valid_change_is_applied_and_invalid_change_keeps_previous_config() {
    for env in for_each_transport_pair(|| create_environment("")) {
        let mut client = env.connect_client();
        assert_eq!(client.list_tool_names(), ["pay", "read"]);
        env.write_file("policy.cedar", PERMIT_READ);
        client.wait_for_method(TOOLS_CHANGED);
        assert_eq!(client.get_call_error_code("pay"), Some(-32602));

        let valid_manifest = env.read_file("toolgate.toml");
        for (file, text, expected_error) in [
            ("policy.cedar", "permit (", "policy.cedar:1"),
            ("policy.cedar", "", "policy.cedar` is now empty"),
            ("toolgate.toml", "[[server]]\nname = 'a'\ncommand = 'a s3cret'", "invalid type"),
            ("toolgate.toml", "", "the manifest is now empty"),
            ("toolgate.toml", "\nmod = 's3cret'", "toolgate.toml:2"),
        ] {
            env.write_file(file, text);
            wait_for_log(&env, expected_error);
            assert_eq!(client.list_tool_names(), ["read"]);
        }
        assert!(!env.read_file("stderr.txt").contains("s3cret"));
        env.write_file("policy.cedar", PERMIT_ALL);
        env.write_file("toolgate.toml", valid_manifest);
        client.wait_for_method(TOOLS_CHANGED);
        assert_eq!(client.get_call_error_code("pay"), None);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn partially_written_policy_is_not_loaded() {
    let forbid_pay = r#"forbid (principal, action, resource == Tool::"pay");"#;
    let env = create_environment("");
    env.write_file("policy.cedar", format!("{PERMIT_ALL}{forbid_pay}"));
    let mut client = env.connect_client();
    let mut writer = std::fs::File::create(env.resolve_path("policy.cedar")).unwrap();
    writer.write_all(PERMIT_ALL.as_bytes()).unwrap();
    wait_for_log(&env, "policy.cedar` is still open for writing");
    assert_eq!(client.get_call_error_code("pay"), Some(-32602));

    writer.write_all(forbid_pay.replace("pay", "read").as_bytes()).unwrap();
    drop(writer);
    wait_for_log(&env, "reloaded");
    assert_eq!(client.list_tool_names(), ["pay"]);
}

#[test]
fn replaced_plugin_file_is_reloaded() {
    let env = create_environment("[[plugin]]\nsource = 'custom.wasm'");
    env.write_file("custom.wasm", std::fs::read(get_wasm_directory().join("probe.wasm")).unwrap());
    let mut client = env.connect_client();
    assert!(client.call_tool("pay", json!({ "amount": 1e9 })).get("result").is_some());
    env.write_file(
        "custom.wasm",
        std::fs::read(get_wasm_directory().join("amount-cap.wasm")).unwrap(),
    );
    wait_for_log(&env, "reloaded");
    assert_eq!(client.call_tool("pay", json!({ "amount": 1e9 }))["error"]["code"], 403);
}

#[test]
fn in_flight_call_finishes_under_previous_config() {
    let env = create_environment(&format!(
        "reload.watch = false\n{}",
        format_probe_manifest("enabled = true")
    ));
    let server = env.start_serve("max_sessions = 7");
    let mut client = Client::connect_http(&server.http_client);
    let ping = json!({ "jsonrpc": "2.0", "id": "open", "method": "ping" }).to_string();
    let id = client.send_request(
        "tools/call",
        json!({ "name": "pay", "_meta": { "mock": { "silent": true, "emit": [ping] } } }),
    );
    client.wait_for_method("ping");

    edit_manifest(&env, "enabled = true", "enabled = false");
    env.write_file("policy.cedar", PERMIT_READ);
    assert_eq!(client.list_tool_names(), ["pay", "read"]);
    server.reload();
    assert_eq!(client.get_call_error_code("pay"), Some(-32602));
    let late_response =
        json!({ "jsonrpc": "2.0", "id": id, "result": { "late": "DENY" } }).to_string();
    client.send_request(
        "ping",
        json!({ "_meta": { "mock": { "progress": true, "emit": [late_response] } } }),
    );
    assert_contains_all(&client.wait_for_response(&id).to_string(), &["denied by probe/bad"]);

    let slow_call = json!({ "name": "read", "_meta": { "mock": { "delayMs": 2500 } } });
    let id = client.send_request("tools/call", slow_call);
    wait_until(|| env.read_received_messages("tools/call").len() == 2);
    edit_manifest(&env, "name = 'bank'", "name = 'vault'");
    server.reload();
    assert_eq!(server.http_client.post("{}").status, 404);
    assert_eq!(
        Client::connect_http(&server.http_client.with_path("/mcp/vault")).list_tool_names(),
        ["read"]
    );
    assert!(client.wait_for_response(&id).get("result").is_some());
}

#[test]
fn repeated_reloads_under_load_fail_no_request_and_leak_no_memory() {
    let env = create_environment("reload.watch = false");
    let server = env.start_serve("");

    let send_requests = |client: &mut Client| {
        assert_eq!(client.get_call_error_code("read"), None);
        assert!(client.list_tool_names().contains(&"read".into()));
    };
    let mut rss_samples = Vec::new();
    run_under_load(&[&server.http_client; 2], send_requests, || {
        for policy in [PERMIT_READ, PERMIT_ALL].repeat(50) {
            env.write_file("policy.cedar", policy);
            server.reload();
            rss_samples.push(read_resident_bytes(&server.process));
        }
    });
    assert_eq!(server.read_metric(&["reloads_total", "ok"]), 100.0);
    let [early_rss, late_rss] =
        [&rss_samples[20..40], &rss_samples[80..]].map(|samples| *samples.iter().min().unwrap());
    eprintln!("{early_rss} bytes resident after 20 reloads, and {late_rss} after 100");
    assert!(late_rss.saturating_sub(early_rss) < 4 * MIB, "{rss_samples:?}");
}
