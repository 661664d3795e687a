//! Server-message hooks apply to a server's notifications and completion values.

use serde_json::json;

use crate::harness::*;

const REDACT_PLUGIN: &str = "[[plugin]]\nsource = 'builtin:redact'\ngrants = ['modify']";

#[test]
fn redact_covers_log_notifications() {
    let token = format!("ghp_{}", "a1B2".repeat(9));
    let create_log = |data: &str| {
        let params = json!({ "level": "info", "data": data });
        json!({ "jsonrpc": "2.0", "method": "notifications/message", "params": params })
    };
    for env in for_each_transport_pair(|| create_pay_environment(REDACT_PLUGIN)) {
        let mut client = env.connect_client();
        let benign = create_log("lookup finished");
        client.emit_mock_lines(&[&create_log(&format!("using {token}")), &benign]);

        let redacted = client.wait_for_method("notifications/message").to_string();
        assert!(redacted.contains("REDACTED") && !redacted.contains(&token), "{redacted}");
        assert_eq!(client.wait_for_method("notifications/message"), benign);
    }
}

#[test]
fn redact_covers_completion_values() {
    let env = TestEnvironment::new(REDACT_PLUGIN);
    env.set_mock_script(json!({ "prompts": [{ "name": "greet" }] }));
    let mut client = env.connect_client();
    let token = format!("ghp_{}", "a1B2".repeat(9));
    let result = json!({ "completion": { "values": [token] } });
    let params = json!({
        "ref": { "type": "ref/prompt", "name": "greet" },
        "_meta": { "mock": { "result": result } },
    });
    let response = client.request("completion/complete", params);
    assert_eq!(response["result"]["completion"]["values"], json!(["[REDACTED]"]), "{response}");
}
