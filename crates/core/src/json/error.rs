//! JSON parse errors.

use crate::escape::Escaped;

/// Characters of an ambiguous key that an error retains.
const MAX_REPORTED_KEY_CHARS: usize = 64;

/// The reason that text was rejected as JSON.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum JsonError {
    /// The text violates the JSON grammar, or is not UTF-8.
    #[error("not valid JSON: {0}")]
    Syntax(String),
    /// The value is valid JSON, but not of the named type.
    #[error("expected a JSON {0}")]
    Expected(&'static str),
    /// A key is a duplicate or a case variant, so different parsers would produce different values
    /// for it.
    #[error("the key `{}` is repeated, or differs from another only by case", Escaped(.0))]
    AmbiguousKey(String),
    /// The nesting depth exceeds the given limit.
    #[error("nested more than {0} levels deep, which is the limit `limits.depth`")]
    TooDeep(usize),
    /// An object that is split into its members has more than the given number of members.
    #[error("an object has more than {0} members, which is the limit")]
    TooManyMembers(usize),
}

impl JsonError {
    pub(super) fn from_ambiguous_key(key: &str) -> Self {
        Self::AmbiguousKey(key.chars().take(MAX_REPORTED_KEY_CHARS).collect())
    }
}

impl From<serde_json::Error> for JsonError {
    fn from(error: serde_json::Error) -> Self {
        Self::Syntax(error.to_string())
    }
}

impl From<jiter::JiterError> for JsonError {
    fn from(error: jiter::JiterError) -> Self {
        Self::Syntax(error.to_string())
    }
}
