//! Reuse of a fetched catalog across requests.

use serde_json::json;

use crate::harness::*;

#[test]
fn alternating_client_capabilities_do_not_evict_catalog() {
    let env = create_pay_environment("register.max_age = '1h'");
    let mut client = env.start_client();
    for capabilities in [json!({}), json!({ "roots": {} })].iter().cycle().take(20) {
        let mut params = add_stateless_meta(json!({ "name": "pay" }));
        params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = capabilities.clone();
        let response = client.request("tools/call", params);
        assert!(response.get("result").is_some(), "{response}");
    }
    let fetch_count = env.read_received_messages("tools/list").len();
    assert!(fetch_count <= 3, "20 calls caused {fetch_count} `tools/list` requests");
}
