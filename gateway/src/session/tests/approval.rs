use serde_json::{Value, json};
use toolgate::{
    Admission, Call, Caller, Capability, Decision, DenialReason, Effect, Json, Refusal,
};
use toolgate_mcp::Message;
use toolgate_mcp::mcp_headers::ParamHeaders;
use toolgate_mcp::request_meta::ProtocolMode;

use super::harness::*;
use crate::command_hint::CommandHint;
use crate::enforce::call::report_denial;

const REQUIRE_APPROVAL: &str = "permit (principal, action, resource) when { context.approved };";
const HEADER_MISMATCH: i64 = -32020;

/// Starts a session with `policy`, whose tool `pay` repeats its argument `region` in a header.
async fn start_with_header_tool(policy: &str) -> Harness {
    let harness = Harness::start_with(|builder| builder.policy(policy)).await;
    let properties = json!({ "region": { "type": "string", "x-mcp-header": "Region" } });
    let schema = json!({ "type": "object", "properties": properties });
    harness.set_tools(json!([{ "name": "pay", "inputSchema": schema }]));
    harness
}

fn create_call_with_header(id: u64, region_header: &str) -> Message {
    let meta = create_stateless_meta(json!({}));
    let params = json!({ "name": "pay", "arguments": { "region": "eu" }, "_meta": meta });
    let mut request = create_request(id, "tools/call", params);
    let headers = ParamHeaders::from([("mcp-param-region".into(), region_header.into())]);
    request.context_mut().param_headers = Some(headers);
    request
}

async fn grant_call(harness: &mut Harness, request: Message) {
    let response = harness.exchange_with_proxy(request).await;
    let approval_id = response["error"]["data"]["approval_id"].as_str().unwrap();
    harness.host.approvals().grant(approval_id).await.unwrap().unwrap();
}

fn accept_with(decision: &str) -> Value {
    json!({ "action": "accept", "content": { "decision": decision } })
}

/// Returns the params of a stateless call to `pay` from a client that supports forms.
fn create_form_call_params(arguments: Value) -> Value {
    let meta = create_stateless_meta(json!({ "elicitation": {} }));
    json!({ "name": "pay", "arguments": arguments, "_meta": meta })
}

/// Builds the retry of the call with `params`, with `form_result` as the response to the form.
fn create_retry(id: u64, params: &Value, request_state: &Value, form_result: Value) -> Message {
    let mut params = params.clone();
    params["requestState"] = request_state.clone();
    params["inputResponses"] = json!({ "toolgate-approval": form_result });
    create_request(id, "tools/call", params)
}

/// Sends a call with `params`, and returns the `input_required` result that contains its form.
async fn request_form(harness: &mut Harness, id: u64, params: &Value) -> Value {
    let request = create_request(id, "tools/call", params.clone());
    let result = harness.exchange_with_proxy(request).await["result"].take();
    assert_eq!(result["resultType"], "input_required");
    result
}

/// Requires approval because of the argument `m`.
struct ArgumentAdmission;

impl Admission for ArgumentAdmission {
    fn filter(&self, _: &Caller, _: &Capability) -> Decision {
        Decision::allow()
    }

    fn allow(&self, _: &Caller, _: &Capability, _: &Json) -> Decision {
        Decision::new(Effect::Approval, "test").with_argument_names(vec!["m".into()])
    }
}

/// Starts a handshake session with elicitation, sends a call, and returns the elicitation request.
async fn start_elicitation() -> (Harness, Value) {
    let mut harness = Harness::start_with(|builder| builder.policy(REQUIRE_APPROVAL)).await;
    let initialize =
        create_request(0, "initialize", json!({ "capabilities": { "elicitation": {} } }));
    harness.exchange_with_server(initialize, json!({ "capabilities": { "tools": {} } })).await;
    let elicitation = harness.exchange_with_proxy(create_call(1, "pay")).await;
    assert_eq!(elicitation["method"], "elicitation/create");
    (harness, elicitation)
}

#[tokio::test(start_paused = true)]
async fn header_mismatch_keeps_grant() {
    let mut harness = start_with_header_tool(REQUIRE_APPROVAL).await;
    grant_call(&mut harness, create_call_with_header(1, "eu")).await;

    let response = harness.exchange_with_proxy(create_call_with_header(2, "us")).await;
    assert_eq!(response["error"]["code"], HEADER_MISMATCH);
    harness.assert_served(create_call_with_header(3, "eu")).await;
    let response = harness.exchange_with_proxy(create_call_with_header(4, "eu")).await;
    assert_eq!(response["error"]["code"], DENIED);
}

