//! The cached lists for one protocol version and set of client capabilities.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;
use toolgate::{Json, Kind};
use toolgate_mcp::pagination::{LIST_METHODS, ListMethod};
use toolgate_mcp::request_meta::RequestMeta;

use super::snapshot::CatalogSnapshot;
use super::validity::{FetchReason, FetchRecord, FetchResult, ListValidity, RequestTimestamp};

pub(super) struct Profile {
    request_meta: RequestMeta,
    state: Mutex<ProfileState>,
}

#[derive(Default)]
struct ProfileState {
    snapshot: Option<Arc<CatalogSnapshot>>,
    lists: BTreeMap<Kind, ListCacheEntry>,
    generation: u64,
    fetch_count: u64,
}

#[derive(Default)]
struct ListCacheEntry {
    validity: ListValidity,
    /// The unparsed arrays that the snapshot was built from, so that equal arrays need no parsing.
    pages: Option<Vec<Json>>,
    fetch_lock: Arc<tokio::sync::Mutex<()>>,
}

impl Profile {
    pub(super) fn new(request_meta: &RequestMeta) -> Self {
        // `request_meta` borrows its request's buffer, so a clone would retain the arguments too.
        let request_meta = RequestMeta::from_params(&request_meta.to_params());
        Self { request_meta, state: Mutex::default() }
    }

    pub(super) fn request_meta(&self) -> &RequestMeta {
        &self.request_meta
    }

    pub(super) fn snapshot(&self) -> Option<Arc<CatalogSnapshot>> {
        self.state.lock().snapshot.clone()
    }

    pub(super) fn set_snapshot(&self, snapshot: Arc<CatalogSnapshot>) {
        self.state.lock().snapshot = Some(snapshot);
    }

    /// Returns whether the snapshot includes a list of `kind`.
    pub(super) fn has_list(&self, kind: Kind) -> bool {
        self.state.lock().lists.get(&kind).is_some_and(|list| list.pages.is_some())
    }

    /// Returns whether the snapshot's list of `kind` was built from exactly `pages`.
    pub(super) fn has_pages(&self, kind: Kind, pages: &[Json]) -> bool {
        self.state.lock().lists.get(&kind).is_some_and(|list| list.pages.as_deref() == Some(pages))
    }

    pub(super) fn set_pages(&self, kind: Kind, pages: Vec<Json>) {
        self.state.lock().lists.entry(kind).or_default().pages = Some(pages);
    }

    pub(super) fn get_timestamp(&self) -> RequestTimestamp {
        self.state.lock().get_timestamp()
    }

    pub(super) fn invalidate_lists(&self, is_affected: impl Fn(&ListMethod) -> bool) {
        let state = &mut *self.state.lock();
        state.generation += 1;
        for list_method in LIST_METHODS.iter().filter(|list_method| is_affected(list_method)) {
            let list = state.lists.entry(list_method.kind).or_default();
            list.validity.invalidated_generation = state.generation;
        }
    }

    pub(super) fn is_invalidated(&self, kind: Kind) -> bool {
        self.state.lock().lists.get(&kind).is_some_and(|list| list.validity.is_invalidated())
    }

    /// Returns the last fetch result for `kind`, if a request that arrived at `arrival` may use it.
    pub(super) fn find_result(
        &self,
        kind: Kind,
        arrival: RequestTimestamp,
        reason: FetchReason,
    ) -> Option<FetchResult> {
        self.state.lock().lists.get(&kind)?.validity.find_result(arrival, reason).cloned()
    }

    /// Waits for the exclusive right to fetch `kind`.
    pub(super) async fn lock_fetch(&self, kind: Kind) -> OwnedMutexGuard<()> {
        let fetch_lock = self.state.lock().lists.entry(kind).or_default().fetch_lock.clone();
        fetch_lock.lock_owned().await
    }

    pub(super) fn record_fetch(
        &self,
        kind: Kind,
        started: RequestTimestamp,
        result: FetchResult,
        max_age: Duration,
    ) {
        let mut state = self.state.lock();
        state.fetch_count += 1;
        let completed = state.get_timestamp();
        let fetch = FetchRecord { generation: started.generation, completed, max_age, result };
        state.lists.entry(kind).or_default().validity.last_fetch = Some(fetch);
    }
}

impl ProfileState {
    fn get_timestamp(&self) -> RequestTimestamp {
        let Self { generation, fetch_count, .. } = *self;
        RequestTimestamp { time: Instant::now(), generation, fetch_count }
    }
}
