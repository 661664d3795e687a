//! The audit log and `toolgate audit`.

use std::io::Read;

use serde_json::{Value, json};
use toolgate::{Caller, Host, Kind, State};

use crate::harness::approval::get_approval_id;
use crate::harness::*;

const REDACT_PLUGIN: &str = "[[plugin]]\nsource = 'builtin:redact'\ngrants = ['modify']";
const POLICY: &str = r#"@id("all") permit (principal, action, resource);
@id("no-admin") forbid (principal, action, resource == Tool::"admin");
@id("cap") forbid (principal, action, resource) when { context.args has amount };"#;

fn create_environment_with_records(manifest: &str) -> TestEnvironment {
    let env = TestEnvironment::with_policy(manifest, POLICY);
    env.set_mock_script(
        json!({ "tools": [create_tool("pay"), create_tool("admin"), create_tool_with_description("bad", INJECTION_TEXT)], "resources": [] }),
    );
    let mut client = env.connect_client();
    client.list_tool_names();
    client.call_tool("pay", json!({ "note": "s3cret" }));
    client.call_tool("pay", json!({ "amount": "s3cret" }));
    client.call_tool("\u{1b}[2J\u{202e}\n", json!({}));
    client.request("resources/read", json!({ "uri": "file:///s3cret" }));
    client.close();
    env
}

#[track_caller]
fn assert_single_record(records: &[Value], expected_fields: Value) -> &Value {
    let is_match = |record: &&Value| {
        expected_fields.as_object().unwrap().iter().all(|(key, value)| record[key] == *value)
    };
    let matches: Vec<_> = records.iter().filter(is_match).collect();
    assert_eq!(matches.len(), 1, "{expected_fields} in {}", json!(records));
    matches[0]
}

#[test]
fn records_each_decision_with_reason_and_without_secrets() {
    let env = create_environment_with_records("");
    let records = env.wait_for_audit_records(|_| true);
    let text = env.read_file("state/audit.jsonl");
    let dropped = assert_single_record(
        &records,
        json!({ "phase": "register", "name": "bad", "verdict": "deny", "by": "plugin" }),
    );
    assert!(dropped["rule"].as_str().unwrap().starts_with("injection-scan/"));
    assert_single_record(
        &records,
        json!({ "phase": "call", "name": "pay", "verdict": "deny", "policies": ["cap"] }),
    );
    assert!(
        records.iter().any(|record| record["names"] == json!(["admin"])
            && record["policies"] == json!(["no-admin"]))
    );

    let allowed = assert_single_record(
        &records,
        json!({ "phase": "call", "server": "bank", "name": "pay", "verdict": "allow" }),
    );
    assert_eq!(
        allowed["hash"],
        env.run_command(&["scan", "bank.json", "--format", "json"]).parse_json()["capabilities"][0]
            ["hash"]
    );
    assert_contains_all(
        &env.run_command(&["check"]).stdout,
        &[allowed["config"].as_str().unwrap()],
    );
    assert!(
        allowed["micros"].is_u64()
            && allowed["caller"].is_string()
            && allowed.get("subject").is_none()
    );
    assert!(!text.contains("s3cret") && !text.contains(['\u{1b}', '\u{202e}']), "{text}");
    assert_eq!(env.read_file("state/audit.jsonl"), text, "`scan` wrote to the audit log");
}

#[test]
fn pseudonym_is_stable_with_configured_key_and_subject_is_opt_in() {
    let find_call_record = |manifest| {
        create_environment_with_records(manifest)
            .wait_for_audit_records(|_| true)
            .into_iter()
            .find(|record| record["phase"] == "call")
            .unwrap()
    };
    let keyed_manifest = "audit = { key = 'sixteen or more characters', subject = true }";
    let unkeyed = [""; 2].map(find_call_record);
    let keyed = [keyed_manifest; 2].map(find_call_record);
    assert_ne!(unkeyed[0]["caller"], unkeyed[1]["caller"]);
    assert_eq!(keyed[0]["caller"], keyed[1]["caller"]);
    assert!(keyed[1]["subject"].is_string());
}

