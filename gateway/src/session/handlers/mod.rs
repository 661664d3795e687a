//! The handlers for the messages between a client and one of its servers.

mod call;
mod forward;
mod initialize;
mod list;
mod reference;
mod skill;
mod task;

use futures_util::FutureExt;
use toolgate::{Escaped, Kind, Reply};
use toolgate_mcp::peer::Peer;
use toolgate_mcp::request_meta::RequestMeta;
use toolgate_mcp::{Message, RpcError};

use self::forward::{forward_request, report_rejection, require_allowed_method};
use super::client::ClientState;
use super::routing::{
    self, ClientNotificationRoute, ClientRequestRoute, ServerNotificationRoute, ServerRequestRoute,
};
use super::upstream::UpstreamSession;
use crate::enforce::message_filter::MessageFilter;
use crate::enforce::server_message;

pub(super) async fn handle_client_request(
    client: &ClientState,
    upstream: &UpstreamSession,
    request: Message,
) -> Result<Message, RpcError> {
    use ClientRequestRoute as Route;
    if request.method().requires_handshake()
        && RequestMeta::from_params(request.params(&["_meta"])?).is_stateless()
    {
        return Err(RpcError::method_not_found());
    }
    // The less frequent handlers are boxed, so that they do not enlarge the future of every call.
    let outcome = match routing::route_client_request(request.method()) {
        Route::Call(kind) => {
            if kind == Kind::Resource {
                skill::prepare_read(upstream, &request);
            }
            call::handle_call(client, upstream, kind, request).await
        }
        Route::Initialize => {
            Box::pin(initialize::handle_initialize(client, upstream, request)).await
        }
        Route::List(list_method) => {
            Box::pin(list::handle_list(client, upstream, list_method, request)).await
        }
        Route::Completion => {
            Box::pin(reference::handle_completion(client, upstream, request)).await
        }
        Route::ResourceSubscription => {
            Box::pin(reference::handle_resource_subscription(client, upstream, request)).await
        }
        Route::Listen => Box::pin(reference::handle_listen(client, upstream, request)).await,
        Route::TaskState => Box::pin(task::handle_task_state(client, upstream, request)).await,
        Route::TaskResult => Box::pin(task::handle_task_result(upstream, request)).await,
        Route::TaskList => Box::pin(task::handle_task_list(client, upstream, request)).await,
        Route::Skill => Box::pin(skill::handle_skill_request(client, upstream, request)).await,
        Route::Forward => Box::pin(forward_request(client, upstream, request)).await,
        Route::Unrecognized => {
            require_allowed_method(client, upstream, &client.peer, request.method())?;
            Box::pin(forward_request(client, upstream, request)).await
        }
    };
    if outcome.as_ref().is_ok_and(|response| matches!(response.reply(), Reply::Success(_))) {
        return outcome;
    }
    Box::pin(forward::filter_error_elicitations(client, upstream, outcome)).await
}

pub(super) async fn handle_client_notification(
    client: &ClientState,
    upstream: &UpstreamSession,
    notification: Message,
) {
    use ClientNotificationRoute as Route;
    match routing::route_client_notification(notification.method()) {
        Route::Cancellation => relay_cancellation(notification, &client.peer, &upstream.peer).await,
        Route::Initialized => {
            // A server may list more definitions after it receives this notification.
            upstream.catalogs.invalidate_all_lists();
            upstream.peer.send(notification).await;
        }
        Route::Forward => upstream.peer.send(notification).await,
        Route::Discard => {
            let method = Escaped(notification.method().as_str());
            let reason = format!("rejected the method `{method:.100}`, which requires an `id`");
            report_rejection(client, upstream, &client.peer, &reason);
        }
        Route::Unrecognized => {
            if require_allowed_method(client, upstream, &client.peer, notification.method()).is_ok()
            {
                upstream.peer.send(notification).await;
            }
        }
    }
}

/// Returns the server's `request` as the client may receive it, or the error for the server.
///
/// A session awaits this before the server's next message, so that a slow hook reorders nothing.
pub(super) async fn filter_server_request(
    client: &ClientState,
    upstream: &UpstreamSession,
    request: Message,
) -> Result<Message, RpcError> {
    use ServerRequestRoute as Route;
    match routing::route_server_request(request.method()) {
        Route::Sampling => {
            let request = run_server_message_hooks(client, upstream, request).await?;
            filter_sampling_request(client, upstream, request).await
        }
        Route::Elicitation => {
            filter_server_params(client, upstream, request).await.inspect_err(|_| {
                let reason =
                    "rejected an elicitation that a hook denied or that imitates the approval form";
                report_rejection(client, upstream, &upstream.peer, reason);
            })
        }
        Route::Forward => run_server_message_hooks(client, upstream, request).await,
        Route::Unrecognized => {
            require_allowed_method(client, upstream, &upstream.peer, request.method())?;
            run_server_message_hooks(client, upstream, request).await
        }
    }
}

