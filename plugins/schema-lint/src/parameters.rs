//! Checks the root of an input schema and its top-level parameters.

use toolgate_sdk::Value;

use crate::graph::Path;
use crate::report::Report;
use crate::settings::Rule;

pub const INPUT_SCHEMA_POINTER: &str = "/inputSchema";

const TYPE_KEYWORDS: [&str; 8] =
    ["type", "$ref", "$dynamicRef", "enum", "const", "anyOf", "oneOf", "allOf"];
const CONSTRAINT_KEYWORDS: [&str; 6] = ["enum", "const", "pattern", "$ref", "oneOf", "allOf"];
/// Last words of parameter names that denote a command or a path.
const COMMAND_OR_PATH_SUFFIXES: [&str; 8] =
    ["command", "cmd", "script", "shell", "path", "filename", "dir", "directory"];

pub fn check_parameters(schema: &Value, report: &mut Report) {
    if schema.get("type").is_none() {
        if schema.is_object() {
            report.add_finding(Rule::NoRootType, "`inputSchema` has no `type`", || {
                INPUT_SCHEMA_POINTER.into()
            });
        }
    } else if !iter_declared_types(schema).eq(["object"]) {
        let message = "the `type` of `inputSchema` must be `object`";
        report.add_finding(Rule::RootType, message, || format!("{INPUT_SCHEMA_POINTER}/type"));
    }

    let Some(parameters) = schema.get("properties").and_then(Value::as_object) else { return };
    // The schema `false` forbids a parameter.
    for (name, parameter) in parameters.iter().filter(|(_, parameter)| **parameter != false) {
        let pointer =
            || INPUT_SCHEMA_POINTER.to_owned() + &Path::Member("properties", name).to_pointer();
        let has_any_keyword =
            |keywords: &[&str]| keywords.iter().any(|key| parameter.get(key).is_some());

        if !has_any_keyword(&TYPE_KEYWORDS) {
            report.add_finding(Rule::UntypedParameter, "the parameter has no `type`", pointer);
        }
        let description = parameter.get("description").and_then(Value::as_str);
        if description.is_none_or(|text| text.trim().is_empty()) && !has_any_keyword(&["$ref"]) {
            report.add_finding(
                Rule::UndescribedParameter,
                "the parameter has no `description`",
                pointer,
            );
        }
        if is_command_or_path_name(name)
            && iter_declared_types(parameter).any(|name| name == "string")
            && !has_any_keyword(&CONSTRAINT_KEYWORDS)
        {
            let message = "the command or path parameter has no `enum` or `pattern` constraint";
            report.add_finding(Rule::UnconstrainedParameter, message, pointer);
        }
    }
}

/// Returns the type names in the `type` keyword, which is a string or an array of strings.
pub fn iter_declared_types(schema: &Value) -> impl Iterator<Item = &str> {
    let names = match schema.get("type") {
        Some(Value::Array(names)) => names.as_slice(),
        name => name.map_or_default(std::slice::from_ref),
    };
    names.iter().filter_map(Value::as_str)
}

/// Returns whether the last word of `name`, in snake, kebab or camel case, is one of
/// [`COMMAND_OR_PATH_SUFFIXES`].
fn is_command_or_path_name(name: &str) -> bool {
    COMMAND_OR_PATH_SUFFIXES.iter().any(|suffix| {
        let halves =
            name.len().checked_sub(suffix.len()).and_then(|index| name.split_at_checked(index));
        halves.is_some_and(|(rest, last)| {
            last.eq_ignore_ascii_case(suffix)
                && (last.starts_with(|c: char| c.is_ascii_uppercase())
                    || !rest.ends_with(|c: char| c.is_ascii_alphabetic()))
        })
    })
}
