//! The checks of `skills/list`, `skills/get` and `resources/directory/read`.
//!
//! Each skill that passes the hook is added to the caller's catalog, where it replaces any earlier
//! version. The skills share one listing with the resource templates.

use std::collections::HashSet;

use bytes::Bytes;
use toolgate::skill::KIND;
use toolgate::{Catalog, Json, JsonObject, Kind};
use toolgate_mcp::RpcError;
use toolgate_mcp::pagination::SKILLS_LIST;

use super::catalog_cache::LockedEntry;
use super::check::{CheckContext, parse_body_members};
use super::prefix::{self, Prefixing};
use crate::enforce::{require_string, set_private_cache_scope, skill};

/// Returns the result of `skills/list` to forward.
pub(super) async fn filter_list(check: &CheckContext<'_>, body: Bytes) -> Result<Json, RpcError> {
    let original = parse_body_members(body, &["skills", "cacheScope"])?;
    let array = original.get_non_null("skills").cloned();
    let entries = SKILLS_LIST.parse_definitions(array.as_slice(), &check.host.manifest().limits)?;
    let visible = filter_entries(check, &entries).await?;
    Ok(build_result(original, "skills", Json::array(&visible)))
}

/// Returns the result of `skills/get` to forward.
pub(super) async fn filter_skill(check: &CheckContext<'_>, body: Bytes) -> Result<Json, RpcError> {
    let original = parse_body_members(body, &["skill", "cacheScope"])?;
    let entry = original.get_non_null("skill").cloned();
    let visible = filter_entries(check, entry.as_slice()).await?.pop();
    let entry = visible.ok_or_else(skill::build_unknown_uri_error)?;
    Ok(build_result(original, "skill", entry))
}

/// Returns the result of `resources/directory/read` to forward, or `None` if `body` is unchanged.
pub(super) async fn filter_directory(
    check: &CheckContext<'_>,
    body: Bytes,
) -> Result<Option<Json>, RpcError> {
    let original = parse_body_members(body, skill::DIRECTORY_KEYS)?;
    let children = skill::parse_children(&original, check.host.manifest().limits.entries)?;
    let uris: Vec<_> = children.iter().filter_map(parse_uri).collect();
    let mut entry = check.lock_single_entry().await?;
    let prefixing = infer_prefixing(check, &mut entry, &uris).await?;
    let catalog = entry.load_catalog(check.host).await?;
    drop(entry);

    let to_server_uri = |uri: &str| strip_prefix(prefixing, catalog.server(), uri);
    let filtered =
        skill::filter_directory(&catalog, &check.caller, original.clone(), to_server_uri).await?;
    Ok((filtered != original).then(|| filtered.into()))
}

/// Returns the definitions of the skills that the caller has listed or that have pins.
pub(super) fn iter_known_skills(catalog: &Catalog) -> impl Iterator<Item = Json> {
    let skills = catalog.report().filter(|capability| toolgate::skill::is_skill(capability));
    skills.map(|capability| capability.advertised().clone())
}

/// Registers the skills of `entries`, and returns the entries that the caller may see.
async fn filter_entries(check: &CheckContext<'_>, entries: &[Json]) -> Result<Vec<Json>, RpcError> {
    check.host.audit().wait_for_capacity().await;
    let mut cache_entries = check.catalogs.lock_entries(check.servers, &check.caller).await;
    let prefixing = match cache_entries.as_mut_slice() {
        [cache_entry] => {
            let uris: Vec<_> = entries.iter().filter_map(parse_uri).collect();
            infer_prefixing(check, cache_entry, &uris).await?
        }
        _ => Prefixing::Prefixed,
    };
    let mut visible = Vec::new();
    for mut cache_entry in cache_entries {
        let server = cache_entry.server();
        let strip_entry = |entry| map_uris(entry, |uri| strip_prefix(prefixing, server, uri));
        let unprefixed: Vec<_> = entries.iter().filter_map(strip_entry).collect();
        let definitions = skill::convert_entries(server, &unprefixed);
        if definitions.is_empty() {
            continue;
        }
        let uris: HashSet<_> = definitions.iter().filter_map(skill::parse_uri).collect();
        register_skills(check, &mut cache_entry, definitions, &uris).await?;

        let catalog = cache_entry.load_catalog(check.host).await?;
        for entry in skill::list_entries(&catalog, &check.caller, |uri| uris.contains(uri))? {
            visible.extend(match prefixing {
                Prefixing::Prefixed => {
                    map_uris(&entry, |uri| Some(prefix::prefix_name(KIND, server, uri)))
                }
                Prefixing::Unprefixed => Some(entry),
            });
        }
    }
    Ok(visible)
}

