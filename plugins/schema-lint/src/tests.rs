use toolgate_sdk::{Finding, Severity, json};

use super::*;

const REMOTE: &str = "https://schemas.example/a.json";

fn lint_tool(settings: Value, tool: Value) -> Vec<Finding> {
    SchemaLint::load(settings).unwrap().register(&Capability::tool(tool)).findings
}

/// Lints `schema` as an input schema, and returns each finding as its rule and relative pointer.
fn lint_schema(mut schema: Value) -> Vec<String> {
    if let Some(keywords) = schema.as_object_mut() {
        keywords.entry("type").or_insert("object".into());
    }
    let findings = lint_tool(json!({}), json!({ "name": "t", "inputSchema": schema }));
    let summarize = |finding: &Finding| {
        format!("{} {}", finding.rule, finding.pointer.strip_prefix(INPUT_SCHEMA_POINTER).unwrap())
    };
    findings.iter().map(|finding| summarize(finding).trim_end().into()).collect()
}

#[track_caller]
fn assert_no_findings(schema: Value) {
    assert_eq!(lint_schema(schema), [""; 0]);
}

/// Returns the definitions `0` to `length`. `link` builds each from its index and a reference to
/// the next.
fn build_reference_chain(length: usize, link: impl Fn(usize, Value) -> Value) -> Value {
    let mut definitions = json!({ length.to_string(): {} });
    for index in 0..length {
        definitions[index.to_string()] =
            link(index, json!({ "$ref": format!("#/$defs/{}", index + 1) }));
    }
    definitions
}

#[test]
fn denies_remote_reference_in_input_and_output_schemas() {
    for field in ["inputSchema", "outputSchema"] {
        let mut tool = json!({ "name": "t", "inputSchema": { "type": "object" } });
        tool[field] = json!({ "type": "object", "properties": { "a/b": { "$ref": REMOTE } } });
        let expected = Finding::error("remote-ref", "the reference points outside the schema")
            .at(format!("/{field}/properties/a~1b/$ref"))
            .quoting(REMOTE);
        assert_eq!(lint_tool(json!({}), tool), [expected]);
    }
}

#[test]
fn reference_with_uri_is_remote() {
    for address in ["file:///a.json", "//host.example/a", "a.json#/b", " #/a"] {
        let schema = json!({ "anyOf": [true, { "$dynamicRef": address }] });
        assert_eq!(lint_schema(schema), ["remote-ref /anyOf/1/$dynamicRef"]);
    }
}

#[test]
fn ignores_ref_in_data_and_property_names() {
    let data = json!({ "$ref": REMOTE });
    assert_no_findings(json!({
        "default": data, "const": data, "enum": [data], "examples": [data],
        "properties": { "$ref": { "type": "string", "description": "d", "default": REMOTE } },
    }));
}

#[test]
fn checks_property_named_like_data_keyword() {
    let schema = json!({ "properties": { "default": { "$ref": REMOTE } } });
    assert_eq!(lint_schema(schema), ["remote-ref /properties/default/$ref"]);
}

#[test]
fn checks_referenced_data_as_schema() {
    let schema = json!({ "$ref": "#/examples/0", "examples": [{ "not": { "$ref": REMOTE } }] });
    assert_eq!(lint_schema(schema), ["remote-ref /examples/0/not/$ref"]);
}

#[test]
fn resolves_local_references_by_pointer_anchor_and_resource() {
    assert_no_findings(json!({
        "allOf": [{ "$ref": "#/$defs/a%20b~1c" }, { "$ref": "#named" }],
        "$defs": {
            "a b/c": true,
            "anchored": { "$anchor": "named" },
            "bundled": { "$id": "urn:b", "$ref": "#/$defs/own", "$defs": { "own": {} } },
        },
    }));
    assert_eq!(lint_schema(json!({ "$ref": "#/$defs/gone" })), ["dangling-ref /$ref"]);
    assert_eq!(lint_schema(json!({ "$ref": "#gone" })), ["dangling-ref /$ref"]);
}

#[test]
fn denies_recursion_on_same_value() {
    assert_no_findings(json!({ "properties": { "child": { "$ref": "#" } } }));
    assert_eq!(lint_schema(json!({ "anyOf": [{ "$ref": "#" }] })), ["ref-loop"]);
}

#[test]
fn denies_exponential_reference_expansion() {
    let doubling =
        |length| build_reference_chain(length, |_, next| json!({ "prefixItems": [next, next] }));
    assert_no_findings(json!({ "$defs": doubling(8) }));
    assert_eq!(lint_schema(json!({ "$defs": doubling(100) })), ["too-large"]);
}

