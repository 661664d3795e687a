//! Finds credentials by the key that they are assigned to: `password=…`, `"api_key": "…"`.

use regex::bytes::Regex;

use crate::escapes::{find_closing_quote, parse_leading_escape};
use crate::formats::compile_regex;
use crate::key_names::{KEY_SUFFIX_PATTERN, KeyKind};
use crate::placeholders::{self, get_scheme_length, is_credential, truncate_value};
use crate::secret::Secret;

/// Maximum number of bytes searched for a closing quote.
const MAX_QUOTED_LENGTH: usize = 16 * 1024;

pub struct AssignmentMatcher {
    key_pattern: Regex,
}

/// A text split at an assignment operator that follows a credential key.
struct Assignment<'a> {
    key_kind: KeyKind,
    /// The text up to the end of the key.
    before: &'a [u8],
    /// The operator, with any closing quote before it and the surrounding spaces.
    operator: &'a [u8],
    /// The text from the start of the value.
    after: &'a [u8],
}

impl AssignmentMatcher {
    pub fn new() -> Result<Self, String> {
        let key_pattern = format!(r#"(?i:{KEY_SUFFIX_PATTERN})["']?[ \t]*(?::=|=>|[:=])[ \t]*"#);
        Ok(Self { key_pattern: compile_regex(&key_pattern)? })
    }

    pub fn find_secrets(&self, text: &[u8], secrets: &mut Vec<Secret>) {
        let mut offset = 0;
        while let Some(key_match) = self.key_pattern.find_at(text, offset) {
            offset = key_match.end();
            let Some(assignment) = Assignment::from_match(text, key_match) else { continue };
            if let Some(Secret { rule, span }) = assignment.find_secret() {
                secrets.push(Secret { rule, span: offset + span.start..offset + span.end });
                offset += span.end;
            }
        }
    }
}

impl<'a> Assignment<'a> {
    fn from_match(text: &'a [u8], key_match: regex::bytes::Match<'a>) -> Option<Self> {
        let suffix_length =
            key_match.as_bytes().iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
        let (before, rest) = text.split_at_checked(key_match.start() + suffix_length)?;
        let (operator, after) = rest.split_at_checked(key_match.len() - suffix_length)?;
        Some(Self { key_kind: KeyKind::from_identifier(before)?, before, operator, after })
    }

    /// Returns the secret in the value, with a span relative to the start of the value.
    fn find_secret(&self) -> Option<Secret> {
        match self.after {
            // The quote closes a string, as in `{"prompt":"Password: ","a":1}`.
            [b'"' | b'\'', b',' | b':' | b'}' | b']' | b')' | b' ' | b'\n' | b'\r', ..] => None,
            [quote @ (b'"' | b'\''), contents @ ..] => {
                let secret = match extract_quoted_value(*quote, contents) {
                    Some(value) => placeholders::find_secret_in_value(self.key_kind, value),
                    None => self.find_unquoted_secret(contents),
                };
                secret.map(|Secret { rule, span }| Secret {
                    rule,
                    span: span.start + 1..span.end + 1,
                })
            }
            // An unquoted JSON value is a number, array or object, so replacing it would break the
            // JSON.
            _ if self.operator.starts_with(b"\"") => None,
            [b'=' | b':' | b'[' | b'{' | b'(', ..] => None,
            _ if self.is_code_or_prose() => None,
            value => self.find_unquoted_secret(value),
        }
    }

    fn find_unquoted_secret(&self, value: &[u8]) -> Option<Secret> {
        let start = get_scheme_length(self.key_kind, value);
        let word = self.extract_word(truncate_value(value.get(start..)?));
        if !is_credential(self.key_kind, value.get(..start + word.len())?, start) {
            return None;
        }
        let end = start + self.extract_word(value.get(start..)?).len();
        Some(Secret { rule: placeholders::get_rule_id(self.key_kind), span: start..end })
    }

    /// Returns the unquoted value at the start of `text`, without trailing punctuation.
    fn extract_word<'t>(&self, text: &'t [u8]) -> &'t [u8] {
        let ends_at = |index: usize| match text.get(index..).unwrap_or_default() {
            [] | [b'"' | b'\'' | b'`', ..] | [b'<', b'/', ..] => true,
            // These bytes can occur in a password, so they end one only before another `key=`.
            [b'&' | b';' | b',', rest @ ..] => {
                self.key_kind != KeyKind::Password || starts_with_setting(rest)
            }
            rest @ [byte, ..] => byte.is_ascii_whitespace() || parse_leading_escape(rest).is_some(),
        };
        let mut word =
            text.get(..(0..).take_while(|index| !ends_at(*index)).count()).unwrap_or(text);
        while let [rest @ .., b'.' | b',' | b':' | b';' | b')' | b']' | b'}'] = word
            && !matches!(word, [b'{', ..] | [b'$', b'{', ..])
        {
            word = rest;
        }
        word
    }

    /// Returns whether the unquoted value is a code expression or the next word of a sentence.
    fn is_code_or_prose(&self) -> bool {
        let is_unspaced = self.operator == b"=";
        let is_environment = is_unspaced && self.before.last().is_some_and(u8::is_ascii_uppercase);
        if is_environment || get_scheme_length(self.key_kind, self.after) > 0 {
            return false;
        }
        let word = self.extract_word(truncate_value(self.after));
        let path_length = word
            .iter()
            .take_while(|byte| byte.is_ascii_alphanumeric() || b"_.:".contains(byte))
            .count();
        let (path, rest) = word.split_at_checked(path_length).unwrap_or_default();
        let is_compound = path.iter().any(|byte| b"_.".contains(byte));
        let has_digit = path.iter().any(u8::is_ascii_digit);
        let next = self.after.get(word.len());
        match rest {
            [b'(' | b'[' | b'<', ..] => is_compound || !has_digit,
            [] if has_digit => false,
            // A keyword argument, as in `login(password=value)`.
            [] if matches!(next, Some(b',' | b')')) => true,
            [] if is_unspaced => false,
            [] if self.key_kind == KeyKind::Password && self.operator == b": " => {
                !self.is_whole_line_value(word)
            }
            // A variable, as in `self.password = password`.
            [] if KeyKind::from_identifier(path).is_some() => true,
            [] => {
                is_compound || self.key_kind == KeyKind::Password && !self.is_whole_line_value(word)
            }
            _ => false,
        }
    }

    /// Returns whether the key and `word` make up a whole line, as in YAML and INI files.
    fn is_whole_line_value(&self, word: &[u8]) -> bool {
        let line = self.before.iter().rev().take(80).take_while(|byte| **byte != b'\n');
        let mut indent =
            line.skip_while(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(byte));
        indent.all(|byte| b" \t-".contains(byte))
            && matches!(self.after.get(word.len()), None | Some(b'\n' | b'\r'))
    }
}

/// Returns `text` up to the closing `quote`, if that is on the same line and in the same JSON
/// string.
fn extract_quoted_value(quote: u8, text: &[u8]) -> Option<&[u8]> {
    let value =
        text.get(..find_closing_quote(quote, text.get(..MAX_QUOTED_LENGTH).unwrap_or(text))?)?;
    (!value.contains(&b'\n') && find_closing_quote(b'"', value).is_none()).then_some(value)
}

fn starts_with_setting(text: &[u8]) -> bool {
    let mut rest = truncate_value(text)
        .iter()
        .skip_while(|byte| byte.is_ascii_alphanumeric() || b"_- ".contains(byte));
    rest.next() == Some(&b'=')
}
