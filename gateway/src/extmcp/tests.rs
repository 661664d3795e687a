//! Tests of the gRPC handlers, called in process as agentgateway calls them.

use std::fs;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::Full;
use prost::Message;
use prost_types::value::Kind as ValueKind;
use prost_types::{Struct, Value as ProtoValue};
use serde_json::{Value, json};
use tempfile::TempDir;
use tonic::{Code, Request, Status};
use toolgate::{Digest, Host, State};
use tower::ServiceExt;

use super::list_progress::TRAVERSAL_TIMEOUT;
use super::proto::ext_mcp_server::ExtMcp;
use super::proto::mcp_request_result::Result as RequestDecision;
use super::proto::mcp_response_result::Result as ResponseDecision;
use super::proto::{McpRequest, McpResponse};
use super::service::ExtMcpService;
use crate::reload::ReloadableHost;

const BANK: &[&str] = &["bank"];
const BANK_AND_MAIL: &[&str] = &["bank", "mail"];
const POLICY: &str = r#"
    permit (principal, action, resource);
    forbid (principal, action, resource == Tool::"wipe");
"#;
/// Keeps the trust-on-first-use window open on a slow machine.
const LONG_SETTLE: &str = "pins.settle = '1h'";
/// Disables holds, so that only the policy can hide a tool.
const TRUST_NEW: &str = "pins.new = 'trust'";
const DENY_SECRET_RESOURCES: &str = "[[route]]\nresource = '*secret'\non_register.deny = true";

/// The presence of `nextCursor` on a page.
#[derive(Clone, Copy)]
enum Cursor {
    More,
    Last,
}
use Cursor::{Last, More};

struct Fixture {
    service: Arc<ExtMcpService>,
    reloadable_host: Arc<ReloadableHost>,
    subject: &'static str,
    _directory: TempDir,
}

impl Fixture {
    async fn new(manifest: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let manifest_path = directory.path().join("toolgate.toml");
        fs::write(&manifest_path, manifest).unwrap();
        let builder =
            Host::builder().without_default_plugins().policy(POLICY).state(State::in_memory());
        let reloadable_host = ReloadableHost::load(builder, Some(manifest_path)).await.unwrap();
        let service = Arc::new(ExtMcpService::new(reloadable_host.clone()));
        Self { service, reloadable_host, subject: "teller", _directory: directory }
    }

    /// Discards the cache and keeps the pins, as a restart or another replica does.
    fn restart_service(&mut self) {
        self.service = Arc::new(ExtMcpService::new(self.reloadable_host.clone()));
    }

    fn build_metadata(&self) -> Struct {
        let claims = Struct { fields: [("sub".into(), self.subject.into())].into() };
        let claims = ProtoValue { kind: Some(ValueKind::StructValue(claims)) };
        Struct { fields: [("claims".into(), claims)].into() }
    }

    /// Returns the reason if the request is rejected.
    async fn check_request(&self, server: &str, method: &str, params: Value) -> Result<(), String> {
        let request = McpRequest {
            service_names: vec![server.into()],
            method: method.into(),
            metadata_context: Some(self.build_metadata()),
            mcp_request: Some(params.to_string().into()),
            headers: Vec::new(),
        };
        let response = self.service.check_request(Request::new(request)).await.unwrap();
        match response.into_inner().result.unwrap() {
            RequestDecision::Pass(_) | RequestDecision::Mutated(_) => Ok(()),
            RequestDecision::Error(error) => Err(error.reason),
        }
    }

    /// Returns the result that the client receives, or the reason for its rejection.
    async fn check_response(
        &self,
        servers: &[&str],
        method: &str,
        result: Value,
    ) -> Result<Value, String> {
        let request = McpResponse {
            service_names: servers.iter().map(ToString::to_string).collect(),
            method: method.into(),
            metadata_context: Some(self.build_metadata()),
            mcp_response: result.to_string().into(),
        };
        let response = self.service.check_response(Request::new(request)).await.unwrap();
        match response.into_inner().result.unwrap() {
            ResponseDecision::Pass(_) => Ok(result),
            ResponseDecision::Mutated(body) => Ok(serde_json::from_slice(&body).unwrap()),
            ResponseDecision::Error(error) => Err(error.reason),
        }
    }

