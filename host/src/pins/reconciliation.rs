//! The comparison of one scanned listing with one revision of its server's pins. It does no I/O.

use std::cmp::Reverse;

use foldhash::HashMap;
use toolgate_core::escape::truncate_utf8;
use toolgate_core::{Capability, Digest, Finding, Json, Kind, PinScope, Severity, Verdict};

use super::first_use::{FIRST_FETCH_PERIOD, FirstUseWindow};
use super::structure::hash_structure;
use crate::listing::Listing;
use crate::manifest::{NewDefinitionPolicy, PinsConfig};
use crate::store::{
    DroppedDefinition, Pin, PinChangeSet, PinSet, PinState, ServerPins, iter_latest_first,
};

// These limits prevent a server whose definitions change continually from exhausting disk space.
const MAX_HELD_VERSIONS_PER_NAME: usize = 8;
const MAX_HELD_BYTES_PER_SERVER: usize = 128 << 20;
const MAX_DROPPED_DEFINITIONS: usize = 1000;
const MAX_FINDINGS_PER_DROPPED: usize = 8;
const MAX_DROPPED_NAME_BYTES: usize = 1000;

const ESTIMATED_ROW_OVERHEAD_BYTES: usize = 256;
const ESTIMATED_FINDING_BYTES: usize = 1024;

/// The inputs of one comparison.
pub(super) struct Reconciliation<'a> {
    pub config: &'a PinsConfig,
    pub stored: &'a ServerPins,
    /// The lockfile's pins. If present, they replace the approvals in `stored`.
    pub locked: Option<&'a PinSet>,
    pub listing: &'a Listing,
    pub window: &'a FirstUseWindow,
    pub store_status: StoreStatus,
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum StoreStatus {
    Reachable,
    /// No pin can be written, so no new definition is trusted.
    Unreachable,
}

/// The effect of a server's pins on its scanned definitions.
#[derive(Debug, Default)]
pub(crate) struct ReconcileResult {
    pub holds: Vec<Hold>,
    /// The latest approved instructions, which replace hidden instructions.
    pub approved_instructions: Option<Json>,
    /// The revision of the pins that were applied.
    pub revision: i64,
    /// Whether the store already reflects the listing, so that recording it would write nothing.
    pub is_recorded: bool,
    /// Changes when the pins suggest that the server would return another listing.
    pub staleness_digest: Option<Digest>,
}

/// A capability that is hidden until it is approved.
#[derive(Debug)]
pub(crate) struct Hold {
    /// The capability's index in the reconciled slice.
    pub index: usize,
    pub reason: Finding,
}

