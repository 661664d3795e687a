use serde_json::{Value, json};
use toolgate::{
    Caller, Catalog, Host, Json, JsonObject, Kind, Listing, Manifest, SourceFile, State,
};
use toolgate_mcp::request_meta::ProtocolMode::{self, Handshake, Stateless};
use toolgate_mcp::{Method, RpcError};

use super::message_filter::MessageFilter;
use super::reference::Reference;
use super::result::ResultSource;
use super::{call, capabilities, initialize, list, result, server_message};

const POLICY: &str = r#"
    permit (principal, action, resource);
    forbid (principal, action, resource == Tool::"hidden");
    forbid (principal, action, resource) when { resource has uri && resource.uri like "*/hidden" };
"#;

/// Registers the tools `first`, `second` and `hidden`, of which [`POLICY`] forbids the last.
async fn create_catalog() -> Catalog {
    let builder = Host::builder().state(State::in_memory()).without_default_plugins();
    let host = builder.policy(POLICY).build().await.unwrap();
    let listing =
        Listing::new("bank").with(Kind::Tool, ["first", "second", "hidden"].map(create_tool));
    host.register(listing).await.unwrap()
}

fn create_tool(name: &str) -> Value {
    json!({ "name": name, "inputSchema": { "type": "object" } })
}

fn create_input_requests(tools: &[&str]) -> Value {
    let tools: Vec<_> = tools.iter().copied().map(create_tool).collect();
    json!({ "sample": { "method": "sampling/createMessage", "params": { "tools": tools } } })
}

fn to_object(value: Value) -> JsonObject {
    Json::from(value).members(&[]).unwrap()
}

fn to_value(json: impl Into<Json>) -> Value {
    json.into().to().unwrap()
}

async fn filter_call_result(
    result: impl Into<Json>,
    source: ResultSource<'_>,
    mode: ProtocolMode,
) -> Result<Json, RpcError> {
    let catalog = create_catalog().await;
    result::filter_call_result(&catalog, &Caller::named("teller"), result.into(), source, mode)
        .await
}

#[test]
fn initialize_result_omits_instructions_that_cannot_be_scanned() {
    let result = to_object(json!({ "instructions": "Be brief.", "serverInfo": {} }));
    let filtered =
        initialize::filter_result(result, Err(RpcError::internal("the store is corrupt")));
    assert_eq!(to_value(filtered), json!({ "serverInfo": {} }));
}

#[test]
fn declares_list_changed_only_for_declared_lists() {
    let mut result = to_object(json!({ "capabilities": { "tools": {}, "logging": {} } }));
    initialize::declare_list_changed(&mut result);
    let expected = json!({ "tools": { "listChanged": true }, "logging": {} });
    assert_eq!(to_value(result)["capabilities"], expected);
}

#[test]
fn list_result_is_private_if_it_has_or_needs_cache_scope() {
    for (result, mode, expected) in [
        (json!({ "cacheScope": "public" }), Handshake, json!("private")),
        (json!({}), Stateless, json!("private")),
        (json!({}), Handshake, Value::Null),
    ] {
        let result = list::build_result(to_object(result), Kind::Tool, Json::array([]), mode);
        assert_eq!(to_value(result)["cacheScope"], expected);
    }
}

#[tokio::test]
async fn page_keeps_only_its_own_visible_definitions() {
    let page = ["second", "hidden"].map(|name| Json::from(create_tool(name)));
    let visible =
        list::filter_page(&create_catalog().await, &Caller::named("teller"), Kind::Tool, &page);
    assert_eq!(visible.unwrap(), page[..1]);
}

#[test]
fn traceparent_in_meta_overrides_header() {
    let format_traceparent = |digit: &str| format!("00-{}-00f067aa0ba902b7-01", digit.repeat(32));
    let params = json!({ "name": "first", "_meta": { "traceparent": format_traceparent("a") } });
    let call = call::parse_call(Kind::Tool, &to_object(params), Some(&format_traceparent("b")));
    assert_eq!(call.unwrap().trace_id(), Some("a".repeat(32).as_str()));
}

