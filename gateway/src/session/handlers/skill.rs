//! `skills/list`, `skills/get` and `resources/directory/read`.

use serde_json::json;
use toolgate::{Catalog, Json, JsonObject, Kind};
use toolgate_mcp::pagination::{ListMethod, ListRequest};
use toolgate_mcp::rpc_error::METHOD_NOT_FOUND;
use toolgate_mcp::{Message, Method, RpcError};

use super::forward::{forward_request, require_allowed_method};
use super::list::remove_cursor;
use crate::enforce::reference::is_visible;
use crate::enforce::{require_string, skill};
use crate::session::catalog_cache::Requester;
use crate::session::client::ClientState;
use crate::session::upstream::UpstreamSession;
use crate::skill_source::SkillSupport;

/// Handles a `request` of the Skills extension, which is an unknown method to a server without that
/// extension.
pub(super) async fn handle_skill_request(
    client: &ClientState,
    upstream: &UpstreamSession,
    request: Message,
) -> Result<Message, RpcError> {
    assume_support(upstream);
    let has_skills = upstream.catalogs.skills.is_enabled();
    if !has_skills {
        require_allowed_method(client, upstream, &client.peer, request.method())?;
    }
    let caller = client.resolve_caller(&request);
    let request_meta = request.request_meta().clone();
    let requester = Requester { caller: &caller, request_meta: &request_meta };
    match request.method() {
        Method::ResourcesDirectoryRead => {
            read_directory(client, upstream, requester, request).await
        }
        _ if !has_skills => forward_request(client, upstream, request).await,
        Method::SkillsList => list_skills(upstream, requester, &request).await,
        _ => get_skill(client, upstream, requester, request).await,
    }
}

/// Starts to fetch skills if the read `request` appears to name a skill's file.
pub(super) fn prepare_read(upstream: &UpstreamSession, request: &Message) {
    let Ok(params) = request.params(&[]) else { return };
    let Ok(uri) = require_string(params, "uri") else { return };
    if uri.to_ascii_lowercase().contains("skill:") || uri.contains("SKILL.md") {
        assume_support(upstream);
    }
}

fn assume_support(upstream: &UpstreamSession) {
    if upstream.catalogs.skills.support() == SkillSupport::Unknown {
        upstream.catalogs.update_skill_support(SkillSupport::Assumed);
    }
}

async fn list_skills(
    upstream: &UpstreamSession,
    requester: Requester<'_>,
    request: &Message,
) -> Result<Message, RpcError> {
    remove_cursor(request)?;
    let catalog = refetch_skills(upstream, requester).await?;
    catalog.host().audit().wait_for_capacity().await;
    let skills = &upstream.catalogs.skills;
    let entries = skill::list_entries(&catalog, requester.caller, |uri| !skills.is_unlisted(uri))?;
    Ok(request.success_response(build_result(upstream).with("skills", Json::array(&entries))))
}

async fn get_skill(
    client: &ClientState,
    upstream: &UpstreamSession,
    requester: Requester<'_>,
    request: Message,
) -> Result<Message, RpcError> {
    let mut catalog = require_visible_uri(upstream, requester, &request).await?;
    let response = forward_request(client, upstream, request).await?;
    let result = response.result(&["skill"])?;
    let definition = result.get("skill").and_then(toolgate::skill::to_definition);
    let definition = definition.ok_or_else(skill::build_unknown_uri_error)?;
    let uri = skill::parse_uri(&definition).ok_or_else(skill::build_unknown_uri_error)?;

    // An oversized definition counts as changed, because hashing it would build an unbounded tree.
    let is_small = definition.text().len() <= catalog.host().manifest().limits.definition;
    let registered = catalog.get(toolgate::skill::KIND, &uri).filter(|_| is_small);
    if registered.is_none_or(|registered| Ok(registered.hash()) != definition.value_hash()) {
        let max_bytes = upstream.host().manifest().limits.message;
        upstream.catalogs.skills.insert_unlisted(uri.clone(), definition, max_bytes);
        catalog = refetch_skills(upstream, requester).await?;
    }
    // The client receives the catalog's entry, because a server can list one entry and return a
    // different entry.
    let entry = skill::get_entry(&catalog, requester.caller, &uri).await?;
    Ok(response.with_result(build_result(upstream).with("skill", entry)))
}

async fn read_directory(
    client: &ClientState,
    upstream: &UpstreamSession,
    requester: Requester<'_>,
    request: Message,
) -> Result<Message, RpcError> {
    let catalog = require_visible_uri(upstream, requester, &request).await?;
    let response = forward_request(client, upstream, request).await?;
    let result = response.result(skill::DIRECTORY_KEYS)?;
    let to_server_uri = |uri: &str| Some(uri.to_owned());
    let result = skill::filter_directory(&catalog, requester.caller, result, to_server_uri).await?;
    Ok(response.with_result(result))
}

/// Returns a fresh catalog, unless the `uri` of `request` is hidden in it.
async fn require_visible_uri(
    upstream: &UpstreamSession,
    requester: Requester<'_>,
    request: &Message,
) -> Result<Catalog, RpcError> {
    let uri = require_string(request.params(&["uri", "_meta"])?, "uri")?;
    let snapshot = upstream.catalogs.get_fresh_snapshot(Kind::Resource, requester).await?;
    is_visible(&snapshot.catalog, requester.caller, Kind::Resource, &uri)
        .await
        .then(|| snapshot.catalog.clone())
        .ok_or_else(skill::build_unknown_uri_error)
}

/// Fetches the resource templates, and with them the skills. Returns the resulting catalog.
async fn refetch_skills(
    upstream: &UpstreamSession,
    requester: Requester<'_>,
) -> Result<Catalog, RpcError> {
    let list_method = ListMethod::from_method(&Method::ResourcesTemplatesList)
        .ok_or_else(RpcError::method_not_found)?;
    let list_request = ListRequest::from(requester.request_meta.to_params());
    match upstream.catalogs.fetch_filtered_list(list_method, list_request, requester).await {
        // A server can have skills without implementing `resources/templates/list`.
        Err(error) if error.code() != Some(METHOD_NOT_FOUND) => Err(error),
        _ => upstream.catalogs.get_cached_catalog(list_method.kind, Some(requester.request_meta)),
    }
}

/// Builds the members that the results of `skills/list` and `skills/get` share.
fn build_result(upstream: &UpstreamSession) -> JsonObject {
    let max_age = upstream.host().manifest().register.max_age;
    let ttl = upstream.catalogs.skills.ttl().map_or(max_age, |ttl| ttl.min(max_age));
    JsonObject::default()
        .with("resultType", Json::string("complete"))
        .with("ttlMs", json!(ttl.as_millis() as u64))
        .with("cacheScope", Json::string("private"))
}
