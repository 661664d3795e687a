//! Applies edits by JSON pointer in one pass over a document's text, without building a tree.
//!
//! The result equals that of applying the edits in order. At each array or object, the edits are
//! grouped by the child that they address, and each group keeps its order. Memory use is the output
//! plus a constant for each edit.

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};

use jiter::{Jiter, JiterError, Peek};
use serde::de::IgnoredAny;

use super::parser::validate_text;
use super::writer::write_string;

const APPEND_TOKEN: &str = "-";

/// One change to a JSON document.
#[derive(Clone, Copy)]
pub struct JsonEdit<'a> {
    /// An RFC 6901 pointer, whose parent must exist. A final `-` appends to an array.
    pub pointer: &'a str,
    /// The JSON text of the new value, or `None` to remove the existing value.
    pub value: Option<&'a str>,
}

/// A failure to apply edits. No variant holds text from an edit or the document.
#[derive(Debug, Eq, PartialEq, thiserror::Error)]
pub enum EditError {
    /// An edit's value is invalid, ambiguous or nested too deeply.
    #[error(
        "the value of the edit at index {index} is not JSON, or exceeds `limits.depth` ({max_depth})"
    )]
    InvalidValue {
        /// The index of the edit.
        index: usize,
        /// The maximum depth of the edited document.
        max_depth: usize,
    },
    /// The pointer of the edit at this index refers to no value or parent.
    #[error("the pointer of the edit at index {0} does not resolve")]
    UnresolvedPointer(usize),
    /// The document cannot be parsed.
    #[error("the document is ambiguous JSON")]
    InvalidDocument,
}

impl From<JiterError> for EditError {
    fn from(_: JiterError) -> Self {
        Self::InvalidDocument
    }
}

/// Returns `text` with `edits` applied, and without whitespace between tokens.
pub(super) fn apply_edits<'a>(
    text: &str,
    edits: impl ExactSizeIterator<Item = JsonEdit<'a>>,
    max_depth: usize,
) -> Result<String, EditError> {
    let mut pending = Vec::with_capacity(edits.len());
    for (index, edit) in edits.enumerate() {
        pending.push(PendingEdit::new(index, edit, max_depth)?);
    }
    let mut output = String::with_capacity(text.len());
    write_value(&mut output, Some(&mut Source::new(text)), &mut pending)?;
    Ok(output)
}

/// An edit whose pointer is consumed one token at a time.
struct PendingEdit<'a> {
    index: usize,
    /// The last consumed token, with its escapes.
    token: &'a str,
    remaining_pointer: &'a str,
    value: Option<&'a str>,
    /// The element that `token` refers to, if the parent is an array.
    element: Element,
}

/// The identity of an array element, which removals do not change.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum Element {
    /// The element's index if no element were removed.
    Id(usize),
    /// A new element, whose id is unknown until the array's length is known.
    Appended,
}

impl<'a> PendingEdit<'a> {
    fn new(index: usize, edit: JsonEdit<'a>, max_depth: usize) -> Result<Self, EditError> {
        let JsonEdit { pointer, value } = edit;
        // The depth of `pointer` is included, so that successive edits cannot exceed `max_depth`.
        let remaining_depth = max_depth.saturating_sub(pointer.matches('/').count());
        match value {
            Some(text)
                if validate_text(text, remaining_depth).is_err()
                    || serde_json::from_str::<IgnoredAny>(text).is_err() =>
            {
                Err(EditError::InvalidValue { index, max_depth })
            }
            None if pointer.is_empty() => Err(EditError::UnresolvedPointer(index)),
            _ => Ok(Self {
                index,
                token: "",
                remaining_pointer: pointer,
                value,
                element: Element::Appended,
            }),
        }
    }

    /// Whether the edit replaces or removes the current value, and not one of its descendants.
    fn is_direct(&self) -> bool {
        self.remaining_pointer.is_empty()
    }

    fn consume_token(&mut self) -> Result<(), EditError> {
        let pointer = self.remaining_pointer.strip_prefix('/').ok_or(self.to_error())?;
        (self.token, self.remaining_pointer) =
            pointer.split_at(pointer.find('/').unwrap_or(pointer.len()));
        Ok(())
    }

    fn to_key(&self) -> Cow<'a, str> {
        if self.token.contains('~') {
            self.token.replace("~1", "/").replace("~0", "~").into()
        } else {
            self.token.into()
        }
    }

    fn to_error(&self) -> EditError {
        EditError::UnresolvedPointer(self.index)
    }
}

/// JSON text, and a parser that is positioned before one of its values.
struct Source<'a> {
    text: &'a str,
    parser: Jiter<'a>,
}

impl<'a> Source<'a> {
    fn new(text: &'a str) -> Self {
        Self { text, parser: Jiter::new(text.as_bytes()) }
    }
}

