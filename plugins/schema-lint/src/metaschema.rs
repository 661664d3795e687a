//! Checks a schema against the metaschema of its dialect.
//!
//! The validators are generated at build time and return only a Boolean, which keeps a schema
//! compiler, a regex engine and error reporting out of the binary.

use toolgate_sdk::Value;

use crate::dialect::Dialect;
use crate::graph::Graph;
use crate::report::Report;
use crate::settings::Rule;

#[jsonschema::validator(
    schema = r#"{ "$ref": "http://json-schema.org/draft-07/schema#" }"#,
    draft = Draft7,
    validate_formats = false,
    methods = { validate = false, iter_errors = false, evaluate = false }
)]
struct Draft7;

#[jsonschema::validator(
    path = "metaschema-2020-12.json",
    draft = Draft202012,
    validate_formats = false,
    methods = { validate = false, iter_errors = false, evaluate = false }
)]
struct Draft2020;

pub fn check_validity(graph: &Graph<'_>, dialect: Dialect, report: &mut Report) {
    match dialect {
        Dialect::Draft7 => check_metaschema(graph, "draft-07", Draft7::is_valid, report),
        Dialect::Draft2020 => check_metaschema(graph, "2020-12", Draft2020::is_valid, report),
        Dialect::Unknown => {
            let message = "`$schema` is neither draft-07 nor 2020-12";
            report.add_finding(Rule::UnknownDialect, message, || {
                graph.build_keyword_pointer(0, "$schema")
            });
        }
    }
}

fn check_metaschema(
    graph: &Graph<'_>,
    dialect_name: &str,
    is_valid: fn(&Value) -> bool,
    report: &mut Report,
) {
    if graph.nodes().first().is_some_and(|root| !is_valid(root.schema)) {
        let message =
            format!("the value is invalid under the JSON Schema {dialect_name} metaschema");
        report.add_finding(Rule::InvalidSchema, &message, || {
            locate_invalid_keyword(graph, is_valid).unwrap_or_else(|| graph.build_pointer(0))
        });
    }
}

/// Returns the pointer of an invalid keyword. Children follow their parents in `graph`, so the last
/// invalid subschema has no invalid child, and one of its own keywords is the cause.
fn locate_invalid_keyword(graph: &Graph<'_>, is_valid: fn(&Value) -> bool) -> Option<String> {
    let (id, node) = graph.nodes().iter().enumerate().rfind(|(_, node)| !is_valid(node.schema))?;
    let (keyword, _) = node.schema.as_object()?.iter().find(|&(keyword, value)| {
        let mut single_keyword = serde_json::Map::new();
        single_keyword.insert(keyword.clone(), value.clone());
        !is_valid(&single_keyword.into())
    })?;
    Some(graph.build_keyword_pointer(id, keyword))
}
