//! The checks of a call, of its result, and of the task that it may start.

use bytes::Bytes;
use toolgate::{Catalog, Hook, Host, Json, JsonObject, Kind, Permit, Reply};
use toolgate_mcp::request_meta::ProtocolMode;
use toolgate_mcp::{Method, RpcError};

use super::catalog_cache::LockedEntry;
use super::check::{CheckContext, parse_body_members};
use super::list_progress::ListProgress;
use super::pending_calls::{PendingCalls, UNHOOKED_TICKET};
use super::prefix;
use crate::enforce::reference::is_visible;
use crate::enforce::result::{self, ResultSource};
use crate::enforce::{call, parse_entries, require_string, skill};

pub(super) struct AuthorizedCall {
    /// The params to forward, if a hook has edited them.
    pub edited_params: Option<Json>,
    /// The value that the gateway must return with the result.
    pub ticket: String,
}

pub(super) async fn authorize_call(
    check: &CheckContext<'_>,
    pending_calls: &PendingCalls,
    kind: Kind,
    params: Bytes,
    traceparent: Option<&str>,
) -> Result<AuthorizedCall, RpcError> {
    let params = JsonObject::from_bytes(params, call::PARAM_KEYS)?;
    let call = call::parse_call(kind, &params, traceparent)?;

    let mut entry = check.lock_single_entry().await?;
    let catalog = entry.load_catalog(check.host).await?;
    if kind == Kind::Resource {
        require_resource_lists(check, &entry, &catalog, call.name())?;
    }
    // Hooks can be slow, and the caller's other calls must not wait for them.
    drop(entry);

    let permit = check.host.before(&catalog, &check.caller, &call).await.map_err(|denial| {
        call::report_denial(catalog.server(), &call, &denial, ProtocolMode::Handshake, None)
    })?;
    let edited_params = call::rewrite_params(params, &permit).map(Json::from);
    Ok(AuthorizedCall { edited_params, ticket: pending_calls.issue_ticket(permit) })
}

/// Rejects a `resources/directory/read` with `params`, unless a read of its URI would be visible.
pub(super) async fn authorize_directory_read(
    check: &CheckContext<'_>,
    params: Bytes,
) -> Result<(), RpcError> {
    let uri = require_string(&JsonObject::from_bytes(params, &["uri"])?, "uri")?;
    let mut entry = check.lock_single_entry().await?;
    let catalog = entry.load_catalog(check.host).await?;
    require_resource_lists(check, &entry, &catalog, &uri)?;
    drop(entry);
    is_visible(&catalog, &check.caller, Kind::Resource, &uri)
        .await
        .ok_or_else(skill::build_unknown_uri_error)
}

/// Rejects a read of `uri` until the caller has fetched the lists that could deny it.
///
/// A denied resource or template has no pin, so before it is listed it cannot be distinguished from
/// a URI that the server does not list.
fn require_resource_lists(
    check: &CheckContext<'_>,
    entry: &LockedEntry<'_>,
    catalog: &Catalog,
    uri: &str,
) -> Result<(), RpcError> {
    let is_fully_listed = |kind| {
        entry.has_listed(kind) && entry.get_progress(kind).is_some_and(ListProgress::is_complete)
    };
    if !entry.has_listed(Kind::Resource) {
        Err(check.reject("list the resources before reading one"))
    } else if catalog.get(Kind::Resource, uri).is_some() {
        Ok(())
    } else if !is_fully_listed(Kind::Resource) {
        Err(check.reject("list the resources to the last page before reading an unlisted URI"))
    } else if !is_fully_listed(Kind::ResourceTemplate) {
        Err(check.reject("list the resource templates before reading an unlisted URI"))
    } else {
        Ok(())
    }
}

