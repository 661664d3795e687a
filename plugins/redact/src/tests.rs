//! Credentials are assembled at run time, so that secret scanners find none in this file.

use base64::prelude::{BASE64_STANDARD, Engine};
use toolgate_sdk::{Capability, json};

use super::*;

fn generate_secret(length: usize) -> String {
    "aB3dE6gH9jK2mN5pQ8".chars().cycle().take(length).collect()
}

fn build_github_token() -> String {
    format!("ghp_{}", generate_secret(36))
}

fn build_pem_boundary(boundary: &str) -> String {
    format!("-----{boundary} RSA {} KEY-----", "PRIVATE")
}

fn run_after_hook(settings: Value, result: &Value) -> Answer {
    let call = Call::tool("t", json!({}));
    Redact::load(settings).unwrap().after(&call, &Reply::success(result.clone()))
}

fn redact_with_settings(settings: Value, mut result: Value) -> Value {
    for edit in run_after_hook(settings, &result).edits {
        let (parent, segment) = edit.pointer.rsplit_once('/').unwrap();
        match (result.pointer_mut(parent).unwrap(), edit.value) {
            (Value::Array(list), Some(value)) => list[segment.parse::<usize>().unwrap()] = value,
            (object, Some(value)) => object[segment] = value,
            (object, None) => _ = object.as_object_mut().unwrap().remove(segment).unwrap(),
        }
    }
    result
}

fn redact_result(result: Value) -> Value {
    redact_with_settings(json!({}), result)
}

/// Substitutes `secret` for each `§` in `template`, and asserts that exactly those ranges are
/// redacted.
#[track_caller]
fn assert_redacted(template: &str, secret: &str) {
    let redacted = redact_result(json!([template.replace('§', secret)]));
    assert_eq!(redacted[0], template.replace('§', "[REDACTED]"));
    assert_eq!(run_after_hook(json!({}), &redacted), Answer::pass());
}

#[test]
fn redacts_vendor_tokens() {
    for (prefix, length) in [
        ("ghp_", 36),
        ("glpat-", 20),
        ("AIza", 35),
        ("xoxb-1", 30),
        ("sk_live_", 24),
        ("sk-ant-", 90),
    ] {
        assert_redacted("é §, then (§).", &format!("{prefix}{}", generate_secret(length)));
    }
    assert_redacted("id §", &format!("AKIA{}", generate_secret(16).to_uppercase()));
    assert_redacted("a § b", &format!("eyJ{0}.eyJ{0}.{0}", generate_secret(20)));
}

#[test]
fn redacts_complete_and_truncated_private_keys() {
    let start = format!("{}\n{1}\n{1}", build_pem_boundary("BEGIN"), generate_secret(64));
    assert_redacted("key:\n§\ndone", &format!("{start}\nab==\n{}", build_pem_boundary("END")));
    assert_redacted("§\n(truncated)", &start);
}

#[test]
fn redacts_only_value_of_assignments_and_headers() {
    for template in [
        "DB_PASSWORD=§\nPORT=1",
        "Server=a;Pwd=§;User Id=b",
        "https://a.example/?api_key=§&page=2",
        "password: § (temporary)",
        "{'clientSecret': '§'}",
        "curl -H \"Authorization: Basic §\" a.example",
        "sent Bearer §.",
        "CI_TOKEN=\"§\"",
    ] {
        assert_redacted(template, &generate_secret(24));
    }
    assert_redacted("db:\n  password: §\n", "sword_fish");
    assert_redacted("PASSWORD=§", "ab(c.d");
    assert_redacted("password=§ next", "a&b;c");
    assert_redacted("password = \"§\"", "two \\\" words");
}

#[test]
fn redacted_url_remains_valid() {
    let url = |password| json!([format!("postgres://app:{password}@db.example:5432/a")]);
    assert_eq!(redact_result(url("p@ss")), url("REDACTED"));
    let link = |key: &str| json!({ "uri": format!("https://a.example/{key}") });
    assert_eq!(redact_result(link(&build_github_token())), link("REDACTED"));
}

