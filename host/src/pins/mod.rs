//! Pins record which definitions are approved. Every other definition is held until it is reviewed.
//!
//! [`Pins`] is the operator's interface: list, review, approve, revoke and render a lockfile.
//!
//! # Invariants
//!
//! - Every write is a compare-and-swap on the server's revision. A writer that loses reads the pins
//!   again and recomputes its changes, which resolves all races between connections, processes and
//!   reviewers.
//! - Each kind is trusted on first use once. Only the connection whose write initialized the kind
//!   may add names to it, and only while its first-use window is open.
//! - A kind's first list is trusted only soon after the server's first catalog, or on a connection
//!   that fetches every kind with its first list.
//! - A trusted definition on which a plugin failed is stored as held, with a marker. Only that hash
//!   is pinned when it passes the scan.
//! - A changed or revoked definition is never trusted on first use.
//! - With a lockfile, only the lockfile approves definitions for the pipeline. Approvals and
//!   revocations in the store take effect when the lockfile is written again.
//! - While the store is unreachable, the cached pins apply and nothing new is trusted. Any other
//!   store error fails the operation.
//! - A cancelled registration writes all of its changes or none. If it wrote them, its window may
//!   stay closed, so later names are held.
//!
//! # Lock order
//!
//! The mutex of a first-use window is a leaf lock: it is never held across an await or a store
//! operation. This module has no other lock.

mod filter;
mod first_use;
mod lockfile;
mod pending;
mod reconciler;
mod reconciliation;
mod reconstruct;
mod review;
mod revisions;
mod structure;
#[cfg(test)]
mod tests;

pub use self::filter::PinFilter;
pub(crate) use self::first_use::FirstUseWindow;
pub use self::pending::{PendingReview, PinChange, ReviewError};
pub(crate) use self::reconciler::Reconciler;
pub(crate) use self::reconciliation::{Hold, ReconcileResult};
pub(crate) use self::reconstruct::ScannedListing;
pub use self::review::Pins;
pub use self::revisions::PinRevisions;
pub use crate::store::{DroppedDefinition, Pin, PinState};
