//! Selection of the pins that an approval or a revocation applies to.

use toolgate_core::{Digest, Kind};

use super::pending::{ReviewError, hash_versions};
use crate::store::{Pin, PinSet, PinState, iter_latest_first};

/// Selects some of a server's pins. The default selects all of them.
#[derive(Clone, Copy, Debug, Default)]
pub struct PinFilter<'a> {
    /// Selects only this name.
    pub name: Option<&'a str>,
    /// Selects only this kind.
    pub kind: Option<Kind>,
    /// Selects only the version with this hash. For an approval, it can also be the
    /// [hash of a review](super::PendingReview::hash).
    pub hash: Option<Digest>,
}

impl PinFilter<'_> {
    /// Yields the versions of each name that matches `name` and `kind`.
    fn select_names<'a>(&self, pins: &'a PinSet) -> impl Iterator<Item = &'a [Pin]> {
        pins.group_by_name().filter(|versions| {
            versions.first().is_some_and(|pin| {
                self.name.is_none_or(|name| name == pin.name)
                    && self.kind.is_none_or(|kind| kind == pin.kind)
            })
        })
    }

    /// Yields each version that matches `name`, `kind` and `hash`, in any state.
    pub(super) fn select_versions<'a>(&self, pins: &'a PinSet) -> impl Iterator<Item = &'a Pin> {
        let versions = self.select_names(pins).flatten();
        versions.filter(|pin| self.hash.is_none_or(|hash| hash == pin.hash))
    }

    pub(super) fn select_for_approval<'a>(
        &self,
        pins: &'a PinSet,
    ) -> Result<Vec<&'a Pin>, ReviewError> {
        // A name can undo a revocation only if it has one version, so the choice is unambiguous.
        let find_pending = |versions: &'a [Pin]| match versions {
            [pin] if pin.state == PinState::Revoked && self.name.is_some() => Some(pin),
            _ => iter_latest_first(versions, PinState::Held).next(),
        };
        let mut selected: Vec<_> = self.select_names(pins).filter_map(find_pending).collect();
        let is_review_hash = self.hash == Some(hash_versions(selected.iter().copied()));
        if self.hash.is_some() && !is_review_hash {
            selected = self.select_versions(pins).collect();
        }
        let expects_one = !is_review_hash && (self.name.is_some() || self.hash.is_some());
        match (selected.as_slice(), self.hash) {
            ([], Some(hash)) => Err(ReviewError::Outdated(hash)),
            ([], None) if self.select_names(pins).next().is_none() => Err(ReviewError::NoSuchPin),
            ([first, _, ..], _) if expects_one => Err(ReviewError::Ambiguous(first.name.clone())),
            _ => Ok(selected),
        }
    }
}
