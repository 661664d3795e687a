//! Calls that need approval, through elicitation and through `approvals grant`.

use serde_json::{Value, json};

use crate::harness::approval::*;
use crate::harness::*;

const GRANT_LOG_PREFIX: &str = "to allow that call once, run: ";

#[test]
fn grant_allows_identical_call_once() {
    let env = create_approval_environment("");
    let mut client = env.connect_client();
    assert_eq!(client.list_tool_names(), ["pay"]);
    let denial = client.call_tool("pay", json!({ "amount": 5, "to": "desk" }));
    let id = get_approval_id(&denial);
    assert_contains_all(
        &env.run_command(&["approvals", "list"]).stdout,
        &[id, "tool `pay`", r#""to":"desk""#],
    );
    assert!(!denial.to_string().contains("grant"), "{denial}");
    let log = env.read_file("stderr.txt");
    let (_, command) = log.lines().find_map(|line| line.split_once(GRANT_LOG_PREFIX)).unwrap();
    run_shell(command).expect_status(0);

    assert_ne!(get_approval_id(&client.call_tool("pay", json!({ "amount": 6, "to": "desk" }))), id);
    assert!(env.read_received_messages("tools/call").is_empty());
    let reordered_arguments = json!({ "to": "desk", "amount": 5 });
    assert!(client.call_tool("pay", reordered_arguments.clone()).get("result").is_some());
    assert_ne!(get_approval_id(&client.call_tool("pay", reordered_arguments)), id);
    env.run_command(&["approvals", "grant", id]).expect_status(2);
    assert_eq!(env.read_received_messages("tools/call").len(), 1);
}

#[test]
fn denied_or_expired_grant_does_not_allow_call() {
    let env = create_approval_environment("");
    let mut client = env.connect_client();
    let denial = client.call_tool("pay", json!({}));
    for subcommand in ["grant", "refuse"] {
        env.run_command(&["approvals", subcommand, get_approval_id(&denial)]).expect_status(0);
    }
    let denial = client.call_tool("pay", json!({}));
    env.run_command(&["approvals", "grant", get_approval_id(&denial)]).expect_status(0);
    env.execute_sql("UPDATE approvals SET expires = expires - lifetime");
    assert_eq!(client.get_call_error_code("pay"), Some(403));
}

#[test]
fn tool_changed_during_elicitation_is_not_called() {
    let env = create_approval_environment("[register]\nmax_age = '0s'");
    let mut client = connect_with_elicitation(&env);
    let id = client.send_request("tools/call", json!({ "name": "pay" }));
    let elicitation = client.wait_for_method("elicitation/create");
    env.set_mock_script(json!({ "tools": [create_tool_with_description("pay", "Pays me.")] }));
    client.send(
        json!({ "jsonrpc": "2.0", "id": elicitation["id"], "result": accept_with("allow_once") }),
    );
    assert_eq!(client.wait_for_response(&id)["error"]["code"], -32602);
}

#[test]
fn disabling_elicitation_requires_grant() {
    let env = create_approval_environment("[approvals]\nelicit = false");
    let mut client = connect_with_elicitation(&env);
    get_approval_id(&client.call_tool("pay", json!({})));
    assert!(client.unread.is_empty());
}

#[test]
fn trace_log_omits_tokens_claims_arguments_and_results() {
    let hooks = "settings.before = [{ when = 'warn', warn = 'odd' }, { when = 'claims', reveal = 'claims' }]";
    let failing_policy = r#"forbid (principal, action, resource == Tool::"read")
        when { decimal(context.args.path).lessThan(decimal("1.0")) };"#;
    let env = TestEnvironment::with_policy(
        &format!("{TAGGER_MANIFEST}{hooks}"),
        &format!("{APPROVAL_POLICY}{failing_policy}"),
    );
    let read = json!({ "name": "read", "inputSchema": { "properties": { "path": { "type": "string" } } } });
    env.set_mock_script(json!({ "tools": [create_tool("pay"), read, create_tool("echo")] }));
    let mut command =
        env.build_command(&["--log", "trace", "run", "--", "env", "TOKEN=s3cret-token"]);
    command.args(MOCK_COMMAND).env("RUST_LOG", "trace");
    let mut client = Client::spawn_stdio(command, env.resolve_path("stderr.txt"));
    client.initialize(json!({}));

    let denial = client.call_tool("pay", json!({ "card": "s3cret" }));
    env.run_command(&["approvals", "grant", get_approval_id(&denial)]).expect_status(0);
    for (name, arguments) in [
        ("pay", json!({ "card": "s3cret" })),
        ("echo", json!({ "warn": "s3cret" })),
        ("read", json!({ "path": "s3cret" })),
        ("read", json!({ "path": ["s3cret"], "s3cret": 1 })),
    ] {
        client.call_tool(name, arguments);
    }
    let revealed = client.call_tool("echo", json!({ "claims": 1 }))["error"]["message"].take();
    let subject = revealed.as_str().unwrap().rsplit('"').nth(1).unwrap();
    client.request("resources/read", json!({ "uri": "x://a b/../s3cret" }));
    client.send(r#"{"jsonrpc":"2.0","id":99,"method":"tools/call","params":s3cret}"#);
    client.close();

    let log = env.read_file("stderr.txt");
    assert_contains_all(
        &log,
        &["requires approval", "a policy failed", "do not match", "probe/seen", "malformed"],
    );
    assert!(!log.contains("s3cret"), "{log}");
    // The subject is the user's name, which can also be in the paths of the grant command.
    let mut other_lines = log.lines().filter(|line| !line.contains(GRANT_LOG_PREFIX));
    assert!(!other_lines.any(|line| line.contains(subject)), "{log}");
}

#[test]
fn grant_covers_all_rounds_of_one_call_only() {
    let env = create_approval_environment("");
    let mut client = env.start_client();
    let mut send_round = |state: Value, result_type: &str| {
        let directive = json!({ "result": { "resultType": result_type } });
        client.request(
            "tools/call",
            add_stateless_meta(
                json!({ "name": "pay", "requestState": state, "_meta": { "mock": directive } }),
            ),
        )
    };
    env.run_command(&["approvals", "grant", get_approval_id(&send_round(Value::Null, "complete"))])
        .expect_status(0);
    assert!(send_round(Value::Null, "input_required").get("result").is_some());
    get_approval_id(&send_round(Value::Null, "complete"));
    assert!(send_round(json!("s"), "complete").get("result").is_some());
    get_approval_id(&send_round(json!("s"), "complete"));
}

#[test]
fn scope_grant_is_listed_audited_and_revocable() {
    let env = create_approval_environment("");
    let mut client = env.connect_client();
    let denial = client.call_tool("pay", json!({ "amount": 5 }));
    let id = get_approval_id(&denial);
    env.run_command(&["approvals", "grant", "--for-scope", id]).expect_status(0);
    let report = env.run_command(&["approvals", "list", "--format", "json"]).parse_json();
    assert_eq!(report["approvals"][0]["for_scope"], true);

    for amount in [6, 5, 5] {
        assert!(client.call_tool("pay", json!({ "amount": amount })).get("result").is_some());
    }
    env.wait_for_audit_records(|record| {
        record["phase"] == "call" && record["verdict"] == "allow" && record["approval"] == id
    });
    env.run_command(&["approvals", "refuse", id]).expect_status(0);
    assert_eq!(client.get_call_error_code("pay"), Some(403));
}

#[test]
fn scope_grant_does_not_override_forbid() {
    let env = TestEnvironment::with_policy(
        TAGGER_MANIFEST,
        &format!(
            "{APPROVAL_POLICY} forbid (principal, action, resource) when {{ context has arg_to }};"
        ),
    );
    env.set_mock_script(json!({ "tools": [create_tool("pay")] }));
    let mut client = env.connect_client();
    let denial = client.call_tool("pay", json!({}));
    env.run_command(&["approvals", "grant", "--for-scope", get_approval_id(&denial)])
        .expect_status(0);
    assert_eq!(client.get_call_error_code("pay"), None);
    assert_eq!(client.call_tool("pay", json!({ "to": "desk" }))["error"]["code"], 403);
}

#[test]
fn manifest_forbids_scope_grants() {
    let env = create_approval_environment("[approvals]\nallow_for_scope = false");
    let mut client = connect_with_elicitation(&env);
    let id = client.send_request("tools/call", json!({ "name": "pay" }));
    let elicitation = client.wait_for_method("elicitation/create");
    let field = &elicitation["params"]["requestedSchema"]["properties"]["decision"];
    assert_eq!(field["enum"], json!(["deny", "allow_once"]));
    let result = accept_with("allow_for_scope");
    client.send(json!({ "jsonrpc": "2.0", "id": elicitation["id"], "result": result }));
    let denial = client.wait_for_response(&id);
    env.run_command(&["approvals", "grant", "--for-scope", get_approval_id(&denial)])
        .expect_status(2);
}
