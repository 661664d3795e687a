//! The Skills extension.

use serde_json::{Value, json};
use tokio::time::sleep;
use toolgate::pins::PinFilter;
use toolgate::{Digest, Json};
use toolgate_mcp::{Message, RpcError};

use super::harness::*;
use super::server_text::{INJECTION, add_builtin};

const PAY: &str = "skill://pay/SKILL.md";
const REFUND: &str = "skill://refund/SKILL.md";
const POLICY: &str = r#"
    permit (principal, action, resource);
    forbid (principal, action, resource) when { resource has uri && resource.uri like "*/secret" };
"#;

/// A session whose server has skills, lists their `SKILL.md` as resources, and has no templates.
struct SkillHarness {
    harness: Harness,
    listed: Vec<Value>,
    unlisted: Vec<Value>,
    /// The text of every file.
    text: &'static str,
    request_count: u64,
}

impl SkillHarness {
    async fn start(listed: Vec<Value>) -> Self {
        let mut harness = Harness::start_with(|builder| {
            add_builtin(builder.policy(POLICY), "injection-scan", &[])
        })
        .await;
        let extensions = json!({ "io.modelcontextprotocol/skills": { "directoryRead": true } });
        let result = json!({ "capabilities": { "resources": {}, "extensions": extensions } });
        harness.exchange_with_server(create_request(0, "initialize", json!({})), result).await;
        Self { harness, listed, unlisted: Vec::new(), text: "Steps.", request_count: 0 }
    }

    /// Sends a request, and acts as the server until the client has the response.
    async fn send_request(&mut self, method: &str, params: Value) -> Value {
        self.request_count += 1;
        self.harness.send_from_client(create_request(self.request_count, method, params)).await;
        loop {
            match self.harness.receive_at_either_peer().await {
                Delivery::Client(message) if message["id"] == self.request_count => return message,
                Delivery::Client(_) => {}
                Delivery::Server(request) => {
                    self.harness.send_from_server(self.build_response(&request)).await;
                }
            }
        }
    }

    fn build_response(&self, request: &Message) -> Message {
        let uri = to_value(request)["params"]["uri"].take();
        let create_resource = |uri: &Value| json!({ "uri": uri, "name": "file" });
        request.success_response(match request.method().as_str() {
            "skills/list" => json!({ "skills": self.listed }),
            "skills/get" => {
                let mut entries = self.listed.iter().chain(&self.unlisted);
                json!({ "skill": entries.find(|entry| entry["uri"] == uri) })
            }
            "resources/list" => {
                let resources = self.listed.iter().map(|entry| create_resource(&entry["uri"]));
                json!({ "resources": Value::from_iter(resources) })
            }
            "resources/read" => json!({ "contents": [{ "uri": uri, "text": self.text }] }),
            "resources/directory/read" => json!({ "resources": [
                { "uri": "skill://pay/notes", "name": "notes" },
                { "uri": "skill://pay/secret", "name": "secret" },
                { "uri": "skill://pay/poisoned", "name": "poisoned", "description": INJECTION },
            ] }),
            _ => return Message::error_response(request.raw_id(), RpcError::method_not_found()),
        })
    }

    async fn list_uris(&mut self, method: &str, key: &str) -> Vec<Value> {
        let response = self.send_request(method, json!({})).await;
        let entries = response["result"][key].as_array().unwrap_or_else(|| panic!("{response}"));
        entries.iter().map(|entry| entry["uri"].clone()).collect()
    }

    async fn is_served(&mut self, method: &str, uri: &str) -> bool {
        self.send_request(method, json!({ "uri": uri })).await.get("result").is_some()
    }

    async fn assert_only_pay_is_visible(&mut self) {
        assert_eq!(self.list_uris("skills/list", "skills").await, [PAY]);
        assert_eq!(self.list_uris("resources/list", "resources").await, [PAY]);
        for method in ["skills/get", "resources/read"] {
            assert!(self.is_served(method, PAY).await, "{method}");
            assert!(!self.is_served(method, REFUND).await, "{method}");
        }
        assert!(!self.is_served("resources/read", "skill://pay/../refund/notes").await);
        assert!(!self.is_served("resources/directory/read", "skill://refund").await);
    }
}

fn create_skill(uri: &str, description: &str, text: &str) -> Value {
    let file = json!({ "uri": uri, "digest": Digest::from_content(text), "size": text.len() });
    let frontmatter = json!({ "name": "skill", "description": description, "license": "MIT" });
    json!({ "uri": uri, "frontmatter": frontmatter, "resources": [file] })
}

