//! ToolHive authorization files, evaluated by `toolgate explain`. The cases are model-labelled.

use serde_json::{Value, json};

use crate::harness::*;

fn explain_case(case: &Value, file: &str) -> String {
    let env = TestEnvironment::new(&format!("{NO_DEFAULT_PLUGINS}[policy]\ntoolhive = '{file}'"));
    let mut cedar = case.get("config").cloned().unwrap_or(json!({}));
    cedar["policies"] = case["policies"].clone();
    cedar["entities_json"] = case["entities_json"].clone();
    let text = if file.ends_with(".yaml") {
        let keys =
            cedar.as_object().unwrap().iter().map(|(key, value)| format!("  {key}: {value}\n"));
        format!("version: 1.0\ntype: cedarv1\ncedar:\n{}", keys.collect::<String>())
    } else {
        json!({ "version": "1.0", "type": "cedarv1", "cedar": cedar }).to_string()
    };
    env.write_file(file, text);
    env.write_file("claims.json", case["claims"].to_string());

    let kind = case["kind"].as_str().unwrap();
    let id = case["id"].as_str().unwrap();
    let definition = json!({
        "name": id, "uri": id, "annotations": case["annotations"],
        "inputSchema": case.get("inputSchema").unwrap_or(&json!({ "type": "object" })),
    });
    env.set_mock_script(json!({ format!("{kind}s"): [definition] }));
    let flag = format!("--{kind}");
    let arguments = case.get("arguments").unwrap_or(&json!({})).to_string();
    let common_args =
        "explain --server depot --catalog bank.json --claims claims.json --format json";
    let output = env.run_command(&Vec::from_iter(common_args.split(' ').chain([
        &flag,
        id,
        "--arguments",
        &arguments,
    ])));
    if output.status == 2 {
        assert_contains_all(
            &output.stderr,
            &[case["load_error"].as_str().unwrap_or("the integer")],
        );
        return "refuse-at-load".into();
    }
    output.parse_json()["decision"].as_str().unwrap().into()
}

#[test]
fn every_case_has_accepted_outcome_in_json_and_yaml() {
    for line in include_str!("toolhive.jsonl").lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        for file in ["authz.json", "authz.yaml"] {
            let outcome = explain_case(&case, file).into();
            assert!(case["accept"].as_array().unwrap().contains(&outcome), "{outcome} for {line}");
        }
    }
}
