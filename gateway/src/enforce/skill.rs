//! The Skills extension: entries, the content of their files, and directories.
//!
//! A skill is in a catalog as a resource template, as [`toolgate::skill`] describes.

use base64::prelude::{BASE64_STANDARD, Engine};
use toolgate::{Caller, Catalog, Json, JsonObject, Kind, skill};
use toolgate_mcp::RpcError;

use super::reference::is_visible;
use super::{CACHE_SCOPE, parse_entries, require_string, set_private_cache_scope};

/// The members of the result of `resources/directory/read` that enforcement reads.
pub(crate) const DIRECTORY_KEYS: &[&str] = &["resources", CACHE_SCOPE];

/// Converts skill `entries` to definitions, omitting each entry that is malformed.
pub(crate) fn convert_entries(server: &str, entries: &[Json]) -> Vec<Json> {
    let definitions: Vec<_> = entries.iter().filter_map(skill::to_definition).collect();
    let malformed_count = entries.len() - definitions.len();
    if malformed_count > 0 {
        tracing::warn!(
            "{server}: hid {malformed_count} skills without `frontmatter` or the `uri` of a `SKILL.md`"
        );
    }
    definitions
}

/// Returns the URI of the skill that `definition` describes.
pub(crate) fn parse_uri(definition: &Json) -> Option<String> {
    definition.string_at("/uriTemplate")
}

/// Returns the entries of the skills in `catalog` that are visible to `caller` and whose URI
/// satisfies `is_selected`.
pub(crate) fn list_entries(
    catalog: &Catalog,
    caller: &Caller,
    is_selected: impl Fn(&str) -> bool,
) -> Result<Vec<Json>, RpcError> {
    let list = catalog.host().list(catalog, caller, skill::KIND).map_err(RpcError::denied)?;
    let visible = list.visible.iter().zip(list.definitions());
    let selected = visible.filter(|(capability, _)| is_selected(capability.name()));
    Ok(selected.filter_map(|(_, definition)| skill::to_entry(definition)).collect())
}

/// Returns the entry of the skill `uri` in `catalog`, unless it is hidden from `caller`.
pub(crate) async fn get_entry(
    catalog: &Catalog,
    caller: &Caller,
    uri: &str,
) -> Result<Json, RpcError> {
    let host = catalog.host();
    let capability = host.lookup(catalog, caller, skill::KIND, uri).await.ok();
    let entry = capability.and_then(|capability| {
        let is_unedited = host.is_monitoring();
        skill::to_entry(if is_unedited { capability.advertised() } else { capability.definition() })
    });
    entry.ok_or_else(build_unknown_uri_error)
}

/// Returns the error for a skill or a directory that is hidden or does not exist.
pub(crate) fn build_unknown_uri_error() -> RpcError {
    RpcError::invalid_params("`uri` names no skill or directory of the server")
}

/// Removes the children that are hidden from `caller` from the `result` of a directory read.
///
/// `to_server_uri` returns the server's original form of a URI in `result`, or `None` if the URI
/// has no such form.
pub(crate) async fn filter_directory(
    catalog: &Catalog,
    caller: &Caller,
    mut result: JsonObject,
    to_server_uri: impl Fn(&str) -> Option<String>,
) -> Result<JsonObject, RpcError> {
    let host = catalog.host();
    if host.is_monitoring() {
        return Ok(result);
    }
    let children = parse_children(&result, host.manifest().limits.entries)?;
    let mut visible = Vec::new();
    for child in &children {
        tokio::task::coop::consume_budget().await;
        let Ok(members) = child.members(&["uri"]) else { continue };
        let Ok(listed_uri) = require_string(&members, "uri") else { continue };
        let Some(uri) = to_server_uri(&listed_uri) else { continue };
        let definition = members.with("uri", Json::string(&uri)).into();
        let scanned = host.scan_definition(catalog.server(), Kind::Resource, &definition).await;
        if scanned.denial().is_none() && is_visible(catalog, caller, Kind::Resource, &uri).await {
            visible.push(if *scanned.definition() == definition {
                child.clone()
            } else {
                scanned.definition().members(&[])?.with("uri", Json::string(&listed_uri)).into()
            });
        }
    }
    if visible != children {
        result.set("resources", Json::array(&visible));
    }
    if result.get(CACHE_SCOPE).is_some() {
        set_private_cache_scope(&mut result);
    }
    Ok(result)
}

/// Returns the `resources` in the `result` of a directory read. Fails if their count exceeds
/// `limit`.
pub(crate) fn parse_children(result: &JsonObject, limit: usize) -> Result<Vec<Json>, RpcError> {
    let Some(children) = result.get_non_null("resources") else { return Ok(Vec::new()) };
    parse_entries(children, "resources/directory/read", limit)
}

/// Returns whether `uri` is the `SKILL.md` of a skill by convention, even if no list has the skill.
pub(super) fn is_conventional_skill_uri(uri: &str) -> bool {
    uri.starts_with("skill://") && uri.ends_with(skill::URI_SUFFIX)
}

/// Checks `content`, an entry of a read's `contents`, as the file `uri` of a skill.
///
/// The content must have the digest in the skill's entry, and Markdown must pass the register
/// hooks. Returns the content with any edits from those hooks.
pub(super) async fn filter_file(
    catalog: &Catalog,
    uri: &str,
    content: &Json,
) -> Result<Json, RpcError> {
    let host = catalog.host();
    let reject = |reason: &str| {
        tracing::warn!("{}: {reason}", catalog.server());
        RpcError::denied(reason)
    };
    let mut members = content.members(&["uri", "text", "blob"])?;
    let bytes = decode_content(&members).ok_or_else(|| {
        reject("a skill's file must have exactly one of `text` and Base64 `blob`")
    })?;
    if catalog.find_skill(uri).is_some_and(|skill| !skill.matches_content(uri, &bytes)) {
        return Err(reject(
            "a skill's file differs from the digests in its entry; call `skills/get` to update it",
        ));
    }
    if !uri.ends_with(".md") {
        return Ok(content.clone());
    }
    let text = String::from_utf8_lossy(&bytes);
    let definition = JsonObject::default()
        .with("uri", Json::string(uri))
        .with("name", Json::string(uri))
        .with("description", Json::string(&text));
    let scanned = host.scan_definition(catalog.server(), Kind::Resource, &definition.into()).await;
    if let Some(finding) = scanned.denial() {
        return Err(reject(&format!("the rule `{}` denies a skill's file", finding.id())));
    }
    let scanned_text = scanned.definition().string_at("/description").unwrap_or_default();
    if scanned_text == text {
        return Ok(content.clone());
    }
    members.remove("blob");
    Ok(members.with("text", Json::string(&scanned_text)).into())
}

fn decode_content(content: &JsonObject) -> Option<Vec<u8>> {
    match (content.get_non_null("text"), content.get_non_null("blob")) {
        (Some(text), None) => text.to().map(String::into_bytes),
        (None, Some(blob)) => BASE64_STANDARD.decode(blob.to::<String>()?).ok(),
        _ => None,
    }
}
