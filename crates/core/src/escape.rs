//! Escaping of untrusted text for terminals and logs.

use std::fmt;
use std::sync::LazyLock;

use regex::Regex;

/// Displays text from a server, a plugin or a caller on one line, with each control or invisible
/// character escaped, as in `\n` or `\u{202e}`.
#[derive(Clone, Copy, Debug)]
pub struct Escaped<'a>(pub &'a str);

#[expect(clippy::expect_used, reason = "the pattern is a constant")]
static INVISIBLE_CHARACTER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[[\p{Other}\p{Separator}\p{Default_Ignorable_Code_Point}\u{2800}]--\x20]")
        .expect("the pattern is valid")
});

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            return f.pad(self.0);
        }
        f.pad(&INVISIBLE_CHARACTER.replace_all(self.0, |captures: &regex::Captures<'_>| {
            captures[0].escape_default().to_string()
        }))
    }
}

/// Replaces each invisible character in the strings of `json` with a `\u` escape. The value is
/// unchanged.
pub fn escape_invisible_in_json(json: &str) -> String {
    let escape = |captures: &regex::Captures<'_>| match &captures[0] {
        "\n" => "\n".into(),
        character => {
            character.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect::<String>()
        }
    };
    INVISIBLE_CHARACTER.replace_all(json, escape).into_owned()
}

/// Truncates `text` to at most `max_bytes` without splitting a character.
pub fn truncate_utf8(mut text: String, max_bytes: usize) -> String {
    text.truncate(text.floor_char_boundary(max_bytes));
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_only_control_and_invisible_characters() {
        let escaped = Escaped("é \u{1b}[2J\n\u{202e}\u{e0041}\u{3164}\u{a0}नमस्ते").to_string();
        assert_eq!(escaped, r"é \u{1b}[2J\n\u{202e}\u{e0041}\u{3164}\u{a0}नमस्ते");
    }
}
