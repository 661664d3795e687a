//! The stateless protocol mode, which has no `initialize` handshake.

use serde_json::json;

use crate::harness::*;

const SUBSCRIPTION_ID_KEY: &str = "io.modelcontextprotocol/subscriptionId";

#[test]
fn list_is_private_and_every_call_round_is_authorized() {
    for env in for_each_transport_pair(|| create_region_environment("")) {
        let mut client = env.start_client();
        let list = client.request("tools/list", add_stateless_meta(json!({})))["result"].take();
        assert_eq!((&list["cacheScope"], &list["ttlMs"]), (&json!("private"), &json!(30_000)));

        let retry = json!({ "name": "pay", "requestState": "s", "arguments": { "abroad": true } });
        assert_eq!(client.request("tools/call", add_stateless_meta(retry))["error"]["code"], 403);
        assert!(env.read_received_messages("tools/call").is_empty());

        let unknown_result_type =
            json!({ "name": "pay", "_meta": { "mock": { "result": { "resultType": "later" } } } });
        assert_contains_all(
            &client.request("tools/call", add_stateless_meta(unknown_result_type))["error"]
                .to_string(),
            &["resultType"],
        );
    }
}

#[test]
fn subscription_is_notified_of_revocation() {
    for env in for_each_transport_pair(|| create_region_environment("")) {
        let mut client = env.start_client();
        client.request("tools/list", add_stateless_meta(json!({})));
        let requested = json!({ "toolsListChanged": true, "taskIds": ["foreign-task"] });
        let id = client.send_request(
            "subscriptions/listen",
            add_stateless_meta(json!({ "notifications": requested })),
        );
        let acknowledged =
            client.wait_for_method("notifications/subscriptions/acknowledged")["params"].take();
        assert_eq!(
            acknowledged,
            json!({ "_meta": { SUBSCRIPTION_ID_KEY: id }, "notifications": { "toolsListChanged": true } })
        );
        assert!(!env.read_file("received.jsonl").contains("foreign-task"));

        env.run_command(&["pins", "revoke", "bank"]).expect_status(0);
        assert_eq!(
            client.wait_for_method("notifications/tools/list_changed")["params"]["_meta"]
                [SUBSCRIPTION_ID_KEY],
            id
        );
        client.send(json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": id } }));
    }
}
