//! The operator's access to pins.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use toolgate_core::{Digest, Kind};

use super::filter::PinFilter;
use super::lockfile::{self, Lockfile, merge_pins};
use super::pending::{PendingReview, PinChange, ReviewError};
use super::revisions::PinRevisions;
use crate::audit::{DecisionSource, Log, Outcome, Phase, Record};
use crate::directories::State;
use crate::error::{LoadError, StoreError};
use crate::manifest::{Manifest, NewDefinitionPolicy};
use crate::store::{CachedStore, Pin, PinSet, PinState, ServerPins, iter_latest_first};

/// The approved, held and revoked definitions of each server, for review.
///
/// Once polled, [`approve`](Self::approve) and [`revoke`](Self::revoke) complete and write their
/// audit records even if their future is dropped.
///
/// ```
/// use toolgate::pins::PinFilter;
///
/// # async fn approve_reviewed(pins: &toolgate::Pins) -> Result<(), Box<dyn std::error::Error>> {
/// let review = pins.review("files").await?;
/// // Show `review.held` to the operator. The hash excludes any change that arrives meanwhile.
/// let filter = PinFilter { hash: Some(review.hash()), ..PinFilter::default() };
/// pins.approve("files", filter).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Pins {
    pub(super) store: Arc<CachedStore>,
    pub(super) lockfile: Option<Arc<Lockfile>>,
    log: Arc<Log>,
    new_definition_policy: NewDefinitionPolicy,
}

#[derive(Clone, Copy)]
enum ReviewAction {
    Approve,
    Revoke,
}

impl Pins {
    /// Opens the pins without loading any plugin. For a host's pins, use
    /// [`Host::pins`](crate::Host::pins).
    ///
    /// # Errors
    ///
    /// Fails if the store, the lockfile or the audit settings are unusable.
    pub async fn open(manifest: &Manifest, state: &State) -> Result<Self, LoadError> {
        let store = CachedStore::open(manifest, state).await?;
        Self::new(store, Log::open(manifest, state, Vec::new())?, manifest)
    }

    /// Reads the lockfile of `manifest`, if it names one.
    pub(crate) fn new(
        store: Arc<CachedStore>,
        log: Arc<Log>,
        manifest: &Manifest,
    ) -> Result<Self, LoadError> {
        let lockfile = manifest.pins.lock.as_deref().map(Lockfile::read).transpose();
        Ok(Self {
            store,
            lockfile: lockfile.map_err(LoadError::Lockfile)?.map(Arc::new),
            log,
            new_definition_policy: manifest.pins.new,
        })
    }

    pub(crate) fn lockfile_digest(&self) -> Option<Digest> {
        self.lockfile.as_ref().map(|lockfile| lockfile.digest)
    }

    /// The servers in the manifest's lockfile, sorted.
    pub fn locked_servers(&self) -> Vec<String> {
        self.lockfile.as_ref().map_or_default(|lockfile| lockfile.servers.keys().cloned().collect())
    }

    /// Lists the servers in the store or the lockfile, sorted.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be read.
    pub async fn list_servers(&self) -> Result<Vec<String>, StoreError> {
        let stored = self.store.backend().read_revisions().await?;
        let servers: BTreeSet<_> = stored.into_keys().chain(self.locked_servers()).collect();
        Ok(servers.into_iter().collect())
    }

    /// The kinds that have no recorded list on `server`, and whose first list would be trusted.
    /// Fetch them along with a connection's first list, so that later additions are held.
    ///
    /// Does no I/O: the result is empty until this host has registered a listing of `server`.
    pub fn get_unfetched_kinds(&self, server: &str) -> Vec<Kind> {
        if self.lockfile.is_some() || self.new_definition_policy == NewDefinitionPolicy::Hold {
            return Vec::new();
        }
        let Some(stored) = self.store.get_cached_pins(server) else { return Vec::new() };
        let is_unfetched =
            |kind: &Kind| *kind != Kind::Resource && !stored.initialized_kinds.contains(kind);
        Kind::ALL.into_iter().filter(is_unfetched).collect()
    }

