//! Lazily parsed JSON documents from the host.

use std::cell::OnceCell;
use std::fmt;
use std::ops::Deref;

use jiter::{Jiter, JiterError, Peek};
use serde_json::{Map, Number, Value};

/// A JSON document. It dereferences to a [`Value`], parsed on first use, so
/// `document["name"].as_str()` works.
#[derive(Clone, Debug)]
pub struct Document {
    text: String,
    value: OnceCell<Value>,
}

impl Document {
    /// Wraps `text` without validation. The host sends only valid JSON of bounded depth.
    pub(crate) fn from_host(text: String) -> Self {
        Self { text, value: OnceCell::new() }
    }

    /// Returns the JSON text, with number literals unchanged.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Visits every key and string at any depth, in order, without building a tree.
    ///
    /// ```
    /// # use toolgate_sdk::{Document, json};
    /// let mut visited = Vec::new();
    /// Document::from(json!({ "a": ["x"] }))
    ///     .for_each_text(|text| visited.push(format!("{} {}", text.pointer, text.content)));
    /// assert_eq!(visited, ["/a a", "/a/0 x"]);
    /// ```
    pub fn for_each_text(&self, mut visit: impl FnMut(Text<'_>)) {
        self.parse_with(|parser, first| {
            visit_texts(parser, first, &mut Pointer::default(), &mut visit)
        });
    }

    #[expect(clippy::expect_used, reason = "a trap denies, whereas a default value could allow")]
    fn parse_with<T>(
        &self,
        parse: impl FnOnce(&mut Jiter<'_>, Peek) -> Result<T, JiterError>,
    ) -> T {
        let mut parser = Jiter::new(self.text.as_bytes());
        let result = parser.peek().and_then(|first| parse(&mut parser, first));
        // The error is dropped, because its formatting code would increase the size of every
        // plugin.
        result.map_err(drop).expect("the host sends only valid JSON")
    }
}

impl Deref for Document {
    type Target = Value;

    fn deref(&self) -> &Value {
        self.value.get_or_init(|| self.parse_with(parse_value))
    }
}

impl From<Value> for Document {
    fn from(value: Value) -> Self {
        Self { text: value.to_string(), value: value.into() }
    }
}

/// A key or a string in a [`Document`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Text<'a> {
    /// The text, with its escapes decoded.
    pub content: &'a str,
    /// The JSON pointer of the text. A key has the pointer of its value.
    pub pointer: &'a str,
    /// `true` for an object key, and `false` for a string value.
    pub is_key: bool,
}

/// A JSON pointer that tracks the current location during a traversal.
#[derive(Clone, Debug, Default)]
pub struct Pointer(String);

impl Pointer {
    /// Appends `segment`, an object key or array index, escaping `~` and `/`.
    pub fn push(&mut self, segment: &str) {
        self.0.push('/');
        if segment.bytes().any(|byte| matches!(byte, b'~' | b'/')) {
            self.0.push_str(&segment.replace('~', "~0").replace('/', "~1"));
        } else {
            self.0.push_str(segment);
        }
    }

    /// Removes the last segment.
    pub fn pop(&mut self) {
        self.0.truncate(self.0.bytes().rposition(|byte| byte == b'/').unwrap_or(0));
    }

    /// Returns the pointer in RFC 6901 syntax.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Pointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

fn visit_texts(
    parser: &mut Jiter<'_>,
    next: Peek,
    pointer: &mut Pointer,
    visit: &mut dyn FnMut(Text<'_>),
) -> Result<(), JiterError> {
    match next {
        Peek::String => {
            visit(Text { content: parser.known_str()?, pointer: pointer.as_str(), is_key: false });
        }
        Peek::Array => {
            let mut element = parser.known_array()?;
            let mut index = 0_usize;
            while let Some(next) = element {
                pointer.push(&index.to_string());
                visit_texts(parser, next, pointer, visit)?;
                pointer.pop();
                element = parser.array_step()?;
                index += 1;
            }
        }
        Peek::Object => {
            let mut key = parser.known_object()?;
            while let Some(content) = key {
                pointer.push(content);
                visit(Text { content, pointer: pointer.as_str(), is_key: true });
                let next = parser.peek()?;
                visit_texts(parser, next, pointer, visit)?;
                pointer.pop();
                key = parser.next_key()?;
            }
        }
        scalar => parser.known_skip(scalar)?,
    }
    Ok(())
}

/// Parses the next value. `serde_json`'s parser is not used because it rejects numbers such as
/// `1e400`, which are valid JSON.
fn parse_value(parser: &mut Jiter<'_>, next: Peek) -> Result<Value, JiterError> {
    Ok(match next {
        Peek::Null => parser.known_null().map(|()| Value::Null)?,
        Peek::True | Peek::False => parser.known_bool(next)?.into(),
        Peek::String => parser.known_str()?.into(),
        Peek::Array => {
            let mut element = parser.known_array()?;
            let mut elements = Vec::new();
            while let Some(next) = element {
                elements.push(parse_value(parser, next)?);
                element = parser.array_step()?;
            }
            elements.into()
        }
        Peek::Object => {
            let mut key = parser.known_object()?;
            let mut members = Map::new();
            while let Some(name) = key.map(str::to_owned) {
                let next = parser.peek()?;
                members.insert(name, parse_value(parser, next)?);
                key = parser.next_key()?;
            }
            members.into()
        }
        _ => {
            let digits = parser.known_number_bytes(next)?;
            let nearest = if next == Peek::Minus { f64::MIN } else { f64::MAX };
            serde_json::from_slice::<Number>(digits).map_or(nearest.into(), Value::Number)
        }
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn clamps_numbers_outside_f64_range() {
        let document = Document::from_host(r#"[1e400, -1e400, 7, 0.5]"#.into());
        assert_eq!(*document, json!([f64::MAX, f64::MIN, 7, 0.5]));
    }

    #[test]
    fn text_pointers_resolve_to_their_content() {
        let document = Document::from(json!({ "a/b": { "~": [1, null, "x\n"] }, "": "y" }));
        let mut string_count = 0;
        document.for_each_text(|text| {
            let value = document.pointer(text.pointer).unwrap();
            if !text.is_key {
                assert_eq!(value, text.content);
                string_count += 1;
            }
        });
        assert_eq!(string_count, 2);
    }
}
