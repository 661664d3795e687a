//! Forwarding of the requests that are not calls, and rejection of unknown methods.

use toolgate::{Escaped, Reply};
use toolgate_mcp::peer::Peer;
use toolgate_mcp::{Message, Method, RpcError};

use crate::enforce::message_filter::MessageFilter;
use crate::enforce::server_message;
use crate::session::client::ClientState;
use crate::session::upstream::UpstreamSession;

/// Sends `request`, which is not a call, to the server. Returns the filtered response.
pub(super) async fn forward_request(
    client: &ClientState,
    upstream: &UpstreamSession,
    request: Message,
) -> Result<Message, RpcError> {
    let send = |request| upstream.forward_request(request);
    forward_request_with(client, upstream, request, send).await
}

/// Forwards `request` as [`forward_request`] does, using `send` to obtain the response.
pub(super) async fn forward_request_with<F: Future<Output = Result<Message, RpcError>>>(
    client: &ClientState,
    upstream: &UpstreamSession,
    request: Message,
    send: impl FnOnce(Message) -> F,
) -> Result<Message, RpcError> {
    let caller = client.resolve_caller(&request);
    let method = request.method().clone();
    let response = send(request).await?;
    let host = upstream.host();
    let filter = MessageFilter { host: &host, server: &upstream.context.server, caller: &caller };
    let reply = filter.filter_reply(&method, response.reply()).await?;
    Ok(response.with_reply(reply))
}

/// Filters the elicitations in the error of `outcome`, the response to any client request.
pub(super) async fn filter_error_elicitations(
    client: &ClientState,
    upstream: &UpstreamSession,
    outcome: Result<Message, RpcError>,
) -> Result<Message, RpcError> {
    let error = match &outcome {
        Ok(response) => response.reply().body().clone(),
        Err(error) => error.0.clone(),
    };
    let host = upstream.host();
    let caller = client.latest_caller();
    let filter = MessageFilter { host: &host, server: &upstream.context.server, caller: &caller };
    let error = server_message::filter_error_elicitations(filter, error).await?;
    match outcome {
        Ok(response) => Ok(response.with_reply(Reply::Failure(error))),
        Err(_) => Err(RpcError(error)),
    }
}

/// Fails unless `proxy.allow_methods` matches `method`. A failure is logged and audited.
pub(super) fn require_allowed_method(
    client: &ClientState,
    upstream: &UpstreamSession,
    sender: &Peer,
    method: &Method,
) -> Result<(), RpcError> {
    let method = method.as_str();
    if upstream.host().manifest().proxy.allow_methods.iter().any(|glob| glob.matches(method)) {
        return Ok(());
    }
    let reason = format!(
        "rejected the method `{:.100}`; add it to `proxy.allow_methods` to forward it",
        Escaped(method)
    );
    report_rejection(client, upstream, sender, &reason);
    Err(RpcError::method_not_found())
}

/// Logs and audits the rejection of a message from `sender`, at a bounded rate.
pub(super) fn report_rejection(
    client: &ClientState,
    upstream: &UpstreamSession,
    sender: &Peer,
    reason: &str,
) {
    sender.warn_rate_limited(reason);
    let host = upstream.host();
    upstream.rejections.record_rejection(
        &host,
        &upstream.context.server,
        &client.latest_caller(),
        reason,
    );
}
