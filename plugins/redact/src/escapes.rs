//! Decodes base64 and JSON string escapes. Escapes are decoded without parsing, because JSON
//! embedded in a string is often truncated or surrounded by prose.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT as BASE64;

/// Maximum depth of JSON embedded in strings that is unescaped. Each level costs one pass.
pub const MAX_NESTING_DEPTH: u8 = 6;

/// Returns the offset and content of each quote-delimited segment of `text` that contains a
/// backslash. A secret within one segment can be replaced without breaking the surrounding JSON.
pub fn find_escaped_segments(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let rest = text.get(start..)?;
        let (before, after) = rest.split_at_checked(memchr::memchr(b'\\', rest)?)?;
        let segment_start = start + memchr::memrchr(b'"', before).map_or(0, |quote| quote + 1);
        start += before.len() + find_closing_quote(b'"', after).unwrap_or(after.len());
        Some((segment_start, text.get(segment_start..start)?))
    })
}

/// Returns the index of the first unescaped `quote` in `text`.
pub fn find_closing_quote(quote: u8, text: &[u8]) -> Option<usize> {
    let mut is_escaped = false;
    text.iter().position(|&byte| {
        let is_closing = byte == quote && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        is_closing
    })
}

/// Parses the escape sequence at the start of `text`, and returns its character and byte length.
pub fn parse_leading_escape(text: &[u8]) -> Option<(char, usize)> {
    let character = match text.strip_prefix(b"\\")? {
        [byte @ (b'"' | b'\\' | b'/'), ..] => char::from(*byte),
        [b'n', ..] => '\n',
        [b'r', ..] => '\r',
        [b't', ..] => '\t',
        [b'b', ..] => '\u{8}',
        [b'f', ..] => '\u{C}',
        [b'u', digits @ ..] => {
            let mut digits = digits.get(..4)?.iter().map(|digit| char::from(*digit).to_digit(16));
            let code = digits.try_fold(0, |code, digit| Some(code * 16 + digit?))?;
            return Some((char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER), 6));
        }
        _ => return None,
    };
    Some((character, 2))
}

pub struct UnescapedText {
    pub text: Vec<u8>,
    /// The end of each escape sequence, in ascending order.
    escape_ends: Vec<OffsetMapping>,
}

/// Corresponding offsets in the unescaped text and in its source.
struct OffsetMapping {
    text: usize,
    source: usize,
}

impl UnescapedText {
    /// Returns `None` if `source` contains no escape sequence.
    pub fn new(source: &[u8]) -> Option<Self> {
        let mut text = Vec::with_capacity(source.len());
        let mut escape_ends = Vec::new();
        let mut copied = 0;
        for index in memchr::memchr_iter(b'\\', source) {
            if let Some(literal) = source.get(copied..index)
                && let Some((character, length)) = parse_leading_escape(source.get(index..)?)
            {
                text.extend(literal);
                text.extend(character.encode_utf8(&mut [0; 4]).as_bytes());
                copied = index + length;
                escape_ends.push(OffsetMapping { text: text.len(), source: copied });
            }
        }
        text.extend(source.get(copied..)?);
        (!escape_ends.is_empty()).then_some(Self { text, escape_ends })
    }

    /// Maps `offset` in the unescaped text to the corresponding offset in the source.
    pub fn to_source_offset(&self, offset: usize) -> usize {
        let preceding_count = self.escape_ends.partition_point(|end| end.text <= offset);
        let last = preceding_count.checked_sub(1).and_then(|index| self.escape_ends.get(index));
        last.map_or(offset, |end| end.source + (offset - end.text))
    }
}

/// Decodes `base64`, accepting whitespace and the URL-safe alphabet, as MCP clients do.
pub fn decode_base64(base64: &str) -> Option<Vec<u8>> {
    BASE64.decode(base64).ok().or_else(|| {
        let digits = base64.bytes().filter(|byte| !byte.is_ascii_whitespace());
        let standard = digits.map(|digit| match digit {
            b'-' => b'+',
            b'_' => b'/',
            other => other,
        });
        BASE64.decode(standard.collect::<Vec<_>>()).ok()
    })
}
