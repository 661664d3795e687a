//! The `Mcp-*` headers, in which Streamable HTTP repeats parts of a request's body.
//!
//! Decisions use the body alone. A header that differs from the body is rejected, and the headers
//! for the upstream request are built from the final body.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::HeaderName;
use serde_json::Value;
use toolgate_core::{Capability, Json, JsonObject};

use crate::method::Method;
use crate::rpc_error::RpcError;

/// `MCP-Protocol-Version`
pub const PROTOCOL_VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
/// `Mcp-Session-Id`
pub const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
/// `Mcp-Method`
pub const METHOD: HeaderName = HeaderName::from_static("mcp-method");
/// `Mcp-Name`
pub const NAME: HeaderName = HeaderName::from_static("mcp-name");
/// The lowercase prefix of a header that repeats a tool argument.
pub const PARAM_PREFIX: &str = "mcp-param-";
/// The schema keyword that assigns a header to a property.
const HEADER_ANNOTATION: &str = "x-mcp-header";
/// Below this magnitude, an `f64` represents every integer exactly.
const MAX_EXACT_INTEGER: f64 = 9e15;

/// The decoded values of `Mcp-Param-*` headers, by full lowercase name.
pub type ParamHeaders = BTreeMap<String, String>;

/// Returns the member of `params` that `Mcp-Name` repeats for `method`.
pub fn find_name(method: &Method, params: &JsonObject) -> Option<String> {
    let key = match method {
        Method::ToolsCall | Method::PromptsGet => "name",
        Method::ResourcesRead => "uri",
        Method::TasksGet | Method::TasksUpdate | Method::TasksCancel => "taskId",
        _ => return None,
    };
    params.get(key)?.to()
}

/// Encodes `value` for a header, in Base64 unless it can be sent literally.
pub fn encode_value(value: &str) -> String {
    let is_literal = value.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && value.trim_ascii() == value
        && strip_base64_markers(value).is_none();
    if is_literal { value.into() } else { format!("=?base64?{}?=", BASE64_STANDARD.encode(value)) }
}

/// Reverses [`encode_value`]. Returns `None` for invalid Base64 or UTF-8.
pub fn decode_value(header: &str) -> Option<String> {
    let Some(encoded) = strip_base64_markers(header) else { return Some(header.into()) };
    String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()
}

fn strip_base64_markers(header: &str) -> Option<&str> {
    header.strip_circumfix("=?base64?", "?=")
}

/// The `Mcp-Param-*` headers that a tool's input schema declares, sorted by property name.
///
/// A tree, so that each object in the arguments is scanned once for any number of declarations.
#[derive(Debug, Default)]
pub struct DeclaredParamHeaders(Vec<DeclaredProperty>);

/// A property that has a header, or that contains a nested property with a header.
#[derive(Debug)]
struct DeclaredProperty {
    key: String,
    header_name: Option<String>,
    nested: DeclaredParamHeaders,
}

/// A declared header, and the non-null argument that it repeats.
struct HeaderArgument<'a> {
    name: &'a str,
    argument: Option<Json>,
}

impl DeclaredParamHeaders {
    /// Reads the declarations from the definition that the server advertised for `tool`.
    pub fn from_tool(tool: &Capability) -> Self {
        let text = tool.advertised().text();
        // A `\u00XX` escape could hide the keyword from the substring search.
        if !text.contains(HEADER_ANNOTATION) && !text.contains(r"\u00") {
            return Self::default();
        }
        let definition: Value = tool.advertised().to().unwrap_or_default();
        Self::from_schema(definition.get("inputSchema").unwrap_or_default())
    }

