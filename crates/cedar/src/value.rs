//! Conversion of JSON to Cedar values.
//!
//! Values are constructed directly, because Cedar's native JSON format would interpret a claim of
//! the form `{"__entity": ...}` as an entity reference.

use cedar_policy_core::ast::Value;
use toolgate_core::json::JsonValue;

use crate::extensions::build_decimal;

/// Returns `None` for `null`, which Cedar cannot represent. Arrays and objects omit it.
pub(crate) fn from_json(json: &JsonValue) -> Option<Value> {
    match json {
        JsonValue::Null => None,
        JsonValue::Bool(value) => Some((*value).into()),
        JsonValue::String(text) => Some(text.clone().into()),
        JsonValue::Number(literal) => Some(build_decimal(literal)),
        JsonValue::Array(elements) => Some(Value::set(elements.iter().filter_map(from_json), None)),
        JsonValue::Object(_) => Some(build_record(json)),
    }
}

/// Builds a record from the members of `object`. The record is empty for any other value.
pub(crate) fn build_record(object: &JsonValue) -> Value {
    let members = object.members().filter_map(|(key, json)| Some((key.clone(), from_json(json)?)));
    Value::record(members, None)
}

pub(crate) fn build_string_set<'a>(strings: impl Iterator<Item = &'a str>) -> Value {
    Value::set_of_lits(strings.map(Into::into), None)
}
