//! Approval through elicitation, in both protocol modes.

use serde_json::{Value, json};

use crate::harness::approval::*;
use crate::harness::*;

#[test]
fn call_is_forwarded_only_if_elicitation_is_accepted() {
    for env in for_each_transport_pair(|| create_approval_environment("")) {
        let mut client = connect_with_elicitation(&env);
        for (result, code) in [
            (json!({ "action": "decline" }), json!(403)),
            (json!({ "action": "cancel" }), json!(403)),
            (json!({ "action": "accept", "content": {} }), json!(403)),
            (accept_with("deny"), json!(403)),
            (accept_with("allow_once"), Value::Null),
        ] {
            assert!(env.read_received_messages("tools/call").is_empty());
            let id = client.send_request(
                "tools/call",
                json!({ "name": "pay", "arguments": { "to": "a\nb" } }),
            );
            let elicitation = client.wait_for_method("elicitation/create");
            assert_contains_all(
                elicitation["params"]["message"].as_str().unwrap(),
                &["`pay`", r#"/to: "a\nb""#],
            );
            client.send(json!({ "jsonrpc": "2.0", "id": elicitation["id"], "result": result }));
            assert_eq!(client.wait_for_response(&id)["error"]["code"], code);
        }
        assert_eq!(env.read_received_messages("tools/call").len(), 1);
        assert_eq!(
            env.run_command(&["approvals", "list", "--format", "json"]).parse_json()["approvals"],
            json!([])
        );
    }
}

#[test]
fn stateless_client_approves_by_retrying_with_input_responses() {
    for env in for_each_transport_pair(|| create_approval_environment("")) {
        let mut client = env.start_client();
        let first = json!({ "name": "pay", "requestState": "upstream-state", "_meta": {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": { "elicitation": { "form": {} } },
    } });
        let input_required = client.request("tools/call", first.clone())["result"].take();
        let (key, elicitation) =
            input_required["inputRequests"].as_object().unwrap().iter().next().unwrap();
        assert_eq!(elicitation["method"], "elicitation/create");

        let mut retry = first.clone();
        retry["requestState"] = input_required["requestState"].clone();
        retry["inputResponses"] = json!({ key: accept_with("allow_once") });
        let mut altered_retry = retry.clone();
        altered_retry["arguments"] = json!({ "amount": 900 });
        assert_eq!(
            client.request("tools/call", altered_retry)["result"]["resultType"],
            "input_required"
        );
        assert_eq!(client.request("tools/call", retry.clone())["result"]["echo"], first);
        assert_eq!(client.request("tools/call", retry)["result"]["resultType"], "input_required");
    }
}