/// Returns the result of a call of `kind` to forward, or `None` if `body` is unchanged.
pub(super) async fn filter_result(
    check: &CheckContext<'_>,
    pending_calls: &PendingCalls,
    kind: Kind,
    ticket: Option<&str>,
    body: Bytes,
) -> Result<Option<Json>, RpcError> {
    let permit = take_permit(check, pending_calls, ticket)?;
    let original = parse_body_members(body, result::RESULT_KEYS)?;
    let catalog = check.lock_single_entry().await?.load_catalog(check.host).await?;

    let strip_prefix = |uri: &str| prefix::strip_server(kind, catalog.server(), uri);
    let source = match kind {
        Kind::Resource => ResultSource::PrefixedRead { strip_prefix: &strip_prefix },
        _ => ResultSource::ToolOrPrompt,
    };
    // The gateway does not send the client's protocol mode, so the stricter mode applies.
    let mode = ProtocolMode::Stateless;
    let filtered =
        result::filter_call_result_members(&catalog, &check.caller, &original, source, mode)
            .await?;
    let Some(permit) = permit else { return Ok(filtered) };
    let reply = Reply::Success(filtered.clone().unwrap_or_else(|| original.into()));
    let hooked = result::run_after_hooks(&permit, reply.clone()).await?;
    Ok(if hooked == reply { filtered } else { Some(hooked.body().clone()) })
}

/// Returns the permit for `ticket`, or `None` if no after hook applies to the call.
fn take_permit(
    check: &CheckContext<'_>,
    pending_calls: &PendingCalls,
    ticket: Option<&str>,
) -> Result<Option<Permit>, RpcError> {
    match ticket {
        Some(UNHOOKED_TICKET) => Ok(None),
        None if !has_after_hooks(check.host) => Ok(None),
        _ => match ticket.and_then(|ticket| pending_calls.redeem_ticket(ticket)) {
            Some(permit) => Ok(Some(permit)),
            None => Err(check.reject(
                "the result matches no pending call; the gateway's `metadata` must give its `ticket`",
            )),
        },
    }
}

/// Returns the result of a task `method` to forward, or `None` if `body` is unchanged.
pub(super) async fn filter_task(
    check: &CheckContext<'_>,
    method: &Method,
    body: Bytes,
) -> Result<Option<Json>, RpcError> {
    // A task is not associated with its call's permit here, so after hooks cannot run on its
    // outcome.
    if matches!(method, Method::TasksGet | Method::TasksResult) && has_after_hooks(check.host) {
        return Err(check.reject("after hooks cannot run on a task's result; call without a task"));
    }
    let original = parse_body_members(body, result::TASK_KEYS)?;
    let catalog = check.lock_single_entry().await?.load_catalog(check.host).await?;
    let filtered = result::filter_task(&catalog, &check.caller, original.clone()).await?;
    Ok((filtered != original).then(|| filtered.into()))
}

/// Returns the result of `tasks/list` to forward, or `None` if `body` is unchanged.
///
/// A merged list does not identify the server of a task, so each server's checks apply to all
/// tasks.
pub(super) async fn filter_task_list(
    check: &CheckContext<'_>,
    body: Bytes,
) -> Result<Option<Json>, RpcError> {
    let original = parse_body_members(body, &["tasks"])?;
    let Some(array) = original.get_non_null("tasks") else { return Ok(None) };
    let parse_task = |task: &Json| task.members(result::TASK_KEYS);
    let entries = parse_entries(array, "tasks/list", check.host.manifest().limits.entries)?;
    let tasks: Vec<_> = entries.iter().map(parse_task).collect::<Result<_, _>>()?;
    let mut filtered = tasks.clone();
    for server in check.servers {
        let catalog =
            check.catalogs.lock_entry(server, &check.caller).await.load_catalog(check.host).await?;
        for task in &mut filtered {
            *task = result::filter_task(&catalog, &check.caller, task.clone()).await?;
        }
    }
    if filtered == tasks {
        return Ok(None);
    }
    let filtered: Vec<_> = filtered.into_iter().map(Json::from).collect();
    Ok(Some(original.with("tasks", Json::array(&filtered)).into()))
}

pub(super) fn has_after_hooks(host: &Host) -> bool {
    host.plugins().iter().any(|plugin| plugin.hooks().any(|hook| hook == Hook::After))
}
