//! `applies_to` selects a hook for every capability that a call reaches.

use serde_json::{Value, json};

use crate::harness::*;

const REDACT_PLUGIN: &str = "[[plugin]]\nsource = 'builtin:redact'\ngrants = ['modify']";
const REDACTED: &str = "[REDACTED]";

/// Returns a string in the format of a GitHub token, which `redact` replaces.
fn create_fake_token() -> String {
    format!("ghp_{}", "a1B2".repeat(9))
}

/// Reads `uri` from a server that returns a token.
fn read_token_resource(client: &mut Client, uri: &str) -> Value {
    let result = json!({ "contents": [{ "uri": uri, "text": create_fake_token() }] });
    client
        .request("resources/read", json!({ "uri": uri, "_meta": { "mock": { "result": result } } }))
}

/// Calls the tool `name` on a server that returns a token.
fn call_token_tool(client: &mut Client, name: &str, arguments: Value) -> Value {
    let result = json!({ "content": [{ "type": "text", "text": create_fake_token() }] });
    let meta = json!({ "mock": { "result": result } });
    client.request("tools/call", json!({ "name": name, "arguments": arguments, "_meta": meta }))
}

fn assert_equivalent_uri_is_redacted(manifest: &str) {
    for env in for_each_transport_pair(|| TestEnvironment::new(manifest)) {
        env.set_mock_script(
            json!({ "resources": [{ "uri": "file:///vault/key", "name": "key" }] }),
        );
        let mut client = env.connect_client();

        let direct = read_token_resource(&mut client, "file:///vault/key");
        assert_eq!(direct["result"]["contents"][0]["text"], REDACTED, "{direct}");

        let equivalent = read_token_resource(&mut client, "file:///open/../vault/key");
        assert_eq!(equivalent["result"]["contents"][0]["text"], REDACTED, "{equivalent}");
    }
}

#[test]
fn hook_selected_by_resource_applies_to_equivalent_uri() {
    assert_equivalent_uri_is_redacted(&format!(
        "{REDACT_PLUGIN}\napplies_to.resource = 'file:///vault/*'"
    ));
}

#[test]
fn hook_selected_by_tag_applies_to_equivalent_uri() {
    let route = "[[route]]\nresource = 'file:///vault/*'\non_register.tags = ['secret']";
    assert_equivalent_uri_is_redacted(&format!(
        "{route}\n{REDACT_PLUGIN}\napplies_to.tag = 'secret'"
    ));
}

#[test]
fn hook_applies_to_tool_called_through_meta_tool() {
    let manifest = format!(
        "{REDACT_PLUGIN}\napplies_to.tool = 'get_key'\n\
         [policy]\nfiles = ['policy.cedar']\npass_through = ['call_tool']"
    );
    for env in for_each_transport_pair(|| TestEnvironment::new(&manifest)) {
        env.write_file("policy.cedar", PERMIT_ALL);
        let tools = ["get_key", "get_parcel", "call_tool"].map(create_tool);
        let mut client = env.set_mock_script(json!({ "tools": tools })).connect_client();
        let nest_call = |name| json!({ "tool_name": name, "parameters": {} });

        let direct = call_token_tool(&mut client, "get_key", json!({}));
        assert_eq!(direct["result"]["content"][0]["text"], REDACTED, "{direct}");
        let unselected = call_token_tool(&mut client, "call_tool", nest_call("get_parcel"));
        assert_eq!(unselected["result"]["content"][0]["text"], create_fake_token(), "{unselected}");

        let nested = call_token_tool(&mut client, "call_tool", nest_call("get_key"));
        assert_eq!(nested["result"]["content"][0]["text"], REDACTED, "{nested}");
    }
}
