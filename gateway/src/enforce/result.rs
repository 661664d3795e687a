//! The response to a call, and the state of a task.
//!
//! A front end passes a response through [`filter_call_result`], then through [`run_after_hooks`]
//! if it has the call's permit.

use std::borrow::Cow;

use toolgate::{Caller, Catalog, Json, JsonObject, Kind, Permit, Reply};
use toolgate_mcp::request_meta::ProtocolMode;
use toolgate_mcp::{Method, RpcError};

use super::message_filter::MessageFilter;
use super::reference::is_visible;
use super::server_message::{filter_error_elicitations, filter_input_requests};
use super::{
    CACHE_SCOPE, parse_entries, parse_result, require_string, server_info, set_private_cache_scope,
    skill,
};

/// The members of a task that enforcement reads.
pub(crate) const TASK_KEYS: &[&str] =
    &["taskId", "result", "error", "inputRequests", "requestState"];
/// The members of a call's result that enforcement reads.
pub(crate) const RESULT_KEYS: &[&str] =
    &["resultType", "inputRequests", "requestState", "contents", "_meta", CACHE_SCOPE];

/// The call that a result belongs to, which determines how its `contents` are filtered.
#[derive(Clone, Copy)]
pub(crate) enum ResultSource<'a> {
    ToolOrPrompt,
    /// A read of `uri`, which is already authorized.
    Read {
        uri: &'a str,
    },
    /// A read of an unknown URI, through a gateway that may prefix each URI in the result.
    PrefixedRead {
        /// Returns the server's unprefixed form of a URI, or `None` if the URI has no prefix.
        strip_prefix: &'a (dyn Fn(&str) -> Option<String> + Sync),
    },
}

impl ResultSource<'_> {
    /// Returns the URI to authorize for an entry of `contents`, or `None` if no check is needed.
    fn resolve_content_uri(self, content_uri: &str) -> Option<Cow<'_, str>> {
        match self {
            Self::ToolOrPrompt => None,
            Self::Read { uri } => (content_uri != uri).then_some(content_uri.into()),
            Self::PrefixedRead { strip_prefix } => {
                Some(strip_prefix(content_uri).map_or(content_uri.into(), Cow::Owned))
            }
        }
    }
}

/// Filters the input requests, the resource contents and the `serverInfo` in `result` for `caller`.
///
/// Returns `result` itself if nothing changes. In stateless `mode`, an unknown `resultType` is
/// an error, because such a result could carry capabilities in members that are not filtered.
pub(crate) async fn filter_call_result(
    catalog: &Catalog,
    caller: &Caller,
    result: Json,
    source: ResultSource<'_>,
    mode: ProtocolMode,
) -> Result<Json, RpcError> {
    let original = parse_result(&result, RESULT_KEYS)?;
    Ok(filter_call_result_members(catalog, caller, &original, source, mode)
        .await?
        .unwrap_or(result))
}

/// Filters as [`filter_call_result`] does, for a result that was parsed with [`RESULT_KEYS`].
/// Returns `None` if nothing changes.
pub(crate) async fn filter_call_result_members(
    catalog: &Catalog,
    caller: &Caller,
    original: &JsonObject,
    source: ResultSource<'_>,
    mode: ProtocolMode,
) -> Result<Option<Json>, RpcError> {
    if mode == ProtocolMode::Stateless {
        validate_result_type(original)?;
    }
    let mut filtered = original.clone();
    filter_input_requests(catalog, caller, &mut filtered).await?;
    server_info::filter_result_meta(MessageFilter::from_catalog(catalog, caller), &mut filtered)
        .await;
    if !matches!(source, ResultSource::ToolOrPrompt) {
        filter_contents(catalog, caller, &mut filtered, source).await?;
    }
    Ok((filtered != *original).then(|| filtered.into()))
}

/// Runs the after hooks of the host that issued `permit`, even if it has since been reloaded.
pub(crate) async fn run_after_hooks(permit: &Permit, reply: Reply) -> Result<Reply, RpcError> {
    permit.host().after(permit, reply).await.map_err(|denial| {
        let kind = permit.capability().kind();
        tracing::warn!("denied the response of a {kind}: {}", denial.reason());
        RpcError::denied(denial)
    })
}

