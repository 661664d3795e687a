use serde_json::{Value, json};

use super::compiler::compile_schema;
use super::*;

fn validate_json(schema: &Value, value: &Value) -> Result<(), ValidationError> {
    let schema = compile_schema(&schema.clone().into()).unwrap();
    let value = Json::from(value.clone());
    let index = JsonIndex::new(&value).unwrap();
    validate_value(&schema, index.root(), StepBudget::for_input(&index))
}

fn list_simple_schemas() -> Vec<Value> {
    let schemas = json!([
        true, false, {}, { "type": "integer" }, { "type": ["string", "null"] }, { "type": "object" },
        { "const": { "a": 1, "b": [2] } }, { "const": null }, { "enum": [1, "a", [1, 2], false] },
        { "minimum": 1 }, { "exclusiveMaximum": 2.5 }, { "multipleOf": 0.5 },
        { "minLength": 2 }, { "maxLength": 1 }, { "pattern": "^a" },
        { "minItems": 2 }, { "maxItems": 1 }, { "uniqueItems": true },
        { "minProperties": 2 }, { "required": ["a", "b"] }, { "dependentRequired": { "a": ["b"] } },
        { "properties": { "a": { "type": "number" } } }, { "patternProperties": { "^b": true } },
        { "prefixItems": [{ "type": "number" }] }, { "contains": { "type": "string" } },
    ]);
    serde_json::from_value(schemas).unwrap()
}

/// Lists schemas that apply `first` and `second` through each applicator.
fn combine_schemas(first: &Value, second: &Value) -> Vec<Value> {
    vec![
        json!({ "allOf": [first, { "not": second }] }),
        json!({ "oneOf": [first, second], "unevaluatedItems": false }),
        json!({ "unevaluatedProperties": false, "anyOf": [first, second] }),
        json!({ "if": first, "then": second, "else": { "minimum": 2 }, "unevaluatedProperties": false }),
        json!({ "properties": { "a": first }, "additionalProperties": second, "patternProperties": { "c": true } }),
        json!({ "prefixItems": [first], "items": second, "propertyNames": second }),
        json!({ "contains": first, "maxContains": 1, "dependentSchemas": { "a": second } }),
        json!({ "$ref": "#/$defs/a~1b", "$defs": { "a/b": first }, "unevaluatedItems": second }),
    ]
}

#[test]
fn agrees_with_reference_validator() {
    let values = json!([
        null, true, false, 0, 1, 1.0, 2.5, -3, "", "a", "é", "ab", [], [1], [1, 2], [1, 1.0], ["a", 1],
        ["a", "b"], [{ "a": 1 }, { "a": 1 }], {}, { "a": 1 }, { "a": "a" }, { "b": [2], "a": 1 },
        { "bc": null }, { "a": 1, "c": 2 },
    ]);
    let simple_schemas = list_simple_schemas();
    for (index, first) in simple_schemas.iter().enumerate() {
        for second in simple_schemas.iter().skip(index % 3).step_by(3) {
            for schema in combine_schemas(first, second) {
                let reference = jsonschema::validator_for(&schema).unwrap();
                for value in values.as_array().unwrap() {
                    let is_valid = validate_json(&schema, value).is_ok();
                    assert_eq!(is_valid, reference.is_valid(value), "{value} against {schema}");
                }
            }
        }
    }
}

#[test]
fn supports_keywords_of_older_drafts() {
    let draft7 = "http://json-schema.org/draft-07/schema#";
    for (schema, valid, invalid) in [
        (json!({ "minimum": 1, "exclusiveMinimum": true }), json!(2), json!(1)),
        (json!({ "items": [true], "additionalItems": false }), json!([1]), json!([1, 2])),
        (json!({ "dependencies": { "a": ["b"] } }), json!({ "b": 1 }), json!({ "a": 1 })),
        (
            json!({ "$schema": draft7, "$ref": "#/definitions/a", "type": "string", "definitions": { "a": { "type": "null" } } }),
            json!(null),
            json!(""),
        ),
    ] {
        validate_json(&schema, &valid).unwrap();
        validate_json(&schema, &invalid).unwrap_err();
    }
}

#[test]
fn unchecked_pattern_rejects_nothing() {
    let pattern = json!({ "pattern": "(a)\\1" });
    for schema in [json!({ "not": pattern }), json!({ "oneOf": [pattern, true] }), pattern] {
        validate_json(&schema, &json!("b")).unwrap();
    }
}

#[test]
fn nested_unevaluated_properties_take_linear_time() {
    let mut schema = json!({ "properties": { "code": { "type": "string" } } });
    for _ in 0..90 {
        schema = json!({ "allOf": [schema], "unevaluatedProperties": false });
    }
    validate_json(&schema, &json!({ "code": "x" })).unwrap();
    validate_json(&schema, &json!({ "other": "x" })).unwrap_err();
}

#[test]
fn large_enum_and_unique_items_fit_in_budget() {
    let numbers = Value::from_iter(0..100_000);
    let schema = json!({ "uniqueItems": true, "items": { "enum": numbers } });
    validate_json(&schema, &numbers).unwrap();
}

#[test]
fn exponential_references_exhaust_budget() {
    let mut definitions = json!({ "60": true });
    for level in 0..60 {
        let next = json!({ "$ref": format!("#/$defs/{}", level + 1) });
        definitions[level.to_string()] = json!({ "allOf": [next, next] });
    }
    let result = validate_json(&json!({ "$ref": "#/$defs/0", "$defs": definitions }), &json!({}));
    std::assert_matches!(result, Err(ValidationError::StepLimitExceeded(_)));
}

#[test]
fn cyclic_reference_exceeds_depth_limit() {
    for schema in [json!({ "$ref": "#" }), json!({ "if": { "not": { "$ref": "#" } } })] {
        let result = validate_json(&schema, &json!({}));
        std::assert_matches!(result, Err(ValidationError::DepthLimitExceeded { .. }));
    }
}

#[test]
fn compilation_error_names_location() {
    for (schema, expected) in [
        (json!({ "items": { "type": "text" } }), "at `/items/type`"),
        (json!({ "$ref": "https://example.com/schema" }), "must be a pointer"),
        (json!({ "items": { "$id": "item", "$ref": "#" } }), "must be a pointer"),
        (json!({ "allOf": vec![true; 50_000] }), "over 50000 subschemas"),
    ] {
        let message = compile_schema(&schema.into()).err().unwrap();
        assert!(message.contains(expected), "{message}");
    }
}
