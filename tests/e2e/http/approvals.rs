//! Validation of an HTTP request precedes the consumption of its grant.

use serde_json::json;

use crate::harness::approval::get_approval_id;
use crate::harness::*;

const HEADER_MISMATCH: i64 = -32020;

#[test]
fn header_mismatch_does_not_consume_grant() {
    let env = create_region_environment("").with_transports(Transport::Http, Transport::Http);
    env.write_file(
        "policy.cedar",
        "permit (principal, action, resource) when { context.approved };",
    );
    let server = env.start_serve("");
    let params = add_stateless_meta(json!({ "name": "pay", "arguments": { "region": "eu" } }));
    let request = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    let http_client = add_mcp_headers(&server.http_client, &request);
    let call_with_header =
        |region| http_client.with_header("Mcp-Param-Region", region).post(&request).parse_json();
    let grant_call = || {
        let denial = call_with_header("eu");
        env.run_command(&["approvals", "grant", get_approval_id(&denial)]).expect_status(0);
    };

    grant_call();
    let granted = call_with_header("eu");
    assert!(granted.get("result").is_some(), "{granted}");

    grant_call();
    assert_eq!(call_with_header("us")["error"]["code"], HEADER_MISMATCH);
    let corrected = call_with_header("eu");
    assert!(corrected.get("result").is_some(), "{corrected}");
}
