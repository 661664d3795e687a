//! The operations that every store backend implements.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::approval::Approval;
use super::server_pins::{PinChangeSet, ServerPins};
use crate::error::StoreError;

/// Durable storage for pins and approvals. It makes no decisions and caches nothing.
///
/// Each operation is one transaction, which is durable when the operation returns. If its future is
/// dropped, the transaction either commits or has no effect. A server that is not stored has
/// revision 0 and no pins. No operation returns an expired approval.
#[async_trait]
pub(crate) trait Store: Send + Sync {
    /// The store's path or URL for error messages, without credentials.
    fn location(&self) -> &str;

    /// Reads the pin revision of every stored server in one query.
    async fn read_revisions(&self) -> Result<BTreeMap<String, i64>, StoreError>;

    /// Reads the pins of `server`, or returns `None` if its revision equals `cached_revision`.
    async fn read_pins_if_changed(
        &self,
        server: &str,
        cached_revision: Option<i64>,
    ) -> Result<Option<ServerPins>, StoreError>;

    /// Applies `changes` and increments the revision of `server`, if it equals `expected_revision`.
    async fn compare_and_swap_pins(
        &self,
        server: &str,
        expected_revision: i64,
        changes: Arc<PinChangeSet>,
    ) -> Result<SwapOutcome, StoreError>;

    /// Lists pending and granted approvals, ordered by expiry.
    async fn list_approvals(&self) -> Result<Vec<Approval>, StoreError>;

    /// Lists the scope grants with the caller's `subject`, for the capability `name` of `server`.
    async fn list_scope_grants(
        &self,
        subject: &str,
        server: &str,
        name: &str,
    ) -> Result<Vec<Approval>, StoreError>;

    /// Returns the stored approval with the binding of `request`, and removes it if it is a one-time
    /// grant. If there is none, stores and returns `request`.
    async fn spend_or_queue_approval(&self, request: Approval) -> Result<Approval, StoreError>;

    /// Stores a removed `approval` again, replacing any pending approval with the same binding.
    async fn restore_approval(&self, approval: Approval) -> Result<(), StoreError>;

    /// Makes the approval `id` a one-time grant, and restarts its lifetime.
    async fn grant_approval(&self, id: &str) -> Result<Option<Approval>, StoreError>;

    /// Makes the approval `id` a scope grant that expires after `lifetime`.
    async fn grant_scope(
        &self,
        id: &str,
        lifetime: Duration,
    ) -> Result<Option<Approval>, StoreError>;

    /// Removes the approvals `ids`, and returns those that existed.
    async fn remove_approvals(&self, ids: Vec<String>) -> Result<Vec<Approval>, StoreError>;

    /// Reads all records from one snapshot.
    async fn export_contents(&self) -> Result<StoreContents, StoreError>;

    /// Writes all of `contents`, or nothing if any of its servers is already stored.
    async fn import_contents(&self, contents: StoreContents) -> Result<(), StoreError>;
}

/// The result of [`Store::compare_and_swap_pins`].
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum SwapOutcome {
    Applied,
    /// Another writer changed the revision first, and nothing was written.
    Conflict,
}

/// All records of a store.
pub(crate) struct StoreContents {
    pub servers: BTreeMap<String, ServerPins>,
    pub approvals: Vec<Approval>,
}

impl StoreContents {
    /// Fails if a destination that has `stored_revisions` already stores one of these servers.
    pub(super) fn check_disjoint(
        &self,
        stored_revisions: &BTreeMap<String, i64>,
    ) -> Result<(), StoreError> {
        match self.servers.keys().find(|server| stored_revisions.contains_key(*server)) {
            Some(server) => Err(StoreError::DestinationNotEmpty { server: server.clone() }),
            None => Ok(()),
        }
    }
}

/// The isolation that a transaction needs.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum TransactionMode {
    /// Reads from one snapshot.
    Read,
    /// Excludes every other writer, in any process.
    Write,
}

/// Runs `operation` on a blocking thread, where it completes even if this future is dropped.
pub(crate) async fn run_blocking<T: Send + 'static>(
    operation: impl FnOnce() -> Result<T, StoreError> + Send + 'static,
) -> Result<T, StoreError> {
    tokio::task::spawn_blocking(operation).await.unwrap_or(Err(StoreError::Interrupted))
}