    /// Copies the stored pins of the server `source` to `destination`, unless that has its own. Call
    /// it when renaming a server, whose next catalog would otherwise be trusted on first use.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be read or written.
    pub async fn copy_server(&self, source: &str, destination: &str) -> Result<(), StoreError> {
        let source = self.store.read_pins(source).await?;
        let compute_changes = |stored: &ServerPins| {
            if stored.revision > 0 {
                return Ok(((), stored.begin_changes()));
            }
            let mut changes = source.begin_changes();
            changes.upserts.extend(source.pins.iter().cloned());
            Ok(((), changes))
        };
        self.store.update_pins(destination, compute_changes).await.map(drop)
    }

    /// Reads the revisions of all servers in one query. A server's revision increases whenever its
    /// pins change, so poll this and [`refresh`](crate::Host::refresh) only outdated catalogs.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be read.
    pub async fn poll_revisions(&self) -> Result<PinRevisions<'_>, StoreError> {
        Ok(PinRevisions { store: &self.store, snapshot: self.store.read_snapshot().await? })
    }

    /// Lists every recorded version on `server`, sorted by kind and name, the earliest first.
    ///
    /// # Errors
    ///
    /// Fails if `server` is not recorded, or the store cannot be read.
    pub async fn list(&self, server: &str) -> Result<Vec<Pin>, ReviewError> {
        let stored = self.store.read_pins(server).await?;
        Ok(self.merge_with_lockfile(server, &stored)?.into_vec())
    }

    /// Returns the definitions of `server` that need an operator's action.
    ///
    /// # Errors
    ///
    /// Fails if `server` is not recorded, or the store cannot be read.
    pub async fn review(&self, server: &str) -> Result<PendingReview, ReviewError> {
        let stored = self.store.read_pins(server).await?;
        let pins = self.merge_with_lockfile(server, &stored)?;
        let held = pins.group_by_name().filter_map(|versions| {
            let find_latest = |state| iter_latest_first(versions, state).next().cloned();
            Some(PinChange {
                held: find_latest(PinState::Held)?,
                approved: find_latest(PinState::Approved),
            })
        });
        let locked = self.lockfile.as_ref().map(|lockfile| lockfile.server_pins(server));
        let unlocked = pins.iter().filter(|pin| {
            pin.state == PinState::Approved
                && locked.is_some_and(|locked| !locked.contains_version(pin))
        });
        Ok(PendingReview {
            held: held.collect(),
            dropped: stored.dropped.clone(),
            unlocked: unlocked.cloned().collect(),
        })
    }

    /// Approves the held versions that `filter` selects, and returns them. Earlier held versions of
    /// those names are deleted. Earlier approved ones stay, because lists can differ by caller.
    ///
    /// # Errors
    ///
    /// Fails if `server` is not recorded, `filter` matches nothing or is ambiguous, or the store
    /// fails.
    pub async fn approve(
        &self,
        server: &str,
        filter: PinFilter<'_>,
    ) -> Result<Vec<Pin>, ReviewError> {
        self.spawn_review(ReviewAction::Approve, server, filter).await
    }

    async fn apply_approval(
        &self,
        server: &str,
        filter: PinFilter<'_>,
    ) -> Result<Vec<Pin>, ReviewError> {
        let compute_changes = |stored: &ServerPins| {
            let pins = self.merge_with_lockfile(server, stored)?;
            let mut changes = stored.begin_changes();
            for pin in filter.select_for_approval(&pins)? {
                changes.upserts.push(pin.to_state(PinState::Approved));
                let superseded = pins
                    .find_versions(pin.kind, &pin.name)
                    .iter()
                    .take_while(|version| version.hash != pin.hash)
                    .filter(|version| version.state == PinState::Held);
                changes.removals.extend(superseded.cloned());
            }
            Ok::<_, ReviewError>((changes.upserts.clone(), changes))
        };
        let approved = self.store.update_pins(server, compute_changes).await?.output;
        self.record_review(server, &approved, Outcome::Allow);
        Ok(approved)
    }

    /// Revokes the approved versions that `filter` selects, removes the held ones from review, and
    /// returns both. Each is held when the server next lists it.
    ///
    /// # Errors
    ///
    /// Fails if `server` is not recorded, `filter` matches nothing, or the store fails.
    pub async fn revoke(
        &self,
        server: &str,
        filter: PinFilter<'_>,
    ) -> Result<Vec<Pin>, ReviewError> {
        self.spawn_review(ReviewAction::Revoke, server, filter).await
    }

    /// Runs `action` in a task, so that cancellation cannot separate a commit from its audit records.
    async fn spawn_review(
        &self,
        action: ReviewAction,
        server: &str,
        PinFilter { name, kind, hash }: PinFilter<'_>,
    ) -> Result<Vec<Pin>, ReviewError> {
        let pins = self.clone();
        let server = server.to_owned();
        let name = name.map(str::to_owned);
        let task = tokio::spawn(async move {
            let filter = PinFilter { name: name.as_deref(), kind, hash };
            match action {
                ReviewAction::Approve => pins.apply_approval(&server, filter).await,
                ReviewAction::Revoke => pins.apply_revocation(&server, filter).await,
            }
        });
        task.await.unwrap_or(Err(StoreError::Interrupted.into()))
    }

    async fn apply_revocation(
        &self,
        server: &str,
        filter: PinFilter<'_>,
    ) -> Result<Vec<Pin>, ReviewError> {
        let compute_changes = |stored: &ServerPins| {
            let pins = self.merge_with_lockfile(server, stored)?;
            let mut changes = stored.begin_changes();
            for pin in filter.select_versions(&pins) {
                if pin.state == PinState::Held && !pin.was_revoked() {
                    changes.removals.push(pin.clone());
                } else {
                    changes.upserts.push(pin.to_state(PinState::Revoked));
                }
            }
            let removed = changes.removals.iter().map(|pin| pin.to_state(PinState::Revoked));
            let revoked: Vec<_> = changes.upserts.iter().cloned().chain(removed).collect();
            if revoked.is_empty() { Err(ReviewError::NoSuchPin) } else { Ok((revoked, changes)) }
        };
        let revoked = self.store.update_pins(server, compute_changes).await?.output;
        self.record_review(server, &revoked, Outcome::Deny);
        Ok(revoked)
    }

    /// Renders a lockfile with the approved versions on `servers`, and the current lockfile's
    /// entries for every other server. The same approvals always give the same text.
    ///
    /// # Errors
    ///
    /// Fails if one of `servers` is not recorded, or the store cannot be read.
    pub async fn render_lockfile(&self, servers: &[String]) -> Result<String, ReviewError> {
        let mut pins_by_server: BTreeMap<_, _> =
            self.lockfile.as_ref().map_or_default(|lockfile| lockfile.servers.clone());
        for server in servers {
            let stored = self.store.read_pins(server).await?;
            pins_by_server.insert(server.clone(), self.merge_with_lockfile(server, &stored)?);
        }
        Ok(lockfile::render_approved(pins_by_server))
    }

    fn merge_with_lockfile(
        &self,
        server: &str,
        stored: &ServerPins,
    ) -> Result<PinSet, ReviewError> {
        merge_pins(self.lockfile.as_deref(), server, stored)
            .ok_or_else(|| ReviewError::NoSuchServer(server.into()))
    }

    fn record_review(&self, server: &str, pins: &[Pin], verdict: Outcome) {
        for pin in pins {
            let mut record =
                Record::new(Phase::Review, server, verdict).with_name(pin.kind, &pin.name);
            record.hash = Some(pin.hash);
            record.by = Some(DecisionSource::Person);
            self.log.write(record, None);
        }
    }
}

impl fmt::Debug for Pins {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pins").field("lockfile", &self.lockfile_digest()).finish_non_exhaustive()
    }
}
