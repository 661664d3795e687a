//! The JSON Schema dialect that a schema declares.

use toolgate_sdk::Value;

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Draft7,
    Draft2020,
    Unknown,
}

impl Dialect {
    pub fn from_schema(schema: &Value) -> Self {
        // MCP's default dialect is 2020-12.
        let Some(uri) = schema.get("$schema").and_then(Value::as_str) else {
            return Self::Draft2020;
        };
        match uri.trim_end_matches('#').split_once("://") {
            Some(("http" | "https", "json-schema.org/draft-07/schema")) => Self::Draft7,
            Some(("http" | "https", "json-schema.org/draft/2020-12/schema")) => Self::Draft2020,
            _ => Self::Unknown,
        }
    }

    /// Returns whether `schema` starts a schema resource, within which `#` resolves to `schema`.
    pub fn is_resource_root(self, schema: &Value) -> bool {
        let id = schema.get("$id").and_then(Value::as_str);
        // Draft-07 ignores the siblings of `$ref`.
        id.is_some_and(|id| !id.is_empty() && !id.starts_with('#'))
            && (self != Self::Draft7 || schema.get("$ref").is_none())
    }
}
