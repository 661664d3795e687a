//! The open `subscriptions/listen` requests, on which a stateless client receives notifications.

use std::collections::HashMap;

use parking_lot::Mutex;
use serde_json::Value;
use toolgate::{Json, JsonObject, Reply};
use toolgate_mcp::message::SUBSCRIPTION_ID_KEY;
use toolgate_mcp::pagination::{LIST_METHODS, ListMethod};
use toolgate_mcp::{Message, Method, RequestId};

#[derive(Default)]
pub(super) struct Subscriptions(Mutex<HashMap<RequestId, Subscription>>);

impl Subscriptions {
    /// Registers the listen `request`, whose `notifications` member is `filter`.
    ///
    /// Returns `None` if `request` has no id.
    pub(super) fn register(
        &self,
        request: &Message,
        filter: &JsonObject,
    ) -> Option<SubscriptionGuard<'_>> {
        let id = request.request_id()?.clone();
        let is_requested = |list_method: &&ListMethod| {
            filter.get(list_method.subscription_key).and_then(Json::to) == Some(true)
        };
        let subscription = Subscription {
            raw_id: request.raw_id(),
            list_methods: LIST_METHODS.iter().filter(is_requested).collect(),
            is_acknowledged: false,
        };
        self.0.lock().insert(id.clone(), subscription);
        Some(SubscriptionGuard { subscriptions: self, id })
    }

    pub(super) fn request_ids(&self) -> Vec<RequestId> {
        self.0.lock().keys().cloned().collect()
    }

    /// Activates the subscription that the server's `acknowledgement` names.
    ///
    /// Returns the acknowledgement for the client. The acknowledgement confirms every requested
    /// list, including a list that the server declined, because an approval can change any list.
    pub(super) fn acknowledge(&self, acknowledgement: Message) -> Option<Message> {
        let related_request_id = acknowledgement.context().related_request_id.clone();
        let id = related_request_id.or_else(|| acknowledgement.subscription_id())?;
        let mut subscriptions = self.0.lock();
        let subscription = subscriptions.get_mut(&id)?;
        subscription.is_acknowledged = true;

        let params = acknowledgement.params(&["notifications"]).ok()?.clone();
        let filter = params.get_non_null("notifications").cloned().unwrap_or(Json::EMPTY_OBJECT);
        let mut filter = filter.members(&[]).ok()?;
        for list_method in &subscription.list_methods {
            filter.set(list_method.subscription_key, Value::Bool(true));
        }
        Some(acknowledgement.with_params(params.with("notifications", filter)))
    }

    /// Builds a `list_changed` notification for each active subscription that requested `method`.
    pub(super) fn build_notifications(&self, method: &Method) -> Vec<Message> {
        let subscriptions = self.0.lock();
        let recipients = subscriptions.values().filter(|subscription| subscription.accepts(method));
        recipients
            .map(|subscription| {
                let params = JsonObject::default().with("_meta", subscription.to_meta());
                Message::notification(method.clone()).with_params(params)
            })
            .collect()
    }

    /// Builds the response that ends the subscription `id` without an error, if it exists.
    pub(super) fn build_final_response(&self, id: &RequestId) -> Option<Message> {
        let subscriptions = self.0.lock();
        let subscription = subscriptions.get(id)?;
        let result = JsonObject::default()
            .with("resultType", Json::string("complete"))
            .with("_meta", subscription.to_meta());
        Some(Message::response(subscription.raw_id.clone(), Reply::Success(result.into())))
    }
}

/// Removes a subscription when its request finishes or is cancelled.
pub(super) struct SubscriptionGuard<'a> {
    subscriptions: &'a Subscriptions,
    id: RequestId,
}

impl Drop for SubscriptionGuard<'_> {
    fn drop(&mut self) {
        self.subscriptions.0.lock().remove(&self.id);
    }
}

struct Subscription {
    raw_id: Json,
    list_methods: Vec<&'static ListMethod>,
    /// The protocol forbids a notification before the acknowledgement.
    is_acknowledged: bool,
}

impl Subscription {
    fn accepts(&self, method: &Method) -> bool {
        self.is_acknowledged
            && self
                .list_methods
                .iter()
                .any(|list_method| list_method.changed_notification == *method)
    }

    fn to_meta(&self) -> JsonObject {
        JsonObject::default().with(SUBSCRIPTION_ID_KEY, self.raw_id.clone())
    }
}