/// Adds `definitions`, whose URIs are `uris`, to the caller's listing.
async fn register_skills(
    check: &CheckContext<'_>,
    entry: &mut LockedEntry<'_>,
    definitions: Vec<Json>,
    uris: &HashSet<String>,
) -> Result<(), RpcError> {
    let catalog = entry.load_catalog(check.host).await?;
    let is_replaced = |json: &Json| skill::parse_uri(json).is_some_and(|uri| uris.contains(&uri));
    let mut skills: Vec<_> =
        iter_known_skills(&catalog).filter(|json| !is_replaced(json)).collect();
    // The hook cannot determine which skills a server has removed, so the limits evict earlier
    // skills.
    let limits = &check.host.manifest().limits;
    let byte_count: usize = skills.iter().chain(&definitions).map(|json| json.text().len()).sum();
    let templates: Vec<_> = entry.iter_definitions(KIND).cloned().collect();
    if byte_count > limits.message
        || templates.len() + skills.len() + definitions.len() > limits.entries
    {
        skills.clear();
    }
    let all_definitions = templates.into_iter().chain(skills).chain(definitions);
    entry.register_listing(check.host, KIND, |listing| listing.with(KIND, all_definitions)).await?;
    Ok(())
}

/// Determines whether the gateway has prefixed `uris`, in a response that names one server.
///
/// `skill://git/review/SKILL.md` is either the skill `review` of the server `git` with a prefix, or
/// an unprefixed URI of that server. If neither the catalog nor an earlier list resolves that
/// ambiguity, the response is rejected.
async fn infer_prefixing(
    check: &CheckContext<'_>,
    entry: &mut LockedEntry<'_>,
    uris: &[String],
) -> Result<Prefixing, RpcError> {
    if check.host.manifest().extmcp.always_prefixed {
        return Ok(Prefixing::Prefixed);
    }
    let server = entry.server();
    let prefixable = uris.iter().filter(|uri| prefix::is_prefixable(KIND, uri));
    let stripped: Option<Vec<_>> = prefixable
        .map(|uri| prefix::strip_server(KIND, server, uri))
        .map(|uri| uri.filter(|uri| uri != "skill://SKILL.md"))
        .collect();
    let Some(stripped) = stripped.filter(|stripped| !stripped.is_empty()) else {
        return Ok(Prefixing::Unprefixed);
    };
    let catalog = entry.load_catalog(check.host).await?;
    let is_known = |uri: &String| {
        catalog.find_skill(uri).is_some() || catalog.get(Kind::Resource, uri).is_some()
    };
    match (stripped.iter().any(is_known), uris.iter().any(is_known)) {
        (true, false) => Ok(Prefixing::Prefixed),
        (false, true) => Ok(Prefixing::Unprefixed),
        _ => Kind::ALL
            .into_iter()
            .find_map(|kind| entry.get_progress(kind)?.expected_prefixing)
            .ok_or_else(|| {
                check.reject(
                    "cannot determine whether the gateway or the server prefixed these URIs; \
                     list the resources first, or set `extmcp.always_prefixed`",
                )
            }),
    }
}

fn strip_prefix(prefixing: Prefixing, server: &str, uri: &str) -> Option<String> {
    match prefixing {
        Prefixing::Prefixed => prefix::strip_server(KIND, server, uri),
        Prefixing::Unprefixed => Some(uri.into()),
    }
}

/// Applies `map` to the URIs of the skill `entry` and of its files. Returns `None` if `map` returns
/// `None` for any of them.
fn map_uris(entry: &Json, map: impl Fn(&str) -> Option<String>) -> Option<Json> {
    let map_member = |object: &Json| {
        let members = object.members(&["uri"]).ok()?;
        let uri = map(&require_string(&members, "uri").ok()?)?;
        Some(members.with("uri", Json::string(&uri)))
    };
    let mut entry = map_member(entry)?;
    let array = entry.get("resources").cloned().unwrap_or(Json::NULL);
    if let Ok(files) = array.iter_elements() {
        let files: Option<Vec<_>> = files.map(|file| map_member(&file).map(Json::from)).collect();
        entry.set("resources", Json::array(&files?));
    }
    Some(entry.into())
}

fn parse_uri(object: &Json) -> Option<String> {
    prefix::parse_name(Kind::Resource, object)
}

fn build_result(mut result: JsonObject, key: &str, value: Json) -> Json {
    if result.get("cacheScope").is_some() {
        set_private_cache_scope(&mut result);
    }
    result.with(key, value).into()
}