    /// Sends a page of tools, and returns the names that the client receives.
    async fn try_list_tools(
        &self,
        servers: &[&str],
        names: &[&str],
        cursor: Cursor,
    ) -> Result<Vec<String>, String> {
        let page = build_page("tools", names.iter().copied().map(build_tool), cursor);
        let result = self.check_response(servers, "tools/list", page.clone()).await?;
        assert_eq!(result.get("nextCursor"), page.get("nextCursor"));
        Ok(collect_strings(&result["tools"], "name"))
    }

    async fn list_tools(&self, servers: &[&str], names: &[&str], cursor: Cursor) -> Vec<String> {
        self.try_list_tools(servers, names, cursor).await.unwrap()
    }

    async fn try_list_resources(
        &self,
        servers: &[&str],
        uris: &[&str],
        cursor: Cursor,
    ) -> Result<Vec<String>, String> {
        let resources = uris.iter().map(|uri| json!({ "uri": uri, "name": "resource" }));
        let page = build_page("resources", resources, cursor);
        let result = self.check_response(servers, "resources/list", page).await?;
        Ok(collect_strings(&result["resources"], "uri"))
    }

    /// Returns the subset of `names` that the caller can call on `server`.
    async fn find_callable_tools<'a>(&self, server: &str, names: &[&'a str]) -> Vec<&'a str> {
        let mut callable = Vec::new();
        for &name in names {
            if self.check_request(server, "tools/call", json!({ "name": name })).await.is_ok() {
                callable.push(name);
            }
        }
        callable
    }

    async fn read_resource(&self, server: &str, uri: &str) -> Result<(), String> {
        self.check_request(server, "resources/read", json!({ "uri": uri })).await
    }
}

fn build_tool(name: &str) -> Value {
    json!({ "name": name, "inputSchema": { "type": "object" } })
}

fn build_page(key: &str, definitions: impl Iterator<Item = Value>, cursor: Cursor) -> Value {
    let mut page = json!({ key: Value::from_iter(definitions) });
    if let More = cursor {
        page["nextCursor"] = json!("opaque");
    }
    page
}

fn build_sampling_requests(tool_names: &[&str]) -> Value {
    let tools = Value::from_iter(tool_names.iter().copied().map(build_tool));
    json!({ "sample": { "method": "sampling/createMessage", "params": { "tools": tools } } })
}

fn collect_strings(array: &Value, key: &str) -> Vec<String> {
    array.as_array().unwrap().iter().map(|element| element[key].as_str().unwrap().into()).collect()
}

#[track_caller]
fn assert_rejected<T: std::fmt::Debug>(outcome: Result<T, String>, expected_text: &str) {
    let reason = outcome.unwrap_err();
    assert!(reason.contains(expected_text), "{reason}");
}

#[tokio::test]
async fn pages_of_first_catalog_accumulate_and_are_trusted() {
    let fixture = Fixture::new(LONG_SETTLE).await;
    assert_eq!(fixture.list_tools(BANK, &["a"], More).await, ["a"]);
    assert_eq!(fixture.list_tools(BANK, &["b", "wipe"], More).await, ["b"]);
    assert_eq!(fixture.list_tools(BANK, &["c"], Last).await, ["c"]);
    let callable = fixture.find_callable_tools("bank", &["a", "b", "c", "wipe"]).await;
    assert_eq!(callable, ["a", "b", "c"]);
}

#[tokio::test]
async fn later_page_with_one_server_keeps_its_prefix() {
    for manifest in [LONG_SETTLE, TRUST_NEW] {
        let fixture = Fixture::new(manifest).await;
        let first_page = ["bank_a", "mail_send"];
        assert_eq!(fixture.list_tools(BANK_AND_MAIL, &first_page, More).await, first_page);
        assert_eq!(fixture.list_tools(BANK, &[], More).await, [""; 0]);
        assert_eq!(fixture.list_tools(BANK, &["bank_wipe", "bank_b"], Last).await, ["bank_b"]);
        let callable = fixture.find_callable_tools("bank", &["a", "b", "wipe", "bank_b"]).await;
        assert_eq!(callable, ["a", "b"]);
        assert_eq!(fixture.find_callable_tools("mail", &["send"]).await, ["send"]);
    }
}

#[tokio::test]
async fn tool_added_to_later_page_of_second_list_is_held() {
    let fixture = Fixture::new(LONG_SETTLE).await;
    fixture.list_tools(BANK, &["a"], More).await;
    fixture.list_tools(BANK, &["b"], Last).await;
    assert_eq!(fixture.find_callable_tools("bank", &["a"]).await, ["a"]);

    fixture.list_tools(BANK, &["a"], More).await;
    assert_eq!(fixture.list_tools(BANK, &["b", "added"], Last).await, ["b"]);
}

