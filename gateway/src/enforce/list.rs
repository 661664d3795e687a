//! The result of `tools/list`, `prompts/list`, `resources/list` or `resources/templates/list`.

use std::collections::HashSet;

use toolgate::{Caller, Catalog, FilteredList, Json, JsonObject, Kind};
use toolgate_mcp::RpcError;
use toolgate_mcp::request_meta::ProtocolMode;

use super::{CACHE_SCOPE, require_string, set_private_cache_scope};

/// Returns the members of a list result for `kind` that enforcement reads.
pub(crate) fn get_result_keys(kind: Kind) -> [&'static str; 3] {
    [kind.result_key(), "nextCursor", CACHE_SCOPE]
}

/// Partitions the definitions of `kind` in `catalog` by whether they are visible to `caller` or
/// hidden.
///
/// Skills are not among the visible resource templates, because they have a separate list.
pub(crate) fn filter_catalog<'a>(
    catalog: &'a Catalog,
    caller: &Caller,
    kind: Kind,
) -> Result<FilteredList<'a>, RpcError> {
    let mut list = catalog.host().list(catalog, caller, kind).map_err(RpcError::denied)?;
    list.visible.retain(|capability| !toolgate::skill::is_skill(capability));
    Ok(list)
}

/// Returns the definitions that are named in one `page` of a list and are visible to `caller`.
///
/// `catalog` must include `page`, whose names are the server's original names, without a prefix.
pub(crate) fn filter_page(
    catalog: &Catalog,
    caller: &Caller,
    kind: Kind,
    page: &[Json],
) -> Result<Vec<Json>, RpcError> {
    let names: HashSet<_> =
        page.iter().filter_map(|definition| parse_name(kind, definition)).collect();
    let list = filter_catalog(catalog, caller, kind)?;
    let visible = list.visible.iter().zip(list.definitions());
    let on_page = visible.filter(|(capability, _)| names.contains(capability.name()));
    Ok(on_page.map(|(_, definition)| definition.clone()).collect())
}

/// Replaces the array of `kind` in the server's `result` with the filtered `definitions`.
///
/// `cacheScope` becomes `private` if `result` has that member or `mode` requires it.
pub(crate) fn build_result(
    mut result: JsonObject,
    kind: Kind,
    definitions: Json,
    mode: ProtocolMode,
) -> JsonObject {
    result.set(kind.result_key(), definitions);
    if mode == ProtocolMode::Stateless || result.get(CACHE_SCOPE).is_some() {
        set_private_cache_scope(&mut result);
    }
    result
}

fn parse_name(kind: Kind, definition: &Json) -> Option<String> {
    let key = kind.name_key()?;
    require_string(&definition.members(&[key]).ok()?, key).ok()
}