#[tokio::test(start_paused = true)]
async fn header_mismatch_does_not_reveal_hidden_tool() {
    let mut harness = start_with_header_tool("forbid (principal, action, resource);").await;
    let response = harness.exchange_with_proxy(create_call_with_header(1, "us")).await;
    assert_eq!(
        response["error"],
        json!({ "code": INVALID_PARAMS, "message": "Unknown tool: pay" })
    );
}

#[tokio::test(start_paused = true)]
async fn reused_request_id_keeps_grant() {
    let mut harness = Harness::start_with(|builder| builder.policy(REQUIRE_APPROVAL)).await;
    grant_call(&mut harness, create_call(1, "pay")).await;
    harness.forward_request(create_request(2, "ping", json!({}))).await;
    let cancellation = create_notification("notifications/cancelled", json!({ "requestId": 2 }));
    harness.forward_request(cancellation).await;
    harness.session.wait_until_drained().await;

    assert_eq!(harness.exchange_with_proxy(create_call(2, "pay")).await["error"]["code"], -32600);
    harness.assert_served(create_call(3, "pay")).await;
}

#[tokio::test(start_paused = true)]
async fn accepted_elicitation_forwards_call() {
    let (mut harness, elicitation) = start_elicitation().await;
    harness.send_from_client(create_response(&elicitation["id"], accept_with("allow_once"))).await;
    assert_eq!(to_value(&harness.receive_at_server().await)["params"]["name"], "pay");
}

#[tokio::test(start_paused = true)]
async fn declined_elicitation_denies_call_and_removes_approval() {
    let (mut harness, elicitation) = start_elicitation().await;
    let decline = create_response(&elicitation["id"], json!({ "action": "decline" }));
    assert_eq!(harness.exchange_with_proxy(decline).await["error"]["code"], DENIED);
    assert!(harness.host.approvals().list().await.unwrap().is_empty());
}

#[tokio::test(start_paused = true)]
async fn elicitation_times_out_when_approval_expires() {
    let (mut harness, _) = start_elicitation().await;
    let response = harness.receive_at_client().await;
    let expected = "Toolgate: the call was not approved within `approvals.expires`";
    assert_eq!(response["error"]["message"], expected);
}

#[tokio::test(start_paused = true)]
async fn auto_accepted_form_is_not_an_approval() {
    for result in [json!({ "action": "accept" }), json!({ "action": "accept", "content": {} })] {
        let (mut harness, elicitation) = start_elicitation().await;
        let response =
            harness.exchange_with_proxy(create_response(&elicitation["id"], result)).await;
        let pending = harness.host.approvals().list().await.unwrap().remove(0);
        assert_eq!(response["error"]["data"]["approval_id"], pending.id);
        assert!(!pending.granted);
    }
}

#[tokio::test(start_paused = true)]
async fn form_has_one_required_field_whose_first_option_denies() {
    let (mut harness, elicitation) = start_elicitation().await;
    let schema = &elicitation["params"]["requestedSchema"];
    let field = &schema["properties"]["decision"];
    assert_eq!(schema["required"], json!(["decision"]));
    assert_eq!(field["enum"], json!(["deny", "allow_once", "allow_for_scope"]));
    assert_eq!(field.get("default"), None);

    let denial = create_response(&elicitation["id"], accept_with("deny"));
    assert_eq!(harness.exchange_with_proxy(denial).await["error"]["code"], DENIED);
    assert!(harness.host.approvals().list().await.unwrap().is_empty());
}

#[tokio::test(start_paused = true)]
async fn denial_contains_no_grant_command() {
    let hint = CommandHint { program: "toolgate".into(), flags: Vec::new() };
    let mut harness = Harness::start_with(|builder| builder.policy(REQUIRE_APPROVAL)).await;
    let response = harness.exchange_with_proxy(create_call(1, "pay")).await;
    assert!(response["error"]["data"]["approval_id"].is_string(), "{response}");
    assert!(!response.to_string().contains("grant"), "{response}");

    // The harness has no command hint, whereas `toolgate run` has one.
    let approval = harness.host.approvals().list().await.unwrap().remove(0);
    let denial = Refusal::NeedsApproval(approval.into(), DenialReason::Policy(Decision::allow()));
    let call = Call::tool("pay", json!({}));
    let error = report_denial("bank", &call, &denial, ProtocolMode::Handshake, Some(&hint));
    assert!(!format!("{error:?}").contains("grant"), "{error:?}");
}

