//! The state of a session that belongs to one server.

use std::sync::Arc;

use toolgate::Host;
use toolgate_mcp::peer::Peer;
use toolgate_mcp::{Message, RpcError};

use super::catalog_cache::CatalogCache;
use super::rejection_log::RejectionLog;
use super::task_table::TaskTable;
use super::timeout::RequestTimeouts;
use crate::server_context::ServerContext;

pub(super) struct UpstreamSession {
    pub context: Arc<ServerContext>,
    pub peer: Arc<Peer>,
    pub catalogs: CatalogCache,
    pub rejections: RejectionLog,
    pub tasks: TaskTable,
    pub timeouts: RequestTimeouts,
}

impl UpstreamSession {
    pub(super) fn new(peer: Peer, context: Arc<ServerContext>) -> Self {
        let peer = Arc::new(peer);
        Self {
            catalogs: CatalogCache::new(peer.clone(), context.clone()),
            rejections: RejectionLog::default(),
            tasks: TaskTable::default(),
            timeouts: RequestTimeouts::default(),
            context,
            peer,
        }
    }

    /// Returns the current host, which a reload replaces.
    pub(super) fn host(&self) -> Host {
        self.context.reloadable_host.host()
    }

    /// Sends `request` to the server, and waits for the response within `proxy.timeout`.
    pub(super) fn forward_request(
        &self,
        request: Message,
    ) -> impl Future<Output = Result<Message, RpcError>> {
        self.timeouts.send_request(&self.peer, request, self.host().manifest().proxy.timeout)
    }

    /// Fails if the server has not yet responded to a cancelled request with the id of `request`.
    pub(super) fn require_unused_id(&self, request: &Message) -> Result<(), RpcError> {
        match request.request_id() {
            Some(id) if self.peer.is_awaiting_response(id) => {
                Err(RpcError::invalid_request("`id` is in use by an unanswered request"))
            }
            _ => Ok(()),
        }
    }
}
