//! Iteration over the contents of an array or an object, in constant memory.

use bytestring::ByteString;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Json;

/// Yields the elements of an array, or the alternating keys and values of an object.
pub(super) struct Children<'a> {
    container: &'a ByteString,
    /// The text from the opening bracket, or from the end of the last child.
    remaining: &'a str,
}

impl<'a> Children<'a> {
    /// `container` must be a valid array or object.
    pub(super) fn new(container: &'a ByteString) -> Self {
        Self { container, remaining: container }
    }
}

impl Iterator for Children<'_> {
    type Item = Json;

    fn next(&mut self) -> Option<Json> {
        let text = self.remaining.trim_ascii_start().strip_prefix(['[', '{', ',', ':'])?;
        let text = text.trim_ascii_start();
        // The closing bracket of an empty container fails to parse.
        let child = <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(text)).ok()?;
        self.remaining = text.get(child.get().len()..)?;
        Some(Json(self.container.slice_ref(child.get())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_json(text: &str) -> Json {
        text.parse().unwrap()
    }

    #[test]
    fn splits_array_into_raw_elements() {
        let array = parse_json("[ 1e400 ,\n[[], 2],\"],\" , {\"a\":null},0]");
        let expected = ["1e400", "[[], 2]", "\"],\"", "{\"a\":null}", "0"].map(parse_json);
        assert_eq!(array.elements().unwrap(), expected);
        assert_eq!(parse_json("[ ]").elements().unwrap(), []);
        assert!(parse_json("{}").elements().is_err());
    }

    #[test]
    fn string_at_follows_keys_and_indexes() {
        let json = parse_json(r#"{"x" : {}, "a\/b": [0, {"c": "found"}]}"#);
        assert_eq!(json.string_at("/a~1b/1/c").as_deref(), Some("found"));
        for pointer in ["", "x", "/x", "/x/y", "/a~1b/2", "/a~1b/0/c"] {
            assert_eq!(json.string_at(pointer), None, "{pointer}");
        }
        assert_eq!(parse_json(r#"{"a":"b","a":"b"}"#).string_at("/a"), None);
    }
}
