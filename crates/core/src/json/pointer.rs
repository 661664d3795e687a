//! Lookup and editing by RFC 6901 JSON pointer.

use super::{Json, JsonValue};

/// Escapes `key` for use as one reference token of a JSON pointer.
pub fn escape_pointer_token(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

/// Returns the unescaped reference tokens, or `None` if a non-empty `pointer` lacks a leading `/`.
fn parse_tokens(pointer: &str) -> Option<impl DoubleEndedIterator<Item = String>> {
    let mut tokens = pointer.split('/').map(|token| token.replace("~1", "/").replace("~0", "~"));
    tokens.next()?.is_empty().then_some(tokens)
}

pub(super) fn resolve_pointer<'a>(root: &'a JsonValue, pointer: &str) -> Option<&'a JsonValue> {
    parse_tokens(pointer)?.try_fold(root, |node, token| match node {
        JsonValue::Array(elements) => elements.get(token.parse::<usize>().ok()?),
        _ => node.get(&token),
    })
}

/// Resolves `pointer` like [`resolve_pointer`], without building a tree.
pub(super) fn find_raw_value(root: &Json, pointer: &str) -> Option<Json> {
    parse_tokens(pointer)?.try_fold(root.clone(), |node, token| match node.iter_elements() {
        Ok(mut elements) => elements.nth(token.parse().ok()?),
        Err(_) => node.iter_members().find(|(key, _)| *key == token).map(|(_, value)| value),
    })
}

pub(super) fn apply_edit(
    root: &mut JsonValue,
    pointer: &str,
    value: Option<JsonValue>,
) -> Option<()> {
    let mut tokens = parse_tokens(pointer)?;
    let Some(last_token) = tokens.next_back() else {
        *root = value?;
        return Some(());
    };
    let parent = tokens.try_fold(root, |node, token| match node {
        JsonValue::Array(elements) => elements.get_mut(token.parse::<usize>().ok()?),
        JsonValue::Object(members) => members.get_mut(token.as_str()),
        _ => None,
    })?;
    match (parent, value) {
        (JsonValue::Object(members), Some(value)) => _ = members.insert(last_token.into(), value),
        (JsonValue::Object(members), None) => _ = members.swap_remove(last_token.as_str())?,
        (JsonValue::Array(elements), Some(value)) if last_token == "-" => elements.push(value),
        (JsonValue::Array(elements), value) => {
            let index = last_token.parse::<usize>().ok().filter(|index| *index < elements.len())?;
            elements.splice(index..=index, value);
        }
        _ => return None,
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use crate::json::Json;

    fn edit_document(pointer: &str, value: Option<&str>) -> Option<String> {
        let parse_tree = |text: &str| text.parse::<Json>().unwrap().to_tree().unwrap();
        let mut document = parse_tree(r#"{"a/b":[1.0,2],"n":1e400}"#);
        document.edit(pointer, value.map(parse_tree)).map(|()| document.to_string())
    }

    #[test]
    fn edit_changes_only_target_value() {
        assert_eq!(edit_document("/a~1b/1", Some("7")).unwrap(), r#"{"a/b":[1.0,7],"n":1e400}"#);
        assert_eq!(edit_document("/a~1b/-", Some("7")).unwrap(), r#"{"a/b":[1.0,2,7],"n":1e400}"#);
        assert_eq!(edit_document("/a~1b/0", None).unwrap(), r#"{"a/b":[2],"n":1e400}"#);
        assert_eq!(edit_document("/n", None).unwrap(), r#"{"a/b":[1.0,2]}"#);
        assert_eq!(edit_document("", Some("{}")).unwrap(), "{}");
    }

    #[test]
    fn edit_rejects_invalid_pointer() {
        for pointer in ["n", "/missing/x", "/n/x", "/a~1b/2"] {
            assert_eq!(edit_document(pointer, Some("7")), None, "{pointer}");
        }
        assert_eq!(edit_document("", None), None);
    }
}
