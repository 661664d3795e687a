//! A shallowly parsed JSON object, for envelopes whose members are forwarded unchanged.

use std::fmt;

use bytes::Bytes;
use bytestring::ByteString;
use foldhash::{HashSet, HashSetExt};
use serde::Deserializer;
use serde::de::{Error as _, MapAccess, Visitor};
use serde_json::error::Category;
use serde_json::value::RawValue;
use smol_str::SmolStr;
use unicase::UniCase;

use super::writer::write_string;
use super::{Json, JsonError, decode_utf8};

/// Bounds the cost of the linear lookups and the memory use of a parsed object, in which a short
/// member occupies ten times the size of its text.
const MAX_MEMBERS: usize = 10_000;

/// The members of a JSON object, in source order, with their values unparsed.
///
/// # Examples
///
/// ```
/// # use toolgate_core::{Json, JsonError, JsonObject};
/// let text = r#"{"name": "refund", "amount": 1.50}"#;
/// let mut object = JsonObject::from_bytes(text.into(), &["name"])?;
/// object.set("name", Json::string("transfer"));
/// assert_eq!(object.to_json().text(), r#"{"name":"transfer","amount":1.50}"#);
///
/// // A case-insensitive parser would read `Name` as `name`.
/// assert!(JsonObject::from_bytes(r#"{"Name": "refund"}"#.into(), &["name"]).is_err());
/// # Ok::<(), JsonError>(())
/// ```
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct JsonObject(Vec<(SmolStr, Json)>);

impl JsonObject {
    /// Parses an object whose keys every parser reads the same way, including parsers that ignore
    /// case. `known_keys` are the keys that the recipient of the object interprets.
    ///
    /// # Errors
    ///
    /// - [`JsonError::Syntax`] if `bytes` is not valid JSON.
    /// - [`JsonError::Expected`] if the value is not an object.
    /// - [`JsonError::AmbiguousKey`] if a key is repeated, or differs only by case from another key
    ///   or from one of `known_keys`.
    /// - [`JsonError::TooManyMembers`] if the object has over 10,000 members.
    pub fn from_bytes(bytes: Bytes, known_keys: &[&str]) -> Result<Self, JsonError> {
        Self::from_text(&decode_utf8(bytes)?, known_keys)
    }

    pub(super) fn from_text(text: &ByteString, known_keys: &[&str]) -> Result<Self, JsonError> {
        let mut parser = serde_json::Deserializer::from_str(text);
        let object = parser
            .deserialize_map(ObjectVisitor(text))
            .and_then(|object| parser.end().map(|()| object));
        let object = object.map_err(|error| match error.classify() {
            // The member limit is the only data error inside an object.
            Category::Data if text.trim_ascii_start().starts_with('{') => {
                JsonError::TooManyMembers(MAX_MEMBERS)
            }
            Category::Data => JsonError::Expected("object"),
            _ => error.into(),
        })?;
        Self::check_keys(object.iter().map(|(key, _)| key), known_keys).map(|()| object)
    }

