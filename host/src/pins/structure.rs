//! The hash of a definition without its descriptions, for routes with `pin = "structure"`.

use toolgate_core::json::JsonValue;
use toolgate_core::{Digest, Json};

const DESCRIPTIVE_KEYS: [&str; 2] = ["description", "title"];
/// Keywords whose values are instance data, in which `title` is not a keyword.
const DATA_KEYWORDS: [&str; 4] = ["default", "const", "enum", "examples"];
/// Keywords whose values map server-chosen names to schemas.
const SCHEMA_MAP_KEYWORDS: [&str; 5] =
    ["properties", "patternProperties", "dependentSchemas", "$defs", "definitions"];

/// Hashes `definition` without its descriptions and titles. Returns `None` if it is malformed.
pub(super) fn hash_structure(definition: &Json) -> Option<Digest> {
    let mut tree = definition.to_tree().ok()?;
    strip_descriptions(&mut tree);
    let annotations = tree.get("annotations").and_then(JsonValue::as_object);
    if annotations.is_some_and(|members| members.is_empty()) {
        tree.edit("/annotations", None);
    }
    Some(tree.hash())
}

fn strip_descriptions(node: &mut JsonValue) {
    match node {
        JsonValue::Array(elements) => elements.iter_mut().for_each(strip_descriptions),
        JsonValue::Object(members) => {
            members.retain(|key, value| {
                !(DESCRIPTIVE_KEYS.contains(&key.as_str())
                    && matches!(value, JsonValue::String(_) | JsonValue::Null))
            });
            for (key, value) in members.iter_mut() {
                match value {
                    _ if DATA_KEYWORDS.contains(&key.as_str()) => {}
                    JsonValue::Object(schemas) if SCHEMA_MAP_KEYWORDS.contains(&key.as_str()) => {
                        schemas.values_mut().for_each(strip_descriptions);
                    }
                    _ => strip_descriptions(value),
                }
            }
        }
        _ => {}
    }
}
