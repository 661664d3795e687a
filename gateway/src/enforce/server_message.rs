//! Requests and notifications from a server, including those inside a result or an error.

use toolgate::{Caller, Catalog, Json, JsonObject};
use toolgate_mcp::{Method, RpcError};

use super::message_filter::{MessageFilter, requires_elicitation};
use super::reference::{Reference, is_visible};
use super::{approval_imitation, parse_entries, parse_result, require_string};

/// The members of the params of `sampling/createMessage` that enforcement reads.
pub(crate) const SAMPLING_KEYS: &[&str] = &["tools"];

/// Passes the `params` of the server's message of `method` through the server-message hooks, and
/// then checks that an elicitation does not imitate the approval form.
pub(crate) async fn filter_params(
    filter: MessageFilter<'_>,
    method: &Method,
    params: JsonObject,
) -> Result<JsonObject, RpcError> {
    let params = filter.filter_params(method, params).await?;
    match method {
        Method::ElicitationCreate => approval_imitation::filter_elicitation(filter, params),
        _ => Ok(params),
    }
}

/// Filters the elicitations in `error`. Returns `error` itself if it has none.
pub(crate) async fn filter_error_elicitations(
    filter: MessageFilter<'_>,
    error: Json,
) -> Result<Json, RpcError> {
    if !error.is_object() {
        return Ok(error);
    }
    let members = parse_result(&error, &["code", "data"])?;
    let Some(data) = members.get_non_null("data").filter(|_| requires_elicitation(&members)) else {
        return Ok(error);
    };
    let data = parse_result(data, &["elicitations"])?;
    let Some(elicitations) = data.get_non_null("elicitations") else { return Ok(error) };
    let limit = filter.host.manifest().limits.entries;
    let mut filtered = Vec::new();
    for params in parse_entries(elicitations, "elicitations", limit)? {
        let original = params.members(&[])?;
        let edited = filter_params(filter, &Method::ElicitationCreate, original.clone()).await?;
        filtered.push(if edited == original { params } else { edited.into() });
        tokio::task::yield_now().await;
    }
    Ok(members.with("data", data.with("elicitations", Json::array(&filtered))).into())
}

/// Removes the tools that `caller` may not see from the `params` of `sampling/createMessage`.
pub(crate) async fn filter_sampling_params(
    catalog: &Catalog,
    caller: &Caller,
    params: JsonObject,
) -> Result<JsonObject, RpcError> {
    let Some(tools) = params.get_non_null("tools") else { return Ok(params) };
    let limit = catalog.host().manifest().limits.entries;
    let tools: Vec<_> = tools.iter_elements()?.take(limit.saturating_add(1)).collect();
    if tools.len() > limit {
        return Err(RpcError::invalid_params(format_args!(
            "`tools` exceeds `limits.entries` ({limit})"
        )));
    }
    let visible = catalog.host().filter_found(catalog, caller, tools).await;
    Ok(params.with("tools", Json::array(&visible)))
}

/// Returns whether `caller` may receive the `notifications/resources/updated` with `params`.
pub(crate) async fn is_resource_update_visible(
    catalog: &Catalog,
    caller: &Caller,
    params: &JsonObject,
) -> bool {
    match Reference::from_resource_params(params) {
        Ok(resource) => is_visible(catalog, caller, resource.kind, &resource.name).await,
        Err(_) => false,
    }
}

/// Filters each request in the `inputRequests` of `parent`, a result or a task.
pub(super) async fn filter_input_requests(
    catalog: &Catalog,
    caller: &Caller,
    parent: &mut JsonObject,
) -> Result<(), RpcError> {
    let filter = MessageFilter::from_catalog(catalog, caller);
    let filter_request = |mut request: JsonObject| async move {
        if let Some(params) = request.get_non_null("params") {
            let method = Method::from(require_string(&request, "method")?.as_str());
            let original = params.members(SAMPLING_KEYS)?;
            let mut params = Box::pin(filter_params(filter, &method, original.clone())).await?;
            if method == Method::SamplingCreateMessage {
                params = filter_sampling_params(catalog, caller, params).await?;
            }
            if params != original {
                request.set("params", params);
            }
        }
        Ok(request)
    };
    approval_imitation::map_input_requests(filter, parent, filter_request).await
}
