//! A strict parser that rejects duplicate keys, unpaired surrogates and excessive nesting.

use jiter::{Jiter, Peek};
use smol_str::SmolStr;

use super::value::Members;
use super::{JsonError, JsonValue};

/// The upper bound of `limits.depth`, which keeps recursive traversals within the stack.
pub const MAX_DEPTH: usize = 200;

/// Parses `text` into a tree of at most `max_depth` levels.
pub(super) fn parse_tree(text: &str, max_depth: usize) -> Result<JsonValue, JsonError> {
    Parser::new(text, max_depth, ParseMode::BuildTree).parse_root()
}

/// Rejects the same input as [`parse_tree`], without retaining a tree.
pub(super) fn validate_text(text: &str, max_depth: usize) -> Result<(), JsonError> {
    Parser::new(text, max_depth, ParseMode::ValidateOnly).parse_root().map(drop)
}

#[derive(Clone, Copy, Eq, PartialEq)]
enum ParseMode {
    BuildTree,
    /// Values are discarded, and the parser returns placeholders.
    ValidateOnly,
}

struct Parser<'a> {
    tokens: Jiter<'a>,
    max_depth: usize,
    mode: ParseMode,
    /// The keys of all open objects, outermost first. Used only in [`ParseMode::ValidateOnly`].
    key_stack: Vec<SmolStr>,
}

impl<'a> Parser<'a> {
    fn new(text: &'a str, max_depth: usize, mode: ParseMode) -> Self {
        Self {
            tokens: Jiter::new(text.as_bytes()),
            max_depth: max_depth.min(MAX_DEPTH),
            mode,
            key_stack: Vec::new(),
        }
    }

    fn parse_root(&mut self) -> Result<JsonValue, JsonError> {
        let token = self.tokens.peek()?;
        self.parse_value(token, 0)
    }

    fn parse_value(&mut self, token: Peek, depth: usize) -> Result<JsonValue, JsonError> {
        Ok(match token {
            Peek::Array | Peek::Object if depth == self.max_depth => {
                return Err(JsonError::TooDeep(self.max_depth));
            }
            Peek::Array => self.parse_array(depth + 1)?,
            Peek::Object if self.mode == ParseMode::ValidateOnly => {
                self.validate_object(depth + 1).map(|()| JsonValue::Null)?
            }
            Peek::Object => self.parse_object(depth + 1)?,
            _ if self.mode == ParseMode::ValidateOnly => {
                self.tokens.known_skip(token).map(|()| JsonValue::Null)?
            }
            Peek::Null => self.tokens.known_null().map(|()| JsonValue::Null)?,
            Peek::True | Peek::False => JsonValue::Bool(self.tokens.known_bool(token)?),
            Peek::String => JsonValue::String(self.tokens.known_str()?.into()),
            _ => JsonValue::Number(
                String::from_utf8_lossy(self.tokens.known_number_bytes(token)?).into(),
            ),
        })
    }

    fn parse_array(&mut self, depth: usize) -> Result<JsonValue, JsonError> {
        let mut elements = Vec::new();
        let mut next_token = self.tokens.known_array()?;
        while let Some(token) = next_token {
            let element = self.parse_value(token, depth)?;
            if self.mode == ParseMode::BuildTree {
                elements.push(element);
            }
            next_token = self.tokens.array_step()?;
        }
        Ok(JsonValue::Array(elements))
    }

    fn parse_object(&mut self, depth: usize) -> Result<JsonValue, JsonError> {
        let mut members = Members::default();
        let mut next_key = self.tokens.known_object()?;
        while let Some(key) = next_key.map(SmolStr::new) {
            let token = self.tokens.peek()?;
            let value = self.parse_value(token, depth)?;
            if members.insert(key.clone(), value).is_some() {
                return Err(JsonError::from_ambiguous_key(&key));
            }
            next_key = self.tokens.next_key()?;
        }
        Ok(JsonValue::Object(Box::new(members)))
    }

    /// Finds duplicate keys by sorting, which uses a quarter of the memory that a map uses.
    fn validate_object(&mut self, depth: usize) -> Result<(), JsonError> {
        let start_index = self.key_stack.len();
        let mut next_key = self.tokens.known_object()?;
        while let Some(key) = next_key.map(SmolStr::new) {
            self.key_stack.push(key);
            let token = self.tokens.peek()?;
            self.parse_value(token, depth)?;
            next_key = self.tokens.next_key()?;
        }
        let keys = self.key_stack.get_mut(start_index..).unwrap_or_default();
        keys.sort_unstable();
        if let Some([key, _]) = keys.array_windows().find(|[key, next_key]| key == next_key) {
            return Err(JsonError::from_ambiguous_key(key));
        }
        self.key_stack.truncate(start_index);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn validation_and_parsing_reject_same_input() {
        for (text, is_accepted) in [
            (r#"{"a":[{"b":1e400}]}"#, true),
            (r#"{"a":[{"b":[]}]}"#, false),
            (r#"{"a":{"b":1,"b":1}}"#, false),
            (r#"{"a":{"a":1,"b":1},"b":{"a":1}}"#, true),
            (r#"{"a":1,"b":{"c":1},"\u0061":1}"#, false),
            (r#"["\ud83d"]"#, false),
        ] {
            assert_eq!(parse_tree(text, 3).is_ok(), is_accepted, "{text}");
            assert_eq!(validate_text(text, 3).is_ok(), is_accepted, "{text}");
        }
    }
}
