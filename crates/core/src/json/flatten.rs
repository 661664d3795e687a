//! Flattening of a JSON tree into leaves keyed by JSON pointer, for diffs and approval prompts.

use std::collections::BTreeMap;

use smol_str::SmolStr;

use super::{Json, JsonValue, escape_pointer_token};

/// Returns the leaves of `root`. Distinct trees produce distinct maps.
pub(super) fn flatten_tree(root: &JsonValue) -> BTreeMap<String, Json> {
    let mut leaves = BTreeMap::new();
    collect_leaves(root, String::new(), &mut leaves);
    leaves
}

fn collect_leaves(node: &JsonValue, pointer: String, leaves: &mut BTreeMap<String, Json>) {
    let is_container =
        |node: &JsonValue| matches!(node, JsonValue::Array(_) | JsonValue::Object(_));
    let is_index = |key: &SmolStr| key.parse::<usize>().is_ok();
    match node {
        // An object with a numeric key is a leaf, because its pointers would equal the pointers of
        // an array.
        JsonValue::Object(members) if !members.is_empty() && !members.keys().any(is_index) => {
            for (key, value) in members.iter() {
                collect_leaves(value, format!("{pointer}/{}", escape_pointer_token(key)), leaves);
            }
        }
        JsonValue::Array(elements) if elements.iter().any(is_container) => {
            for (index, element) in elements.iter().enumerate() {
                collect_leaves(element, format!("{pointer}/{index}"), leaves);
            }
        }
        leaf => _ = leaves.insert(pointer, leaf.to_json()),
    }
}
