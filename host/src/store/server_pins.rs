//! The stored pin state of one server, and changes to it.

use std::collections::BTreeSet;

use foldhash::HashSet;
use toolgate_core::Kind;

use super::pin::{DroppedDefinition, Pin, PinState};

/// The stored pin state of one server.
#[derive(Debug, Default)]
pub(crate) struct ServerPins {
    /// Incremented by each change. A server that is not stored has revision 0.
    pub revision: i64,
    /// The kinds whose initial catalog has been recorded.
    pub initialized_kinds: BTreeSet<Kind>,
    pub dropped: Vec<DroppedDefinition>,
    pub pins: PinSet,
}

/// Replaces a server's `initialized_kinds` and `dropped`, and some of its pins.
#[derive(Debug, Default)]
pub(crate) struct PinChangeSet {
    pub initialized_kinds: BTreeSet<Kind>,
    pub dropped: Vec<DroppedDefinition>,
    pub removals: Vec<Pin>,
    /// Each pin becomes the latest version of its name.
    pub upserts: Vec<Pin>,
}

impl ServerPins {
    /// Returns a no-op change set for the caller to extend.
    pub(crate) fn begin_changes(&self) -> PinChangeSet {
        PinChangeSet {
            initialized_kinds: self.initialized_kinds.clone(),
            dropped: self.dropped.clone(),
            ..PinChangeSet::default()
        }
    }

    /// Returns the next revision, as a store holds it after applying `changes`.
    pub(super) fn with_changes(&self, changes: &PinChangeSet) -> Self {
        let version_key = |pin: &Pin| (pin.kind, pin.hash);
        let replaced: HashSet<_> =
            changes.removals.iter().chain(&changes.upserts).map(version_key).collect();
        let retained = self.pins.iter().filter(|pin| !replaced.contains(&version_key(pin)));
        let mut inserted = HashSet::default();
        let added = changes.upserts.iter().filter(|pin| inserted.insert(version_key(pin)));
        Self {
            revision: self.revision + 1,
            initialized_kinds: changes.initialized_kinds.clone(),
            dropped: changes.dropped.clone(),
            pins: retained.chain(added).cloned().collect(),
        }
    }

    pub(crate) fn is_changed_by(&self, changes: &PinChangeSet) -> bool {
        !changes.upserts.is_empty()
            || !changes.removals.is_empty()
            || changes.initialized_kinds != self.initialized_kinds
            || changes.dropped != self.dropped
    }
}

/// Pins sorted by kind and name, with the versions of each name in insertion order.
#[derive(Clone, Debug, Default)]
pub(crate) struct PinSet(Vec<Pin>);

impl FromIterator<Pin> for PinSet {
    fn from_iter<I: IntoIterator<Item = Pin>>(earliest_first: I) -> Self {
        let mut pins = Vec::from_iter(earliest_first);
        pins.sort_by(|left, right| left.key().cmp(&right.key()));
        Self(pins)
    }
}

impl PinSet {
    pub(crate) const fn new() -> Self {
        Self(Vec::new())
    }

    pub(crate) fn iter(&self) -> std::slice::Iter<'_, Pin> {
        self.0.iter()
    }

    pub(crate) fn into_vec(self) -> Vec<Pin> {
        self.0
    }

    /// Yields one non-empty slice of versions for each kind and name.
    pub(crate) fn group_by_name(&self) -> impl Iterator<Item = &[Pin]> {
        self.0.chunk_by(|left, right| left.key() == right.key())
    }

    /// Returns the versions of one kind and name, the earliest first.
    pub(crate) fn find_versions(&self, kind: Kind, name: &str) -> &[Pin] {
        let key = (kind, name);
        let (_, tail) = self.0.split_at(self.0.partition_point(|pin| pin.key() < key));
        tail.split_at(tail.iter().take_while(|pin| pin.key() == key).count()).0
    }

    /// Whether any pin has the kind, name and hash of `pin`, in any state.
    pub(crate) fn contains_version(&self, pin: &Pin) -> bool {
        self.find_versions(pin.kind, &pin.name).iter().any(|version| version.hash == pin.hash)
    }
}

/// Yields the `versions` that are in `state`, the latest first.
pub(crate) fn iter_latest_first(versions: &[Pin], state: PinState) -> impl Iterator<Item = &Pin> {
    versions.iter().rev().filter(move |pin| pin.state == state)
}
