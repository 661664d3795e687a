//! Random access to JSON text, at a cost of 8 bytes for each value and key.
//!
//! A tree of an array of zeros is over 16 times as large as its text. This index is at most 4 times
//! as large, and decodes a string or a number only on demand.

use std::borrow::Cow;
use std::fmt::Write as _;

use toolgate_core::Json;
use toolgate_core::json::{MAX_DEPTH, escape_pointer_token};

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) enum JsonType {
    Null,
    Boolean,
    Number,
    String,
    Array,
    Object,
}

/// A value or a key. The tokens of an index are in source order.
#[derive(Clone, Copy, Default)]
struct Token {
    /// The offset of the first byte.
    start: u32,
    /// For a scalar, the offset after its last byte. For an array or an object, the index of the
    /// token after its last descendant.
    end: u32,
}

pub(crate) struct JsonIndex<'a> {
    text: &'a str,
    tokens: Vec<Token>,
}

impl<'a> JsonIndex<'a> {
    /// Returns `None` if `json` has an unpaired surrogate, or exceeds 4 GiB or [`MAX_DEPTH`].
    /// The syntax needs no validation, because a [`Json`] is always valid.
    pub(crate) fn new(json: &'a Json) -> Option<Self> {
        let text = json.text();
        u32::try_from(text.len()).ok()?;
        let mut tokens: Vec<Token> = Vec::with_capacity(16);
        // The `end` of an unclosed token is the index of its parent, which forms a stack.
        let mut parent_index = 0;
        let mut depth = 0;
        let mut offset = 0;
        while let Some(byte) = text.as_bytes().get(offset) {
            let start = offset as u32;
            match byte {
                b'[' | b'{' if depth == MAX_DEPTH => return None,
                b'[' | b'{' => {
                    tokens.push(Token { start, end: parent_index });
                    parent_index = tokens.len() as u32 - 1;
                    depth += 1;
                    offset += 1;
                }
                b']' | b'}' => {
                    let end = tokens.len() as u32;
                    let parent = tokens.get_mut(parent_index as usize)?;
                    parent_index = std::mem::replace(&mut parent.end, end);
                    depth -= 1;
                    offset += 1;
                }
                _ if is_separator(*byte) => offset += 1,
                _ => {
                    offset += measure_scalar(text.get(offset..)?)?;
                    tokens.push(Token { start, end: offset as u32 });
                }
            }
        }
        Some(Self { text, tokens })
    }

    pub(crate) fn root(&self) -> Node<'_> {
        Node { index: self, id: 0 }
    }

    /// Returns the number of values and keys.
    pub(crate) fn value_count(&self) -> usize {
        self.tokens.len()
    }

    pub(crate) fn byte_count(&self) -> usize {
        self.text.len()
    }
}

fn is_separator(byte: u8) -> bool {
    matches!(byte, b',' | b':') || byte.is_ascii_whitespace()
}

/// Returns the length of the scalar that starts `text`, or `None` if it has an unpaired surrogate.
fn measure_scalar(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    if !text.starts_with('"') {
        let is_terminator = |byte: &u8| is_separator(*byte) || matches!(byte, b']' | b'}');
        return Some(bytes.iter().position(is_terminator).unwrap_or(bytes.len()));
    }
    let mut may_have_surrogate = false;
    let mut offset = 1;
    loop {
        offset += memchr::memchr2(b'"', b'\\', bytes.get(offset..)?)?;
        match bytes.get(offset..)? {
            [b'"', ..] => break,
            [_, b'u', b'd' | b'D', ..] => may_have_surrogate = true,
            _ => {}
        }
        offset += 2;
    }
    if may_have_surrogate {
        serde_json::from_str::<String>(text.get(..=offset)?).ok()?;
    }
    Some(offset + 1)
}

/// A value or a key in a [`JsonIndex`].
#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    index: &'a JsonIndex<'a>,
    /// The index of the token.
    id: usize,
}

impl<'a> Node<'a> {
    pub(crate) fn id(self) -> usize {
        self.id
    }

    /// Returns the offset of the first byte in the indexed text.
    pub(crate) fn offset(self) -> usize {
        self.token().start as usize
    }

