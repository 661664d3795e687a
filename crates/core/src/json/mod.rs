//! JSON stored as its source text, which preserves unknown fields and exact numbers.

mod canonical;
mod children;
mod error;
mod flatten;
mod number;
mod object;
mod parser;
mod patch;
mod pointer;
mod value;
mod writer;

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use bytes::Bytes;
use bytestring::ByteString;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use smol_str::SmolStr;

pub use error::JsonError;
pub use number::ExactNumber;
pub use object::JsonObject;
pub use parser::MAX_DEPTH;
pub use patch::{EditError, JsonEdit};
pub use pointer::escape_pointer_token;
pub use value::JsonValue;

use self::children::Children;
use crate::digest::Digest;

/// The source text of one valid JSON value.
///
/// Cloning does not copy the text. Equality compares text; [`value_hash`](Self::value_hash)
/// compares values.
///
/// # Examples
///
/// ```
/// # use toolgate_core::{Json, JsonError};
/// let json: Json = r#"{"amount": 1.50, "to": "alice"}"#.parse()?;
/// assert_eq!(json.string_at("/to").as_deref(), Some("alice"));
///
/// let reordered: Json = r#"{"to":"alice","amount":1.5}"#.parse()?;
/// assert_ne!(json, reordered);
/// assert_eq!(json.value_hash()?, reordered.value_hash()?);
/// # Ok::<(), JsonError>(())
/// ```
#[derive(Clone, Eq, Hash, PartialEq)]
pub struct Json(ByteString);

impl Json {
    /// `null`.
    pub const NULL: Self = Self(ByteString::from_static("null"));
    /// `{}`.
    pub const EMPTY_OBJECT: Self = Self(ByteString::from_static("{}"));

    /// Validates the syntax of `bytes`, and stores them without copying.
    ///
    /// # Errors
    ///
    /// Returns [`JsonError::Syntax`] unless `bytes` is exactly one JSON value in UTF-8.
    pub fn from_bytes(bytes: Bytes) -> Result<Self, JsonError> {
        let text = decode_utf8(bytes)?;
        let value: &RawValue = serde_json::from_str(&text)?;
        Ok(Self(text.slice_ref(value.get())))
    }

    /// Encodes `text` as a JSON string.
    pub fn string(text: &str) -> Self {
        let mut literal = String::with_capacity(text.len() + 2);
        writer::write_string(&mut literal, text);
        Self::from_valid_text(literal)
    }

