//! The results and errors of a review.

use toolgate_core::{Digest, Escaped};

use crate::error::StoreError;
use crate::store::{DroppedDefinition, Pin};

/// The definitions of one server that need an operator's action.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PendingReview {
    /// The latest held version of each name.
    pub held: Vec<PinChange>,
    /// Definitions that a default check denies, and changed definitions that any check denies.
    pub dropped: Vec<DroppedDefinition>,
    /// Approved versions that stay held until they are written to the lockfile.
    pub unlocked: Vec<Pin>,
}

/// A held version, with the approved version to compare it with.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PinChange {
    /// The version that the server listed last.
    pub held: Pin,
    /// The latest approved version, or `None` for a new name.
    pub approved: Option<Pin>,
}

impl PendingReview {
    /// Whether nothing needs review.
    pub fn is_empty(&self) -> bool {
        self.held.is_empty() && self.dropped.is_empty() && self.unlocked.is_empty()
    }

    /// The value of [`PinFilter::hash`](super::PinFilter::hash) that approves exactly the versions
    /// in `held`.
    pub fn hash(&self) -> Digest {
        match self.held.as_slice() {
            [change] => change.held.hash,
            changes => hash_versions(changes.iter().map(|change| &change.held)),
        }
    }
}

pub(super) fn hash_versions<'a>(pins: impl Iterator<Item = &'a Pin>) -> Digest {
    Digest::from_parts(pins.flat_map(|pin| [pin.kind.as_str().as_bytes(), pin.hash.as_ref()]))
}

/// An error from a review operation.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReviewError {
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// Neither the store nor the lockfile has this server.
    #[error(
        "no server named `{}` is recorded; run `toolgate pins list` with the proxy's \
         `--state-dir` to see the recorded servers", Escaped(.0)
    )]
    NoSuchServer(String),
    /// The filter matches no pin.
    #[error("no pinned or held definition matches; run `toolgate pins list` to see them all")]
    NoSuchPin,
    /// The filter's hash matches neither a version nor the current review.
    #[error(
        "no held version or review has the hash {0}; review it again with `toolgate pins diff`"
    )]
    Outdated(Digest),
    /// The filter's name matches held definitions of several kinds.
    #[error("more than one kind named `{}` is held; select one with `--kind`", Escaped(.0))]
    Ambiguous(String),
}
