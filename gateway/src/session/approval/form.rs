//! The one field of the approval form.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolgate::Json;

/// The value of the field `decision`.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum FormDecision {
    Deny,
    AllowOnce,
    AllowForScope,
}

impl FormDecision {
    /// Reads the `result` of `elicitation/create`. Returns `None` if it contains no decision.
    pub(super) fn from_result(result: &Json) -> Option<Self> {
        let result = result.members(&["action", "content"]).ok()?;
        match result.get("action")?.to::<String>()?.as_str() {
            "accept" => {
                let content = result.get("content")?.members(&["decision"]).ok()?;
                // Serde would also accept an object whose key is a variant's name.
                serde_json::from_value(Value::String(content.get("decision")?.to()?)).ok()
            }
            "decline" | "cancel" => Some(Self::Deny),
            _ => None,
        }
    }
}

/// Builds the `requestedSchema`, which offers `allow_for_scope` if there is a `scope_lifetime`.
///
/// An untitled `enum` is the only single-select schema that every protocol version defines. `deny`
/// is first, for a client that preselects the first option.
pub(super) fn build_schema(scope_lifetime: Option<Duration>) -> Value {
    let mut options = vec![FormDecision::Deny, FormDecision::AllowOnce];
    let mut description = String::from("deny: reject this call. allow_once: allow this call.");
    if let Some(lifetime) = scope_lifetime {
        options.push(FormDecision::AllowForScope);
        description += &format!(
            " allow_for_scope: also allow this caller's later calls to it, with any arguments, for \
             {} or until its definition changes.",
            humantime::format_duration(lifetime)
        );
    }
    let decision = json!({ "type": "string", "title": "Decision", "description": description, "enum": options });
    json!({ "type": "object", "properties": { "decision": decision }, "required": ["decision"] })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn omits_scope_option_without_lifetime() {
        let schema = build_schema(None);
        assert_eq!(schema["properties"]["decision"]["enum"], json!(["deny", "allow_once"]));
        assert!(!schema.to_string().contains("allow_for_scope"));
    }

    #[test]
    fn malformed_result_has_no_decision() {
        for result in [
            r#"{"action":"accept"}"#,
            r#"{"action":"accept","content":{}}"#,
            r#"{"action":"accept","content":["allow_once"]}"#,
            r#"{"action":"accept","content":{"decision":true}}"#,
            r#"{"action":"accept","content":{"decision":"yes"}}"#,
            r#"{"action":"accept","content":{"decision":{"allow_once":null}}}"#,
            r#"{"action":"accept","content":{"decision":"deny","decision":"allow_once"}}"#,
            r#"{"content":{"decision":"allow_once"}}"#,
        ] {
            assert_eq!(FormDecision::from_result(&result.parse().unwrap()), None, "{result}");
        }
    }
}