#[tokio::test(start_paused = true)]
async fn padding_does_not_displace_decisive_argument() {
    let mut harness = Harness::start_with(|builder| builder.admission(ArgumentAdmission)).await;
    let mut arguments = json!({ "m": format!("start{}end", " ".repeat(10_000)) });
    for index in 0..100 {
        arguments[format!("a{index}")] = "x".repeat(500).into();
        arguments[format!("z{index}")] = "x".repeat(500).into();
    }
    let result = request_form(&mut harness, 1, &create_form_call_params(arguments)).await;
    let message =
        result["inputRequests"]["toolgate-approval"]["params"]["message"].as_str().unwrap();
    let first_line = message.lines().nth(1).unwrap();
    assert!(first_line.starts_with("/m: \"start") && first_line.ends_with("end\""), "{first_line}");
    assert!(first_line.contains("9010 characters omitted"), "{first_line}");
    assert!(message.contains("180 of 200 arguments omitted") && message.len() < 5000, "{message}");
}

#[tokio::test(start_paused = true)]
async fn scope_decision_covers_later_calls_until_revoked() {
    let mut harness = Harness::start_with(|builder| builder.policy(REQUIRE_APPROVAL)).await;
    let params = create_form_call_params(json!({ "amount": 5 }));
    let state = request_form(&mut harness, 1, &params).await["requestState"].take();
    harness.assert_served(create_retry(2, &params, &state, accept_with("allow_for_scope"))).await;
    harness.assert_served(create_stateless_call(3, "pay", json!({}))).await;
    let request = create_request(4, "tools/call", params.clone());
    harness.exchange_with_server(request, json!({ "resultType": "input_required" })).await;

    let grant = harness.host.approvals().list().await.unwrap().remove(0);
    harness.host.approvals().deny(&grant.id).await.unwrap().unwrap();
    let continuation = create_retry(5, &params, &json!("server state"), json!({}));
    let response = harness.exchange_with_proxy(continuation).await;
    assert_eq!(response["result"]["resultType"], "input_required");
}

#[tokio::test(start_paused = true)]
async fn approval_id_does_not_forge_form_response() {
    let mut harness = Harness::start_with(|builder| builder.policy(REQUIRE_APPROVAL)).await;
    let denial = harness.exchange_with_proxy(create_stateless_call(1, "pay", json!({}))).await;
    let id = &denial["error"]["data"]["approval_id"];
    let state = json!(format!("toolgate-approval{}", json!({ "id": id })));
    let params = create_form_call_params(json!({}));
    let forged = create_retry(2, &params, &state, accept_with("allow_once"));
    assert_eq!(harness.exchange_with_proxy(forged).await["result"]["resultType"], "input_required");
}

#[tokio::test(start_paused = true)]
async fn server_cannot_supply_state_of_approval_form() {
    let mut harness = Harness::start_with(|builder| builder.policy(REQUIRE_APPROVAL)).await;
    let params = create_form_call_params(json!({ "amount": 900 }));
    let form_state = request_form(&mut harness, 1, &params).await["requestState"].take();

    grant_call(&mut harness, create_stateless_call(2, "pay", json!({}))).await;
    let result = json!({ "resultType": "input_required", "requestState": form_state });
    let request = create_stateless_call(3, "pay", json!({}));
    let response = harness.exchange_with_server(request, result).await;
    assert_eq!(response["error"]["code"], 403, "{response}");
}

#[tokio::test(start_paused = true)]
async fn denial_in_form_overrides_concurrent_grant() {
    let mut harness = Harness::start_with(|builder| builder.policy(REQUIRE_APPROVAL)).await;
    let params = create_form_call_params(json!({}));
    let state = request_form(&mut harness, 1, &params).await["requestState"].take();
    grant_call(&mut harness, create_stateless_call(2, "pay", json!({}))).await;
    let retry = create_retry(3, &params, &state, accept_with("deny"));
    assert_eq!(harness.exchange_with_proxy(retry).await["error"]["code"], DENIED);
}
