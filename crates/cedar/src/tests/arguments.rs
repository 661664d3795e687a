use super::*;

const CONDITION: &str = r#"context has arg_note_present
    || (context has args.order.total && context.args.order.total.greaterThan(decimal("0.0")))
    || (context.args has weights && context.args.weights.contains(decimal("13.0")))"#;

fn decide_arguments(input_schema: Value, arguments: &str) -> Decision {
    let tool = create_tool(json!({ "inputSchema": input_schema }));
    decide_call(&load_policy(&format_forbid(CONDITION)), &tool, arguments)
}

#[track_caller]
fn assert_allowed(input_schema: Value, arguments: &str) {
    let decision = decide_arguments(input_schema, arguments);
    assert_eq!(decision.effect(), Effect::Allow, "{decision:?}");
}

#[track_caller]
fn assert_rejected(input_schema: Value, arguments: &str, expected_reason: &str) {
    let denial = decide_arguments(input_schema, arguments);
    assert_eq!(denial.effect(), Effect::Deny);
    assert!(denial.reason().unwrap().contains(expected_reason), "{denial:?}");
}

#[test]
fn schema_mismatch_names_pointer_and_omits_value() {
    let schema = json!({ "properties": { "count": { "type": "number", "minimum": 5 } }, "required": ["count"] });
    let denial = decide_arguments(schema.clone(), r#"{"count":"secret"}"#);
    assert_eq!(denial.reason(), Some(r#"`/count` is not of type "number""#));
    assert_rejected(
        schema.clone(),
        r#"{"count":1}"#,
        r#"`/count` is not valid under `"minimum": 5`"#,
    );
    assert_rejected(schema, "{}", "lacks the required property `count`");
}

#[test]
fn rejects_case_variant_of_property_declared_through_reference() {
    let schema = json!({
        "properties": { "lines": { "items": { "$ref": "#/$defs/line" } } },
        "$defs": { "line": { "properties": { "sku": {} } } },
    });
    assert_rejected(schema.clone(), r#"{"lines":[{"SKU":1}]}"#, "write `sku`, not `SKU`");
    assert_rejected(schema, r#"{"lines":[{"ſku":1}]}"#, "write `sku`");
}

#[test]
fn rejects_case_variant_of_name_that_policy_reads() {
    assert_rejected(json!({}), r#"{"Order":{}}"#, "write `order`");
    assert_rejected(json!({}), r#"{"order":{"Total":1}}"#, "write `total`");
    assert_allowed(json!({}), r#"{"other":{"Total":1}}"#);
}

#[test]
fn rejects_case_variant_of_name_that_policy_reads_indirectly() {
    for (condition, arguments) in [
        (r#"context.args == {city: "Oslo"}"#, r#"{"City":"Oslo"}"#),
        ("(if context.approved then {} else context.args) has city", r#"{"City":"Oslo"}"#),
        ("{route: context.args.trip}.route has city", r#"{"trip":{"City":"Oslo"}}"#),
    ] {
        let admission = load_policy(&format_forbid(condition));
        let denial = decide_call(&admission, &create_tool(json!({})), arguments);
        assert_eq!(denial.reason(), Some("write `city`, not `City`"), "{condition}");
    }
}

#[test]
fn checks_only_numbers_that_policy_reads() {
    assert_rejected(json!({}), r#"{"weights":[-1e15]}"#, "922,337,203,685,477");
    assert_rejected(json!({}), r#"{"weights":[13.000000000000000001]}"#, "15 significant digits");
    assert_allowed(
        json!({}),
        r#"{"weights":[922337203685477,0.30000000000000004],"order":{"id":1e400}}"#,
    );
}

#[test]
fn compares_small_fractions_exactly() {
    let denial = decide_arguments(json!({}), r#"{"order":{"total":0.00001}}"#);
    assert_eq!(denial.log_reason(), "a policy forbids it");
    assert_allowed(json!({}), r#"{"order":{"total":-0.00001},"weights":[13.00001]}"#);
    assert_eq!(decide_arguments(json!({}), r#"{"weights":[1.3e1]}"#).effect(), Effect::Deny);
}

#[test]
fn accepts_presence_marker_name_only_if_declared_and_unambiguous() {
    let schema = json!({ "properties": { "note_present": {} } });
    let decision = decide_arguments(schema.clone(), r#"{"note_present":true}"#);
    assert_eq!(decision.log_reason(), "a policy forbids it");
    assert_rejected(schema, r#"{"note":[],"note_present":false}"#, "marker of `note`");
    assert_rejected(json!({}), r#"{"note_present":true}"#, "marker of `note`");
}

#[test]
fn rejects_invalid_schema_and_unresolvable_references() {
    for schema in [json!({ "required": 1 }), json!({ "$ref": "#/none" })] {
        assert_rejected(schema, "{}", "schema is invalid or has an unresolvable reference");
    }
    assert_rejected(json!({ "$ref": "#" }), "{}", "cyclic reference");
}

#[test]
fn rejects_exponential_validation_cost() {
    let branch = json!({ "properties": { "a": { "$ref": "#" } } });
    let arguments = format!("{}1{}", r#"{"a":"#.repeat(40), "}".repeat(40));
    assert_rejected(json!({ "allOf": [branch, branch] }), &arguments, "exceeds the limit of");
}

#[test]
fn limits_only_values_that_policy_reads() {
    let zeros = Value::from(vec![0; 100_000]);
    let schema =
        json!({ "additionalProperties": { "items": { "type": "integer", "minimum": 0 } } });
    assert_allowed(
        schema.clone(),
        &json!({ "other": zeros, "order": { "lines": zeros } }).to_string(),
    );
    assert_allowed(schema.clone(), &json!({ "weights": vec![0; 9000] }).to_string());
    assert_rejected(schema, &json!({ "weights": zeros }).to_string(), "limit of 10000 values");
}

#[test]
fn rejects_repeated_key_that_policy_reads() {
    let decision = decide_arguments(json!({}), r#"{"weights":[],"w\u0065ights":[]}"#);
    assert_eq!(decision.log_reason(), "a key in the arguments is repeated");
}

#[test]
fn like_agrees_with_cedar() {
    use cedar_policy_core::ast::{Expr, ExprKind};
    for pattern in ["", "*", "a", "a*", "*a", "a*a", "*ab*ab*", "a**b", r"a\*", "é*b"] {
        let condition = format!(r#"context.args.text like "{pattern}""#);
        let admission = load_policy(&format_forbid(&condition));
        let ExprKind::Like { pattern, .. } = condition.parse::<Expr>().unwrap().into_expr_kind()
        else {
            panic!("`{condition}` is not a `like` test");
        };
        for text in ["", "a", "aa", "ab", "aba", "abab", "a*", "éab"] {
            let decision = decide_call(
                &admission,
                &create_tool(json!({})),
                &json!({ "text": text }).to_string(),
            );
            assert_eq!(
                decision.effect() == Effect::Deny,
                pattern.wildcard_match(text),
                "{condition}: {text}"
            );
        }
    }
}

#[test]
fn operand_of_wrong_type_is_evaluation_error() {
    for (condition, expected) in [
        (r#"context.args.number like "*""#, "expected string"),
        (r#"context.args.text.lessThan(context.args.number)"#, "expected decimal"),
        (r#"context.args.number.lessThan(context.args.text)"#, "expected decimal"),
    ] {
        let admission = load_policy(&format_forbid(condition));
        let denial = decide_call(&admission, &create_tool(json!({})), r#"{"number":1,"text":"a"}"#);
        assert!(denial.detail().unwrap().contains(expected), "{denial:?}");
    }
}
