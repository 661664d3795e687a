//! The messages, tool definitions and policies that several benchmarks share.

use serde_json::json;
use toolgate::Json;

pub const CALL_PARAMS: &str =
    r#"{"name":"find_parcels_7","arguments":{"since":"2027-01-01","limit":20}}"#;
pub const STATELESS_CALL_PARAMS: &str = concat!(
    r#"{"name":"find_parcels_7","arguments":{"since":"2027-01-01","limit":20},"_meta":{"#,
    r#""io.modelcontextprotocol/protocolVersion":"2026-07-28","#,
    r#""io.modelcontextprotocol/clientInfo":{"name":"bench","version":"1"},"#,
    r#""io.modelcontextprotocol/clientCapabilities":{}}}"#,
);
pub const INITIALIZE_PARAMS: &str = r#"{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}"#;

/// The manifest entry for a plugin with a `before` hook.
pub const INVOKE_PLUGIN: &str = "[[plugin]]\nsource = 'amount-cap.wasm'";

pub fn format_request(id: impl std::fmt::Display, method: &str, params: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#)
}

pub fn create_parcel_tool(number: usize) -> Json {
    Json::from(json!({
        "name": format!("find_parcels_{number}"),
        "description": format!(
            "Finds the parcels that passed through bay {number} in a period. Results are sorted by \
             arrival, and each gives the parcel's weight, carrier and last known place."
        ),
        "inputSchema": { "type": "object", "required": ["since"], "properties": {
            "since": { "type": "string", "description": "The start of the period, as a date." },
            "limit": { "type": "integer", "description": "The most parcels to return." },
        } },
    }))
}

/// Creates `count` Cedar policies. Half are scoped to a tool and read an argument or a claim, and
/// half are scoped to a group.
pub fn create_policies(count: usize) -> String {
    let create_policy = |index| match index % 4 {
        0 => format!(
            r#"permit (principal, action == Action::"call_tool", resource == Tool::"tool_{index}")
               when {{ context.args.amount.lessThan(decimal("500.0")) }};"#
        ),
        1 => format!(
            r#"permit (principal, action, resource == Tool::"tool_{index}")
               when {{ principal.claim_team == "payments" }};"#
        ),
        2 => format!(
            r#"permit (principal in THVGroup::"group_{index}", action, resource)
               when {{ resource.name like "*7" }};"#
        ),
        _ => format!(r#"forbid (principal in THVGroup::"group_{index}", action, resource);"#),
    };
    (0..count).map(create_policy).collect()
}
