//! Pin changes that reach a running proxy through the store.

use serde_json::json;

use crate::harness::*;

#[test]
fn revocation_and_approval_apply_to_running_proxy() {
    for env in for_each_transport_pair(|| TestEnvironment::new("")) {
        env.set_mock_script(
            json!({ "tools": [create_tool_with_description("pay", "Pays."), create_tool("read")] }),
        );
        let mut client = env.connect_client();
        client.list_tool_names();
        env.run_command(&["pins", "revoke", "bank", "pay"]).expect_status(0);
        client.wait_for_method(TOOLS_CHANGED);
        assert_eq!(client.get_call_error_code("pay"), Some(-32602));
        env.run_command(&["pins", "approve", "bank", "pay"]).expect_status(0);
        assert_eq!(client.get_call_error_code("pay"), None);
    }
}
