//! The task methods, which reach only the tasks that this session started.

use toolgate::{Caller, Json, JsonObject, Kind};
use toolgate_mcp::request_meta::RequestMeta;
use toolgate_mcp::{Message, RpcError};

use super::forward::forward_request;
use crate::enforce::parse_entries;
use crate::enforce::result::{self, TASK_KEYS};
use crate::session::client::ClientState;
use crate::session::task_table::TaskHandle;
use crate::session::upstream::UpstreamSession;

/// Handles `tasks/get`, `tasks/update` and `tasks/cancel`, which return a task's state.
pub(super) async fn handle_task_state(
    client: &ClientState,
    upstream: &UpstreamSession,
    request: Message,
) -> Result<Message, RpcError> {
    let task = upstream.tasks.get_task(request.params(&["taskId"])?)?;
    let caller = client.resolve_caller(&request);
    let request_meta = request.request_meta().clone();
    let response = forward_request(client, upstream, request).await?;
    let state = response.result(TASK_KEYS)?;
    let state = filter_state(upstream, &caller, Some(&request_meta), &task, state).await?;
    Ok(response.with_result(state))
}

/// Handles `tasks/result`, which has no timeout because it waits until the task finishes.
pub(super) async fn handle_task_result(
    upstream: &UpstreamSession,
    request: Message,
) -> Result<Message, RpcError> {
    let task = upstream.tasks.get_task(request.params(&["taskId"])?)?;
    let response = upstream.peer.send_request(request).await?;
    let reply = task.filter_result(response.reply()).await?;
    Ok(response.with_reply(reply))
}

/// Handles `tasks/list`, omitting each task that is unknown or whose outcome is denied.
pub(super) async fn handle_task_list(
    client: &ClientState,
    upstream: &UpstreamSession,
    request: Message,
) -> Result<Message, RpcError> {
    let caller = client.resolve_caller(&request);
    let response = forward_request(client, upstream, request).await?;
    let result = response.result(&["tasks"])?;
    let limit = upstream.host().manifest().limits.entries;
    let states = match result.get_non_null("tasks") {
        Some(array) => parse_entries(array, "tasks/list", limit)?,
        None => Vec::new(),
    };
    let mut retained = Vec::new();
    for state in states {
        if let Ok(state) = filter_reported_state(upstream, &caller, state.members(TASK_KEYS)?).await
        {
            retained.push(Json::from(state));
        }
    }
    Ok(response.with_result(result.with("tasks", Json::array(&retained))))
}

/// Returns the task `notification` to forward, or `None` if its task is unknown or denied.
pub(super) async fn filter_task_notification(
    client: &ClientState,
    upstream: &UpstreamSession,
    notification: Message,
) -> Option<Message> {
    let state = notification.params(TASK_KEYS).ok()?.clone();
    let state = filter_reported_state(upstream, &client.latest_caller(), state).await.ok()?;
    Some(notification.with_params(state))
}

/// Filters a `state` whose task is named by the server instead of the client.
async fn filter_reported_state(
    upstream: &UpstreamSession,
    caller: &Caller,
    state: JsonObject,
) -> Result<JsonObject, RpcError> {
    let task = upstream.tasks.get_task(&state)?;
    filter_state(upstream, caller, None, &task, state).await
}

async fn filter_state(
    upstream: &UpstreamSession,
    caller: &Caller,
    request_meta: Option<&RequestMeta>,
    task: &TaskHandle<'_>,
    state: JsonObject,
) -> Result<JsonObject, RpcError> {
    let state = task.filter_state(state).await?;
    let catalog = upstream.catalogs.get_cached_catalog(Kind::Tool, request_meta)?;
    result::filter_task(&catalog, caller, state).await
}
