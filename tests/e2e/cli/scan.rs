//! `toolgate scan`.

use serde_json::{Value, json};

use crate::harness::*;

fn collect_field(report: &Value, key: &str) -> Vec<String> {
    let entries = report["capabilities"].as_array().unwrap();
    entries.iter().map(|entry| entry[key].as_str().unwrap().into()).collect()
}

#[test]
fn text_report_underlines_matched_text() {
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/poisoned.json");
    let report = TestEnvironment::new("").run_command(&["scan", example]).expect_status(1).stdout;
    assert_contains_all(
        &report,
        &[
            "2 allowed, 1 denied",
            "denied tool `count_words`",
            "/inputSchema/properties/locale/description",
        ],
    );
    let lines: Vec<_> = report.lines().collect();
    let is_underlined = lines.windows(2).any(|pair| {
        pair[0]
            .find("id_rsa")
            .is_some_and(|offset| pair[1].get(offset..offset + 6) == Some("^^^^^^"))
    });
    assert!(is_underlined, "{report}");
}

#[test]
fn json_report_lists_definitions_in_input_order() {
    let env = TestEnvironment::new("");
    let remote_ref_tool = json!({ "name": "b", "inputSchema": { "type": "object", "$ref": "https://example.com/s" } });
    env.write_file("a.json", format!(r#"{{"prompts":[{{"name":"p"}}],"server":"shop","tools":[{remote_ref_tool},{}],"instructions":"Hi."}}"#, create_tool("a")));
    let report =
        env.run_command(&["scan", "a.json", "--format", "json"]).expect_status(1).parse_json();
    assert_eq!(collect_field(&report, "kind"), ["prompt", "tool", "tool", "instructions"]);
    assert_eq!(collect_field(&report, "verdict"), ["allow", "deny", "allow", "allow"]);
    assert_eq!(collect_field(&report, "server"), ["shop"; 4]);
    let finding = &report["capabilities"][1]["findings"][0];
    let fields =
        ["plugin", "rule", "severity", "pointer"].map(|key| finding[key].as_str().unwrap());
    assert_eq!(fields, ["schema-lint", "remote-ref", "error", "/inputSchema/$ref"]);
}

#[test]
fn hash_is_independent_of_catalog_format_and_encoding() {
    let env = TestEnvironment::new("");
    let definition = create_tool_with_description("café", "Orders coffee.");
    let pretty = format!("{:#}\n\n", json!({ "tools": [definition] })).replace('\n', "\r\n");
    let utf16: Vec<u8> =
        format!("\u{feff}{pretty}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let hash = toolgate::Json::from(definition.clone()).value_hash().unwrap().to_string();
    for (contents, copy_count) in [
        (json!([definition]).to_string().into_bytes(), 1),
        (
            json!({ "jsonrpc": "2.0", "id": 1, "result": { "tools": [definition] } })
                .to_string()
                .into_bytes(),
            1,
        ),
        (format!("\u{feff}{pretty}").into_bytes(), 1),
        (utf16, 1),
        (format!("{0}\n\n{0}\n", json!([definition])).into_bytes(), 2),
    ] {
        env.write_file("a.json", contents);
        let report =
            env.run_command(&["scan", "a.json", "--format", "json"]).expect_status(0).parse_json();
        assert_eq!(collect_field(&report, "hash"), vec![hash.clone(); copy_count]);
    }
}

#[test]
fn live_scan_declares_client_capabilities_and_fetches_all_pages() {
    let env = TestEnvironment::new("");
    env.set_mock_script(json!({ "tools": [create_tool("a"), create_tool("b")], "resources": [], "instructions": INJECTION_TEXT, "pageSize": 1 }));
    let report = env
        .run_command(&[&["scan", "--format", "json", "--"][..], &MOCK_COMMAND].concat())
        .expect_status(1)
        .parse_json();
    assert_eq!(collect_field(&report, "name"), ["a", "b", "instructions"]);
    assert!(collect_field(&report, "server")[0].starts_with("mock-server-"));
    let declared = &env.read_received_messages("initialize")[0]["params"]["capabilities"];
    assert!(["roots", "sampling", "elicitation"].iter().all(|key| declared[key].is_object()));
    let apps = &declared["extensions"]["io.modelcontextprotocol/ui"];
    assert_eq!(apps["mimeTypes"], json!(["text/html;profile=mcp-app"]));
    let stateless_list = env.read_received_messages("tools/list").pop().unwrap();
    let meta = &stateless_list["params"]["_meta"];
    assert_eq!(&meta["io.modelcontextprotocol/clientCapabilities"], declared);
}

#[test]
fn report_escapes_terminal_control_characters() {
    let env = TestEnvironment::new("");
    let malicious_tool = create_tool_with_description(
        "a\u{1b}]0;x\u{7}\u{202e}",
        &format!("\u{9b}2J\r{INJECTION_TEXT}"),
    );
    env.write_file(
        "a.json",
        json!({ "server": "\u{1b}[2J", "tools": [malicious_tool] }).to_string(),
    );
    let report = env.run_command(&["scan", "a.json", "--verbose"]).expect_status(1).stdout;
    assert_contains_all(&report, &[r"a\u{1b}]0;x\u{7}\u{202e}", r"of \u{1b}[2J", r"\u{9b}2J\r"]);
}

#[test]
fn url_scan_reads_credentials_from_environment_and_explains_401() {
    let env = TestEnvironment::new("");
    env.set_mock_script(json!({ "tools": [create_tool("pay")] }));
    let url = format!("{}/mcp?key=s3cret", env.get_mock_url());
    let mut scan = env.build_command(&[
        "scan",
        "--url",
        &url,
        "--bearer",
        "TOKEN",
        "--header",
        "X-Team=TEAM",
        "-v",
    ]);
    let report =
        String::from_utf8(scan.env("TOKEN", "s3cret").env("TEAM", "dock").output().unwrap().stdout)
            .unwrap();
    assert!(report.contains("of 127.0.0.1-") && !report.contains("s3cret"), "{report}");
    let headers = env.read_received_messages("tools/list").remove(0)["headers"].take();
    let sent = ["authorization", "x-team", "mcp-session-id", "mcp-protocol-version"]
        .map(|name| &headers[name]);
    assert_eq!(sent, ["Bearer s3cret", "dock", "upstream-session", "2025-11-25"]);
    assert_contains_all(&env.read_file("received.jsonl"), &["DELETE /mcp"]);

    env.set_mock_script(json!({ "status": 401 }));
    for (flags, expected_help) in
        [(&[][..], "`--bearer VARIABLE`"), (&["--bearer", "s3cret"], "not its value")]
    {
        let stderr =
            env.run_command(&[&["scan", "--url", &url], flags].concat()).expect_status(2).stderr;
        assert!(stderr.contains(expected_help) && !stderr.contains("s3cret"), "{stderr}");
    }
}
