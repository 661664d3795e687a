//! The state of a session that belongs to its client.

use parking_lot::Mutex;
use toolgate::Caller;
use toolgate_mcp::Message;
use toolgate_mcp::peer::Peer;
use toolgate_mcp::request_meta::ProtocolMode;

use super::approval::ApprovalElicitor;
use super::subscriptions::Subscriptions;

pub(super) struct ClientState {
    pub peer: Peer,
    pub subscriptions: Subscriptions,
    pub elicitor: ApprovalElicitor,
    /// The caller of the most recent request. Its identity is constant, but its claims can change.
    latest_caller: Mutex<Caller>,
}

impl ClientState {
    pub(super) fn new(peer: Peer, caller: Caller) -> Self {
        Self {
            peer,
            subscriptions: Subscriptions::default(),
            elicitor: ApprovalElicitor::default(),
            latest_caller: Mutex::new(caller),
        }
    }

    /// Records the caller of `request`, if it has a caller, as the latest caller.
    pub(super) fn record_caller(&self, request: &Message) {
        if let Some(caller) = &request.context().caller {
            self.latest_caller.lock().clone_from(caller);
        }
    }

    /// Returns the caller for messages that belong to no client request.
    pub(super) fn latest_caller(&self) -> Caller {
        self.latest_caller.lock().clone()
    }

    /// Returns the caller whose token `request` carried, or else the latest caller.
    pub(super) fn resolve_caller(&self, request: &Message) -> Caller {
        request.context().caller.clone().unwrap_or_else(|| self.latest_caller())
    }

    /// Sends a `list_changed` `notification` on each subscription that requested it.
    ///
    /// In handshake `mode`, the client needs no subscription.
    pub(super) async fn send_list_changed(&self, notification: Message, mode: ProtocolMode) {
        let mut messages = self.subscriptions.build_notifications(notification.method());
        if messages.is_empty()
            && mode == ProtocolMode::Handshake
            && notification.subscription_id().is_none()
        {
            messages.push(notification);
        }
        for message in messages {
            self.peer.send(message).await;
        }
    }

    /// Fails each request sent to the client, and cancels its subscriptions, which never finish.
    pub(super) fn close(&self) {
        self.peer.close();
        for id in self.subscriptions.request_ids() {
            self.peer.cancel_request(&id);
        }
    }
}