#[test]
fn audit_command_filters_records_and_reads_reencoded_logs() {
    let env = create_environment_with_records("");
    let run_audit = |flags: &str| {
        env.run_command(&Vec::from_iter(["audit"].into_iter().chain(flags.split_whitespace())))
    };
    let count_decisions = |flags: &str| {
        run_audit(&format!("--format json {flags}")).expect_status(0).parse_json()["decisions"]
            .take()
    };
    for (flags, expected) in [
        ("--phase call", 4),
        ("--phase call --verdict deny", 2),
        ("--phase call --name p*", 2),
        ("--rule cap --by policy --server bank --since 1h", 1),
        ("--server other", 0),
        ("--until 2020-01-01T00:00:00Z", 0),
        ("--caller nobody", 0),
        ("--would", 0),
    ] {
        assert_eq!(count_decisions(flags), expected, "{flags}");
    }
    for report in [run_audit("").stdout, run_audit("--records").stdout] {
        assert_contains_all(&report, &["bank tool `pay`: cap", "bank tool `admin`: no-admin"]);
        assert!(!report.contains(['\u{1b}', '\u{202e}']));
    }
    let log = env.read_file("state/audit.jsonl");
    assert_eq!(run_audit("--records --format json").stdout, log);

    let reencoded = format!("\u{feff}{}", log.replace('\n', "\r\n\r\n"));
    env.write_file("utf16", Vec::from_iter(reencoded.encode_utf16().flat_map(u16::to_le_bytes)));
    env.write_file("truncated", format!("{log}{{\"v\":1,\"ti"));
    assert_eq!(
        [count_decisions("utf16"), count_decisions("truncated")],
        [count_decisions(""), count_decisions("")]
    );
    env.write_file("newer", r#"{"v":2}"#);
    assert_contains_all(
        &run_audit("newer").expect_status(2).stderr,
        &["line 1", "upgrade Toolgate"],
    );
    assert_contains_all(
        &run_audit("policy.cedar").expect_status(2).stderr,
        &["not an audit record"],
    );
}

async fn build_host_with_audit(env: &TestEnvironment, audit: &str) -> Host {
    create_host_builder(&format!("{NO_DEFAULT_PLUGINS}[audit]\n{audit}"))
        .unwrap()
        .state(State::at(env.resolve_path("state")))
        .build()
        .await
        .unwrap()
}

#[tokio::test]
async fn pseudonym_differs_between_keys() {
    let env = TestEnvironment::new("");
    let caller = Caller::named("a");
    let first = build_host_with_audit(&env, "key = 'sixteen or more characters'").await;
    let second = build_host_with_audit(&env, "key = 'sixteen or more other characters'").await;
    let pseudonyms = [&first, &second, &first].map(|host| host.audit().pseudonym(&caller));
    assert!(pseudonyms[0] != pseudonyms[1] && pseudonyms[0] == pseudonyms[2]);
    assert_eq!(pseudonyms[1], second.audit().pseudonym(&Caller::named("a")));
}

#[tokio::test]
async fn hosts_sharing_log_rotate_within_size_limit() {
    let env = TestEnvironment::new("");
    let settings = "max_size = '20KB'\nkeep = 2";
    let hosts =
        [build_host_with_audit(&env, settings).await, build_host_with_audit(&env, settings).await];
    for index in 0..1000 {
        let host = &hosts[index % 2];
        let catalog = host.register(create_listing([create_tool("pay")])).await.unwrap();
        _ = authorize_call(host, &catalog, &format!("n{index}"), json!({})).await;
    }
    drop(hosts);
    let files =
        ["", ".1", ".2", ".3"].map(|suffix| env.read_file(&format!("state/audit.jsonl{suffix}")));
    assert!(
        files.iter().all(|file| file.len() <= 20_000)
            && files[2].len() > 19_000
            && files[3].is_empty()
    );
    assert!(files.concat().lines().all(|line| line.parse::<Value>().is_ok()));
    assert_contains_all(&files.concat(), &["n998", "n999"]);
}

#[tokio::test]
async fn blocked_writer_does_not_delay_decisions_and_logs_drop_count() {
    let env = TestEnvironment::new("");
    let pipe = env.resolve_path("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let host = build_host_with_audit(&env, &format!("file = {pipe:?}\nsubject = true")).await;
    let catalog = host.register(create_listing([])).await.unwrap();
    let caller = Caller::named(&"x".repeat(50_000));
    drop(host.list(&catalog, &caller, Kind::Tool));
    wait_until(|| !host.audit().is_healthy());
    (1..500).for_each(|_| drop(host.list(&catalog, &caller, Kind::Tool)));
    let dropped_count = host.audit().dropped_count();
    assert!(dropped_count > 0 && !host.audit().is_healthy());

    let mut log = Vec::new();
    let mut reader = std::fs::File::open(pipe).unwrap();
    let count_records = |log: &[u8]| -> u64 {
        let records = serde_json::Deserializer::from_slice(log).into_iter::<Value>().flatten();
        records
            .map(
                |record| {
                    if record["phase"] == "lost" { record["count"].as_u64().unwrap() } else { 1 }
                },
            )
            .sum()
    };
    wait_until(|| {
        reader.read_to_end(&mut log).unwrap();
        let tail = &log[log.len().saturating_sub(200)..];
        String::from_utf8_lossy(tail).contains(r#""phase":"lost""#)
    });
    assert_eq!(count_records(&log), 500);
    env.write_file("drained", log);
    assert_eq!(
        env.run_command(&["audit", "drained", "--format", "json"]).parse_json()["lost"],
        dropped_count
    );
}

#[test]
fn write_failure_is_reported_and_denies_first_call_if_audit_is_required() {
    for (required, error, readiness_status) in [(false, None, 200), (true, Some(403), 503)] {
        let env =
            TestEnvironment::new(&format!("audit = {{ file = 'log', required = {required} }}"));
        let mut server =
            env.set_mock_script(json!({ "tools": [create_tool("pay")] })).start_serve("");
        std::os::unix::fs::symlink("/dev/full", env.resolve_path("log")).unwrap();
        let mut client = Client::connect_http(&server.http_client);
        assert_eq!(client.get_call_error_code("pay"), error);
        wait_until(|| server.read_metric(&["toolgate_audit_down"]) == 1.0);
        assert_eq!(
            server.http_client.with_path("/readyz").send("GET", "").status,
            readiness_status
        );
        server.stop();
        assert_contains_all(
            &env.read_file("stderr.txt"),
            &["No space left", "records have not been written"],
        );
    }
}

#[test]
fn unwritable_log_fails_proxy_start_but_not_read_only_commands() {
    for keys in
        ["file = 'bank.json/log'", "file = 'bank.json/log'\nrequired = true", "file = '/dev/full'"]
    {
        let env = create_pay_environment(&format!("[audit]\n{keys}"));
        let proxy = env.run_command(&["run", "--name", "bank", "--", "true"]).expect_status(2);
        assert_contains_all(&proxy.stderr, &["cannot write the audit log", "toolgate.toml:"]);
        let check = env.run_command(&["check", "--strict"]).expect_status(0);
        assert_contains_all(&check.stderr, &["cannot write the audit log"]);
        env.run_command(&["scan", "bank.json"]).expect_status(0);
    }
}

#[test]
fn ineffective_settings_fail_load() {
    let format_route = |keys| format!("{REDACT_PLUGIN}\n[[route]]\n{keys}");
    for (manifest, expected_message) in [
        ("[audit]\nrequired = true\nenabled = false".to_owned(), "`audit.enabled` is false"),
        (
            format_route("on_register.waive = ['schema-lnit/odd-name']"),
            "did you mean `schema-lint`",
        ),
        (format_route("on_register.waive = ['redact/secret']"), "does not scan them"),
        (format_route("tag = 'risk:hihg'\non_register.deny = true"), "can never match"),
    ] {
        let output = TestEnvironment::new(&manifest).run_command(&["check"]).expect_status(2);
        assert_contains_all(&output.stderr, &["toolgate.toml:", expected_message]);
    }
    let env = TestEnvironment::new(&format_route("tag = 'risk:high'\non_register.deny = true"));
    env.run_command(&["check"]).expect_status(0);
}

#[test]
fn records_findings_and_editing_plugin() {
    let env = create_pay_environment(REDACT_PLUGIN);
    let token = format!("ghp_{}", "a1B2c3".repeat(6));
    let result = json!({ "content": [{ "type": "text", "text": token }] });
    let mut client = env.connect_client();
    client.request("tools/call", create_pay_params(json!({ "result": result })));
    client.close();
    let records = env.wait_for_audit_records(|record| record["phase"] == "reply");
    let reply =
        assert_single_record(&records, json!({ "phase": "reply", "edited_by": ["redact"] }));
    let finding = reply["findings"][0].as_object().unwrap();
    assert_eq!(Vec::from_iter(finding.keys()), ["rule", "severity"]);
    assert_contains_all(&env.run_command(&["audit"]).stdout, &["edited by redact", "redact/"]);
}

#[test]
fn spent_grant_is_recorded_in_stream_of_proxy() {
    let policy = "permit (principal, action, resource) when { context.approved };";
    let env = TestEnvironment::with_policy("audit.file = '/dev/stderr'", policy);
    env.set_mock_script(json!({ "tools": [create_tool("pay")] }));
    let mut client = env.connect_client();
    let response = client.call_tool("pay", json!({}));
    let approval_id = get_approval_id(&response);
    env.run_command(&["approvals", "grant", approval_id]).expect_status(0);
    assert_eq!(client.get_call_error_code("pay"), None);
    client.close();
    let stderr = env.read_file("stderr.txt");
    let records: Vec<Value> = stderr.lines().filter_map(|line| line.parse().ok()).collect();
    let expected = json!({ "phase": "review", "by": "person", "approval": approval_id });
    assert_single_record(&records, expected);
}

#[test]
fn run_rejects_audit_file_on_stdout() {
    let env = create_pay_environment("audit.file = '/dev/stdout'");
    let output = env.run_command(&["run", "--name", "bank", "--", "true"]).expect_status(2);
    assert_contains_all(&output.stderr, &["`audit.file` is `/dev/stdout`"]);
    assert_eq!(output.stdout, "");
}

#[test]
fn records_warning_and_edit_of_before_hook() {
    let env = create_pay_environment(&format_probe_manifest("grants = ['modify']"));
    let mut client = env.connect_client();
    client.call_tool("pay", json!({ "note": "WARN EDIT" }));
    client.close();
    let records = env.wait_for_audit_records(|record| record["phase"] == "call");
    let call = assert_single_record(&records, json!({ "phase": "call", "edited_by": ["probe"] }));
    assert_eq!(call["findings"][0]["rule"], "probe/odd", "{call}");
}
