//! The text that replaces a credential, and its detection in text that an agent sends back.

use memchr::memmem;

use crate::escapes::{MAX_NESTING_DEPTH, UnescapedText, decode_base64};

pub const MARKER: &str = "[REDACTED]";
/// The marker inside a URI, where brackets are invalid.
pub const URI_MARKER: &str = "REDACTED";

/// Returns whether `text` contains a marker, as it is or under JSON escapes, percent-encoding or
/// base64.
pub fn contains_marker(text: &str) -> bool {
    let base64 = text.split_once(";base64,").map_or(text, |(_, data)| data);
    contains_escaped_marker(text.as_bytes(), MAX_NESTING_DEPTH)
        || decode_base64(base64)
            .is_some_and(|decoded| contains_escaped_marker(&decoded, MAX_NESTING_DEPTH))
}

fn contains_escaped_marker(text: &[u8], remaining_depth: u8) -> bool {
    contains_literal_marker(text)
        || remaining_depth > 0
            && memchr::memchr(b'\\', text).is_some()
            && UnescapedText::new(text).is_some_and(|unescaped| {
                contains_escaped_marker(&unescaped.text, remaining_depth - 1)
            })
}

/// Outside a URI, `REDACTED` without brackets is an ordinary word.
fn contains_literal_marker(text: &[u8]) -> bool {
    if memmem::find(text, URI_MARKER.as_bytes()).is_none() {
        return false;
    }
    let bracketed_forms = [MARKER, "%5BREDACTED%5D", "%5bREDACTED%5d"];
    bracketed_forms.iter().any(|form| memmem::find(text, form.as_bytes()).is_some())
        || text.split(|byte| byte.is_ascii_whitespace() || *byte == b'"').any(is_redacted_uri)
}

fn is_redacted_uri(word: &[u8]) -> bool {
    let Some(scheme_end) = word.windows(3).position(|window| window == b"://") else {
        return false;
    };
    word.get(scheme_end..)
        .unwrap_or_default()
        .split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_')
        .any(|component| component == URI_MARKER.as_bytes())
}