    fn from_schema(schema: &Value) -> Self {
        let mut declared = Self::default();
        let Some(properties) = schema.get("properties").and_then(Value::as_object) else {
            return declared;
        };
        for (key, property) in properties {
            let suffix = property.get(HEADER_ANNOTATION).and_then(Value::as_str);
            let header_name =
                suffix.map(|suffix| format!("{PARAM_PREFIX}{}", suffix.to_ascii_lowercase()));
            let nested = Self::from_schema(property);
            if header_name.is_some() || !nested.0.is_empty() {
                declared.0.push(DeclaredProperty { key: key.clone(), header_name, nested });
            }
        }
        declared.0.sort_unstable_by(|left, right| left.key.cmp(&right.key));
        declared
    }

    /// Returns every declared header with its value in `object`.
    fn find_arguments(&self, object: &Json) -> Vec<HeaderArgument<'_>> {
        let mut found = Vec::new();
        if self.0.is_empty() {
            return found;
        }
        let mut arguments = vec![None; self.0.len()];
        for (key, value) in object.iter_members() {
            if let Ok(index) = self.0.binary_search_by(|property| property.key.as_str().cmp(&key))
                && let Some(argument) = arguments.get_mut(index)
            {
                *argument = (!value.is_null()).then_some(value);
            }
        }
        for (DeclaredProperty { header_name, nested, .. }, argument) in self.0.iter().zip(arguments)
        {
            found.extend(nested.find_arguments(argument.as_ref().unwrap_or(&Json::NULL)));
            if let Some(name) = header_name {
                found.push(HeaderArgument { name, argument });
            }
        }
        found
    }

    /// Compares each declared header in `request_headers` with its value in `arguments`.
    ///
    /// # Errors
    ///
    /// Fails if the two differ, or if only one of them is present.
    pub fn validate(
        &self,
        request_headers: &ParamHeaders,
        arguments: &Json,
    ) -> Result<(), RpcError> {
        for HeaderArgument { name, argument } in self.find_arguments(arguments) {
            match (request_headers.get(name), argument) {
                (None, None) => {}
                (Some(header), Some(argument)) if matches_argument(header, &argument) => {}
                _ => return Err(RpcError::header_mismatch(name)),
            }
        }
        Ok(())
    }

    /// Sets each declared header from `arguments`, and keeps the other `request_headers`.
    pub fn build_headers(
        self,
        mut request_headers: ParamHeaders,
        arguments: &Json,
    ) -> ParamHeaders {
        for HeaderArgument { name, argument } in self.find_arguments(arguments) {
            match argument {
                Some(argument) => request_headers.insert(name.into(), format_argument(&argument)),
                None => request_headers.remove(name),
            };
        }
        request_headers
    }
}

fn format_argument(argument: &Json) -> String {
    if let Some(string) = argument.to() {
        return string;
    }
    match argument.to::<f64>() {
        Some(number) if number.fract() == 0.0 && number.abs() < MAX_EXACT_INTEGER => {
            number.to_string()
        }
        _ => argument.text().into(),
    }
}

/// Compares numbers by value, and all other types as text.
fn matches_argument(header: &str, argument: &Json) -> bool {
    let hash_header = || header.parse::<Json>().and_then(|json| json.value_hash());
    header == format_argument(argument)
        || (argument.to::<f64>().is_some() && hash_header() == argument.value_hash())
}

#[cfg(test)]
mod tests {
    use serde_json::{Map, json};

    use super::*;

    #[test]
    fn builds_many_nested_headers_in_one_pass() {
        let keys = || (0..20_000).map(|index| format!("key-{index}"));
        let properties: Map<_, _> =
            keys().map(|key| (key.clone(), json!({ HEADER_ANNOTATION: key }))).collect();
        let schema = json!({ "properties": { "filter": { "properties": properties } } });
        let filter: Map<_, _> = keys().skip(1).map(|key| (key, json!(1.0))).collect();
        let arguments = json!({ "filter": filter }).into();

        let headers = DeclaredParamHeaders::from_schema(&schema)
            .build_headers(ParamHeaders::new(), &arguments);
        assert_eq!(headers.len(), 19_999);
        assert_eq!(headers["mcp-param-key-7"], "1");
        assert!(DeclaredParamHeaders::from_schema(&schema).validate(&headers, &arguments).is_ok());
    }
}
