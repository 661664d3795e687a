//! The `list_changed` notifications that the client has yet to receive.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::Notify;
use toolgate_mcp::{Message, Method};

/// Holds at most one notification for each method, which coalesces a burst of changes.
#[derive(Default)]
pub(in crate::session) struct PendingNotifications {
    by_method: Mutex<HashMap<Method, Message>>,
    inserted: Notify,
}

impl PendingNotifications {
    /// Queues the server's `notification`, replacing any earlier notification with the same method.
    pub(super) fn insert(&self, notification: Message) {
        self.by_method.lock().insert(notification.method().clone(), notification);
        self.inserted.notify_one();
    }

    /// Queues a notification without params, unless a notification for `method` is already queued.
    pub(super) fn insert_if_absent(&self, method: &Method) {
        let build_notification = || Message::notification(method.clone());
        self.by_method.lock().entry(method.clone()).or_insert_with(build_notification);
        self.inserted.notify_one();
    }

    pub(in crate::session) async fn wait_until_pending(&self) {
        self.inserted.notified().await;
    }

    pub(in crate::session) fn take_all(&self) -> impl Iterator<Item = Message> + use<> {
        std::mem::take(&mut *self.by_method.lock()).into_values()
    }
}