    pub(crate) fn json_type(self) -> JsonType {
        match self.index.text.as_bytes().get(self.offset()) {
            Some(b'{') => JsonType::Object,
            Some(b'[') => JsonType::Array,
            Some(b'"') => JsonType::String,
            Some(b't' | b'f') => JsonType::Boolean,
            Some(b'n') | None => JsonType::Null,
            Some(_) => JsonType::Number,
        }
    }

    pub(crate) fn is_scalar(self) -> bool {
        !matches!(self.json_type(), JsonType::Array | JsonType::Object)
    }

    /// Returns the source text of a scalar, and an empty string for an array or an object.
    pub(crate) fn literal(self) -> &'a str {
        let end = if self.is_scalar() { self.token().end as usize } else { self.offset() };
        self.index.text.get(self.offset()..end).unwrap_or_default()
    }

    pub(crate) fn as_bool(self) -> Option<bool> {
        self.literal().parse().ok()
    }

    /// Decodes a string. Returns `None` for any other type.
    pub(crate) fn to_str(self) -> Option<Cow<'a, str>> {
        let content = self.literal().strip_prefix('"')?.strip_suffix('"')?;
        if content.contains('\\') {
            serde_json::from_str(self.literal()).ok().map(Cow::Owned)
        } else {
            Some(content.into())
        }
    }

    /// Iterates over the elements of an array, or over the alternating keys and values of an object.
    pub(crate) fn children(self) -> impl Iterator<Item = Self> {
        let end_id = self.end_id();
        let get_child = move |id| (id < end_id).then_some(Self { id, ..self });
        std::iter::successors(get_child(self.id + 1), move |child| get_child(child.end_id()))
    }

    /// Iterates over the keys and values of an object. The iterator is empty for any other type.
    pub(crate) fn members(self) -> impl Iterator<Item = (Self, Self)> {
        let is_object = self.json_type() == JsonType::Object;
        let mut children = self.children().take_while(move |_| is_object);
        std::iter::from_fn(move || Some((children.next()?, children.next()?)))
    }

    /// Finds the member `name` by linear search.
    pub(crate) fn find_member(self, name: &str) -> Option<Self> {
        let (_, value) = self.members().find(|(key, _)| key.to_str().as_deref() == Some(name))?;
        Some(value)
    }

    /// Builds the RFC 6901 pointer to this node, with each key limited to 100 characters.
    pub(crate) fn to_pointer(self) -> String {
        let mut pointer = String::new();
        let mut parent = self.index.root();
        let contains_self = |node: &Self| self.id < node.end_id();
        while parent.id < self.id {
            if let Some((key, value)) = parent.members().find(|(_, value)| contains_self(value)) {
                let key = format!("{:.100}", key.to_str().unwrap_or_default());
                _ = write!(pointer, "/{}", escape_pointer_token(&key));
                parent = value;
            } else if let Some((index, element)) =
                parent.children().enumerate().find(|(_, element)| contains_self(element))
            {
                _ = write!(pointer, "/{index}");
                parent = element;
            } else {
                break;
            }
        }
        pointer
    }

    fn token(self) -> Token {
        self.index.tokens.get(self.id).copied().unwrap_or_default()
    }

    /// Returns the id that follows this node and its descendants.
    fn end_id(self) -> usize {
        if self.is_scalar() { self.id + 1 } else { self.token().end as usize }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn navigates_nested_values_and_escapes() {
        let json = r#"{ "a\/b" : [ [], {"c":-1.5e3} , "]\"\\" ], "d":null}"#.parse().unwrap();
        let index = JsonIndex::new(&json).unwrap();
        let elements: Vec<_> = index.root().find_member("a/b").unwrap().children().collect();
        let number = elements[1].find_member("c").unwrap();
        assert_eq!(number.literal(), "-1.5e3");
        assert_eq!(number.to_pointer(), "/a~1b/1/c");
        assert_eq!(elements[2].to_str().unwrap(), r#"]"\"#);
        assert_eq!(index.root().find_member("d").unwrap().json_type(), JsonType::Null);
    }

    #[test]
    fn rejects_unpaired_surrogate_and_excessive_depth() {
        let nested = format!("{}{}", "[".repeat(MAX_DEPTH + 1), "]".repeat(MAX_DEPTH + 1));
        for text in [r#"["\ud83d"]"#, &nested] {
            assert!(JsonIndex::new(&text.parse().unwrap()).is_none());
        }
        assert!(JsonIndex::new(&r#""\ud83d\ude00""#.parse().unwrap()).is_some());
    }
}
