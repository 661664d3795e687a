//! Request id and progress token rewriting for stateless requests.
//!
//! All stateless clients of one caller share a session but choose their ids independently, so the
//! ids can collide. Each request gets a unique proxy id, and the client's values are restored
//! wherever MCP repeats them.

use std::sync::atomic::{AtomicU64, Ordering};

use toolgate::{Json, JsonObject, Reply};
use toolgate_mcp::message::{MessageKind, SUBSCRIPTION_ID_KEY};
use toolgate_mcp::{Message, Method};

pub(super) const PROGRESS_TOKEN_KEY: &str = "progressToken";

/// The id and the progress token that the client chose for one request.
pub(super) struct IdMapping {
    client_id: Json,
    progress_token: Option<Json>,
    is_subscription: bool,
}

impl IdMapping {
    pub(super) fn from_request(request: &Message) -> Self {
        Self {
            client_id: request.raw_id(),
            progress_token: find_progress_token(request),
            is_subscription: *request.method() == Method::SubscriptionsListen,
        }
    }

    /// Replaces the id and the progress token of `request` with a new proxy id.
    pub(super) fn assign_proxy_id(&self, mut request: Message) -> Message {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let proxy_id = format!("request-{}", NEXT_ID.fetch_add(1, Ordering::Relaxed));
        if self.progress_token.is_some()
            && let Ok(params) = request.params(&[]).cloned()
        {
            let params = replace_meta_value(params, PROGRESS_TOKEN_KEY, &Json::string(&proxy_id));
            request = request.with_params(params);
        }
        request.with_request_id(proxy_id)
    }

    /// Restores the client's values in a `message` on the request's response stream.
    pub(super) fn restore_client_ids(&self, mut message: Message) -> Message {
        if let MessageKind::Response(_) = message.kind() {
            let mut response =
                Message::response(self.client_id.clone(), self.restore_reply(&message));
            response.context_mut().reservation = message.context_mut().reservation.take();
            return response;
        }
        let Ok(mut params) = message.params(&[]).cloned() else { return message };
        if let Some(token) = &self.progress_token
            && params.get(PROGRESS_TOKEN_KEY).is_some()
        {
            params.set(PROGRESS_TOKEN_KEY, token.clone());
        }
        message.with_params(replace_meta_value(params, SUBSCRIPTION_ID_KEY, &self.client_id))
    }

    /// Restores the subscription id in the result that closes a subscription.
    fn restore_reply(&self, response: &Message) -> Reply {
        if self.is_subscription
            && let Ok(result) = response.result(&[])
        {
            Reply::Success(replace_meta_value(result, SUBSCRIPTION_ID_KEY, &self.client_id).into())
        } else {
            response.reply()
        }
    }
}

/// Returns `params._meta.progressToken` of `request`.
pub(super) fn find_progress_token(request: &Message) -> Option<Json> {
    if !request.params_contain_text(PROGRESS_TOKEN_KEY) {
        return None;
    }
    let meta = request.params(&[]).ok()?.get("_meta")?.members(&[]).ok()?;
    meta.get_non_null(PROGRESS_TOKEN_KEY).cloned()
}

/// Sets `object._meta[key]` to `value`, only if that member exists.
fn replace_meta_value(object: JsonObject, key: &str, value: &Json) -> JsonObject {
    if let Some(meta) = object.get("_meta")
        && let Ok(meta) = meta.members(&[])
        && meta.get(key).is_some()
    {
        object.with("_meta", meta.with(key, value.clone()))
    } else {
        object
    }
}