    /// Validates `keys` as [`from_bytes`](Self::from_bytes) does.
    ///
    /// # Errors
    ///
    /// Returns [`JsonError::AmbiguousKey`] for the first duplicate key or case variant.
    #[doc(hidden)]
    pub fn check_keys<'a>(
        keys: impl Iterator<Item = &'a str>,
        known_keys: &[&str],
    ) -> Result<(), JsonError> {
        let mut seen_other_keys = HashSet::new();
        // A bit for each of `known_keys`, so that typical messages never allocate the set.
        let mut seen_known_keys = 0_u128;
        for key in keys {
            let is_unambiguous =
                match known_keys.iter().take(128).position(|known_key| *known_key == key) {
                    Some(index) => {
                        let is_first = seen_known_keys & (1 << index) == 0;
                        seen_known_keys |= 1 << index;
                        is_first
                    }
                    None => {
                        !is_case_variant(key, known_keys)
                            && seen_other_keys.insert(UniCase::new(key))
                    }
                };
            is_unambiguous.ok_or_else(|| JsonError::from_ambiguous_key(key))?;
        }
        Ok(())
    }

    /// Validates the keys of a parsed object against additional `known_keys`.
    ///
    /// # Errors
    ///
    /// Returns [`JsonError::AmbiguousKey`] if a key differs from one of `known_keys` only by case.
    #[doc(hidden)]
    pub fn check_key_case(&self, known_keys: &[&str]) -> Result<(), JsonError> {
        match self.iter().find(|(key, _)| is_case_variant(key, known_keys)) {
            Some((key, _)) => Err(JsonError::from_ambiguous_key(key)),
            None => Ok(()),
        }
    }

    /// Returns the value of the member named `key`.
    pub fn get(&self, key: &str) -> Option<&Json> {
        self.0.iter().find(|(member_key, _)| member_key == key).map(|(_, value)| value)
    }

    /// Returns the value of `key` unless it is `null`, which many peers send for an absent member.
    pub fn get_non_null(&self, key: &str) -> Option<&Json> {
        self.get(key).filter(|value| !value.is_null())
    }

    /// Replaces the value of `key` in place, or appends a new member.
    pub fn set(&mut self, key: &str, value: impl Into<Json>) {
        match self.0.iter_mut().find(|(member_key, _)| member_key == key) {
            Some((_, slot)) => *slot = value.into(),
            None => self.0.push((key.into(), value.into())),
        }
    }

    /// Calls [`set`](Self::set) and returns the object, for chaining.
    #[must_use]
    pub fn with(mut self, key: &str, value: impl Into<Json>) -> Self {
        self.set(key, value);
        self
    }

    /// Removes the member named `key`, and returns its value.
    pub fn remove(&mut self, key: &str) -> Option<Json> {
        let index = self.0.iter().position(|(member_key, _)| member_key == key)?;
        Some(self.0.remove(index).1)
    }

    /// Iterates over the members in order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Json)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value))
    }

    /// Serializes the object.
    pub fn to_json(&self) -> Json {
        Json::from_valid_text(self.to_text())
    }

    /// Serializes the object into a string with spare capacity for a line ending.
    #[doc(hidden)]
    pub fn to_text(&self) -> String {
        let size: usize = self.iter().map(|(key, value)| key.len() + value.0.len() + 4).sum();
        let mut text = String::with_capacity(size + 4);
        text.push('{');
        for (key, value) in self.iter() {
            if text.len() > 1 {
                text.push(',');
            }
            write_string(&mut text, key);
            text.extend([":", value.text()]);
        }
        text.push('}');
        text
    }
}

fn is_case_variant(key: &str, known_keys: &[&str]) -> bool {
    !known_keys.contains(&key) && known_keys.iter().any(|known_key| unicase::eq(*known_key, key))
}

/// Collects members without validation. The caller must supply unique keys.
impl FromIterator<(String, Json)> for JsonObject {
    fn from_iter<I: IntoIterator<Item = (String, Json)>>(members: I) -> Self {
        Self(members.into_iter().map(|(key, value)| (key.into(), value)).collect())
    }
}

impl From<JsonObject> for Json {
    fn from(object: JsonObject) -> Self {
        object.to_json()
    }
}

/// Deserializes members as slices of the source text, retaining duplicate keys for `check_keys`.
struct ObjectVisitor<'a>(&'a ByteString);

impl<'de> Visitor<'de> for ObjectVisitor<'de> {
    type Value = JsonObject;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<JsonObject, A::Error> {
        let mut members = Vec::new();
        while let Some((key, value)) = map.next_entry::<SmolStr, &RawValue>()? {
            if members.len() == MAX_MEMBERS {
                return Err(A::Error::custom(JsonError::TooManyMembers(MAX_MEMBERS)));
            }
            members.push((key, Json(self.0.slice_ref(value.get()))));
        }
        Ok(JsonObject(members))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_object(text: &'static str) -> Result<JsonObject, JsonError> {
        JsonObject::from_bytes(text.into(), &["name", "params"])
    }

    #[test]
    fn rejects_duplicate_keys_and_case_variants() {
        for (text, key) in [
            (r#"{"name":1,"name":2}"#, "name"),
            (r#"{"name":1,"n\u0061me":2}"#, "name"),
            (r#"{"Name":1}"#, "Name"),
            (r#"{"paramſ":1}"#, "paramſ"),
            (r#"{"other":1,"OTHER":2}"#, "OTHER"),
        ] {
            assert_eq!(parse_object(text), Err(JsonError::AmbiguousKey(key.into())));
        }
    }

    #[test]
    fn set_preserves_raw_text_of_other_values() {
        let object = parse_object(r#"{ "a": 1.10e400, "name": "x", "b": ["\ud83d"] }"#).unwrap();
        let edited = object.with("name", Json::string("y\"")).to_json();
        assert_eq!(edited.text(), r#"{"a":1.10e400,"name":"y\"","b":["\ud83d"]}"#);
    }

    #[test]
    fn rejects_object_above_member_limit() {
        let parse_members = |count| {
            let members: Vec<_> = (0..count).map(|index| format!(r#""{index}":0"#)).collect();
            JsonObject::from_bytes(format!("{{{}}}", members.join(",")).into(), &[])
        };
        assert!(parse_members(MAX_MEMBERS).is_ok());
        assert_eq!(parse_members(MAX_MEMBERS + 1), Err(JsonError::TooManyMembers(MAX_MEMBERS)));
    }
}
