//! The result of `initialize` or `server/discover`.

use serde_json::Value;
use toolgate::{Catalog, JsonObject, Kind, Listing};
use toolgate_mcp::RpcError;
use toolgate_mcp::pagination::LIST_METHODS;

/// The members of the result that enforcement reads.
pub(crate) const RESULT_KEYS: &[&str] = &["instructions", "capabilities", "cacheScope"];

/// Adds the instructions in `result` to `listing`, and records each kind that is not declared.
pub(crate) fn update_listing(mut listing: Listing, result: &JsonObject) -> Listing {
    let capabilities = parse_capabilities(result).unwrap_or_default();
    for list_method in &LIST_METHODS {
        if capabilities.get_non_null(list_method.capability_key).is_none() {
            listing = listing.without(list_method.kind);
        }
    }
    listing.with(Kind::Instructions, result.get_non_null("instructions").cloned())
}

/// Replaces the instructions in `result` with those that `catalog` allows.
///
/// If `catalog` is an error, the instructions are removed and initialization still succeeds.
pub(crate) fn filter_result(
    mut result: JsonObject,
    catalog: Result<Catalog, RpcError>,
) -> JsonObject {
    if let Err(error) = &catalog {
        tracing::warn!("cannot scan the server's instructions: {error}");
    }
    if let Some(instructions) = catalog.as_ref().ok().and_then(Catalog::instructions) {
        result.set("instructions", instructions.clone());
    } else if result.get_non_null("instructions").is_some() {
        result.remove("instructions");
    }
    result
}

/// Sets `listChanged` on each list capability in `result`.
///
/// An approval can change any list, and clients ignore a notification that was not declared.
pub(crate) fn declare_list_changed(result: &mut JsonObject) {
    let Some(mut capabilities) = parse_capabilities(result) else { return };
    for list_method in &LIST_METHODS {
        if let Some(features) = capabilities.get(list_method.capability_key)
            && let Ok(features) = features.members(&[])
        {
            let features = features.with("listChanged", Value::Bool(true));
            capabilities.set(list_method.capability_key, features);
        }
    }
    result.set("capabilities", capabilities);
}

fn parse_capabilities(result: &JsonObject) -> Option<JsonObject> {
    result.get_non_null("capabilities")?.members(&[]).ok()
}
