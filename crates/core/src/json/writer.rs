//! Compact JSON output.

use std::fmt::Write as _;

/// Appends `text` to `output` as a JSON string literal.
pub(super) fn write_string(output: &mut String, text: &str) {
    // `fold` is vectorized, unlike `any`, and most strings need no escaping.
    let needs_escaping =
        text.bytes().fold(false, |found, byte| found | matches!(byte, ..0x20 | b'"' | b'\\'));
    if needs_escaping {
        _ = write!(output, "{}", serde_json::Value::from(text));
    } else {
        output.extend(["\"", text, "\""]);
    }
}

/// Appends `items` to `output`, separated by commas, between the delimiters `open` and `close`.
pub(super) fn write_list<T>(
    output: &mut String,
    open: char,
    close: char,
    items: impl IntoIterator<Item = T>,
    mut write_item: impl FnMut(T, &mut String),
) {
    output.push(open);
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            output.push(',');
        }
        write_item(item, output);
    }
    output.push(close);
}
