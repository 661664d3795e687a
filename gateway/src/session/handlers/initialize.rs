//! `initialize` and `server/discover`.

use toolgate_mcp::{Message, RpcError};

use super::forward::forward_request;
use crate::enforce::{capabilities, initialize};
use crate::session::catalog_cache::Requester;
use crate::session::client::ClientState;
use crate::session::upstream::UpstreamSession;
use crate::skill_source::SkillSupport;

pub(super) async fn handle_initialize(
    client: &ClientState,
    upstream: &UpstreamSession,
    request: Message,
) -> Result<Message, RpcError> {
    if let Ok(params) = request.params(&[])
        && let Some(capabilities) = params.get_non_null("capabilities")
    {
        client.elicitor.record_client_capabilities(capabilities);
    }
    let caller = client.resolve_caller(&request);
    let request_meta = request.request_meta().clone();
    let response = forward_request(client, upstream, request).await?;

    let result = response.result(initialize::RESULT_KEYS)?;
    upstream.catalogs.update_skill_support(SkillSupport::from_initialize_result(&result));
    let requester = Requester { caller: &caller, request_meta: &request_meta };
    let catalog = upstream.catalogs.apply_initialize_result(&result, requester).await;
    let mut result = initialize::filter_result(result, catalog);
    capabilities::remove_unsupported(&mut result, upstream.host().manifest());
    initialize::declare_list_changed(&mut result);
    Ok(response.with_result(result))
}
