//! Validates `x-mcp-header`, which copies an argument into an HTTP header. MCP requires a client to
//! drop a tool that uses it incorrectly.

use std::collections::BTreeSet;

use toolgate_sdk::Value;

use crate::graph::{Graph, Path};
use crate::parameters::iter_declared_types;
use crate::report::Report;
use crate::settings::Rule;

const KEYWORD: &str = "x-mcp-header";

pub fn check_headers(graph: &Graph<'_>, report: &mut Report) {
    let mut header_names = BTreeSet::new();
    for (id, node) in graph.nodes().iter().enumerate() {
        let Some(header) = node.schema.get(KEYWORD) else { continue };
        let is_property = node.parent.is_some()
            && graph
                .iter_ancestors(id)
                .all(|node| matches!(node.path, Path::Member("properties", _)));

        let message = match header.as_str().filter(|name| is_http_token(name)) {
            None => "the value of `x-mcp-header` must be an HTTP token",
            Some(_) if !is_property => "`x-mcp-header` must be reachable through `properties` only",
            Some(_) if !is_primitive(node.schema) => {
                "a parameter with `x-mcp-header` must have type `string`, `integer` or `boolean`"
            }
            Some(name) if !header_names.insert(name.to_ascii_lowercase()) => {
                "another parameter has the same `x-mcp-header`, ignoring case"
            }
            Some(_) => continue,
        };
        let pointer = || graph.build_keyword_pointer(id, KEYWORD);
        report.add_finding_with_passage(Rule::BadHeader, message, pointer, header.as_str());
    }
}

/// Returns whether `name` is a `token` as defined by RFC 9110.
fn is_http_token(name: &str) -> bool {
    let is_token_byte =
        |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    !name.is_empty() && name.bytes().all(is_token_byte)
}

fn is_primitive(schema: &Value) -> bool {
    let mut types = iter_declared_types(schema).filter(|&name| name != "null").peekable();
    types.peek().is_some() && types.all(|name| matches!(name, "string" | "integer" | "boolean"))
}
