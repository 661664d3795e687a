//! JSON that is parsed one level at a time, because a tree can be 30 times the size of its text.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::BTreeSet;

use jiter::{Jiter, JiterResult, Peek};

/// The text of one valid JSON value, without surrounding whitespace.
#[derive(Clone, Copy)]
pub struct RawJson<'a>(&'a str);

/// The outermost level of a [`RawJson`].
pub enum Node<'a> {
    String(Cow<'a, str>),
    Array(Elements<'a>),
    Object(Object<'a>),
    /// The literal of a number, a Boolean or `null`.
    Scalar(&'a str),
}

impl<'a> RawJson<'a> {
    pub fn new(text: &'a str) -> Self {
        Self(text.trim_ascii())
    }

    pub fn parse_node(self) -> Node<'a> {
        let mut parser = Jiter::new(self.0.as_bytes());
        match expect_valid(parser.peek()) {
            Peek::String => Node::String(match self.0.get(1..self.0.len() - 1) {
                Some(content) if !content.contains('\\') => content.into(),
                _ => expect_valid(parser.known_str()).to_owned().into(),
            }),
            Peek::Array => {
                let next = expect_valid(parser.known_array());
                Node::Array(Elements { text: self.0, parser, next })
            }
            Peek::Object => {
                let mut members = Vec::new();
                let mut next_key = expect_valid(parser.known_object());
                while let Some(key) = next_key.map(str::to_owned) {
                    members.push((key, read_value(self.0, &mut parser)));
                    next_key = expect_valid(parser.next_key());
                }
                Node::Object(Object { members, keys: OnceCell::new() })
            }
            _ => Node::Scalar(self.0),
        }
    }
}

pub struct Elements<'a> {
    text: &'a str,
    parser: Jiter<'a>,
    next: Option<Peek>,
}

impl<'a> Iterator for Elements<'a> {
    type Item = RawJson<'a>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next?;
        let element = read_value(self.text, &mut self.parser);
        self.next = expect_valid(self.parser.array_step());
        Some(element)
    }
}

pub struct Object<'a> {
    members: Vec<(String, RawJson<'a>)>,
    /// Built on the first call of `contains_key`.
    keys: OnceCell<BTreeSet<String>>,
}

impl<'a> Object<'a> {
    pub fn iter(&self) -> impl Iterator<Item = (&str, RawJson<'a>)> {
        self.members.iter().map(|(key, value)| (key.as_str(), *value))
    }

    /// Returns the value of `key` if it is a string. Takes time linear in the member count.
    pub fn find_string(&self, key: &str) -> Option<Cow<'a, str>> {
        match self.iter().find(|(candidate, _)| *candidate == key)?.1.parse_node() {
            Node::String(text) => Some(text),
            _ => None,
        }
    }

    pub fn contains_key(&self, key: &str) -> bool {
        self.keys.get_or_init(|| self.iter().map(|(key, _)| key.into()).collect()).contains(key)
    }
}

/// Skips the next value of `parser`, which reads `text`, and returns it.
fn read_value<'a>(text: &'a str, parser: &mut Jiter<'a>) -> RawJson<'a> {
    let token = expect_valid(parser.peek());
    let start = parser.current_index();
    expect_valid(parser.known_skip(token));
    RawJson(text.get(start..parser.current_index()).unwrap_or_default())
}

#[expect(clippy::expect_used, reason = "a trap denies, whereas a default value could leak")]
fn expect_valid<T>(result: JiterResult<T>) -> T {
    result.map_err(drop).expect("the host sends only valid JSON")
}
