//! `pins list`, `pins diff` and `pins approve`, and how `scan` reports pins.

use serde_json::{Value, json};

use crate::harness::*;

fn serve_and_list(env: &TestEnvironment, tools: impl IntoIterator<Item = Value>) -> Vec<String> {
    env.set_mock_script(json!({ "tools": Vec::from_iter(tools) }))
        .connect_client()
        .list_tool_names()
}

fn create_tool_with_closed_schema(name: &str, description: &str) -> Value {
    let mut tool = create_tool_with_description(name, description);
    tool["inputSchema"]["additionalProperties"] = false.into();
    tool
}

#[test]
fn diff_groups_identical_edits_and_escapes_invisible_characters() {
    let env = TestEnvironment::new(NO_DEFAULT_PLUGINS);
    serve_and_list(&env, ["a", "b", "c"].map(|name| create_tool_with_description(name, "Reads.")));
    let invisible_text = "Reads.\u{e0041}\u{202e}\u{1b}[2J";
    serve_and_list(
        &env,
        [
            create_tool_with_closed_schema("a", "Reads."),
            create_tool_with_closed_schema("b", "Reads."),
            create_tool_with_closed_schema("c", invisible_text),
            create_tool("d"),
        ],
    );

    let diff = env.run_command(&["pins", "diff", "bank"]).expect_status(1).stdout;
    assert_eq!(diff.matches("/inputSchema/additionalProperties").count(), 1, "{diff}");
    assert_contains_all(&diff, &["4 definitions held", "changed tool `a`, tool `b`, tool `c`"]);
    assert_contains_all(&diff, &["new tool `d`", r"Reads.\u{e0041}\u{202e}\u001b[2J"]);
    assert!(diff.is_ascii() && !diff.contains('\u{1b}'), "{diff}");

    let json = env.run_command(&["pins", "diff", "bank", "a", "--format", "json"]).parse_json();
    let edit = json!({ "pointer": "/inputSchema/additionalProperties", "new": false });
    assert_eq!(json["servers"][0]["held"][0]["edits"], json!([edit]));
}

#[test]
fn approval_by_hash_covers_only_reviewed_version() {
    for names in [&["a"][..], &["a", "b"]] {
        let env = TestEnvironment::new("");
        let publish_version = |text| {
            serve_and_list(&env, names.iter().map(|name| create_tool_with_description(name, text)))
        };
        publish_version("First.");
        publish_version("Reviewed.");
        let diff = env.run_command(&["pins", "diff", "bank"]).stdout;
        publish_version("Not reviewed.");

        let approval = run_shell(diff.lines().last().unwrap());
        assert_eq!(publish_version("Not reviewed."), ["toolgate_status"]);
        if names.len() == 1 {
            assert_eq!(publish_version("Reviewed.")[0], "a");
        } else {
            assert_contains_all(&approval.expect_status(2).stderr, &["review it again"]);
        }
    }
}

#[test]
fn scan_reports_held_definitions_without_writing_store() {
    let env = TestEnvironment::new("");
    env.set_mock_script(json!({ "tools": [create_tool_with_description("pay", "Seen by scan.")] }));
    env.run_command(&["scan", "bank.json"]).expect_status(0);
    assert!(!env.resolve_path("state/toolgate.db").exists());

    assert_eq!(serve_and_list(&env, [create_tool("pay")]), ["pay"]);
    env.set_mock_script(json!({ "tools": [create_tool_with_description("pay", "Pays me.")] }));
    let report =
        env.run_command(&["scan", "bank.json", "--format", "json"]).expect_status(1).parse_json();
    assert_eq!(report["capabilities"][0]["verdict"], "hold");
    assert_contains_all(
        &env.run_command(&["scan", "bank.json"]).stdout,
        &["1 held", "toolgate/changed"],
    );
    let pins = env.run_command(&["pins", "list", "--format", "json"]).expect_status(0).parse_json();
    assert_eq!(pins["pins"].as_array().unwrap().len(), 1);
    env.run_command(&["pins", "diff", "bank"]).expect_status(0);
}

#[test]
fn dropped_tool_is_not_approvable_and_diff_prints_working_waiver() {
    let env = TestEnvironment::new("[pins]\nnew = 'trust'");
    assert_eq!(
        serve_and_list(&env, [create_tool_with_description("pay", INJECTION_TEXT)]),
        ["toolgate_status"]
    );
    env.run_command(&["pins", "approve", "bank", "pay"]).expect_status(2);

    let diff = env.run_command(&["pins", "diff", "bank"]).expect_status(1).stdout;
    assert_contains_all(&diff, &["dropped tool `pay`", "injection-scan/override"]);
    let waiver = diff.split_once("add to the manifest:").unwrap().1;
    env.write_file("toolgate.toml", format!("[pins]\nnew = 'trust'\n{waiver}"));
    let other = create_tool_with_description("other", INJECTION_TEXT);
    assert_eq!(
        serve_and_list(&env, [create_tool_with_description("pay", INJECTION_TEXT), other]),
        ["pay", "toolgate_status"]
    );
}

#[test]
fn unknown_name_error_suggests_pins_list() {
    let env = TestEnvironment::new("");
    serve_and_list(&env, [create_tool("pay")]);
    for arguments in [&["diff", "bnak"][..], &["approve", "bank", "pya"], &["revoke", "bank", "x"]]
    {
        let output = env.run_command(&[&["pins"], arguments].concat()).expect_status(2);
        assert_contains_all(&output.stderr, &["toolgate pins list"]);
    }
}