    /// Joins `elements` into a JSON array.
    pub fn array<'a>(elements: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut text = String::new();
        writer::write_list(&mut text, '[', ']', elements, |element, output| {
            output.push_str(element.text());
        });
        text.shrink_to_fit();
        Self::from_valid_text(text)
    }

    fn from_valid_text(text: String) -> Self {
        Self(text.into())
    }

    /// Returns the source text.
    pub fn text(&self) -> &str {
        &self.0
    }

    /// Returns `true` if the value is an object.
    pub fn is_object(&self) -> bool {
        self.0.starts_with('{')
    }

    /// Returns `true` if the value is `null`.
    pub fn is_null(&self) -> bool {
        *self == Self::NULL
    }

    /// Deserializes the value as a `T`. Returns `None` if the value does not match that type.
    pub fn to<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(&self.0).ok()
    }

    /// Splits an array into its elements, without copying their text.
    ///
    /// # Errors
    ///
    /// Returns [`JsonError::Expected`] if the value is not an array.
    pub fn elements(&self) -> Result<Vec<Self>, JsonError> {
        Ok(self.iter_elements()?.collect())
    }

    /// Like [`elements`](Self::elements), but allocates nothing for each element.
    ///
    /// # Errors
    ///
    /// Returns [`JsonError::Expected`] if the value is not an array.
    #[doc(hidden)]
    pub fn iter_elements(&self) -> Result<impl Iterator<Item = Self>, JsonError> {
        self.0.starts_with('[').then(|| Children::new(&self.0)).ok_or(JsonError::Expected("array"))
    }

    /// Iterates over the members of an object of any size, without checking for duplicate keys.
    /// Skips a key with an unpaired surrogate. The iterator is empty for any other value.
    #[doc(hidden)]
    pub fn iter_members(&self) -> impl Iterator<Item = (SmolStr, Self)> {
        let mut children = self.is_object().then(|| Children::new(&self.0));
        let next_member = move || {
            let children = children.as_mut()?;
            children.next().zip(children.next())
        };
        std::iter::from_fn(next_member).filter_map(|(key, value)| Some((key.to()?, value)))
    }

    /// Splits an object into its members, without copying their values.
    ///
    /// # Errors
    ///
    /// Fails like [`JsonObject::from_bytes`], which also describes `known_keys`.
    pub fn members(&self, known_keys: &[&str]) -> Result<JsonObject, JsonError> {
        JsonObject::from_text(&self.0, known_keys)
    }

    /// Returns the string that the RFC 6901 `pointer` refers to, if there is one.
    pub fn string_at(&self, pointer: &str) -> Option<String> {
        self.check(MAX_DEPTH).ok()?;
        pointer::find_raw_value(self, pointer)?.to()
    }

    /// Computes a digest that is independent of key order, whitespace, escapes and number notation.
    ///
    /// # Errors
    ///
    /// Fails if the value has a duplicate key, an unpaired surrogate or over 200 levels of nesting.
    pub fn value_hash(&self) -> Result<Digest, JsonError> {
        Ok(self.to_tree()?.hash())
    }

    /// Returns the scalars and arrays of scalars in the value, keyed by JSON pointer. Distinct
    /// values produce distinct maps.
    ///
    /// # Errors
    ///
    /// Fails like [`value_hash`](Self::value_hash).
    pub fn flatten(&self) -> Result<BTreeMap<String, Self>, JsonError> {
        Ok(flatten::flatten_tree(&self.to_tree()?))
    }

    /// Applies `edits` in order, without building a tree. The result has no whitespace between
    /// tokens.
    ///
    /// # Errors
    ///
    /// Fails if a pointer does not resolve, or a value is invalid or would exceed `max_depth`.
    #[doc(hidden)]
    pub fn apply_edits<'a>(
        &self,
        edits: impl ExactSizeIterator<Item = JsonEdit<'a>>,
        max_depth: usize,
    ) -> Result<Self, EditError> {
        patch::apply_edits(&self.0, edits, max_depth).map(Self::from_valid_text)
    }

    /// Returns the byte offset of this value in `ancestor`, or 0 if it was not split from `ancestor`.
    #[doc(hidden)]
    pub fn offset_in(&self, ancestor: &Self) -> usize {
        ancestor.0.substr_range(&self.0).map_or_default(|range| range.start)
    }

    /// Returns a value that serializes with sorted keys and unchanged number literals.
    #[doc(hidden)]
    pub fn to_sorted(&self) -> impl Serialize + use<> {
        self.to_tree().ok()
    }

    /// Parses the value into a tree.
    ///
    /// # Errors
    ///
    /// Fails on a duplicate key, an unpaired surrogate or nesting deeper than `max_depth`.
    #[doc(hidden)]
    pub fn parse_tree(&self, max_depth: usize) -> Result<JsonValue, JsonError> {
        parser::parse_tree(&self.0, max_depth)
    }

    /// Validates the value without building a tree.
    ///
    /// # Errors
    ///
    /// Fails like [`parse_tree`](Self::parse_tree).
    #[doc(hidden)]
    pub fn check(&self, max_depth: usize) -> Result<(), JsonError> {
        parser::validate_text(&self.0, max_depth)
    }

    /// Parses the value into a tree of at most [`MAX_DEPTH`] levels.
    ///
    /// # Errors
    ///
    /// Fails like [`parse_tree`](Self::parse_tree), so never after [`check`](Self::check) succeeds.
    #[doc(hidden)]
    pub fn to_tree(&self) -> Result<JsonValue, JsonError> {
        self.parse_tree(MAX_DEPTH)
    }
}

fn decode_utf8(bytes: Bytes) -> Result<ByteString, JsonError> {
    ByteString::try_from(bytes).map_err(|error| JsonError::Syntax(error.to_string()))
}

impl FromStr for Json {
    type Err = JsonError;

    fn from_str(text: &str) -> Result<Self, JsonError> {
        Self::from_bytes(Bytes::copy_from_slice(text.as_bytes()))
    }
}

impl From<serde_json::Value> for Json {
    fn from(value: serde_json::Value) -> Self {
        Self::from_valid_text(value.to_string())
    }
}

impl From<Json> for Bytes {
    fn from(json: Json) -> Self {
        json.0.into_bytes()
    }
}

impl Serialize for Json {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let raw: &RawValue = serde_json::from_str(&self.0).map_err(serde::ser::Error::custom)?;
        raw.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        Ok(Self(Box::<str>::from(raw).into()))
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Prints only the byte length, so that `{:?}` cannot leak an argument, claim or result to a log.
impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Json({} bytes)", self.0.len())
    }
}
