//! The stored record of a call that needs approval.

use std::fmt;
use std::time::{Duration, SystemTime};

use toolgate_core::{Digest, Json, Kind};

/// One call that needs approval. It contains arguments and a claim, so do not log its fields.
#[derive(Clone)]
#[non_exhaustive]
pub struct Approval {
    /// The identifier used to grant or deny the approval.
    pub id: String,
    /// The operator's name for the server.
    pub server: String,
    /// The kind of the called capability.
    pub kind: Kind,
    /// The capability's name or URI. The text is untrusted.
    pub name: String,
    /// The caller's `sub` claim. The text is untrusted.
    pub subject: String,
    /// The arguments that would be sent. The text is untrusted.
    pub arguments: Json,
    /// The policy's reason for requiring approval.
    pub reason: String,
    /// Whether it is granted, so that the calls in its `extent` are allowed.
    pub granted: bool,
    /// The calls that the grant allows. Set this field before
    /// [`Host::confirm`](crate::Host::confirm) if the user allowed more than one call.
    pub extent: GrantExtent,
    /// The tools that a meta-tool call reaches, outermost first. The text is untrusted. The names
    /// are not stored, so only the approval in a [`Refusal`](crate::Refusal) has them.
    pub nested_tools: Vec<String>,
    /// The time at which the request or the grant expires.
    pub expires: SystemTime,
    /// The time from the request to its expiry, and from the grant to its expiry.
    pub(crate) lifetime: Duration,
    /// A digest of the caller, the definition and the arguments. Identical calls share it.
    pub binding: Digest,
}

/// The calls that a grant allows.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum GrantExtent {
    /// One call with the same caller, definitions and arguments.
    Once,
    /// Every call with the same caller and definitions, until the grant expires.
    Scope,
}

impl Approval {
    /// Whether the next identical call removes this approval from the store.
    pub(crate) fn is_one_time_grant(&self) -> bool {
        self.granted && self.extent == GrantExtent::Once
    }
}

impl fmt::Debug for Approval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Approval").field("id", &self.id).finish_non_exhaustive()
    }
}