#[test]
fn preserves_values_that_resemble_credentials() {
    let result = json!([
        "commit 3f786850e387550fdab836ed7e6dc881de23001b, id 123e4567-e89b-12d3-a456-426614174000",
        "Your password: must be long. The bearer of this token: anyone. Authorization: required",
        "password=${DB_PASSWORD} api_key=<your key> secret=**** PWD=/home/app max_token=4096",
        "login(password=password); api_key = os.environ['KEY']; password: string;",
        "if password == other { password = read_password(); secret = self.settings.value }",
        "open(pwd=None): token = cls._next(t[1]); secret = pair[:32]; api_key: KeyTypes,",
        "self.password = password",
        "http://localhost:3000?to=a@b.example task-runner-for-long-names sk-learn-is-a-library",
        r#"{"prompt":"Password: ","password":1234,"secret":null}"#,
        format!("from {} to {}", build_pem_boundary("BEGIN"), build_pem_boundary("END")),
        { "nextPageToken": generate_secret(30), "token": "USDC", "password": "Enter your password" },
    ]);
    assert_eq!(run_after_hook(json!({}), &result).edits, []);
}

#[test]
fn redacted_embedded_json_remains_valid() {
    let nested = |key: &str, password: &str| {
        let inner = json!({ "log": format!("a\n{key}\n"), "password": password, "z": "é" });
        json!([json!({ "body": inner.to_string(), "n": 1 }).to_string()])
    };
    let key = format!("sk-{}", generate_secret(40));
    assert_eq!(redact_result(nested(&key, "a\"b\\")), nested("[REDACTED]", "[REDACTED]"));
    assert_redacted(r#"{"a": "\u00e9§"}"#, &build_github_token().replace('_', "\\u005f"));
}

#[test]
fn redacts_by_object_key_or_name_value_pair() {
    let result = |secret: &str| {
        json!({
            "_meta": { "headers": { "Authorization": [format!("Basic {secret}")] } },
            "env": [{ "name": "API_KEY", "value": secret }, { "name": "HOST", "value": "a" }],
            "password": secret,
        })
    };
    assert_eq!(redact_result(result(&generate_secret(12))), result("[REDACTED]"));
}

#[test]
fn redacted_keys_are_unique_and_absent_from_findings() {
    let token = build_github_token();
    let result = json!({ &token: [1, token], format!("{token}b"): 2, "[REDACTED]#1": 3 });
    assert!(!format!("{:?}", run_after_hook(json!({}), &result).findings).contains("ghp_"));
    let expected =
        json!({ "[REDACTED]#1": 3, "[REDACTED]#2": [1, "[REDACTED]"], "[REDACTED]#3": 2 });
    assert_eq!(redact_result(result), expected);
}

#[test]
fn redacts_text_blob_and_preserves_binary_blob() {
    let blob = |text: String| json!({ "contents": [{ "blob": BASE64_STANDARD.encode(text) }] });
    assert_eq!(
        redact_result(blob(format!("a {}", build_github_token()))),
        blob("a [REDACTED]".into())
    );
    let binary = blob(format!("\0{}", build_github_token()));
    assert_eq!(redact_result(binary.clone()), binary);
}

#[test]
fn secrets_under_long_pointer_produce_one_edit_and_one_finding() {
    let answer =
        run_after_hook(json!({}), &json!({ "k".repeat(1000): vec![build_github_token(); 5000] }));
    assert_eq!((answer.edits.len(), answer.findings.len()), (1, 1));
    assert_eq!(answer.findings[0].message, "redacted 5000 credentials (vendor-token)");
}

#[test]
fn applies_custom_patterns_and_rejects_invalid_ones() {
    let settings = json!({ "patterns": [r"(?i)acme-\d+", r"pin (?<secret>\d{4})"] });
    assert_eq!(
        redact_with_settings(settings, json!(["ACME-12 pin 1234"])),
        json!(["[REDACTED] pin [REDACTED]"])
    );
    for invalid in ["(", "a*"] {
        let error = Redact::load(json!({ "patterns": [invalid] })).err().unwrap();
        assert!(error.starts_with("patterns[0]: "), "{error}");
    }
}

#[test]
fn deny_arguments_denies_call_with_credential() {
    let leaking_call = Call::tool("post", json!({ "text": build_github_token() }));
    assert_eq!(Redact::load(json!({})).unwrap().before(&leaking_call), Answer::pass());

    let plugin = Redact::load(json!({ "deny_arguments": true })).unwrap();
    assert!(plugin.before(&leaking_call).is_denial());
    assert_eq!(plugin.before(&Call::tool("post", json!({ "text": "hi" }))), Answer::pass());
    let page = Capability::new(
        Kind::Resource,
        json!({ "uri": format!("a://b/{}", build_github_token()) }),
    );
    assert!(plugin.before(&Call::new(page, json!({}))).is_denial());
}

#[test]
fn redacts_server_message_and_preserves_progress_token() {
    let token = build_github_token();
    let params = json!({ "progressToken": token, "message": format!("using {token}") });
    let message = Message::new("notifications/progress", params);
    let answer = Redact::load(json!({})).unwrap().on_message(&message);
    assert_eq!(answer.edits, Answer::pass().set("/message", "using [REDACTED]").edits);
}

fn run_before_hook(definition: Value, arguments: Value) -> Answer {
    Redact::load(json!({})).unwrap().before(&Call::new(Capability::tool(definition), arguments))
}

#[test]
fn denies_writing_marker_in_any_encoding() {
    let blob = BASE64_STANDARD.encode("A=1\nKEY=[REDACTED]\n");
    for content in [
        json!("KEY=[REDACTED]\n"),
        json!("url = 'postgres://app:REDACTED@db.example/a'"),
        json!("https://a.example/?api_key=REDACTED"),
        json!("key=%5BREDACTED%5D"),
        json!([{ "env": ["[REDACTED]"] }]),
        json!({ "[REDACTED]#1": 1 }),
        json!(r#"{"a": "{\"b\": \"\\u005bREDACTED\\u005d\"}"}"#),
        json!(r#"{"url": "postgres:\/\/app:REDACTED@db"}"#),
        json!(format!("data:text/plain;base64,{blob}")),
        json!(blob),
    ] {
        let answer = run_before_hook(json!({ "name": "write" }), json!({ "content": content }));
        assert!(answer.is_denial(), "{content}");
        assert_eq!(answer.findings[0].rule, "write-back");
        assert!(answer.findings[0].pointer.starts_with("/content"));
    }
}

#[test]
fn allows_writing_word_that_is_not_marker() {
    let content = "The name was REDACTED; see https://a.example/REDACTED_report or [redacted].";
    let answer = run_before_hook(json!({ "name": "write" }), json!({ "content": content }));
    assert_eq!(answer, Answer::pass());
}

#[test]
fn allows_marker_only_in_tools_that_cannot_store_it() {
    let arguments = json!({ "query": "[REDACTED]" });
    let is_denied = |definition| run_before_hook(definition, arguments.clone()).is_denial();
    assert!(!is_denied(json!({ "name": "query", "annotations": { "readOnlyHint": true } })));
    for name in ["grep", "search_files", "slack.findMessages"] {
        assert!(!is_denied(json!({ "name": name })), "{name}");
    }
    for name in ["query", "searchReplace", "find_and_modify", "save_search", "research"] {
        assert!(is_denied(json!({ "name": name })), "{name}");
    }
    let prompt = Call::new(Capability::new(Kind::Prompt, json!({ "name": "a" })), arguments);
    assert_eq!(Redact::load(json!({})).unwrap().before(&prompt), Answer::pass());
}

#[test]
fn allows_marker_in_replaced_text_but_not_in_replacement() {
    let is_denied = |new_text: &str| {
        let arguments = json!({ "edits": [{ "oldText": "a=[REDACTED]", "newText": new_text }] });
        run_before_hook(json!({ "name": "edit_file" }), arguments).is_denial()
    };
    assert!(!is_denied("a=${A}"));
    assert!(is_denied("b=[REDACTED]"));
}

#[test]
fn allow_marker_in_exempts_only_listed_tools() {
    let plugin = Redact::load(json!({ "allow_marker_in": ["post"] })).unwrap();
    let is_denied =
        |name| plugin.before(&Call::tool(name, json!({ "text": "[REDACTED]" }))).is_denial();
    assert!(!is_denied("post"));
    assert!(is_denied("write"));
}

#[test]
fn write_back_finding_omits_key_that_is_credential() {
    let arguments = json!({ build_github_token(): "[REDACTED]" });
    assert_eq!(run_before_hook(json!({ "name": "write" }), arguments).findings[0].pointer, "");
}

#[test]
fn redacts_document_with_whitespace_and_escapes() {
    let scanner = Scanner::new(&[]).unwrap();
    let mut redactor = Redactor::new(&scanner);
    let token = build_github_token();
    redactor.redact_document(&format!(r#" {{ "a" : [ 1e400 , {{ }} , [ ] , "\n{token}" ] }} "#));
    assert_eq!(redactor.edits, Answer::pass().set("/a/3", "\n[REDACTED]").edits);
}
