//! A cache of each server's pins, validated by revision, in front of a [`Store`].
//!
//! # Invariants
//!
//! - A server's cached revision never decreases, in whatever order concurrent reads complete.
//! - `confirmed_at` is taken before the query that confirmed an entry, so it never overstates
//!   freshness.
//! - A stored revision below one that was cached before the query began is corruption: accepting it
//!   would undo revocations, or trust the server's next catalog on first use.
//!
//! # Locks
//!
//! `insert_lock` is taken before the locks inside `entries`, and is never held across an await.
//! Lookups do not take it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use quick_cache::sync::Cache;
use toolgate_core::Escaped;

use super::backend::{Store, SwapOutcome, run_blocking};
use super::open_backend;
use super::server_pins::{PinChangeSet, ServerPins};
use crate::directories::State;
use crate::error::{LoadError, StoreError};
use crate::manifest::Manifest;

const SERVER_CACHE_CAPACITY: usize = 4096;
/// The maximum age of an entry that [`CachedStore::recent_revision`] returns.
const MAX_RECENT_AGE: Duration = Duration::from_secs(1);

/// A [`Store`], with the latest pins that this process has read or written for each server.
pub(crate) struct CachedStore {
    backend: Arc<dyn Store>,
    /// `None` for SQLite. The URL can contain a password.
    url: Option<String>,
    entries: Cache<String, CachedPins>,
    /// Makes the comparison and the insertion in [`Self::insert_if_newer`] atomic.
    insert_lock: Mutex<()>,
}

#[derive(Clone)]
struct CachedPins {
    pins: Arc<ServerPins>,
    confirmed_at: Instant,
}

/// The revision of every stored server, from one query.
#[derive(Debug)]
pub(crate) struct RevisionSnapshot {
    revisions: BTreeMap<String, i64>,
    started_at: Instant,
}

/// The result of [`CachedStore::update_pins`].
pub(crate) struct PinUpdate<T> {
    /// The output of the attempt that was applied.
    pub output: T,
    /// The pins that the attempt was computed from.
    pub previous: Arc<ServerPins>,
    /// The server's revision after the update.
    pub revision: i64,
}

impl CachedStore {
    /// Opens the store that `manifest` names, and checks its format.
    pub(crate) async fn open(manifest: &Manifest, state: &State) -> Result<Arc<Self>, LoadError> {
        let url = manifest.store.read_postgres_url()?;
        Ok(Arc::new(Self {
            backend: open_backend(state, url.as_deref()).await?,
            url,
            entries: Cache::new(SERVER_CACHE_CAPACITY),
            insert_lock: Mutex::new(()),
        }))
    }

    /// Returns the store for a reloaded `manifest`, which is this store if the URL is unchanged.
    ///
    /// Fails if a new store lacks a cached server, whose next catalog would be trusted on first use.
    pub(crate) async fn reopen(
        self: &Arc<Self>,
        manifest: &Manifest,
        state: &State,
    ) -> Result<Arc<Self>, LoadError> {
        if manifest.store.read_postgres_url()? == self.url {
            return Ok(self.clone());
        }
        let replacement = Self::open(manifest, state).await?;
        let revisions = replacement.backend.read_revisions().await?;
        for (server, cached) in self.entries.iter() {
            if cached.pins.revision > 0 && !revisions.contains_key(&server) {
                return Err(StoreError::MissingServer { server }.into());
            }
        }
        Ok(replacement)
    }

    /// The backend, for operations that are not cached.
    pub(crate) fn backend(&self) -> &Arc<dyn Store> {
        &self.backend
    }

    /// Reads the current pins of `server`. If they are unchanged, only the revision is read.
    pub(crate) async fn read_pins(&self, server: &str) -> Result<Arc<ServerPins>, StoreError> {
        let cached = self.get_cached_pins(server);
        let cached_revision = cached.as_ref().map(|pins| pins.revision);
        let cached = cached.unwrap_or_default();
        let started_at = Instant::now();
        let pins = match self.backend.read_pins_if_changed(server, cached_revision).await? {
            None => cached,
            Some(stored) if stored.revision >= cached.revision => Arc::new(stored),
            Some(stored) => {
                let detail = format!(
                    "the pin revision of server `{}` decreased from {} to {}; restart Toolgate if \
                     the store was restored intentionally",
                    Escaped(server),
                    cached.revision,
                    stored.revision,
                );
                let location = self.backend.location().into();
                return Err(StoreError::Corrupt { location, detail });
            }
        };
        Ok(self.insert_if_newer(server, pins, started_at))
    }