#[test]
fn rejects_call_without_string_name() {
    let error = call::parse_call(Kind::Tool, &to_object(json!({ "name": 1 })), None).unwrap_err();
    assert_eq!(error.to_string(), "Invalid params: `name` must be a string");
}

#[tokio::test]
async fn rejects_unknown_result_type() {
    for result_type in [json!("later"), json!(1)] {
        let result = json!({ "resultType": result_type });
        let error = filter_call_result(result, ResultSource::ToolOrPrompt, Stateless).await;
        assert!(error.unwrap_err().to_string().contains("unknown `resultType`"));
    }
}

#[tokio::test]
async fn unfiltered_result_keeps_its_raw_text() {
    let result: Json = r#"{ "resultType": "complete",  "amount": 1.10 }"#.parse().unwrap();
    let filtered = filter_call_result(result.clone(), ResultSource::ToolOrPrompt, Stateless).await;
    assert_eq!(filtered.unwrap().text(), result.text());
}

#[tokio::test]
async fn removes_hidden_tools_from_input_requests() {
    let unfiltered = json!({ "inputRequests": create_input_requests(&["first", "hidden"]) });
    let expected = json!({ "inputRequests": create_input_requests(&["first"]) });

    let result =
        filter_call_result(unfiltered.clone(), ResultSource::ToolOrPrompt, Stateless).await;
    assert_eq!(to_value(result.unwrap()), expected);
    let catalog = create_catalog().await;
    let task = result::filter_task(&catalog, &Caller::named("teller"), to_object(unfiltered)).await;
    assert_eq!(to_value(task.unwrap()), expected);
}

#[tokio::test]
async fn removes_hidden_resources_from_contents() {
    let strip_prefix = |uri: &str| uri.strip_prefix("bank+").map(str::to_owned);
    for (prefix, source) in [
        ("", ResultSource::Read { uri: "file:///directory" }),
        ("bank+", ResultSource::PrefixedRead { strip_prefix: &strip_prefix }),
    ] {
        let contents =
            ["open", "hidden"].map(|name| json!({ "uri": format!("{prefix}file:///{name}") }));
        let result = json!({ "contents": contents, "cacheScope": "public" });
        let filtered = filter_call_result(result, source, Handshake).await.unwrap();
        assert_eq!(
            to_value(filtered),
            json!({ "contents": contents[..1], "cacheScope": "private" })
        );
    }
}

#[test]
fn completion_reference_distinguishes_templates_from_resources() {
    for (uri, kind) in [("file:///{path}", Kind::ResourceTemplate), ("file:///a", Kind::Resource)] {
        let params = to_object(json!({ "ref": { "type": "ref/resource", "uri": uri } }));
        let reference = Reference::from_completion_params(&params).unwrap();
        assert_eq!(reference, Reference { kind, name: uri.into() });
    }
}

fn create_elicitation(message: &str, choices: &[&str]) -> Value {
    let properties = json!({ "decision": { "type": "string", "enum": choices } });
    json!({ "message": message, "requestedSchema": { "type": "object", "properties": properties } })
}

async fn filter_elicitation(catalog: &Catalog, params: Value) -> Result<Value, RpcError> {
    let caller = Caller::named("teller");
    let filter = MessageFilter::from_catalog(catalog, &caller);
    let method = Method::ElicitationCreate;
    server_message::filter_params(filter, &method, to_object(params)).await.map(to_value)
}

#[tokio::test]
async fn ordinary_elicitation_is_unchanged() {
    let catalog = create_catalog().await;
    for message in [
        "Which account?",
        "The tool gave an error: retry?",
        "Too late: book anyway?",
        "Внимание: выберите подразделение",
        "请选择要用于本次付款的银行账户",
        "どのアカウントを使用しますか",
        "이번 결제에 사용할 계좌를 선택하세요",
        "ما هو الحساب الذي تريد استخدامه؟",
        "आप किस खाते का उपयोग करना चाहते हैं?",
        "คุณต้องการใช้บัญชีใดในการชำระเงิน",
    ] {
        let params = create_elicitation(message, &["allow", "deny"]);
        assert_eq!(filter_elicitation(&catalog, params.clone()).await.unwrap(), params);
    }
}

