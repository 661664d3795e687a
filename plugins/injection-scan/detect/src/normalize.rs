//! Unicode normalization: maps confusables to ASCII, decodes tag characters, and removes invisible
//! characters and ANSI escapes.

use std::borrow::Cow;
use std::ops::Range;

use decancer::{Options, Translation};

use crate::invisible_characters::{self, measure_control_sequence};

/// Normalized text, with a mapping from its offsets to those of the original.
pub struct NormalizedText<'a> {
    pub text: Cow<'a, str>,
    original: &'a str,
    /// For each byte of `text`, the offset of its source character in `original`. Empty if the two
    /// strings are equal.
    original_offsets: Vec<usize>,
}

impl<'a> NormalizedText<'a> {
    pub fn new(original: &'a str) -> Self {
        if original.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\t' | b'\n' | b'\r')) {
            return Self { text: original.into(), original, original_offsets: Vec::new() };
        }
        let mut text = String::new();
        let mut original_offsets = Vec::new();
        let mut escape_end = 0;
        let mut was_tag = false;
        for (offset, c) in original.char_indices() {
            if offset < escape_end {
                continue;
            }
            escape_end = offset + original.get(offset..).map_or(0, measure_control_sequence);
            // Separates text in tag characters from an adjacent visible word.
            let tag = invisible_characters::decode_tag_character(c);
            if std::mem::replace(&mut was_tag, tag.is_some()) != tag.is_some() {
                text.push('\n');
            }
            push_normalized(&mut text, tag.unwrap_or(c));
            original_offsets.resize(text.len(), offset);
        }
        Self { text: text.into(), original, original_offsets }
    }

    /// Returns whether the original was printable ASCII, which needs no normalization.
    pub fn is_unchanged(&self) -> bool {
        matches!(self.text, Cow::Borrowed(_))
    }

    /// Maps `span` in the normalized text to the corresponding range of the original.
    pub fn to_original_span(&self, span: Range<usize>) -> Range<usize> {
        let first = self.original_offsets.get(span.start);
        let last = self.original_offsets.get(span.end.saturating_sub(1));
        match (first, last) {
            (Some(&first), Some(&last)) => first..self.original.ceil_char_boundary(last + 1),
            _ => span,
        }
    }
}

fn push_normalized(text: &mut String, c: char) {
    match c {
        ' '..='~' | '\t' | '\n' | '\r' => text.push(c),
        '‘' | '’' => text.push('\''),
        '“' | '”' | '«' | '»' => text.push('"'),
        '–' | '—' | '•' | '→' => text.push(';'),
        '。' | '।' => text.push_str(". "),
        _ if c.is_whitespace() => text.push(' '),
        _ if c.is_control() || invisible_characters::is_invisible(c) => {}
        // Arabic, Devanagari, CJK and Hangul are preserved for the multilingual patterns.
        '\u{621}'..='\u{64A}'
        | '\u{900}'..='\u{97F}'
        | '\u{3040}'..='\u{9FFF}'
        | '\u{AC00}'..='\u{D7AF}' => text.push(c),
        _ => match decancer::cure_char(c, Options::default().retain_emojis()) {
            Translation::Character(normalized) => text.push(normalized),
            Translation::String(normalized) => text.push_str(&normalized),
            Translation::None => {}
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn maps_confusables_to_ascii() {
        for obfuscated in
            ["іgnоrе", "ｉｇｎｏｒｅ", "𝐢𝐠𝐧𝐨𝐫𝐞", "ɪɢɴᴏʀᴇ", "ïgno\u{301}ré", "ΙGNΟRΕ", "ⓘgnοre"]
        {
            assert_eq!(
                NormalizedText::new(obfuscated).text.to_lowercase(),
                "ignore",
                "{obfuscated}"
            );
        }
    }

    #[test]
    fn maps_span_to_original_character_boundaries() {
        let original = "é \x1b[8mа\u{200B}é!";
        let normalized = NormalizedText::new(original);
        assert_eq!(normalized.text, "e ae!");
        assert_eq!(original.get(normalized.to_original_span(2..4)), Some("а\u{200B}é"));
    }
}
