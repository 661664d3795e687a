//! Fuzzes the JSON tree, the canonical hash and JSON pointers. The input is a document, and
//! optionally a tab and a pointer.
#![no_main]

use toolgate_core::Json;

const MAX_DEPTH: usize = 100;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (text, pointer) = input.split_once('\t').unwrap_or((input, ""));
    let Ok(json) = text.parse::<Json>() else { return };
    _ = json.members(&["name"]);
    _ = json.elements();
    let tree = json.parse_tree(MAX_DEPTH);
    assert_eq!(json.check(MAX_DEPTH).is_ok(), tree.is_ok(), "`check` and `parse_tree` disagree");
    let Ok(mut tree) = tree else { return };
    assert_eq!(tree.to_json().value_hash(), Ok(tree.hash()), "serializing changed the hash");
    assert!(json.flatten().is_ok(), "a parsed document cannot be flattened");

    if let Some(value) = tree.resolve_pointer(pointer).cloned() {
        let original = tree.clone();
        assert!(tree.edit(pointer, Some(value)).is_some(), "a resolved pointer cannot be edited");
        assert_eq!(tree.hash(), original.hash(), "writing a value back changed the document");
    }
});
