//! Glob patterns.

use globset::{GlobBuilder, GlobMatcher};
use serde::Deserialize;

/// A pattern in which `*` matches any text, `?` one character, `[ab]` a character class and
/// `{a,b}` either alternative.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(with = "String"))]
#[serde(try_from = "String")]
pub struct Glob(GlobMatcher);

impl Glob {
    /// Compiles `pattern`.
    ///
    /// # Errors
    ///
    /// Returns a description of the syntax error if `pattern` is invalid.
    pub fn new(pattern: &str) -> Result<Self, String> {
        let glob = GlobBuilder::new(pattern).backslash_escape(true).build();
        Ok(Self(glob.map_err(|error| error.to_string())?.compile_matcher()))
    }

    /// Returns the pattern.
    pub fn as_str(&self) -> &str {
        self.0.glob().glob()
    }

    /// Returns `true` if the pattern matches or equals `text`. Equality lets a pattern select a URI
    /// template, whose braces are also glob syntax.
    pub fn matches(&self, text: &str) -> bool {
        self.0.is_match(text) || self.0.glob().glob() == text
    }
}

impl TryFrom<String> for Glob {
    type Error = String;

    fn try_from(pattern: String) -> Result<Self, String> {
        Self::new(&pattern)
    }
}
