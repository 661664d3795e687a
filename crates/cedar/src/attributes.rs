//! The built-in attributes of `resource` and `context`, each computed on demand by name.

use cedar_policy_core::ast::Value;
use toolgate_core::json::JsonValue;
use toolgate_core::{Capability, Kind};

use crate::entity_types::ActionMapping;
use crate::value;

pub(crate) const REQUIRED_RESOURCE_ATTRIBUTES: [&str; 7] =
    ["name", "operation", "feature", "tags", "hash", "schema_hash", "hints"];
pub(crate) const OPTIONAL_RESOURCE_ATTRIBUTES: [&str; 5] =
    ["uri", "readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"];
pub(crate) const DECLARED_HINT_ATTRIBUTES: [&str; 4] =
    ["readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"];
/// The keys of `resource.hints`, in the order of [`DECLARED_HINT_ATTRIBUTES`].
pub(crate) const HINT_NAMES: [&str; 4] = ["read_only", "destructive", "idempotent", "open_world"];
pub(crate) const CLAIM_SOURCE_ATTRIBUTE: &str = "thv_claim_source";
/// The value of [`CLAIM_SOURCE_ATTRIBUTE`]: claims always come from the token of the request.
pub(crate) const CLAIM_SOURCE: &str = "request";
pub(crate) const CLIENT_ID_ATTRIBUTE: &str = "thv_client_id";
pub(crate) const SCOPES_ATTRIBUTE: &str = "thv_scopes";
/// ToolHive's attributes of `principal` and `context` that describe the token.
pub(crate) const TOKEN_ATTRIBUTES: [&str; 3] =
    [CLAIM_SOURCE_ATTRIBUTE, CLIENT_ID_ATTRIBUTE, SCOPES_ATTRIBUTE];
pub(crate) const ARGUMENT_PREFIX: &str = "arg_";
pub(crate) const PRESENCE_SUFFIX: &str = "_present";

pub(crate) fn get_resource_attribute(
    name: &str,
    capability: &Capability,
    mapping: &ActionMapping,
) -> Option<Value> {
    let hints = capability.hints();
    match name {
        "name" => Some(capability.name().into()),
        "uri" if !matches!(capability.kind(), Kind::Tool | Kind::Prompt) => {
            Some(capability.name().into())
        }
        "operation" => Some(mapping.operation.into()),
        "feature" => Some(mapping.feature.into()),
        "tags" => Some(value::build_string_set(capability.tags().iter().map(String::as_str))),
        "hash" => Some(capability.hash().to_string().into()),
        "schema_hash" => Some(capability.schema_hash().map_or_default(String::from).into()),
        "readOnlyHint" => hints.read_only.map(Into::into),
        "destructiveHint" => hints.destructive.map(Into::into),
        "idempotentHint" => hints.idempotent.map(Into::into),
        "openWorldHint" => hints.open_world.map(Into::into),
        "hints" => {
            let is_read_only = hints.read_only.unwrap_or(false);
            let hints_with_defaults = [
                is_read_only,
                // MCP defines `destructiveHint` only for a tool that is not read-only.
                !is_read_only && hints.destructive.unwrap_or(true),
                hints.idempotent.unwrap_or(false),
                hints.open_world.unwrap_or(true),
            ];
            Some(Value::record(HINT_NAMES.into_iter().zip(hints_with_defaults), None))
        }
        _ => None,
    }
}

/// Returns `arg_NAME` for a scalar argument, or `arg_NAME_present` for any other argument.
pub(crate) fn get_argument_attribute(name: &str, arguments: &JsonValue) -> Option<Value> {
    let argument_name = name.strip_prefix(ARGUMENT_PREFIX)?;
    if let Some(argument) = arguments.get(argument_name)
        && is_scalar(argument)
    {
        return value::from_json(argument);
    }
    let marked_argument = arguments.get(argument_name.strip_suffix(PRESENCE_SUFFIX)?)?;
    (!is_scalar(marked_argument)).then(|| true.into())
}

pub(crate) fn is_claim_attribute(name: &str) -> bool {
    name.starts_with("claim_") || name.starts_with("claimset_") || TOKEN_ATTRIBUTES.contains(&name)
}

fn is_scalar(json: &JsonValue) -> bool {
    matches!(json, JsonValue::String(_) | JsonValue::Number(_) | JsonValue::Bool(_))
}
