//! Tickets, which match a response to its authorized request.

use serde_json::json;
use toolgate_tests::extmcp::CheckInput;

use super::{BANK, list_tools};
use crate::harness::*;

#[test]
fn after_hook_requires_valid_single_use_ticket() {
    let env = TestEnvironment::new(&format_probe_manifest(""));
    let mut extmcp = ExtMcpHarness::start(&env);
    list_tools(&mut extmcp, BANK, json!([create_tool("pay")]));
    let mut send_check = |rpc, method, ticket: Option<&str>| {
        let metadata = json!({ "claims": { "sub": "teller" }, "ticket": ticket });
        extmcp.send_check(rpc, &CheckInput::new(BANK, method, &metadata, json!({ "name": "pay" })))
    };
    let allowed = send_check("CheckRequest", "tools/call", None);
    for (ticket, is_allowed) in
        [(None, false), (Some("1"), false), (allowed.ticket(), true), (allowed.ticket(), false)]
    {
        assert_eq!(send_check("CheckResponse", "tools/call", ticket).pass.is_some(), is_allowed);
    }
    assert!(send_check("CheckResponse", "tasks/get", None).error.is_some());
}
