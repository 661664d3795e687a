//! The pipeline's access to pins.

use std::sync::Arc;

use toolgate_core::{Capability, Kind};

use super::first_use::FirstUseWindow;
use super::lockfile::{Lockfile, merge_pins};
use super::reconciliation::{ReconcileResult, Reconciliation, StoreStatus};
use super::reconstruct::{ScannedListing, reconstruct_listing};
use super::review::Pins;
use crate::error::StoreError;
use crate::listing::Listing;
use crate::manifest::{Manifest, PinsConfig};
use crate::store::{CachedStore, ServerPins};

/// Compares scanned listings with the stored pins, and records the result.
pub(crate) struct Reconciler {
    store: Arc<CachedStore>,
    lockfile: Option<Arc<Lockfile>>,
    config: PinsConfig,
}

impl Reconciler {
    /// Shares the store and the lockfile of `pins`.
    pub(crate) fn new(pins: &Pins, manifest: &Manifest) -> Self {
        Self {
            store: pins.store.clone(),
            lockfile: pins.lockfile.clone(),
            config: manifest.pins.clone(),
        }
    }

    /// Returns which of `capabilities`, the scanned definitions of `listing`, are held. Writes
    /// nothing.
    pub(crate) async fn compare(
        &self,
        listing: &Listing,
        capabilities: &[Capability],
        window: &FirstUseWindow,
    ) -> Result<ReconcileResult, StoreError> {
        match self.store.read_pins(listing.server()).await {
            Ok(stored) => {
                let (result, _) =
                    self.build_reconciliation(&stored, listing, window).run(capabilities);
                Ok(result)
            }
            Err(error) => self.reconcile_offline(listing, capabilities, window, error),
        }
    }

    /// Like [`compare`](Self::compare), but pins the trusted definitions, stores the held
    /// definitions for review, and updates `window`.
    pub(crate) async fn record(
        &self,
        listing: &Listing,
        capabilities: &[Capability],
        window: &FirstUseWindow,
    ) -> Result<ReconcileResult, StoreError> {
        let compute_changes = |stored: &ServerPins| {
            Ok::<_, StoreError>(
                self.build_reconciliation(stored, listing, window).run(capabilities),
            )
        };
        match self.store.update_pins(listing.server(), compute_changes).await {
            Ok(update) => {
                window.record_write(listing, &update.previous.initialized_kinds);
                Ok(ReconcileResult {
                    revision: update.revision,
                    is_recorded: true,
                    ..update.output
                })
            }
            Err(error) => self.reconcile_offline(listing, capabilities, window, error),
        }
    }

    /// Whether `window` is open for any kind, so that its connection can pin names that other
    /// connections would hold.
    pub(crate) fn is_first_use_open(&self, window: &FirstUseWindow) -> bool {
        Kind::ALL.into_iter().any(|kind| window.is_open(kind, self.config.settle))
    }

    /// Rebuilds the listing of `server` from its pins and one caller's earlier `listings`, for a
    /// gateway that cannot send list requests.
    pub(crate) async fn reconstruct_listing(
        &self,
        server: &str,
        listings: &[ScannedListing<'_>],
    ) -> Result<Listing, StoreError> {
        let stored = self.store.read_pins(server).await;
        let stored = stored.or_else(|error| self.store.fall_back_to_cache(server, error))?;
        let pins = merge_pins(self.lockfile.as_deref(), server, &stored).unwrap_or_default();
        Ok(reconstruct_listing(server, &pins, &stored.dropped, listings))
    }

    /// Reconciles with the cached pins if `error` reports an unreachable store, or returns `error`.
    pub(super) fn reconcile_offline(
        &self,
        listing: &Listing,
        capabilities: &[Capability],
        window: &FirstUseWindow,
        error: StoreError,
    ) -> Result<ReconcileResult, StoreError> {
        let cached = self.store.fall_back_to_cache(listing.server(), error)?;
        let reconciliation = Reconciliation {
            store_status: StoreStatus::Unreachable,
            ..self.build_reconciliation(&cached, listing, window)
        };
        let (result, _) = reconciliation.run(capabilities);
        Ok(result)
    }

    fn build_reconciliation<'a>(
        &'a self,
        stored: &'a ServerPins,
        listing: &'a Listing,
        window: &'a FirstUseWindow,
    ) -> Reconciliation<'a> {
        Reconciliation {
            config: &self.config,
            stored,
            locked: self.lockfile.as_ref().map(|lockfile| lockfile.server_pins(listing.server())),
            listing,
            window,
            store_status: StoreStatus::Reachable,
        }
    }
}
