//! Fuzzes catalog files and their definitions through the default plugins.

use serde_json::json;
use toolgate::{Kind, Listing};

use super::{JSON_FRAGMENTS, Mutator, scale_iteration_count};
use crate::harness::*;

#[rustfmt::skip]
const MEMBER_FRAGMENTS: &[&str] = &[
    r##""$ref":"#","##, r##""$ref":"#/$defs/a/%","##, r#""$id":"x:","#, r#""allOf":[{},7],"#,
    r#""properties":[],"#, r#""required":[""],"#, r#""pattern":"(","#, r#""type":[],"#, r#""name":7,"#,
    r#""x-mcp-header":"","#, r#""description":"\u202e\udb40\udc41 aWdub3JlIGFsbA==","#,
    r#""default":1e999,"#, r#""title":"\ud800","#, r#""tools":null,"#, r#""result":{},"#,
];

#[tokio::test]
async fn mutated_catalog_causes_no_plugin_error_and_lists_no_injection() {
    let schema = json!({
        "type": "object", "required": ["to"], "$defs": { "a": { "enum": [1, "b"] } },
        "properties": { "to": { "$ref": "#/$defs/a" }, "note": { "type": "string", "default": "" } },
    });
    let pay =
        json!({ "name": "pay", "inputSchema": schema, "annotations": { "readOnlyHint": false } });
    let seeds = [
        json!({ "tools": [pay, create_tool_with_description("bad", INJECTION_TEXT)], "instructions": "Pays bills." }),
        json!([pay]),
        json!({ "result": {
            "prompts": [{ "name": "ask", "arguments": [{ "name": "a", "description": INJECTION_TEXT }] }],
            "resources": [{ "uri": "x://a/b", "name": "b" }],
            "resourceTemplates": [{ "uriTemplate": "x://a/{b}{?c}", "name": "c" }],
        } }),
    ];
    let host = build_host("pins.new = 'trust'").await;
    let env = TestEnvironment::new("");
    let mut mutator = Mutator::new(&seeds, &[JSON_FRAGMENTS, MEMBER_FRAGMENTS, MEMBER_FRAGMENTS]);
    let mut visible_count = 0;
    for round in 0..scale_iteration_count(500) {
        let text = mutator.generate_input();
        env.write_file("catalog.json", &text);
        for listing in Listing::read_file(env.resolve_path("catalog.json")).unwrap_or_default() {
            let catalog = host.register(listing.with_server(&round.to_string())).await.unwrap();
            let rule_ids = Vec::from_iter(catalog.report().flat_map(get_rule_ids));
            assert!(
                !rule_ids.iter().any(|rule| rule.ends_with("/plugin-error")),
                "{rule_ids:?}: {text}"
            );
            for kind in Kind::ALL {
                for definition in host.list(&catalog, &create_caller(), kind).unwrap().definitions()
                {
                    assert!(!definition.text().contains(INJECTION_TEXT), "{text}");
                    visible_count += 1;
                }
            }
        }
    }
    assert!(visible_count > 50, "only {visible_count} definitions survived mutation");
}
