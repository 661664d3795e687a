//! Fixtures in which the tool `pay` needs approval.

use serde_json::{Value, json};

use toolgate_tests::create_tool;

use super::client::Client;
use super::environment::TestEnvironment;

pub const TAGGER_MANIFEST: &str = "[[plugin]]\nsource = 'probe.wasm'\ngrants = ['identity']\n\
                      settings.register = [{ when = 'pay', tag = 'risk:high' }]\n";

pub const APPROVAL_POLICY: &str = r#"permit (principal, action, resource);
forbid (principal, action, resource)
when { resource.tags.contains("risk:high") } unless { context.approved };"#;

pub fn create_approval_environment(manifest: &str) -> TestEnvironment {
    let env =
        TestEnvironment::with_policy(&format!("{TAGGER_MANIFEST}{manifest}"), APPROVAL_POLICY);
    env.set_mock_script(json!({ "tools": [create_tool("pay")] }));
    env
}

pub fn connect_with_elicitation(env: &TestEnvironment) -> Client {
    let mut client = env.start_client();
    client.initialize(json!({ "elicitation": {} }));
    client
}

/// Returns the result of an approval form in which the user chose `decision`.
pub fn accept_with(decision: &str) -> Value {
    json!({ "action": "accept", "content": { "decision": decision } })
}

pub fn get_approval_id(response: &Value) -> &str {
    assert_eq!(response["error"]["code"], 403, "{response}");
    response["error"]["data"]["approval_id"].as_str().unwrap()
}