/// Sends the client a `request` that [`filter_server_request`] returned.
pub(super) async fn handle_server_request(
    client: &ClientState,
    upstream: &UpstreamSession,
    request: Result<Message, RpcError>,
) -> Result<Message, RpcError> {
    let response = client.peer.send_request(request?).await?;
    upstream.timeouts.record_client_response();
    Ok(response)
}

pub(super) async fn handle_server_notification(
    client: &ClientState,
    upstream: &UpstreamSession,
    notification: Message,
) {
    use ServerNotificationRoute as Route;
    let run_hooks =
        |notification| run_server_message_hooks(client, upstream, notification).map(Result::ok);
    let forwarded = match routing::route_server_notification(notification.method()) {
        Route::Cancellation => {
            if let Some(notification) = run_hooks(notification).await {
                handle_server_cancellation(client, upstream, notification).await;
            }
            None
        }
        Route::ListChanged => {
            // The lists must be invalidated even if the params cannot be forwarded.
            let without_params = Message::notification(notification.method().clone());
            let notification = run_hooks(notification).await.unwrap_or(without_params);
            return upstream.catalogs.handle_list_changed(notification);
        }
        Route::Progress => {
            upstream.timeouts.record_progress(&notification);
            run_hooks(notification).await
        }
        Route::ResourceUpdated => {
            match filter_resource_update(client, upstream, notification).await {
                Some(notification) => run_hooks(notification).await,
                None => None,
            }
        }
        Route::TaskState => task::filter_task_notification(client, upstream, notification).await,
        Route::SubscriptionAcknowledged => run_hooks(notification)
            .await
            .and_then(|notification| client.subscriptions.acknowledge(notification)),
        Route::Forward => run_hooks(notification).await,
        Route::Unrecognized => {
            match require_allowed_method(client, upstream, &upstream.peer, notification.method()) {
                Ok(()) => run_hooks(notification).await,
                Err(_) => None,
            }
        }
    };
    if let Some(notification) = forwarded {
        client.peer.send(notification).await;
    }
}

/// Passes the server's `message` through the server-message hooks. If there are no such hooks, the
/// message is not parsed.
async fn run_server_message_hooks(
    client: &ClientState,
    upstream: &UpstreamSession,
    message: Message,
) -> Result<Message, RpcError> {
    if !upstream.host().has_server_message_hooks(&upstream.context.server) {
        return Ok(message);
    }
    Box::pin(filter_server_params(client, upstream, message)).await
}

async fn filter_server_params(
    client: &ClientState,
    upstream: &UpstreamSession,
    message: Message,
) -> Result<Message, RpcError> {
    let host = upstream.host();
    let caller = client.latest_caller();
    let filter = MessageFilter { host: &host, server: &upstream.context.server, caller: &caller };
    let original = message.params(&[])?;
    let params = server_message::filter_params(filter, message.method(), original.clone()).await?;
    Ok(if params == *original { message } else { message.with_params(params) })
}

/// Aborts the handler of the cancelled request, and notifies `recipient` if it has that request.
async fn relay_cancellation(notification: Message, sender: &Peer, recipient: &Peer) {
    let Some(id) = notification.cancelled_request_id() else { return };
    sender.cancel_request(&id);
    if recipient.is_awaiting_response(&id) {
        recipient.send(notification).await;
    }
}

async fn handle_server_cancellation(
    client: &ClientState,
    upstream: &UpstreamSession,
    notification: Message,
) {
    // A stdio server ends a subscription by cancelling the client's listen request.
    if let Some(id) = notification.cancelled_request_id()
        && let Some(response) = client.subscriptions.build_final_response(&id)
    {
        upstream.peer.deliver_response(&id, response);
    } else {
        relay_cancellation(notification, &upstream.peer, &client.peer).await;
    }
}

async fn filter_sampling_request(
    client: &ClientState,
    upstream: &UpstreamSession,
    request: Message,
) -> Result<Message, RpcError> {
    let params = request.params(server_message::SAMPLING_KEYS)?;
    if params.get_non_null("tools").is_none() {
        return Ok(request);
    }
    let catalog = upstream.catalogs.get_cached_catalog(Kind::Tool, None)?;
    let caller = client.latest_caller();
    let params = server_message::filter_sampling_params(&catalog, &caller, params.clone()).await?;
    Ok(request.with_params(params))
}

async fn filter_resource_update(
    client: &ClientState,
    upstream: &UpstreamSession,
    notification: Message,
) -> Option<Message> {
    let params = notification.params(&["uri"]).ok()?;
    let catalog = upstream.catalogs.get_cached_catalog(Kind::Resource, None).ok()?;
    server_message::is_resource_update_visible(&catalog, &client.latest_caller(), params)
        .await
        .then_some(notification)
}
