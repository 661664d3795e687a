//! Distinguishes credentials from placeholders in the values of credential keys.

use crate::key_names::KeyKind;
use crate::secret::Secret;

/// Number of leading bytes of a value that are examined, so that rejecting one takes constant time.
const MAX_INSPECTED_LENGTH: usize = 80;

const SCHEMES: [&str; 9] =
    ["bearer ", "basic ", "token ", "bot ", "apikey ", "api-key ", "negotiate ", "ntlm ", "dpop "];
const PLACEHOLDER_WORDS: [&str; 18] = [
    "null",
    "none",
    "nil",
    "undefined",
    "true",
    "false",
    "yes",
    "no",
    "string",
    "str",
    "required",
    "optional",
    "hidden",
    "empty",
    "n/a",
    "invalid",
    "incorrect",
    "missing",
];

/// Returns the secret in `value`, which must be the complete value of a key of `key_kind`.
pub fn find_secret_in_value(key_kind: KeyKind, value: &[u8]) -> Option<Secret> {
    let start = get_scheme_length(key_kind, value);
    is_credential(key_kind, value, start)
        .then(|| Secret { rule: get_rule_id(key_kind), span: start..value.len() })
}

pub fn get_rule_id(key_kind: KeyKind) -> &'static str {
    if key_kind == KeyKind::Authorization { "authorization" } else { "assignment" }
}

pub fn get_scheme_length(key_kind: KeyKind, value: &[u8]) -> usize {
    let scheme = SCHEMES.iter().find(|scheme| starts_with_ignore_case(value, scheme));
    scheme.filter(|_| key_kind == KeyKind::Authorization).map_or(0, |scheme| scheme.len())
}

/// Returns whether `value` is a credential. Its first `scheme_length` bytes are an authorization
/// scheme such as `Bearer `, and are skipped.
pub fn is_credential(key_kind: KeyKind, value: &[u8], scheme_length: usize) -> bool {
    let value = truncate_value(value.get(scheme_length..).unwrap_or_default());
    if is_placeholder(value)
        || PLACEHOLDER_WORDS.iter().any(|word| value.eq_ignore_ascii_case(word.as_bytes()))
    {
        return false;
    }
    let has_byte = |predicate: fn(&u8) -> bool| value.iter().any(predicate);
    let is_one_word = value.iter().all(u8::is_ascii_graphic);
    // In prose, only the first letter of a word is a capital.
    let is_generated = has_byte(u8::is_ascii_digit)
        || has_byte(u8::is_ascii_lowercase) && value.iter().skip(1).any(u8::is_ascii_uppercase);
    match key_kind {
        // Excludes labels and messages that mention a password, and the `PWD` directory variable.
        KeyKind::Password => {
            let is_label = value.windows(8).any(|word| word.eq_ignore_ascii_case(b"password"));
            let is_path = value.starts_with(b"/") && !has_byte(|byte| b"+=!@#".contains(byte));
            !(is_path || is_label && !is_one_word || value == b"Password")
        }
        KeyKind::Authorization if scheme_length > 0 => {
            is_one_word && value.len() >= if is_generated { 6 } else { 16 }
        }
        KeyKind::Key | KeyKind::Authorization => {
            is_one_word && (value.len() >= 16 || is_generated && value.len() >= 6)
        }
        KeyKind::Token => {
            is_one_word && is_generated && value.len() >= 16 && !value.starts_with(b"0x")
        }
    }
}

/// Returns whether `value` is empty, masked, a variable reference or a template placeholder.
pub fn is_placeholder(value: &[u8]) -> bool {
    let value = truncate_value(value);
    let is_variable =
        |name: &[u8]| name.iter().all(|byte| byte.is_ascii_uppercase() || *byte == b'_');
    let prefixes = ["${", "$(", "{{", "%(", "%s", "[redacted", "redacted", "your_", "your-"];
    prefixes.iter().any(|prefix| starts_with_ignore_case(value, prefix))
        || matches!(value, [b'<', .., b'>'] | [b'{', .., b'}'])
        || matches!(value, [b'$', name @ ..] | [b'%', name @ .., b'%'] if is_variable(name))
        || value.iter().all(|byte| b"*xX.-".contains(byte))
}

pub fn truncate_value(value: &[u8]) -> &[u8] {
    value.get(..MAX_INSPECTED_LENGTH).unwrap_or(value)
}

fn starts_with_ignore_case(value: &[u8], prefix: &str) -> bool {
    value.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()))
}