    /// Returns the cached pins of `server` if `error` is [`StoreError::Unreachable`]. Returns
    /// `error` if it is any other error, or if nothing is cached.
    pub(crate) fn fall_back_to_cache(
        &self,
        server: &str,
        error: StoreError,
    ) -> Result<Arc<ServerPins>, StoreError> {
        match (&error, self.entries.get(server)) {
            (StoreError::Unreachable { .. }, Some(entry)) => Ok(entry.pins),
            _ => Err(error),
        }
    }

    /// Reads the current revision of `server`, and caches its pins.
    pub(crate) async fn read_revision(&self, server: &str) -> Result<i64, StoreError> {
        Ok(self.read_pins(server).await?.revision)
    }

    /// Reads the current revision of `server`, or the cached revision while the store is
    /// unreachable.
    pub(crate) async fn read_revision_or_cached(&self, server: &str) -> Result<i64, StoreError> {
        let pins = self.read_pins(server).await;
        Ok(pins.or_else(|error| self.fall_back_to_cache(server, error))?.revision)
    }

    /// The cached revision of `server`, if it was confirmed within [`MAX_RECENT_AGE`]. Does no I/O.
    pub(crate) fn recent_revision(&self, server: &str) -> Option<i64> {
        let entry = self.entries.get(server)?;
        (entry.confirmed_at.elapsed() < MAX_RECENT_AGE).then_some(entry.pins.revision)
    }

    /// The cached pins of `server`, regardless of their age. Does no I/O.
    pub(crate) fn get_cached_pins(&self, server: &str) -> Option<Arc<ServerPins>> {
        self.entries.get(server).map(|entry| entry.pins)
    }

    /// Reads the revision of every server in one query.
    pub(crate) async fn read_snapshot(&self) -> Result<RevisionSnapshot, StoreError> {
        let started_at = Instant::now();
        Ok(RevisionSnapshot { revisions: self.backend.read_revisions().await?, started_at })
    }

    /// Returns the revision of `server`, and reads its pins only if the cache and `snapshot` differ.
    pub(crate) async fn sync_with_snapshot(
        &self,
        server: &str,
        snapshot: &RevisionSnapshot,
    ) -> Result<i64, StoreError> {
        if let Some(entry) = self.entries.get(server)
            && entry.pins.revision == snapshot.revisions.get(server).copied().unwrap_or(0)
        {
            return Ok(self.insert_if_newer(server, entry.pins, snapshot.started_at).revision);
        }
        // A lower revision in `snapshot` can predate a local write, so only a new read can
        // determine whether the store was rolled back.
        self.read_revision(server).await
    }

    /// Applies the change set that `compute_changes` derives from the current pins of `server`. If
    /// another writer changes the pins first, calls `compute_changes` again with the new pins.
    pub(crate) async fn update_pins<T, E: From<StoreError>>(
        &self,
        server: &str,
        compute_changes: impl Fn(&ServerPins) -> Result<(T, PinChangeSet), E>,
    ) -> Result<PinUpdate<T>, E> {
        loop {
            let previous = self.read_pins(server).await?;
            let (output, changes) = compute_changes(&previous)?;
            if !previous.is_changed_by(&changes) {
                return Ok(PinUpdate { output, revision: previous.revision, previous });
            }
            if self.compare_and_swap(server, previous.clone(), changes).await?
                == SwapOutcome::Applied
            {
                return Ok(PinUpdate { output, revision: previous.revision + 1, previous });
            }
        }
    }

    async fn compare_and_swap(
        &self,
        server: &str,
        expected: Arc<ServerPins>,
        changes: PinChangeSet,
    ) -> Result<SwapOutcome, StoreError> {
        let changes = Arc::new(changes);
        let started_at = Instant::now();
        let outcome =
            self.backend.compare_and_swap_pins(server, expected.revision, changes.clone()).await?;
        if outcome == SwapOutcome::Applied {
            // Copying and sorting a large server's pins would stall the other tasks on this thread.
            let updated = run_blocking(move || Ok(expected.with_changes(&changes))).await?;
            self.insert_if_newer(server, Arc::new(updated), started_at);
        }
        Ok(outcome)
    }

