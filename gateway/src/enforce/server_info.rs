//! A server's `serverInfo`, which the register hooks scan as instructions.
//!
//! `serverInfo` is not pinned, because its `version` changes with every release.

use toolgate::{Finding, Json, JsonObject, Kind};

use super::join_strings;
use super::message_filter::MessageFilter;

/// The member of a stateless result's `_meta` that holds `serverInfo`.
pub(super) const META_KEY: &str = "io.modelcontextprotocol/serverInfo";
const FALLBACK_VERSION: &str = "unknown";

/// Replaces a denied `serverInfo` in the `result` of `initialize` or `server/discover`.
pub(super) async fn filter_initialize_result(filter: MessageFilter<'_>, result: &mut JsonObject) {
    if let Some(server_info) = result.get_non_null("serverInfo")
        && let Some(replacement) = build_replacement(filter, server_info).await
    {
        let reason = "replaced `serverInfo`, which a register hook denied or edited";
        tracing::warn!("{}: {reason}", filter.server);
        filter.host.record_rejection(filter.server, Some(filter.caller), reason);
        result.set("serverInfo", replacement);
    }
}

/// Replaces a denied `serverInfo` in the `_meta` of `result`.
pub(super) async fn filter_result_meta(filter: MessageFilter<'_>, result: &mut JsonObject) {
    let Some(meta) = result.get("_meta").filter(|meta| meta.is_object()) else { return };
    match meta.members(&[META_KEY]) {
        Ok(meta) => {
            if let Some(server_info) = meta.get_non_null(META_KEY)
                && let Some(replacement) = Box::pin(build_replacement(filter, server_info)).await
            {
                result.set("_meta", meta.with(META_KEY, replacement));
            }
        }
        Err(_) if filter.host.is_monitoring() => {}
        // With ambiguous keys, a client could read a `serverInfo` that was not scanned.
        Err(_) => _ = result.remove("_meta"),
    }
}

/// Returns `None` if `server_info` is allowed. Otherwise returns a replacement with the operator's
/// name for the server, and the server's `version` if that value alone is allowed.
async fn build_replacement(filter: MessageFilter<'_>, server_info: &Json) -> Option<JsonObject> {
    if filter.host.is_monitoring() {
        return None;
    }
    if server_info.text().len() <= filter.host.manifest().limits.definition
        && let Some(text) = join_strings(server_info)
        && is_allowed(filter, &text).await
    {
        return None;
    }
    let version = match server_info.string_at("/version") {
        Some(version) if is_allowed(filter, &version).await => version,
        _ => FALLBACK_VERSION.into(),
    };
    let replacement = JsonObject::default().with("name", Json::string(filter.server));
    Some(replacement.with("version", Json::string(&version)))
}

async fn is_allowed(filter: MessageFilter<'_>, text: &str) -> bool {
    let text = Json::string(text);
    let scanned = filter.host.scan_definition(filter.server, Kind::Instructions, &text).await;
    // A route that denies the instructions, or requires their hash, does not apply to `serverInfo`.
    let is_denial = |finding: &Finding| finding.is_error() && finding.plugin != Finding::HOST;
    scanned.is_well_formed()
        && !scanned.findings().iter().any(is_denial)
        && *scanned.definition() == text
}