/// Writes the next value of `source`, or a value that does not exist yet, after applying `edits`.
/// Writes nothing if the net effect of `edits` is to remove the value.
fn write_value(
    output: &mut String,
    source: Option<&mut Source<'_>>,
    edits: &mut [PendingEdit<'_>],
) -> Result<(), EditError> {
    let start = output.len();
    let nested_count = edits.iter().take_while(|edit| !edit.is_direct()).count();
    let (nested, later) = edits.split_at_mut(nested_count);
    copy_value(output, source, nested)?;
    for chunk in later.chunk_by_mut(|_, edit| !edit.is_direct()) {
        let [direct, nested @ ..] = chunk else { continue };
        if direct.value.is_none() && output.len() == start {
            return Err(direct.to_error());
        }
        output.truncate(start);
        copy_value(output, direct.value.map(Source::new).as_mut(), nested)?;
    }
    Ok(())
}

/// Copies the next value of `source`, with `edits`, none of which is direct.
fn copy_value(
    output: &mut String,
    source: Option<&mut Source<'_>>,
    edits: &mut [PendingEdit<'_>],
) -> Result<(), EditError> {
    let Some(source) = source else {
        return edits.first().map_or(Ok(()), |edit| Err(edit.to_error()));
    };
    edits.iter_mut().try_for_each(PendingEdit::consume_token)?;
    match (source.parser.peek()?, edits.first()) {
        (token, None) => {
            let start = source.parser.current_index();
            source.parser.known_skip(token)?;
            let text = source.text.get(start..source.parser.current_index());
            write_compact(output, text.ok_or(EditError::InvalidDocument)?);
            Ok(())
        }
        (Peek::Array, Some(_)) => copy_array(output, source, edits),
        (Peek::Object, Some(_)) => copy_object(output, source, edits),
        (_, Some(edit)) => Err(edit.to_error()),
    }
}

fn copy_object(
    output: &mut String,
    source: &mut Source<'_>,
    edits: &mut [PendingEdit<'_>],
) -> Result<(), EditError> {
    edits.sort_unstable_by_key(|edit| (edit.to_key(), edit.index));
    let mut edits_by_key: BTreeMap<_, _> = edits
        .chunk_by_mut(|left, right| left.to_key() == right.to_key())
        .filter_map(|group| Some((group.first()?.to_key(), group)))
        .collect();

    output.push('{');
    let mut next_key = source.parser.known_object()?;
    while let Some(key) = next_key {
        let group = edits_by_key.remove(key).unwrap_or_default();
        let start = write_key(output, key);
        write_child(output, start, Some(source), group)?;
        next_key = source.parser.next_key()?;
    }
    let mut new_members = Vec::from_iter(edits_by_key);
    new_members.sort_by_key(|(_, group)| group.first().map(|edit| edit.index));
    for (key, group) in new_members {
        let start = write_key(output, &key);
        write_child(output, start, None, group)?;
    }
    close_container(output, '}');
    Ok(())
}

fn copy_array(
    output: &mut String,
    source: &mut Source<'_>,
    mut edits: &mut [PendingEdit<'_>],
) -> Result<(), EditError> {
    identify_elements(edits)?;
    edits.sort_unstable_by_key(|edit| (edit.element, edit.index));

    output.push('[');
    let mut length = 0;
    let mut next_token = source.parser.known_array()?;
    while next_token.is_some() {
        let count = edits.iter().take_while(|edit| edit.element == Element::Id(length)).count();
        let group = edits.split_off_mut(..count).unwrap_or_default();
        write_child(output, output.len(), Some(source), group)?;
        length += 1;
        next_token = source.parser.array_step()?;
    }

    let appends = edits.iter_mut().filter(|edit| edit.element == Element::Appended);
    for (id, edit) in (length..).zip(appends) {
        edit.element = Element::Id(id);
    }
    edits.sort_unstable_by_key(|edit| (edit.element, edit.index));
    for group in edits.chunk_by_mut(|left, right| left.element == right.element) {
        if let Some(edit) = group.first().filter(|edit| edit.token != APPEND_TOKEN) {
            return Err(edit.to_error());
        }
        write_child(output, output.len(), None, group)?;
    }
    close_container(output, ']');
    Ok(())
}

/// Sets the `element` of each of `edits`, which are in their original order.
fn identify_elements(edits: &mut [PendingEdit<'_>]) -> Result<(), EditError> {
    let mut removed_ids = VecDeque::new();
    for edit in edits {
        if edit.token == APPEND_TOKEN && edit.is_direct() {
            edit.element = Element::Appended;
            continue;
        }
        let index: usize = edit.token.parse().map_err(|_| edit.to_error())?;
        let removed_count = count_preceding_removals(&removed_ids, index);
        let id = index.checked_add(removed_count).ok_or(edit.to_error())?;
        edit.element = Element::Id(id);
        if edit.is_direct() && edit.value.is_none() {
            removed_ids.insert(removed_count, id);
        }
    }
    Ok(())
}

/// Counts the sorted `removed_ids` that precede the remaining element at `index`. Uses a binary
/// search on the number of remaining elements before each removed element.
fn count_preceding_removals(removed_ids: &VecDeque<usize>, index: usize) -> usize {
    let mut candidates = 0..removed_ids.len();
    while !candidates.is_empty() {
        let middle = candidates.start.midpoint(candidates.end);
        if removed_ids.get(middle).is_some_and(|id| id - middle <= index) {
            candidates.start = middle + 1;
        } else {
            candidates.end = middle;
        }
    }
    candidates.start
}

/// Writes `key` and a colon, and returns the offset at which they start.
fn write_key(output: &mut String, key: &str) -> usize {
    let start = output.len();
    write_string(output, key);
    output.push(':');
    start
}

/// Writes a value and a comma. If the value is removed, truncates `output` to `child_start`.
fn write_child(
    output: &mut String,
    child_start: usize,
    source: Option<&mut Source<'_>>,
    edits: &mut [PendingEdit<'_>],
) -> Result<(), EditError> {
    let value_start = output.len();
    write_value(output, source, edits)?;
    if output.len() == value_start {
        output.truncate(child_start);
    } else {
        output.push(',');
    }
    Ok(())
}

fn close_container(output: &mut String, bracket: char) {
    if output.ends_with(',') {
        output.pop();
    }
    output.push(bracket);
}

/// Writes the valid JSON `text` without the whitespace between its tokens.
fn write_compact(output: &mut String, text: &str) {
    let mut is_in_string = false;
    let mut is_escaped = false;
    let mut copied = 0;
    for (index, byte) in text.bytes().enumerate() {
        is_in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        if !is_in_string && byte.is_ascii_whitespace() {
            output.push_str(text.get(copied..index).unwrap_or_default());
            copied = index + 1;
        }
    }
    output.push_str(text.get(copied..).unwrap_or_default());
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::{Json, JsonValue};

    fn parse_tree(text: &str) -> JsonValue {
        text.parse::<Json>().unwrap().to_tree().unwrap()
    }

    fn apply_to_tree(text: &str, edits: &[JsonEdit<'_>]) -> Option<JsonValue> {
        let mut tree = parse_tree(text);
        for edit in edits {
            tree.edit(edit.pointer, edit.value.map(parse_tree))?;
        }
        Some(tree)
    }

    #[test]
    fn every_sequence_of_three_edits_matches_tree_edits() {
        let text = r#"{ "a": [0, {"x": 1}, 2], "b/~": {} }"#;
        let pointers =
            ["", "a", "/a", "/a/0", "/a/1", "/a/3", "/a/-", "/a/1/x", "/a/-/x", "/b~1~0", "/c"];
        let edits: Vec<_> = pointers
            .into_iter()
            .flat_map(|pointer| {
                [None, Some("[7]"), Some(r#"{"x":8}"#)].map(|value| JsonEdit { pointer, value })
            })
            .collect();
        for first in &edits {
            for second in &edits {
                for third in &edits {
                    let sequence = [*first, *second, *third];
                    let actual = apply_edits(text, sequence.into_iter(), 8);
                    assert_eq!(
                        actual.as_deref().ok().map(parse_tree),
                        apply_to_tree(text, &sequence),
                        "{:?}",
                        sequence.map(|edit| (edit.pointer, edit.value))
                    );
                }
            }
        }
    }

    #[test]
    fn preserves_literals_and_order_and_drops_whitespace() {
        let text = "{ \"z\": [1.0,\n 1e400], \"s\": \"a \\\" \\\\\" , \"r\": 0 }";
        let edits = [("/y", Some(" [ 1.50 ]\n")), ("/r", None), ("/b", Some("2"))]
            .map(|(pointer, value)| JsonEdit { pointer, value });
        assert_eq!(
            apply_edits(text, edits.into_iter(), 8).unwrap(),
            r#"{"z":[1.0,1e400],"s":"a \" \\","y":[1.50],"b":2}"#
        );
    }

    #[test]
    fn rejects_invalid_ambiguous_and_deep_values() {
        for value in ["", "1,\"b\":2", "{\"k\":1,\"k\":2}", "[[1]]"] {
            let edit = JsonEdit { pointer: "/a", value: Some(value) };
            assert_eq!(
                apply_edits("{}", [edit].into_iter(), 2),
                Err(EditError::InvalidValue { index: 0, max_depth: 2 }),
                "{value}"
            );
        }
    }
}
