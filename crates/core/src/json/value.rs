//! A fully parsed JSON tree, for hashing, editing and policy evaluation.

use std::collections::BTreeMap;
use std::fmt;

use indexmap::IndexMap;
use serde::ser::Error as _;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Number, Value};
use smol_str::SmolStr;

use super::writer::{write_list, write_string};
use super::{Json, canonical, pointer};
use crate::digest::Digest;

/// The members of an object, in source order.
pub type Members = IndexMap<SmolStr, JsonValue, foldhash::fast::RandomState>;

/// A JSON tree that preserves member order and number literals.
#[derive(Clone, Debug, PartialEq)]
pub enum JsonValue {
    /// `null`.
    Null,
    /// `true` or `false`.
    Bool(bool),
    /// A number, as its source literal.
    Number(SmolStr),
    /// A string, with escapes decoded.
    String(SmolStr),
    /// An array.
    Array(Vec<JsonValue>),
    /// An object with unique keys.
    Object(Box<Members>),
}

impl JsonValue {
    /// Returns the text if this value is a string.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    /// Returns the Boolean if this value is a Boolean.
    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(value) = self { Some(*value) } else { None }
    }

    /// Returns the elements if this value is an array.
    pub fn as_array(&self) -> Option<&[Self]> {
        if let Self::Array(elements) = self { Some(elements) } else { None }
    }

    /// Returns the members if this value is an object.
    pub fn as_object(&self) -> Option<&Members> {
        if let Self::Object(members) = self { Some(members) } else { None }
    }

    /// Returns the member named `key` if this value is an object that contains that member.
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.as_object()?.get(key)
    }

    /// Iterates over the members of an object. The iterator is empty for any other value.
    pub fn members(&self) -> impl Iterator<Item = (&SmolStr, &Self)> {
        self.as_object().into_iter().flatten()
    }

    /// Returns the value that the RFC 6901 `pointer` refers to.
    pub fn resolve_pointer(&self, pointer: &str) -> Option<&Self> {
        pointer::resolve_pointer(self, pointer)
    }

    /// Sets the value at `pointer`, or removes it if `value` is `None`. Returns `None`, with the
    /// tree unchanged, if `pointer` refers to no valid location.
    pub fn edit(&mut self, pointer: &str, value: Option<Self>) -> Option<()> {
        pointer::apply_edit(self, pointer, value)
    }

    /// Computes the `toolgate-hash-v1` digest of the canonical form.
    pub fn hash(&self) -> Digest {
        canonical::hash_value(self)
    }

    /// Serializes the tree without whitespace, preserving member order and number literals.
    pub fn to_json(&self) -> Json {
        let mut text = String::new();
        self.write_compact(&mut text);
        Json::from_valid_text(text)
    }

    fn write_compact(&self, output: &mut String) {
        match self {
            Self::Null => output.push_str("null"),
            Self::Bool(value) => output.push_str(if *value { "true" } else { "false" }),
            Self::Number(literal) => output.push_str(literal),
            Self::String(text) => write_string(output, text),
            Self::Array(elements) => write_list(output, '[', ']', elements, Self::write_compact),
            Self::Object(members) => {
                write_list(output, '{', '}', &**members, |(key, value), output| {
                    write_string(output, key);
                    output.push(':');
                    value.write_compact(output);
                });
            }
        }
    }

    /// Converts to a `serde_json` value. Each number is converted to the nearest representable
    /// number.
    pub fn to_value(&self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Bool(value) => Value::Bool(*value),
            Self::Number(literal) => {
                let saturated = if literal.starts_with('-') { f64::MIN } else { f64::MAX };
                literal.parse::<Number>().map_or(saturated.into(), Value::Number)
            }
            Self::String(text) => text.as_str().into(),
            Self::Array(elements) => elements.iter().map(Self::to_value).collect(),
            Self::Object(members) => {
                members.iter().map(|(key, value)| (key.as_str(), value.to_value())).collect()
            }
        }
    }
}

impl fmt::Display for JsonValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_json().fmt(f)
    }
}

/// Serializes with sorted keys and unchanged number literals.
impl Serialize for JsonValue {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(value) => serializer.serialize_bool(*value),
            Self::Number(literal) => serde_json::from_str::<&RawValue>(literal)
                .map_err(S::Error::custom)?
                .serialize(serializer),
            Self::String(text) => serializer.serialize_str(text),
            Self::Array(elements) => serializer.collect_seq(elements),
            Self::Object(_) => {
                let members = self.members().map(|(key, value)| (key.as_str(), value));
                members.collect::<BTreeMap<_, _>>().serialize(serializer)
            }
        }
    }
}