#[test]
fn detects_exponential_expansion_behind_recursion() {
    let back_reference =
        |index: usize| json!({ "$ref": format!("#/$defs/{}", index.saturating_sub(1)) });
    let definitions = build_reference_chain(40, |index, next| match index {
        0 => json!({ "items": next }),
        _ => json!({ "items": next, "allOf": [back_reference(index), back_reference(index)] }),
    });
    assert_eq!(lint_schema(json!({ "$defs": definitions })), ["too-large"]);
}

#[test]
fn limits_nesting_depth_and_reference_chain_length() {
    let nested = |depth| (1..depth).fold(json!({}), |inner, _| json!({ "not": inner }));
    assert_no_findings(nested(32));
    assert_eq!(lint_schema(nested(33)), [format!("too-deep {}", "/not".repeat(32))]);
    assert_eq!(
        lint_schema(json!({ "$defs": build_reference_chain(20_000, |_, next| next) })),
        ["too-deep"]
    );
}

#[test]
fn requires_object_type_for_input_schema_only() {
    assert_eq!(lint_schema(json!("object")), ["not-an-object"]);
    assert_eq!(lint_schema(json!({ "type": "array" })), ["root-type /type"]);
    let tool = json!({ "name": "t", "inputSchema": {}, "outputSchema": { "type": "array" } });
    let findings = lint_tool(json!({}), tool);
    assert_eq!(findings.iter().map(|finding| &finding.rule).collect::<Vec<_>>(), ["no-root-type"]);
}

#[test]
fn validates_schema_against_declared_dialect() {
    let tuple = |uri| json!({ "$schema": uri, "not": { "title": "t", "items": [{}] } });
    assert_no_findings(tuple("http://json-schema.org/draft-07/schema#"));
    let modern = tuple("https://json-schema.org/draft/2020-12/schema");
    assert_eq!(lint_schema(modern), ["invalid-schema /not/items"]);
    assert_eq!(lint_schema(tuple(REMOTE)), ["unknown-dialect /$schema"]);
    assert_eq!(lint_schema(json!({ "not": { "$comment": 1 } })), ["invalid-schema /not/$comment"]);
}

#[test]
fn headers_must_be_unique_tokens_on_primitive_properties() {
    let header = |name, kind| json!({ "x-mcp-header": name, "type": kind, "description": "d" });
    let beside_region = |b| json!({ "properties": { "a": header("Region", "string"), "b": b } });
    assert_no_findings(beside_region(header("Zone", "integer")));
    for invalid in
        [header("REGION", "string"), header("A\r\nB", "string"), header("Zone", "number")]
    {
        assert_eq!(lint_schema(beside_region(invalid)), ["bad-header /properties/b/x-mcp-header"]);
    }
    let schema = json!({ "items": { "properties": { "a": header("Zone", "string") } } });
    assert_eq!(lint_schema(schema), ["bad-header /items/properties/a/x-mcp-header"]);
}

#[test]
fn reports_untyped_undescribed_and_unconstrained_parameters() {
    let text = json!({ "type": "string", "description": "d" });
    let schema = json!({ "properties": {
        "a": { "description": "d" },
        "b": { "type": "number" },
        "command": { "type": "string", "description": "d", "enum": ["ls"] },
        "filePath": text,
        "transcript": text,
    } });
    assert_eq!(
        lint_schema(schema),
        [
            "untyped-parameter /properties/a",
            "undescribed-parameter /properties/b",
            "unconstrained-parameter /properties/filePath",
        ]
    );
}

#[test]
fn rule_severity_overrides_preset() {
    let severity = |settings| {
        let tool = json!({ "name": "odd name", "inputSchema": { "type": "object" } });
        lint_tool(settings, tool).first().map(|finding| finding.severity)
    };
    assert_eq!(severity(json!({})), Some(Severity::Warning));
    assert_eq!(severity(json!({ "preset": "strict" })), Some(Severity::Error));
    assert_eq!(severity(json!({ "preset": "strict", "severity": { "odd-name": "off" } })), None);
    assert!(SchemaLint::load(json!({ "severity": { "od-name": "off" } })).is_err());
}

#[test]
fn checks_references_beyond_disabled_depth_limit() {
    let settings = json!({ "max_depth": 1, "severity": { "too-deep": "off" } });
    let schema = json!({ "type": "object", "not": { "not": { "$ref": REMOTE } } });
    assert_eq!(
        lint_tool(settings, json!({ "name": "t", "inputSchema": schema }))[0].rule,
        "remote-ref"
    );
}

#[test]
fn checks_only_tools() {
    let prompt = Capability::new(Kind::Prompt, json!({ "name": "odd name" }));
    assert_eq!(SchemaLint::load(json!({})).unwrap().register(&prompt), Answer::pass());
}