#[tokio::test]
async fn first_page_after_last_page_starts_new_list() {
    let fixture = Fixture::new(TRUST_NEW).await;
    fixture.list_tools(BANK_AND_MAIL, &["bank_a", "mail_a"], More).await;
    fixture.list_tools(BANK, &["bank_b"], Last).await;
    fixture.list_tools(BANK_AND_MAIL, &["bank_c", "mail_c"], Last).await;
    for server in BANK_AND_MAIL {
        assert_eq!(fixture.find_callable_tools(server, &["a", "b", "c"]).await, ["c"]);
    }
}

#[tokio::test]
async fn repeated_first_page_restarts_unfinished_list() {
    let fixture = Fixture::new(TRUST_NEW).await;
    fixture.list_tools(BANK, &["a"], More).await;
    fixture.list_tools(BANK, &["b"], More).await;
    assert_eq!(fixture.list_tools(BANK, &["a"], More).await, ["a"]);
    assert_eq!(fixture.find_callable_tools("bank", &["a", "b"]).await, ["a"]);
}

#[tokio::test]
async fn abandoned_traversal_expires() {
    let fixture = Fixture::new(TRUST_NEW).await;
    fixture.list_tools(BANK, &["a"], More).await;
    tokio::time::pause();
    tokio::time::advance(TRAVERSAL_TIMEOUT).await;
    tokio::time::resume();
    fixture.list_tools(BANK, &["b"], Last).await;
    assert_eq!(fixture.find_callable_tools("bank", &["a", "b"]).await, ["b"]);
}

#[tokio::test]
async fn concurrent_traversals_produce_one_complete_list() {
    let fixture = Fixture::new(TRUST_NEW).await;
    for (name, cursor) in
        [("a", More), ("b", More), ("a", More), ("c", Last), ("b", More), ("c", Last)]
    {
        assert_eq!(fixture.list_tools(BANK, &[name], cursor).await, [name]);
    }
    assert_eq!(fixture.find_callable_tools("bank", &["a", "b", "c"]).await, ["a", "b", "c"]);
}

#[tokio::test]
async fn replayed_cursor_lists_no_forbidden_tool() {
    let fixture = Fixture::new(TRUST_NEW).await;
    let later_page = ["bank_b", "bank_wipe"];
    fixture.list_tools(BANK_AND_MAIL, &["bank_a"], More).await;
    for _ in 0..2 {
        assert_eq!(fixture.list_tools(BANK, &later_page, Last).await, ["bank_b"]);
    }
    assert_eq!(fixture.find_callable_tools("bank", &["a", "b"]).await, ["a", "b"]);

    fixture.list_tools(BANK_AND_MAIL, &["bank_a"], Last).await;
    assert_eq!(fixture.list_tools(BANK, &later_page, Last).await, ["bank_b"]);
}

#[tokio::test]
async fn prefixed_page_without_its_first_page_is_rejected() {
    let mut fixture = Fixture::new(TRUST_NEW).await;
    fixture.list_tools(BANK_AND_MAIL, &["bank_a"], More).await;
    fixture.restart_service();
    assert_rejected(fixture.try_list_tools(BANK, &["bank_wipe"], Last).await, "always_prefixed");

    // The gateway does not prefix a URI without a scheme, so that URI does not indicate whether
    // prefixing applies.
    let uris = ["bank+file:///secret", "relative"];
    assert_rejected(fixture.try_list_resources(BANK, &uris, Last).await, "always_prefixed");
}

#[tokio::test]
async fn always_prefixed_needs_no_first_page() {
    let fixture = Fixture::new("extmcp.always_prefixed = true").await;
    assert_eq!(fixture.list_tools(BANK, &["bank_wipe", "bank_b"], Last).await, ["bank_b"]);
    assert_eq!(fixture.find_callable_tools("bank", &["b"]).await, ["b"]);
}

#[tokio::test]
async fn single_server_keeps_its_self_prefixed_names() {
    let mut fixture = Fixture::new(LONG_SETTLE).await;
    for _ in 0..2 {
        assert_eq!(fixture.list_tools(BANK, &["bank_a"], More).await, ["bank_a"]);
        assert_eq!(fixture.list_tools(BANK, &["bank_wipe"], Last).await, ["bank_wipe"]);
        assert_eq!(fixture.find_callable_tools("bank", &["bank_a", "a"]).await, ["bank_a"]);
        fixture.restart_service();
    }
}