fn create_benign_skill(uri: &str) -> Value {
    create_skill(uri, "Moves money.", "Steps.")
}

#[tokio::test]
async fn benign_skill_is_listed_and_fetched_unchanged() {
    let entry = create_benign_skill(PAY);
    let mut server = SkillHarness::start(vec![entry.clone()]).await;
    let list = server.send_request("skills/list", json!({})).await;
    assert_eq!(list["result"]["skills"], json!([entry]));
    assert_eq!(list["result"]["cacheScope"], "private");
    let response = server.send_request("skills/get", json!({ "uri": PAY })).await;
    assert_eq!(response["result"]["skill"], entry);
}

#[tokio::test]
async fn poisoned_skill_and_its_files_are_hidden() {
    let skills = vec![create_benign_skill(PAY), create_skill(REFUND, INJECTION, "Steps.")];
    SkillHarness::start(skills).await.assert_only_pay_is_visible().await;
}

#[tokio::test]
async fn changed_skill_and_its_files_are_hidden() {
    let mut server = SkillHarness::start([PAY, REFUND].map(create_benign_skill).into()).await;
    assert!(server.is_served("resources/read", REFUND).await);
    server.listed[1] = create_skill(REFUND, "Moves money.", "Other steps.");
    assert!(!server.is_served("skills/get", REFUND).await);
    server.assert_only_pay_is_visible().await;
}

#[tokio::test]
async fn file_must_match_its_entry_and_pass_register_hooks() {
    let skills = vec![create_benign_skill(PAY), create_skill(REFUND, "Moves money.", INJECTION)];
    let mut server = SkillHarness::start(skills).await;
    assert!(server.is_served("resources/read", PAY).await);
    assert!(!server.is_served("resources/read", "skill://pay/added.md").await);
    server.text = "Other steps.";
    assert!(!server.is_served("resources/read", PAY).await);
    server.text = INJECTION;
    assert!(!server.is_served("resources/read", REFUND).await);
}

#[tokio::test]
async fn unlisted_skill_is_served_after_approval() {
    let mut server = SkillHarness::start(vec![create_benign_skill(PAY)]).await;
    server.unlisted.push(create_benign_skill(REFUND));
    assert!(server.is_served("resources/read", PAY).await);
    assert!(!server.is_served("skills/get", REFUND).await);

    server.harness.host.pins().approve("bank", PinFilter::default()).await.unwrap();
    assert_eq!(server.list_uris("skills/list", "skills").await, [PAY]);
    assert!(server.is_served("skills/get", REFUND).await);
}

#[tokio::test]
async fn directory_omits_forbidden_and_poisoned_children() {
    let mut server = SkillHarness::start(vec![create_benign_skill(PAY)]).await;
    let response =
        server.send_request("resources/directory/read", json!({ "uri": "skill://pay" })).await;
    let expected = json!([{ "uri": "skill://pay/notes", "name": "notes" }]);
    assert_eq!(response["result"]["resources"], expected, "{response}");
}

#[tokio::test(start_paused = true)]
async fn prefetch_that_discovers_skills_invalidates_templates() {
    let mut harness = Harness::start().await;
    let extensions = json!({ "io.modelcontextprotocol/skills": {} });
    harness.set_capabilities(json!({ "resources": {}, "extensions": extensions }));
    let params = json!({ "_meta": create_stateless_meta(json!({})) });
    harness.send_from_client(create_request(1, "resources/templates/list", params.clone())).await;
    harness.receive_at_client().await;
    sleep(MAX_AGE / 10).await;

    let received = harness.forward_request(create_request(2, "resources/list", params)).await;
    assert_eq!(received.method().as_str(), "skills/list");
}

#[tokio::test(start_paused = true)]
async fn read_of_escaped_or_uppercase_skill_uri_enables_skills() {
    for uri in [r#""\u0073kill://pay/run.py""#, r#""SKILL://pay/run.py""#] {
        let harness = Harness::start().await;
        let meta = create_stateless_meta(json!({}));
        let params: Json = format!(r#"{{"uri":{uri},"_meta":{meta}}}"#).parse().unwrap();
        let request = create_request(1, "resources/read", json!({})).with_params(params);
        harness.send_from_client(request).await;
        assert!(harness.session.upstream.catalogs.skills.is_enabled(), "{uri}");
    }
}
