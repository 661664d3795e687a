//! `toolgate plugin test`. `tests/guide` runs the `plugin` subcommands that need toolchains.

use serde_json::json;

use crate::harness::*;

#[test]
fn fixture_passes_only_if_hook_output_matches() {
    let env = TestEnvironment::new("");
    let steps = json!([{ "when": "edit", "set": ["/n", 1] }, { "when": "crash", "fault": "trap" }]);
    let settings = json!({ "register": [{ "when": "pay", "tag": "money" }], "after": steps });
    let reply = json!({ "edit": true });
    let mut fixtures = json!([
        { "name": "tags", "definition": create_tool("pay"), "verdict": "continue", "tags": ["money"] },
        { "name": "edits", "reply": reply, "verdict": "modify", "edited": { "n": 1, "edit": true } },
        { "name": "other edit", "reply": reply, "verdict": "modify", "edited": {} },
        { "name": "no tag", "verdict": "continue", "tags": ["money"] },
        { "name": "crashes", "reply": { "crash": true }, "verdict": "deny" },
    ]);
    fixtures
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .for_each(|fixture| fixture["settings"] = settings.clone());
    env.write_file("all.json", fixtures.to_string());
    let stdout =
        env.run_command(&["plugin", "test", "probe.wasm", "all.json"]).expect_status(1).stdout;
    assert_contains_all(
        &stdout,
        &["2 passed, 3 failed", "it was edited to", "not tagged `money`", "crashed", " ms"],
    );

    env.write_file(
        "one.json",
        json!({ "name": "idle", "reply": {}, "verdict": "continue" }).to_string(),
    );
    let stdout = env
        .run_command(&["plugin", "test", "builtin:risk-tag", "one.json"])
        .expect_status(1)
        .stdout;
    assert_contains_all(&stdout, &["no after hook"]);
}