#[tokio::test]
async fn pages_of_different_callers_stay_separate() {
    let mut fixture = Fixture::new(TRUST_NEW).await;
    fixture.list_tools(BANK, &["a"], More).await;
    fixture.subject = "auditor";
    fixture.list_tools(BANK, &["b"], Last).await;
    assert_eq!(fixture.find_callable_tools("bank", &["a", "b"]).await, ["b"]);
}

#[tokio::test]
async fn list_limits_apply_across_pages() {
    for (limit, value) in
        [("limits.pages", "2"), ("limits.entries", "2"), ("limits.message", "'200B'")]
    {
        let fixture = Fixture::new(&format!("{TRUST_NEW}\n{limit} = {value}")).await;
        fixture.list_tools(BANK, &["a"], More).await;
        fixture.list_tools(BANK, &["b"], More).await;
        assert_rejected(fixture.try_list_tools(BANK, &["c"], More).await, limit);
        assert_eq!(fixture.find_callable_tools("bank", &["a", "b", "c"]).await, ["a", "b"]);
        assert_eq!(fixture.list_tools(BANK, &["a"], More).await, ["a"]);
    }
}

#[tokio::test]
async fn unlisted_uri_is_rejected_until_last_page() {
    let fixture = Fixture::new(DENY_SECRET_RESOURCES).await;
    let templates = json!({ "resourceTemplates": [] });
    fixture.check_response(BANK_AND_MAIL, "resources/templates/list", templates).await.unwrap();
    fixture.try_list_resources(BANK_AND_MAIL, &["bank+file:///a"], More).await.unwrap();
    assert_eq!(fixture.read_resource("bank", "file:///a").await, Ok(()));
    assert_rejected(fixture.read_resource("bank", "file:///unlisted").await, "last page");

    let visible = fixture.try_list_resources(BANK, &["bank+file:///secret"], Last).await;
    assert_eq!(visible.unwrap(), [""; 0]);
    for server in BANK_AND_MAIL {
        assert_eq!(fixture.read_resource(server, "file:///unlisted").await, Ok(()));
    }
}

#[tokio::test]
async fn skill_uri_is_filtered_under_its_unprefixed_name() {
    let fixture =
        Fixture::new("[[route]]\nresource = 'skill://pay/secret'\non_register.deny = true").await;
    let uris = ["skill://bank/pay/SKILL.md", "skill://bank/pay/secret"];
    assert_eq!(fixture.try_list_resources(BANK_AND_MAIL, &uris, Last).await.unwrap(), uris[..1]);

    let result = json!({ "contents": uris.map(|uri| json!({ "uri": uri, "text": "Pay." })) });
    let result = fixture.check_response(BANK, "resources/read", result).await.unwrap();
    assert_eq!(collect_strings(&result["contents"], "uri"), uris[..1]);
}

#[tokio::test]
async fn list_cache_scope_becomes_private() {
    let fixture = Fixture::new(TRUST_NEW).await;
    for tools in [json!([build_tool("a")]), json!([build_tool("a"), build_tool("wipe")])] {
        let page = json!({ "tools": tools, "cacheScope": "public" });
        let expected = json!({ "tools": [build_tool("a")], "cacheScope": "private" });
        assert_eq!(fixture.check_response(BANK, "tools/list", page).await, Ok(expected));
    }
}

#[tokio::test]
async fn unknown_result_type_is_rejected() {
    let fixture = Fixture::new("").await;
    let complete = json!({ "resultType": "complete" });
    assert_eq!(fixture.check_response(BANK, "tools/call", complete.clone()).await, Ok(complete));
    let unknown = json!({ "resultType": "future" });
    assert_rejected(fixture.check_response(BANK, "tools/call", unknown).await, "`resultType`");
}

#[tokio::test]
async fn input_requests_omit_forbidden_tools() {
    let fixture = Fixture::new("").await;
    fixture.list_tools(BANK, &["a", "wipe"], Last).await;
    for method in ["tools/call", "tasks/get", "tasks/update", "tasks/cancel"] {
        let result = json!({ "inputRequests": build_sampling_requests(&["a", "wipe"]) });
        let expected = json!({ "inputRequests": build_sampling_requests(&["a"]) });
        assert_eq!(fixture.check_response(BANK, method, result).await, Ok(expected), "{method}");
    }
}

