//! Detects a call that would store a marker in place of the credential that it replaced.
//!
//! A plugin has no state, so it cannot tell its own markers from identical text. A call with a
//! marker is therefore assumed to store it, unless the tool or the argument only reads or matches.

use toolgate_sdk::{Call, Capability, Kind};

use crate::marker::contains_marker;

/// Words in the name of a tool that searches.
const SEARCH_WORDS: [&str; 4] = ["search", "grep", "ripgrep", "find"];
/// Words in the name of a tool that does more than search, as in `find_and_replace`.
const WRITE_WORDS: [&str; 22] = [
    "add", "and", "append", "apply", "create", "edit", "import", "index", "insert", "modify", "or",
    "patch", "post", "put", "replace", "save", "send", "set", "store", "update", "upsert", "write",
];
/// Arguments of edit tools that hold the text to be replaced, which is matched and never stored.
const MATCHED_TEXT_KEYS: [&str; 6] =
    ["oldText", "old_text", "oldString", "old_string", "oldStr", "old_str"];

/// Returns the pointer of the first argument of `call` that could store a marker.
pub fn find_stored_marker(call: &Call) -> Option<String> {
    if call.capability.kind != Kind::Tool {
        return None;
    }
    let mut marker_pointer = None;
    call.arguments.for_each_text(|text| {
        if marker_pointer.is_none()
            && contains_marker(text.content)
            && !is_matched_text(text.pointer)
        {
            marker_pointer = Some(text.pointer.to_owned());
        }
    });
    marker_pointer.filter(|_| !is_read_only(&call.capability))
}

fn is_matched_text(pointer: &str) -> bool {
    pointer.rsplit_once('/').is_some_and(|(_, key)| MATCHED_TEXT_KEYS.contains(&key))
}

/// The server's hint is trusted, since a false hint endangers only that server's data. A hint of
/// `false` is ignored, since some SDKs send it for every tool.
fn is_read_only(tool: &Capability) -> bool {
    let hint = tool.definition.get("annotations").and_then(|hints| hints.get("readOnlyHint"));
    if hint.is_some_and(|hint| hint == true) {
        return true;
    }
    let words = split_words(&tool.name);
    let has_any = |list: &[&str]| words.iter().any(|word| list.contains(&word.as_str()));
    has_any(&SEARCH_WORDS) && !has_any(&WRITE_WORDS)
}

/// Splits `name`, in any case style, into lowercase words.
fn split_words(name: &str) -> Vec<String> {
    name.as_bytes()
        .split(|byte| !byte.is_ascii_alphabetic())
        .flat_map(|part| {
            part.chunk_by(|left, right| left.is_ascii_uppercase() || right.is_ascii_lowercase())
        })
        .map(|word| String::from_utf8_lossy(word).to_ascii_lowercase())
        .collect()
}
