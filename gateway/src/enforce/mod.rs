//! The enforcement of each MCP step, shared by every front end.
//!
//! Each function maps params or a result to what may be forwarded, and uses no channel or socket.
//! A front end supplies the [`Catalog`](toolgate::Catalog) and carries out the outcome.
//!
//! | Module | Step |
//! |---|---|
//! | [`initialize`] | The result of `initialize` or `server/discover` |
//! | [`list`] | The result of a list method |
//! | [`call`] | The params of `tools/call`, `prompts/get` or `resources/read` |
//! | [`result`] | The response to a call, and the state of a task |
//! | [`reference`] | A request that names a capability without calling it |
//! | [`server_message`] | A request or a notification from the server |
//! | [`message_filter`] | The server-message hooks, and the response to a request that is not a call |
//! | [`approval_imitation`] | An elicitation that resembles the approval form |
//! | [`server_info`] | The `serverInfo` of any result |
//! | [`capabilities`] | The capabilities that a server declares |
//! | [`skill`] | Skills, their files, and directories |

mod approval_imitation;
pub(crate) mod call;
pub(crate) mod capabilities;
pub(crate) mod initialize;
pub(crate) mod list;
pub(crate) mod message_filter;
pub(crate) mod reference;
pub(crate) mod result;
mod server_info;
pub(crate) mod server_message;
pub(crate) mod skill;
#[cfg(test)]
mod tests;

pub(crate) use self::approval_imitation::APPROVAL_KEY;
use serde_json::Value;
use toolgate::{Json, JsonObject};
use toolgate_mcp::RpcError;

const CACHE_SCOPE: &str = "cacheScope";

/// Returns the string member `key` of `object`, or an invalid-params error that names `key`.
pub(crate) fn require_string(object: &JsonObject, key: &str) -> Result<String, RpcError> {
    let value = object.get(key).and_then(Json::to);
    value.ok_or_else(|| RpcError::invalid_params(format_args!("`{key}` must be a string")))
}

/// Parses a server's `result`, rejecting any case variant of `known_keys`.
fn parse_result(result: &Json, known_keys: &[&str]) -> Result<JsonObject, RpcError> {
    result
        .members(known_keys)
        .map_err(|error| RpcError::internal(format_args!("cannot parse the result: {error}")))
}

/// Splits a server's `array` into at most `limit` elements. `name` identifies `array` in the error.
pub(crate) fn parse_entries(array: &Json, name: &str, limit: usize) -> Result<Vec<Json>, RpcError> {
    let entries: Vec<_> = array.iter_elements()?.take(limit.saturating_add(1)).collect();
    if entries.len() > limit {
        return Err(RpcError::internal(format_args!(
            "the server's `{name}` exceeds `limits.entries` ({limit})"
        )));
    }
    Ok(entries)
}

/// Returns the keys and strings in `json`, unescaped and one per line, or `None` if different
/// parsers could decode them differently.
fn join_strings(json: &Json) -> Option<String> {
    fn append_strings(value: &Value, text: &mut String) {
        match value {
            Value::String(string) => text.extend([string, "\n"]),
            Value::Array(elements) => {
                for element in elements {
                    append_strings(element, text);
                }
            }
            Value::Object(members) => {
                for (key, member) in members {
                    text.extend([key, "\n"]);
                    append_strings(member, text);
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
    json.value_hash().ok()?;
    let mut text = String::new();
    append_strings(&json.to()?, &mut text);
    Some(text)
}

/// Prevents a shared cache from serving `result`, which was filtered for one caller, to another
/// caller.
pub(crate) fn set_private_cache_scope(result: &mut JsonObject) {
    result.set(CACHE_SCOPE, Json::string("private"));
}