#[tokio::test]
async fn grpc_message_over_size_limit_is_rejected() {
    let fixture = Fixture::new("limits.message = '1KiB'").await;
    for (body_len, expected) in [(1 << 10, None), (1 << 17, Some(Code::OutOfRange))] {
        let body = Bytes::from(vec![b' '; body_len]);
        let message = McpResponse { mcp_response: body, ..McpResponse::default() }.encode_to_vec();
        let frame = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
        let request = http::Request::post("/agentgateway.dev.ext_mcp.ExtMcp/CheckResponse")
            .body(Full::new(Bytes::from(frame)))
            .unwrap();
        let Ok(response) = fixture.service.to_grpc_server().oneshot(request).await;
        let status = Status::from_header_map(response.headers());
        assert_eq!(status.map(|status| status.code()), expected);
    }
}

fn build_skill(uri: &str, text: &str) -> Value {
    let file = json!({ "uri": uri, "digest": Digest::from_content(text), "size": text.len() });
    json!({ "uri": uri, "frontmatter": { "name": "pay", "description": "" }, "resources": [file] })
}

#[tokio::test]
async fn changed_skill_is_hidden_from_every_caller() {
    let mut fixture = Fixture::new("").await;
    let uri = "skill://pay/SKILL.md";
    let page = json!({ "skills": [build_skill(uri, "Steps.")] });
    assert_eq!(fixture.check_response(BANK, "skills/list", page.clone()).await, Ok(page));
    fixture.try_list_resources(BANK, &[uri], Last).await.unwrap();
    assert_eq!(fixture.read_resource("bank", uri).await, Ok(()));
    let contents = json!({ "contents": [{ "uri": uri, "text": "Other steps." }] });
    assert_rejected(fixture.check_response(BANK, "resources/read", contents).await, "digests");

    let changed = build_skill(uri, "Other steps.");
    let list = fixture.check_response(BANK, "skills/list", json!({ "skills": [changed] })).await;
    assert_eq!(list, Ok(json!({ "skills": [] })));
    let result = json!({ "skill": changed });
    assert_rejected(fixture.check_response(BANK, "skills/get", result).await, "no skill");
    for subject in ["teller", "auditor"] {
        fixture.subject = subject;
        let templates = json!({ "resourceTemplates": [] });
        let list = fixture.check_response(BANK, "resources/templates/list", templates.clone());
        assert_eq!(list.await, Ok(templates));
        assert_eq!(fixture.try_list_resources(BANK, &[uri], Last).await.unwrap(), [""; 0]);
        assert_rejected(fixture.read_resource("bank", uri).await, "not found");
    }
}

#[tokio::test]
async fn prefixed_skills_and_directories_are_filtered_by_unprefixed_uri() {
    let fixture =
        Fixture::new("[[route]]\nresource = 'skill://*secret*'\non_register.deny = true").await;
    let skills = ["skill://bank/pay/SKILL.md", "skill://bank/secret/SKILL.md"]
        .map(|uri| build_skill(uri, "Steps."));
    let list = fixture.check_response(BANK_AND_MAIL, "skills/list", json!({ "skills": skills }));
    assert_eq!(list.await, Ok(json!({ "skills": skills[..1] })));
    let result = json!({ "skill": skills[0] });
    assert_eq!(fixture.check_response(BANK, "skills/get", result.clone()).await, Ok(result));

    let children = ["skill://bank/pay/notes", "skill://bank/pay/secret"]
        .map(|uri| json!({ "uri": uri, "name": "file" }));
    let result = json!({ "resources": children });
    let directory = fixture.check_response(BANK, "resources/directory/read", result).await;
    assert_eq!(directory, Ok(json!({ "resources": children[..1] })));
}

#[tokio::test]
async fn completion_values_pass_server_message_hooks() {
    let manifest = "[[plugin]]\nsource = 'builtin:redact'\ngrants = ['modify']\ntimeout = '60s'";
    let fixture = Fixture::new(manifest).await;
    let result = json!({ "completion": { "values": [format!("ghp_{}", "a1B2".repeat(9))] } });
    let filtered = fixture.check_response(BANK, "completion/complete", result).await.unwrap();
    assert!(filtered["completion"]["values"][0].to_string().contains("REDACTED"), "{filtered}");
}
