//! Invalid input exits with status 2 and an error that names the cause, the location and the fix.

use crate::harness::*;

#[track_caller]
fn assert_rejected(env: &TestEnvironment, arguments: &[&str], expected_parts: &[&str]) {
    let output = env.run_command(arguments).expect_status(2);
    assert_contains_all(&output.stderr, expected_parts);
    assert_eq!(output.stdout, "");
}

#[test]
fn rejects_invalid_manifests() {
    for (manifest, expected_parts) in [
        (
            "[[plugin]]\nsource = 'probe.wasm'\nprioirty = 1",
            &["toolgate.toml:3:1", "did you mean `priority`?"][..],
        ),
        ("\n[[plugins]]", &["toolgate.toml:2", "did you mean `plugin`?"]),
        ("[register]\non_deny = 'rejct'", &["toolgate.toml:2", "did you mean `reject`?"]),
        ("[register]\nmax_age = 'soon'", &["toolgate.toml:2", "duration"]),
        (
            "[[route]]\ntool = 'a'\nprompt = 'b'\non_register = {}",
            &["toolgate.toml:1", "only one of"],
        ),
        ("[[route]]\ntool = 'a['\non_register = {}", &["toolgate.toml:2", "unclosed"]),
        (
            "[[plugin]]\nsource = 'builtin:allowlst'",
            &["toolgate.toml:1", "did you mean `allowlist`?"],
        ),
        (
            "[[plugin]]\nsource = 'builtin:schema-lnt'\nenabled = false",
            &["did you mean `schema-lint`?"],
        ),
        ("[policy]", &["contains no policies"]),
        ("x = ", &["toolgate.toml:1"]),
    ] {
        assert_rejected(&TestEnvironment::new(manifest), &["check"], expected_parts);
    }
}

#[test]
fn rejects_invalid_plugins() {
    let build_component = |body: &str| wat::parse_str(format!("(component {body})")).unwrap();
    let probe_wasm =
        std::fs::read(toolgate_tests::get_wasm_directory().join("probe.wasm")).unwrap();
    let wrong_digest = format!("sha256 = '{}'", "0".repeat(64));
    for (wasm, entry_keys, expected_parts) in [
        (None, "", &["plugin `a.wasm`", "cannot read the file", "toolgate.toml:1"][..]),
        (Some(b"hello".to_vec()), "", &["not a WebAssembly component"]),
        (
            Some(wat::parse_str("(module)").unwrap()),
            "",
            &["core WebAssembly module", "wasm32-wasip2"],
        ),
        (Some(probe_wasm[..probe_wasm.len() / 2].to_vec()), "", &["cannot be compiled"]),
        (Some(build_component("")), "", &["exports no `lifecycle`"]),
        (
            Some(build_component(
                r#"(instance $i) (export "toolgate:plugin/lifecycle@0.9.0" (instance $i))"#,
            )),
            "",
            &["0.9.0", "contract 0.1"],
        ),
        (Some(probe_wasm.clone()), &wrong_digest, &["differs from `sha256`"]),
        (
            Some(probe_wasm.clone()),
            "settings = { befor = [] }",
            &["invalid settings", "did you mean `before`?"],
        ),
        (
            Some(probe_wasm.clone()),
            "settings = { configure = 'trap' }",
            &["could not be configured"],
        ),
        (Some(probe_wasm.clone()), "name = 'schema-lint'", &["also named `schema-lint`"]),
    ] {
        let env = TestEnvironment::new(&format!("[[plugin]]\nsource = 'a.wasm'\n{entry_keys}"));
        if let Some(wasm) = wasm {
            env.write_file("a.wasm", wasm);
        }
        assert_rejected(&env, &["check"], expected_parts);
    }
}

#[test]
fn rejects_invalid_policies_before_starting_server() {
    for (policy, expected_parts) in [
        (
            "permit (principal, action, resource);\nforbid (principal, action resource);",
            &["policy.cedar:2", "unexpected token"][..],
        ),
        ("// nothing yet", &["contains no policies"]),
        ("permit (principal == ?principal, action, resource);", &["policy.cedar:1", "template"]),
    ] {
        let env = TestEnvironment::with_policy("", policy);
        assert_rejected(&env, &["check"], expected_parts);
        assert_rejected(&env, &[&["run", "--"][..], &MOCK_COMMAND].concat(), expected_parts);
        assert!(!env.resolve_path("received.jsonl").exists(), "the server was started");
    }
}

#[test]
fn rejects_invalid_catalog_files() {
    let env = TestEnvironment::new("");
    assert_rejected(&env, &["scan", "a.json"], &["cannot read `a.json`"]);
    for (contents, expected_parts) in [
        (&b""[..], &["is empty"][..]),
        (b"[]\n{\"tools\": [}", &["not JSON", "a.json:2"]),
        (b"{\"name\": \"package\"}", &["not a catalog", "a.json:1"]),
        (b"{\"tools\": {}}", &["`tools` is not an array"]),
        (b"{\"tools\": [], \"tools\": []}", &["`tools` is repeated"]),
        (b"[1, 2]", &["contains no tool"]),
        (b"[\"caf\xe9\"]", &["not UTF-8", "save it as UTF-8"]),
    ] {
        env.write_file("a.json", contents);
        assert_rejected(&env, &["scan", "a.json"], expected_parts);
    }
}

#[test]
fn reports_missing_audit_log_and_unset_variable() {
    let env = TestEnvironment::new(
        "[[server]]\nname = 'a'\nurl = 'http://127.0.0.1'\nheaders.Key = { env = 'NEVER_SET' }",
    );
    assert_rejected(&env, &["audit", "--would"], &["there is no audit log"]);
    assert_contains_all(
        &env.run_command(&["check", "--strict"]).expect_status(1).stdout,
        &["`NEVER_SET`"],
    );
}
