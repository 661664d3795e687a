//! The list methods, whose results are always returned in one page.

use toolgate::{JsonObject, Kind};
use toolgate_mcp::pagination::{ListMethod, ListRequest};
use toolgate_mcp::{Message, RpcError};

use crate::enforce::message_filter::MessageFilter;
use crate::session::catalog_cache::Requester;
use crate::session::client::ClientState;
use crate::session::upstream::UpstreamSession;

pub(super) async fn handle_list(
    client: &ClientState,
    upstream: &UpstreamSession,
    list_method: &ListMethod,
    request: Message,
) -> Result<Message, RpcError> {
    upstream.host().audit().wait_for_capacity().await;
    let params = remove_cursor(&request)?;
    let list_request = ListRequest { params, trace: request.context().trace.clone() };
    let caller = client.resolve_caller(&request);
    let requester = Requester { caller: &caller, request_meta: request.request_meta() };
    if list_method.kind == Kind::Resource && upstream.catalogs.skills.is_enabled() {
        // The files of a hidden skill are hidden too, so the skills must be known.
        upstream.catalogs.get_fresh_snapshot(toolgate::skill::KIND, requester).await?;
    }
    let result =
        upstream.catalogs.fetch_filtered_list(list_method, list_request, requester).await?;
    let host = upstream.host();
    let filter = MessageFilter { host: &host, server: &upstream.context.server, caller: &caller };
    Ok(request.success_response(filter.filter_result_members(&list_method.method, result).await?))
}

/// Returns the params of the list `request` without `cursor`, which must be empty if present.
pub(super) fn remove_cursor(request: &Message) -> Result<JsonObject, RpcError> {
    let mut params = request.params(&["cursor", "_meta"])?.clone();
    if let Some(cursor) = params.remove("cursor")
        && !matches!(cursor.text(), r#""""# | "null")
    {
        return Err(RpcError::invalid_params(
            "unknown cursor; omit `cursor` to get the whole list",
        ));
    }
    Ok(params)
}