impl Reconciliation<'_> {
    /// Returns the result for `capabilities`, and the changes that would record it.
    pub(super) fn run(&self, capabilities: &[Capability]) -> (ReconcileResult, PinChangeSet) {
        let mut changes = self.stored.begin_changes();
        changes.initialized_kinds.extend(self.listing.recorded_kinds());
        changes.dropped = self.collect_dropped_definitions(capabilities);
        let first_use_kinds: Vec<_> =
            self.listing.kinds().filter(|kind| self.is_first_use(*kind)).collect();

        let mut holds = Vec::new();
        for (index, capability) in capabilities.iter().enumerate() {
            if capability.kind() == Kind::Resource {
                continue;
            }
            let versions = self.stored.pins.find_versions(capability.kind(), capability.name());
            if capability.verdict() == Verdict::Deny {
                if is_denied_only_by_failure(capability)
                    && !is_scan_pending(capability, versions)
                    && !self.is_approved(capability)
                    && self.is_trusted(capability, versions, &first_use_kinds)
                {
                    let mut pending = Pin::from_capability(capability, PinState::Held);
                    pending.mark_scan_pending();
                    changes.upserts.push(pending);
                }
            } else if self.is_approved(capability) {
                let held = iter_latest_first(versions, PinState::Held);
                changes.removals.extend(held.filter(|pin| pin.hash == capability.hash()).cloned());
            } else if self.is_trusted(capability, versions, &first_use_kinds) {
                changes.upserts.push(Pin::from_capability(capability, PinState::Approved));
            } else {
                holds.push(Hold { index, reason: self.build_hold_reason(capability) });
                record_held_version(capability, versions, &mut changes);
            }
        }
        self.evict_oldest_held(&mut changes);

        let instructions =
            self.iter_approved(Kind::Instructions, Kind::Instructions.as_str()).next();
        let result = ReconcileResult {
            staleness_digest: Some(self.compute_staleness_digest(capabilities, &holds, &changes)),
            holds,
            approved_instructions: instructions.map(|pin| pin.definition.clone()),
            revision: self.stored.revision,
            is_recorded: !self.stored.is_changed_by(&changes),
        };
        (result, changes)
    }

    /// Yields the approved versions of a name, the latest first.
    fn iter_approved(&self, kind: Kind, name: &str) -> impl Iterator<Item = &Pin> + use<'_> {
        let pins = self.locked.unwrap_or(&self.stored.pins);
        iter_latest_first(pins.find_versions(kind, name), PinState::Approved)
    }

    fn has_approved_name(&self, capability: &Capability) -> bool {
        self.iter_approved(capability.kind(), capability.name()).next().is_some()
    }

    fn has_approved_hash(&self, capability: &Capability) -> bool {
        self.iter_approved(capability.kind(), capability.name())
            .any(|pin| pin.hash == capability.hash())
    }

    fn has_approved_structure(&self, capability: &Capability) -> bool {
        let Some(hash) = hash_structure(capability.advertised()) else { return false };
        self.iter_approved(capability.kind(), capability.name())
            .any(|pin| hash_structure(&pin.definition) == Some(hash))
    }

    fn is_approved(&self, capability: &Capability) -> bool {
        self.has_approved_hash(capability)
            || match capability.pin_scope() {
                PinScope::Whole => false,
                PinScope::Structure => self.has_approved_structure(capability),
                PinScope::None => true,
            }
    }

    fn is_first_use(&self, kind: Kind) -> bool {
        if self.stored.initialized_kinds.contains(&kind) {
            self.window.is_open(kind, self.config.settle)
        } else {
            self.listing.expects_all_kinds() || self.is_first_catalog_recent()
        }
    }

    /// Whether no list of the server was pinned before the period for fetching its other kinds.
    fn is_first_catalog_recent(&self) -> bool {
        let period = self.config.settle.max(FIRST_FETCH_PERIOD);
        // A revocation resets `since`. A time in the future comes from another replica's clock.
        let is_recent = |pin: &Pin| {
            !pin.was_revoked()
                && pin.since.is_some_and(|since| since.elapsed().unwrap_or_default() < period)
        };
        self.stored.pins.iter().filter(|pin| pin.kind != Kind::Instructions).all(is_recent)
    }

    /// Hashes the versions whose addition indicates that the listing may be stale: approved and
    /// revoked versions, and held or dropped versions of a name that the listing allows.
    ///
    /// The hash omits the versions that a server can add with every fetch. Two connections would
    /// otherwise invalidate each other's lists indefinitely.
    fn compute_staleness_digest(
        &self,
        capabilities: &[Capability],
        holds: &[Hold],
        changes: &PinChangeSet,
    ) -> Digest {
        let mut verdicts: HashMap<_, _> = capabilities
            .iter()
            .map(|capability| (capability.key(), capability.verdict()))
            .collect();
        let held = holds.iter().filter_map(|hold| capabilities.get(hold.index));
        verdicts.extend(held.map(|capability| (capability.key(), Verdict::Hold)));
        let is_allowed = |kind: Kind, name: &str| {
            matches!(verdicts.get(&(kind, name)), Some(Verdict::Allow | Verdict::Modify))
        };
        let is_relevant = |pin: &Pin| match pin.state {
            PinState::Held => is_allowed(pin.kind, &pin.name),
            PinState::Approved if self.config.new == NewDefinitionPolicy::Trust => {
                verdicts.contains_key(&pin.key())
            }
            PinState::Approved | PinState::Revoked => self.listing.listed_at(pin.kind).is_some(),
        };
        let pins = self.stored.pins.iter().chain(&changes.upserts).filter(|pin| is_relevant(pin));
        let dropped =
            self.stored.dropped.iter().filter(|dropped| is_allowed(dropped.kind, &dropped.name));
        let mut versions: Vec<_> = pins
            .map(|pin| (pin.hash, pin.state.as_str()))
            .chain(dropped.map(|dropped| (dropped.hash, "dropped")))
            .collect();
        versions.sort_unstable();
        versions.dedup();
        Digest::from_parts(
            versions.iter().flat_map(|(hash, state)| [hash.as_ref(), state.as_bytes()]),
        )
    }

    /// Whether `capability`, whose name has the stored `versions`, is pinned without review.
    fn is_trusted(
        &self,
        capability: &Capability,
        versions: &[Pin],
        first_use_kinds: &[Kind],
    ) -> bool {
        if self.locked.is_some() || self.store_status == StoreStatus::Unreachable {
            return false;
        }
        // A connection that lost the first-use race may have held a name before the winner listed it.
        let is_unreviewed =
            |pin: &Pin| pin.state == PinState::Held && !pin.was_revoked() && !pin.is_scan_pending();
        let is_in_initial_catalog = is_scan_pending(capability, versions)
            || (first_use_kinds.contains(&capability.kind()) && versions.iter().all(is_unreviewed));
        match self.config.new {
            NewDefinitionPolicy::First => is_in_initial_catalog,
            NewDefinitionPolicy::Trust => is_in_initial_catalog || versions.is_empty(),
            NewDefinitionPolicy::Hold => false,
        }
    }

    fn build_hold_reason(&self, capability: &Capability) -> Finding {
        let (rule, message) = match (self.has_approved_name(capability), self.locked) {
            (true, None) => ("changed", "the definition differs from the approved version"),
            (true, Some(_)) => ("changed", "the definition differs from the lockfile"),
            (false, None) => ("unapproved", "the definition has not been approved"),
            (false, Some(_)) => ("unapproved", "the definition is not in the lockfile"),
        };
        Finding::new(Finding::HOST, Severity::Warning, rule, message.into())
    }

    /// Returns the dropped definitions among `capabilities`, and the stored dropped definitions of
    /// each kind that the listing has not fetched.
    fn collect_dropped_definitions(&self, capabilities: &[Capability]) -> Vec<DroppedDefinition> {
        let is_denied_change = |capability: &Capability| {
            capability.verdict() == Verdict::Deny
                && self.has_approved_name(capability)
                && !self.has_approved_hash(capability)
        };
        let listed = capabilities
            .iter()
            .filter(|capability| capability.is_dropped_by_default() || is_denied_change(capability))
            .map(build_dropped_definition);
        let is_fetched = |kind| self.listing.kinds().any(|fetched| fetched == kind);
        let retained =
            self.stored.dropped.iter().filter(|stored| !is_fetched(stored.kind)).cloned();

        let mut dropped: Vec<_> = listed.chain(retained).take(MAX_DROPPED_DEFINITIONS).collect();
        dropped.sort_by(|left, right| {
            (left.kind, &left.name, left.hash).cmp(&(right.kind, &right.name, right.hash))
        });
        dropped.dedup();
        dropped
    }

    /// Removes the oldest held versions, if `changes` adds any and the total would exceed
    /// [`MAX_HELD_BYTES_PER_SERVER`].
    fn evict_oldest_held(&self, changes: &mut PinChangeSet) {
        let is_held = |pin: &&Pin| pin.state == PinState::Held;
        let mut total_bytes: usize =
            changes.upserts.iter().filter(is_held).map(estimate_size).sum();
        if total_bytes == 0 {
            return;
        }
        let mut held: Vec<_> = self.stored.pins.iter().filter(is_held).collect();
        held.sort_by_key(|pin| Reverse(pin.since));
        for pin in held {
            total_bytes += estimate_size(pin);
            if total_bytes > MAX_HELD_BYTES_PER_SERVER {
                changes.removals.push(pin.clone());
            }
        }
    }
}

