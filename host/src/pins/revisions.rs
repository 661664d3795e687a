//! Polling of all servers' pin revisions.

use std::fmt;

use crate::error::StoreError;
use crate::store::{CachedStore, RevisionSnapshot};

/// The pin revisions of all servers, from [`Pins::poll_revisions`](super::Pins::poll_revisions).
pub struct PinRevisions<'a> {
    pub(super) store: &'a CachedStore,
    pub(super) snapshot: RevisionSnapshot,
}

impl PinRevisions<'_> {
    /// Returns the revision of `server`, and refreshes its cached pins, so that they apply
    /// if the store becomes unreachable. Makes no query if the cached pins are current.
    ///
    /// # Errors
    ///
    /// Fails if the changed pins cannot be read, or the revision has decreased.
    pub async fn sync_server(&self, server: &str) -> Result<i64, StoreError> {
        self.store.sync_with_snapshot(server, &self.snapshot).await
    }
}

impl fmt::Debug for PinRevisions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PinRevisions").field("snapshot", &self.snapshot).finish_non_exhaustive()
    }
}