/// Filters the status and the input requests of `task`, which was parsed with [`TASK_KEYS`].
pub(crate) async fn filter_task(
    catalog: &Catalog,
    caller: &Caller,
    mut task: JsonObject,
) -> Result<JsonObject, RpcError> {
    let filter = MessageFilter::from_catalog(catalog, caller);
    filter_input_requests(catalog, caller, &mut task).await?;
    if let Some(error) = task.get_non_null("error").cloned() {
        task.set("error", filter_error_elicitations(filter, error).await?);
    }
    filter.filter_params(&Method::TasksStatus, task).await
}

/// Returns the `result` and `error` that a stateless `task` embeds, which after hooks must receive.
pub(crate) fn get_task_outcomes(task: &JsonObject) -> impl Iterator<Item = Reply> + use<> {
    let result = task.get_non_null("result").cloned().map(Reply::Success);
    let error = task.get_non_null("error").cloned().map(Reply::Failure);
    [result, error].into_iter().flatten()
}

/// Replaces the `result` or the `error` of `task` with `outcome`.
pub(crate) fn set_task_outcome(task: &mut JsonObject, outcome: Reply) {
    match outcome {
        Reply::Success(result) => task.set("result", result),
        Reply::Failure(error) => task.set("error", error),
    }
}

fn validate_result_type(result: &JsonObject) -> Result<(), RpcError> {
    let Some(result_type) = result.get_non_null("resultType") else { return Ok(()) };
    match result_type.to::<String>().as_deref() {
        Some("complete" | "input_required" | "task") => Ok(()),
        _ => Err(RpcError::internal(
            "the server's result has an unknown `resultType`; \
             expected `complete`, `input_required` or `task`",
        )),
    }
}

/// Removes hidden resources from `contents`, since one read can return several resources, and
/// checks the files of skills.
async fn filter_contents(
    catalog: &Catalog,
    caller: &Caller,
    result: &mut JsonObject,
    source: ResultSource<'_>,
) -> Result<(), RpcError> {
    if let Some(contents) = result.get_non_null("contents") {
        let mut retained = Vec::new();
        let mut is_changed = false;
        let limit = catalog.host().manifest().limits.entries;
        for content in parse_entries(contents, "contents", limit)? {
            tokio::task::coop::consume_budget().await;
            let uri = require_string(&content.members(&["uri"])?, "uri").ok();
            if let Some(uri) = uri.as_deref().and_then(|uri| source.resolve_content_uri(uri))
                && !is_visible(catalog, caller, Kind::Resource, &uri).await
            {
                is_changed = true;
                continue;
            }
            let filtered = filter_skill_file(catalog, source, uri.as_deref(), &content).await?;
            is_changed |= filtered != content;
            retained.push(filtered);
        }
        if is_changed {
            result.set("contents", Json::array(&retained));
        }
    }
    if result.get(CACHE_SCOPE).is_some() {
        set_private_cache_scope(result);
    }
    Ok(())
}

/// Returns `content` itself unless its `content_uri`, or the URI that was read, belongs to a skill.
async fn filter_skill_file(
    catalog: &Catalog,
    source: ResultSource<'_>,
    content_uri: Option<&str>,
    content: &Json,
) -> Result<Json, RpcError> {
    if catalog.host().is_monitoring() {
        return Ok(content.clone());
    }
    let resolved_uri = content_uri.and_then(|uri| source.resolve_content_uri(uri));
    let requested_uri = match source {
        ResultSource::Read { uri } => Some(uri),
        ResultSource::ToolOrPrompt | ResultSource::PrefixedRead { .. } => None,
    };
    // A server cannot avoid the check by returning a skill's file under another URI.
    let mut uris = [resolved_uri.as_deref(), content_uri, requested_uri].into_iter().flatten();
    let file_uri = uris.clone().find(|uri| catalog.find_skill(uri).is_some());
    match file_uri.or_else(|| uris.find(|uri| skill::is_conventional_skill_uri(uri))) {
        Some(uri) => Box::pin(skill::filter_file(catalog, uri, content)).await,
        None => Ok(content.clone()),
    }
}
