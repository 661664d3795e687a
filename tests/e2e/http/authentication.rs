//! `[auth]`: JWT verification and isolation between callers.

use jsonwebtoken::{EncodingKey, Header, get_current_timestamp};
use serde_json::json;
use toolgate_tests::tokens::{AUTH_CONFIG, ISSUER, SigningKey, create_claims};

use crate::harness::*;

const POLICY: &str = r#"permit (principal in THVGroup::"tellers", action, resource == Tool::"pay");
permit (principal in THVGroup::"auditors", action, resource == Tool::"read");"#;

fn add_bearer_token(http_client: &HttpClient, token: &str) -> HttpClient {
    http_client.with_header("Authorization", &format!("Bearer {token}"))
}

fn create_environment(key: &SigningKey) -> TestEnvironment {
    let env = TestEnvironment::with_policy(AUTH_CONFIG, POLICY);
    env.write_file("keys.json", key.to_jwks().to_string());
    env.set_mock_script(json!({ "tools": [create_tool("pay"), create_tool("read")] }));
    env
}

fn post_initialize(http_client: &HttpClient) -> HttpResponse {
    http_client.post(json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize" }))
}

#[test]
fn concurrent_callers_see_and_call_only_their_own_tools() {
    for server_transport in [Transport::Stdio, Transport::Http] {
        let key = SigningKey::generate("a");
        let env = create_environment(&key).with_transports(Transport::Http, server_transport);
        let server = env.start_serve(if server_transport == Transport::Http {
            "headers.Authorization = 'upstream-token'"
        } else {
            ""
        });
        std::thread::scope(|scope| {
            for (group, permitted, forbidden) in
                [("tellers", "pay", "read"), ("auditors", "read", "pay")]
            {
                let http_client = add_bearer_token(
                    &server.http_client,
                    &key.sign(&create_claims(json!({ "sub": group, "groups": [group] }))),
                );
                scope.spawn(move || {
                    let mut session = Client::from_http_client(http_client.clone());
                    let mut stateless_client = Client::from_http_client(http_client);
                    session.initialize(json!({}));
                    for _ in 0..10 {
                        assert_eq!(session.list_tool_names(), [permitted]);
                        assert_eq!(
                            (
                                session.get_call_error_code(permitted),
                                session.get_call_error_code(forbidden)
                            ),
                            (None, Some(-32602))
                        );
                        let list =
                            stateless_client.request("tools/list", add_stateless_meta(json!({})));
                        assert_eq!(list["result"]["tools"], json!([create_tool(permitted)]));
                        let call = stateless_client.request(
                            "tools/call",
                            add_stateless_meta(json!({ "name": forbidden })),
                        );
                        assert_eq!(call["error"]["code"], -32602);
                    }
                });
            }
        });
        let calls = env.read_received_messages("tools/call");
        assert_eq!(calls.len(), 20);
        assert_eq!(
            calls[0]["headers"]["authorization"] == "upstream-token",
            server_transport == Transport::Http
        );
        assert!(
            !env.read_file("received.jsonl").contains("eyJ"),
            "a client's token was forwarded upstream"
        );
    }
}

#[test]
fn invalid_token_gets_401_with_metadata_url_and_is_not_logged() {
    let key = SigningKey::generate("a");
    let env = create_environment(&key);
    let server = env.start_serve("");
    let valid_token = key.sign(&create_claims(json!({})));
    let shared_secret = EncodingKey::from_secret(key.to_jwks().to_string().as_bytes()).unwrap();
    for token in [
        key.sign(&create_claims(json!({ "exp": get_current_timestamp() - 1 }))),
        key.sign(&create_claims(json!({ "exp": null }))),
        key.sign(&create_claims(json!({ "nbf": get_current_timestamp() + 300 }))),
        key.sign(&create_claims(json!({ "aud": "other" }))),
        key.sign(&create_claims(json!({ "aud": null }))),
        key.sign(&create_claims(json!({ "iss": "https://example.com" }))),
        key.sign(&create_claims(json!({ "sub": "" }))),
        SigningKey::generate("a").sign(&create_claims(json!({}))),
        jsonwebtoken::encode(&Header::default(), &create_claims(json!({})), &shared_secret)
            .unwrap(),
        // The header is `{"alg":"none"}`.
        format!("eyJhbGciOiJub25lIn0.{}.", valid_token.split('.').nth(1).unwrap()),
    ] {
        let response = post_initialize(&add_bearer_token(&server.http_client, &token));
        assert_contains_all(
            response.header("www-authenticate").unwrap_or(&token),
            &["invalid_token"],
        );
        assert_eq!(response.status, 401);
    }
    let path = "/.well-known/oauth-protected-resource/mcp/bank";
    assert_contains_all(
        post_initialize(&server.http_client).header("www-authenticate").unwrap(),
        &[path],
    );
    let metadata = server.http_client.with_path(path).send("GET", "").parse_json();
    assert_eq!(
        json!([metadata["resource"], metadata["authorization_servers"]]),
        json!(["http://localhost/mcp/bank", [ISSUER]])
    );
    assert_eq!(env.read_file("received.jsonl"), "");

    let mut client = Client::from_http_client(add_bearer_token(&server.http_client, &valid_token));
    client.initialize(json!({}));
    assert_eq!(client.get_call_error_code("pay"), Some(-32602));
    let log = env.read_file("stderr.txt");
    assert!(log.contains("denied") && !log.contains("eyJ") && !log.contains("s3cret"), "{log}");
}

#[test]
fn sessions_and_tasks_are_bound_to_caller_and_claims_to_token() {
    let key = SigningKey::generate("a");
    let env = create_environment(&key);
    let server = env.start_serve("");
    let issue_token =
        |sub, group| key.sign(&create_claims(json!({ "sub": sub, "groups": [group] })));
    let mut client = Client::from_http_client(add_bearer_token(
        &server.http_client,
        &issue_token("a", "tellers"),
    ));
    client.initialize(json!({}));
    assert_eq!(client.list_tool_names(), ["pay"]);

    let other_caller = add_bearer_token(&client.http_client(), &issue_token("b", "tellers"));
    let ping = json!({ "jsonrpc": "2.0", "id": 9, "method": "ping" }).to_string();
    assert_eq!(
        ["POST", "GET", "DELETE"].map(|method| other_caller.send(method, &ping).status),
        [404; 3]
    );
    let mut regrouped = Client::from_http_client(add_bearer_token(
        &client.http_client(),
        &issue_token("a", "auditors"),
    ));
    assert_eq!(
        (regrouped.get_call_error_code("pay"), regrouped.list_tool_names()),
        (Some(-32602), vec!["read".into()])
    );

    let [mut owner, mut other] = ["a", "b"].map(|sub| {
        Client::from_http_client(add_bearer_token(
            &server.http_client,
            &issue_token(sub, "tellers"),
        ))
    });
    let directive = json!({ "result": { "resultType": "task", "taskId": "t" } });
    owner.request(
        "tools/call",
        add_stateless_meta(json!({ "name": "pay", "_meta": { "mock": directive } })),
    );
    let get = add_stateless_meta(json!({ "taskId": "t" }));
    assert_eq!(other.request("tasks/get", get.clone())["error"]["code"], -32602);
    assert!(env.read_received_messages("tasks/get").is_empty());
    assert!(owner.request("tasks/get", get).get("result").is_some());
}

#[test]
fn jwks_is_discovered_and_refetched_after_rotation() {
    let old_key = SigningKey::generate("old");
    let new_key = SigningKey::generate("new");
    let env = TestEnvironment::new("");
    let issuer = env.get_mock_url();
    let publish_key = |key: &SigningKey| {
        let discovery = json!({ "issuer": issuer, "jwks_uri": format!("{issuer}/keys") });
        env.set_mock_script(json!({ "documents": { "/.well-known/openid-configuration": discovery, "/keys": key.to_jwks() } }));
    };
    publish_key(&old_key);
    env.write_file("toolgate.toml", format!("[auth]\nissuer = '{issuer}'\naudience = 'toolgate'"));
    let server = env.start_serve("");
    let [old_token, new_token] =
        [&old_key, &new_key].map(|key| key.sign(&create_claims(json!({ "iss": issuer }))));
    let get_status = |token| post_initialize(&add_bearer_token(&server.http_client, token)).status;
    assert_eq!([get_status(&old_token), get_status(&new_token)], [200, 401]);
    publish_key(&new_key);
    assert_eq!([get_status(&new_token), get_status(&old_token)], [200, 401]);
}

#[test]
fn token_for_advertised_resource_is_valid_only_for_that_server() {
    let key = SigningKey::generate("a");
    let env = create_environment(&key);
    let extra_config = "[[server]]\nname = 'other'\ncommand = ['cat']\n[serve]\npublic_url = 'https://tools.example.com/'";
    let server = env.start_serve(extra_config);
    let metadata = server
        .http_client
        .with_path("/.well-known/oauth-protected-resource/mcp/bank")
        .send("GET", "")
        .parse_json();
    let http_client = add_bearer_token(
        &server.http_client,
        &key.sign(&create_claims(json!({ "aud": metadata["resource"] }))),
    );
    assert_eq!(
        [
            post_initialize(&http_client).status,
            post_initialize(&http_client.with_path("/mcp/other")).status
        ],
        [200, 401]
    );
}

#[test]
fn check_rejects_jwks_without_usable_key() {
    let env = create_environment(&SigningKey::generate("a"));
    env.run_command(&["check"]).expect_status(0);
    env.write_file("keys.json", r#"{"keys": []}"#);
    assert_contains_all(&env.run_command(&["check"]).expect_status(2).stderr, &["no public key"]);
}