fn is_denied_only_by_failure(capability: &Capability) -> bool {
    capability.findings().iter().filter(|finding| finding.is_error()).all(Finding::is_failure)
}

/// Whether `capability` is among `versions`, as a version that was trusted when a plugin failed on
/// it.
fn is_scan_pending(capability: &Capability, versions: &[Pin]) -> bool {
    versions.iter().any(|pin| pin.hash == capability.hash() && pin.is_scan_pending())
}

fn estimate_size(pin: &Pin) -> usize {
    ESTIMATED_ROW_OVERHEAD_BYTES
        + pin.definition.text().len()
        + ESTIMATED_FINDING_BYTES * pin.findings.len()
}

fn build_dropped_definition(capability: &Capability) -> DroppedDefinition {
    let errors = capability.findings().iter().filter(|finding| finding.is_error());
    DroppedDefinition {
        kind: capability.kind(),
        name: truncate_utf8(capability.name().into(), MAX_DROPPED_NAME_BYTES),
        hash: capability.hash(),
        findings: errors.take(MAX_FINDINGS_PER_DROPPED).cloned().collect(),
    }
}

/// Makes `capability` the latest held version among `versions`. A review shows the latest held
/// version.
fn record_held_version(capability: &Capability, versions: &[Pin], changes: &mut PinChangeSet) {
    let is_same_version = |pin: &Pin| pin.hash == capability.hash();
    // A version that is approved in the store is held only because the lockfile lacks it.
    if iter_latest_first(versions, PinState::Held).next().is_some_and(is_same_version)
        || iter_latest_first(versions, PinState::Approved).any(is_same_version)
    {
        return;
    }
    let other_held =
        iter_latest_first(versions, PinState::Held).filter(|pin| !is_same_version(pin));
    changes.removals.extend(other_held.skip(MAX_HELD_VERSIONS_PER_NAME - 1).cloned());
    let mut held = Pin::from_capability(capability, PinState::Held);
    if versions.iter().any(|pin| is_same_version(pin) && pin.was_revoked()) {
        held.mark_revoked();
    }
    changes.upserts.push(held);
}