    /// Caches `pins` unless a later revision or confirmation is cached, and returns the cached pins.
    fn insert_if_newer(
        &self,
        server: &str,
        pins: Arc<ServerPins>,
        confirmed_at: Instant,
    ) -> Arc<ServerPins> {
        let _guard = self.insert_lock.lock();
        if let Some(entry) = self.entries.get(server)
            && (entry.pins.revision, entry.confirmed_at) > (pins.revision, confirmed_at)
        {
            return entry.pins;
        }
        self.entries.insert(server.into(), CachedPins { pins: pins.clone(), confirmed_at });
        pins
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;
    use std::pin::pin;
    use std::task::{Context, Waker};

    use super::*;
    use crate::store::tests::{build_changes, build_pin};

    async fn open_store(state: &State) -> Arc<CachedStore> {
        CachedStore::open(&Manifest::default(), state).await.unwrap()
    }

    async fn add_pin(store: &CachedStore, server: &str, name: &str) -> i64 {
        let compute_changes =
            |_: &ServerPins| Ok::<_, StoreError>(((), build_changes([build_pin(name, "v1")])));
        store.update_pins(server, compute_changes).await.unwrap().revision
    }

    #[tokio::test]
    async fn slow_reader_does_not_overwrite_newer_revision() {
        let store = open_store(&State::in_memory()).await;
        add_pin(&store, "bank", "pay").await;

        // The first poll starts the query, which holds the connection until it has read revision 1.
        let mut slow_read = pin!(store.read_revision("bank"));
        assert!(slow_read.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        assert_eq!(add_pin(&store, "bank", "wire").await, 2);

        assert_eq!(slow_read.await.unwrap(), 2);
        assert_eq!(store.recent_revision("bank"), Some(2));
    }

    #[tokio::test]
    async fn snapshot_older_than_local_write_is_not_a_rollback() {
        let store = open_store(&State::in_memory()).await;
        let snapshot = store.read_snapshot().await.unwrap();
        add_pin(&store, "bank", "pay").await;
        assert_eq!(store.sync_with_snapshot("bank", &snapshot).await.unwrap(), 1);
    }

    #[tokio::test]
    async fn snapshot_loads_pins_written_by_another_process() {
        let directory = tempfile::tempdir().unwrap();
        let reader = open_store(&State::at(directory.path())).await;
        let writer = open_store(&State::at(directory.path())).await;
        add_pin(&writer, "bank", "pay").await;

        let snapshot = reader.read_snapshot().await.unwrap();
        assert_eq!(reader.sync_with_snapshot("bank", &snapshot).await.unwrap(), 1);
        assert_eq!(reader.entries.get("bank").unwrap().pins.pins.iter().len(), 1);
    }

    #[tokio::test]
    async fn snapshot_with_cached_revision_causes_no_query() {
        let directory = tempfile::tempdir().unwrap();
        let reader = open_store(&State::at(directory.path())).await;
        let writer = open_store(&State::at(directory.path())).await;
        add_pin(&reader, "bank", "pay").await;
        let snapshot = reader.read_snapshot().await.unwrap();

        // Only a query after the snapshot can return revision 2.
        assert_eq!(add_pin(&writer, "bank", "wire").await, 2);
        assert_eq!(reader.sync_with_snapshot("bank", &snapshot).await.unwrap(), 1);
    }

    #[tokio::test]
    async fn decreased_revision_is_corruption() {
        let store = open_store(&State::in_memory()).await;
        let cached = ServerPins { revision: 3, ..ServerPins::default() };
        store.insert_if_newer("bank", Arc::new(cached), Instant::now());

        let error = store.read_pins("bank").await.unwrap_err();
        assert!(error.to_string().contains("decreased from 3 to 0"), "{error}");
        assert_matches!(store.fall_back_to_cache("bank", error), Err(StoreError::Corrupt { .. }));
    }
}
