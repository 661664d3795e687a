//! Completions and subscriptions, which may refer only to visible capabilities.

use serde_json::Value;
use toolgate::{Json, JsonObject, Kind};
use toolgate_mcp::{Message, RpcError};

use super::forward::{forward_request, forward_request_with};
use crate::enforce::reference::Reference;
use crate::session::catalog_cache::Requester;
use crate::session::client::ClientState;
use crate::session::upstream::UpstreamSession;

const RESOURCE_URIS: &str = "resourceSubscriptions";
const TASK_IDS: &str = "taskIds";

pub(super) async fn handle_completion(
    client: &ClientState,
    upstream: &UpstreamSession,
    request: Message,
) -> Result<Message, RpcError> {
    let reference = Reference::from_completion_params(request.params(&["ref", "_meta"])?)?;
    require_visible(client, upstream, &request, &reference).await?;
    forward_request(client, upstream, request).await
}

/// Handles `resources/subscribe` and `resources/unsubscribe`.
pub(super) async fn handle_resource_subscription(
    client: &ClientState,
    upstream: &UpstreamSession,
    request: Message,
) -> Result<Message, RpcError> {
    let reference = Reference::from_resource_params(request.params(&["uri", "_meta"])?)?;
    require_visible(client, upstream, &request, &reference).await?;
    forward_request(client, upstream, request).await
}

/// Forwards `subscriptions/listen`, without a timeout.
///
/// Hidden resources and other sessions' tasks are omitted, as a server omits nonexistent resources
/// and tasks.
pub(super) async fn handle_listen(
    client: &ClientState,
    upstream: &UpstreamSession,
    request: Message,
) -> Result<Message, RpcError> {
    let params = request.params(&["notifications", "_meta"])?.clone();
    let filter = params.get_non_null("notifications").cloned().unwrap_or(Json::EMPTY_OBJECT);
    let mut filter = filter.members(&[RESOURCE_URIS, TASK_IDS])?;

    if let Some(uris) = parse_string_array(&filter, RESOURCE_URIS)? {
        let mut visible_uris = Vec::new();
        for uri in uris {
            let resource = Reference { kind: Kind::Resource, name: uri };
            if require_visible(client, upstream, &request, &resource).await.is_ok() {
                visible_uris.push(resource.name);
            }
        }
        filter.set(RESOURCE_URIS, Value::from(visible_uris));
    }
    if let Some(mut task_ids) = parse_string_array(&filter, TASK_IDS)? {
        task_ids.retain(|task_id| upstream.tasks.contains(task_id));
        filter.set(TASK_IDS, Value::from(task_ids));
    }

    let _subscription = client.subscriptions.register(&request, &filter);
    let request = request.with_params(params.with("notifications", filter));
    forward_request_with(client, upstream, request, |request| upstream.peer.send_request(request))
        .await
}

async fn require_visible(
    client: &ClientState,
    upstream: &UpstreamSession,
    request: &Message,
    reference: &Reference,
) -> Result<(), RpcError> {
    let caller = client.resolve_caller(request);
    let request_meta = request.request_meta();
    let requester = Requester { caller: &caller, request_meta };
    let snapshot = upstream.catalogs.get_fresh_snapshot(reference.kind, requester).await?;
    reference.require_visible(&snapshot.catalog, &caller, request_meta.protocol_mode()).await
}

fn parse_string_array(object: &JsonObject, key: &str) -> Result<Option<Vec<String>>, RpcError> {
    let Some(array) = object.get_non_null(key) else { return Ok(None) };
    match array.to() {
        Some(strings) => Ok(Some(strings)),
        None => Err(RpcError::invalid_params(format_args!("`{key}` must be an array of strings"))),
    }
}
