//! The trust-on-first-use window, in which a server's initial catalog may still grow.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use toolgate_core::Kind;

use crate::listing::Listing;

/// The period after a server's first catalog in which the first list of another kind is trusted on
/// first use. A longer `pins.settle` replaces it.
pub(super) const FIRST_FETCH_PERIOD: Duration = Duration::from_secs(60);

/// One connection's trust-on-first-use state. Only the connection that initialized a kind in the
/// store may add names to it, so at most one of several racing connections has an open window.
#[derive(Debug, Default)]
pub(crate) struct FirstUseWindow {
    state: Mutex<FirstUseState>,
    /// Outside the mutex, because every call checks it.
    is_closed: AtomicBool,
}

#[derive(Debug, Default)]
struct FirstUseState {
    /// The time of this connection's first registration.
    started_at: Option<Instant>,
    /// The kinds that this connection initialized.
    owned_kinds: BTreeSet<Kind>,
    /// The owned kinds that were recorded as undeclared and have not been fetched. Their window
    /// lasts [`FIRST_FETCH_PERIOD`], because some servers respond to a list that they did not declare.
    unfetched_kinds: BTreeSet<Kind>,
}

impl FirstUseWindow {
    /// Whether a new name of `kind` still belongs to the initial catalog. `duration` is the
    /// manifest's `pins.settle`.
    pub(super) fn is_open(&self, kind: Kind, duration: Duration) -> bool {
        let state = self.state.lock();
        let duration = if state.unfetched_kinds.contains(&kind) {
            duration.max(FIRST_FETCH_PERIOD)
        } else {
            duration
        };
        state.owned_kinds.contains(&kind)
            && !self.is_closed.load(Ordering::Relaxed)
            && state.started_at.is_some_and(|started_at| started_at.elapsed() < duration)
    }

    /// Records that `listing` was written over pins that had `initialized_kinds`. This connection
    /// becomes the owner of the listing's other kinds.
    pub(super) fn record_write(&self, listing: &Listing, initialized_kinds: &BTreeSet<Kind>) {
        let new_kinds = listing.recorded_kinds().filter(|kind| !initialized_kinds.contains(kind));
        self.record_registration(listing, new_kinds);
    }

    /// Records that `listing` was served from a cached catalog, so it initialized no kind.
    pub(crate) fn record_cache_hit(&self, listing: &Listing) {
        self.record_registration(listing, []);
    }

    fn record_registration(&self, listing: &Listing, new_kinds: impl IntoIterator<Item = Kind>) {
        let mut state = self.state.lock();
        state.started_at.get_or_insert_with(Instant::now);
        for kind in new_kinds {
            state.owned_kinds.insert(kind);
            state.unfetched_kinds.insert(kind);
        }
        for kind in listing.kinds() {
            state.unfetched_kinds.remove(&kind);
        }
    }

    /// Closes the window at the connection's first call. Names that are added to an initialized
    /// kind after that are held.
    pub(crate) fn close(&self) {
        // The load prevents later calls from writing to a shared cache line.
        if !self.is_closed.load(Ordering::Relaxed) {
            self.is_closed.store(true, Ordering::Relaxed);
        }
    }
}
