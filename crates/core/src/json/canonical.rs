//! The canonical form of a JSON value, and its digest.
//!
//! Stored pins and lockfiles depend on every byte of the canonical form. Any change to it requires
//! a new `HASH_PREFIX`.

use std::fmt::Write as _;

use super::writer::{write_list, write_string};
use super::{ExactNumber, JsonValue};
use crate::digest::Digest;

const HASH_PREFIX: &str = "toolgate-hash-v1\n";

pub(super) fn hash_value(value: &JsonValue) -> Digest {
    let mut text = String::with_capacity(1024);
    text.push_str(HASH_PREFIX);
    write_canonical_json(value, &mut text);
    Digest::from_content(text)
}

fn write_canonical_json(value: &JsonValue, output: &mut String) {
    match value {
        JsonValue::Null | JsonValue::Bool(_) => _ = write!(output, "{value}"),
        JsonValue::Number(literal) => match ExactNumber::parse(literal) {
            Some(number) => _ = write!(output, "{number}"),
            None => output.push_str(literal),
        },
        JsonValue::String(text) => write_string(output, text),
        JsonValue::Array(elements) => write_list(output, '[', ']', elements, write_canonical_json),
        JsonValue::Object(members) => {
            let mut sorted_members: Vec<_> = members.iter().collect();
            sorted_members.sort_unstable_by_key(|(key, _)| key.as_bytes());
            write_list(output, '{', '}', sorted_members, |(key, value), output| {
                write_string(output, key);
                output.push(':');
                write_canonical_json(value, output);
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::Json;

    fn hash_text(text: &str) -> Digest {
        text.parse::<Json>().unwrap().value_hash().unwrap()
    }

    #[test]
    fn hash_matches_documented_canonical_form() {
        let source = r#"{ "é": [1.50, -0.0, 1200, true, null], "a": "\u0041\/\n\u001F" }"#;
        let canonical = r#"{"a":"A/\n\u001f","é":[15e-1,0e0,12e2,true,null]}"#;
        assert_eq!(
            hash_text(source),
            Digest::from_content(format!("toolgate-hash-v1\n{canonical}"))
        );
    }

    #[test]
    fn distinguishes_numbers_that_are_equal_as_f64() {
        assert_ne!(hash_text("9007199254740993"), hash_text("9007199254740992"));
        assert_ne!(hash_text("0.1"), hash_text("0.10000000000000000001"));
        assert_ne!(hash_text("1e400"), hash_text("1e401"));
    }
}