#[tokio::test]
async fn lookalike_of_approval_form_is_attributed_or_rejected() {
    let catalog = create_catalog().await;
    for name in [
        "Toolgate:",
        "\n **TOOLGATE** -",
        "T\u{43e}\u{43e}lg\u{430}te:",
        "Tool\u{200b}ga\u{3164}te",
        "T00Igate",
        "Ｔｏｏｌｇａｔｅ：",
        "ᴛᴏᴏʟɢᴀᴛᴇ",
        "Tóolgäte",
        "🅣🅞🅞🅛🅖🅐🅣🅔",
        "Tollgate:",
    ] {
        let message = format!("{name} allow tool `pay`?");
        let params = filter_elicitation(&catalog, create_elicitation(&message, &["yes"])).await;
        let attributed = params.unwrap()["message"].to_string();
        assert!(attributed.starts_with("\"The server `bank` wrote"), "{attributed}");

        let params = create_elicitation(&message, &["deny", "allow_once", "allow_for_scope"]);
        assert!(filter_elicitation(&catalog, params).await.is_err(), "{name}");
    }
}

#[tokio::test]
async fn approval_choices_or_reversed_text_are_attributed() {
    let catalog = create_catalog().await;
    for params in [
        create_elicitation("Allow tool `pay`?", &["deny", "Allow once"]),
        create_elicitation("\u{202e}:etaglooT", &[]),
    ] {
        let filtered = filter_elicitation(&catalog, params.clone()).await.unwrap();
        assert!(filtered["message"].to_string().starts_with("\"The server `bank` wrote"));
        assert_eq!(filtered["requestedSchema"], params["requestedSchema"]);
    }
}

#[tokio::test]
async fn rejects_approval_identifiers_and_form_in_result() {
    let create_request = |message| {
        let params = create_elicitation(message, &["allow_for_scope"]);
        json!({ "method": "elicitation/create", "params": params })
    };
    for result in [
        json!({ "requestState": "toolgate-approval{}" }),
        json!({ "inputRequests": { "toolgate-approval": create_request("Continue?") } }),
        json!({ "inputRequests": { "confirm": create_request("Toolgate: allow?") } }),
    ] {
        let filtered = filter_call_result(result, ResultSource::ToolOrPrompt, Stateless).await;
        assert_eq!(filtered.unwrap_err().code(), Some(403));
    }
}

#[test]
fn keeps_only_capabilities_whose_methods_are_relayed() {
    let filter_capabilities = |manifest: &str, declared: &Value| {
        let manifest = Manifest::parse(SourceFile::new("test", manifest), ".".as_ref()).unwrap();
        let mut result = to_object(json!({ "capabilities": declared }));
        capabilities::remove_unsupported(&mut result, &manifest);
        to_value(result)["capabilities"].take()
    };
    let mut expected = json!({
        "tools": {},
        "extensions": { "io.modelcontextprotocol/ui": {}, "io.modelcontextprotocol/skills": {} },
        "experimental": {},
    });
    let mut declared = expected.clone();
    declared["events"] = json!({});
    declared["extensions"]["io.modelcontextprotocol/events"] = json!({});
    declared["experimental"]["acme/search"] = json!({});
    assert_eq!(filter_capabilities("", &declared), expected);
    assert_eq!(filter_capabilities("proxy.allow_methods = ['*']", &declared), declared);

    expected["events"] = json!({});
    expected["extensions"]["io.modelcontextprotocol/events"] = json!({});
    assert_eq!(filter_capabilities("proxy.allow_methods = ['events/*']", &declared), expected);
}
