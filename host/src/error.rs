//! Errors from building a host and from using its store.

use toolgate_core::{Diagnostic, Escaped};

/// An error from building a host, or from opening its pins or approvals.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// The manifest is unreadable or invalid.
    #[error(transparent)]
    Manifest(Diagnostic),
    /// A plugin is unreadable or invalid, or rejected its settings.
    #[error(transparent)]
    Plugin(Diagnostic),
    /// The policy is unreadable or invalid.
    #[error(transparent)]
    Policy(Diagnostic),
    /// The lockfile is unreadable or invalid.
    #[error(transparent)]
    Lockfile(Diagnostic),
    /// The audit log cannot be written.
    #[error(transparent)]
    Audit(Diagnostic),
    /// The store cannot be opened.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// A store transfer needs `store.postgres`, which is not set.
    #[error("the manifest names no database; add `postgres` to its `[store]`")]
    NoDatabase,
    /// The sandbox cannot start on this machine.
    #[error("cannot start the plugin sandbox: {0}")]
    Sandbox(String),
    /// The platform defines no state directory for this user.
    #[error("cannot find a home directory for state; set a state directory with `--state-dir`")]
    NoHome,
    /// The operating system's random number generator failed.
    #[error("cannot read from the operating system's random number generator: {0}")]
    Random(String),
}

impl From<toolgate_sandbox::EngineError> for LoadError {
    fn from(error: toolgate_sandbox::EngineError) -> Self {
        Self::Sandbox(error.to_string())
    }
}

/// An error from the store. The operation that needed the store is denied, and the store is never
/// reset.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// The stored data is invalid, or older than data that this process has read.
    #[error(
        "the store `{location}` is corrupt ({detail}); restore it from a backup, or move it away \
         to trust each server's next catalog on first use"
    )]
    Corrupt {
        /// The store's path, or its URL without credentials.
        location: String,
        /// The check that failed.
        detail: String,
    },
    /// The store's disk is full.
    #[error("the store `{location}` is full; free some space on its disk")]
    Full {
        /// The store's path, or its URL without credentials.
        location: String,
    },
    /// A later release has migrated the store.
    #[error(
        "the store `{location}` has format version {found}, and this release supports up to \
         {supported}; upgrade Toolgate"
    )]
    UnsupportedVersion {
        /// The store's path, or its URL without credentials.
        location: String,
        /// The store's format version.
        found: usize,
        /// The latest format version that this release supports.
        supported: usize,
    },
    /// The SQLite file cannot be opened, read or written.
    #[error(
        "cannot use the store `{location}` ({detail}); check its permissions and its disk, or set \
         another directory with `--state-dir`"
    )]
    Unavailable {
        /// The store's path.
        location: String,
        /// The message from SQLite or the operating system.
        detail: String,
    },
    /// PostgreSQL is unavailable, timed out or rejected the operation. Cached pins remain in
    /// effect.
    #[error(
        "cannot reach the store `{location}` ({detail}); check the database, and `store.postgres`"
    )]
    Unreachable {
        /// The store's URL, without credentials.
        location: String,
        /// The message from PostgreSQL or the operating system.
        detail: String,
    },
    /// `store.postgres` is not a usable connection string.
    #[error("`store.postgres` is invalid: {0}")]
    InvalidUrl(String),
    /// The destination of a transfer has pins for one of the source's servers.
    #[error(
        "nothing was moved, because the destination already has pins for the server `{}`; move \
         into a new database or state directory", Escaped(.server)
    )]
    DestinationNotEmpty {
        /// The first server that both stores have.
        server: String,
    },
    /// A reload specifies a store that lacks a server whose pins are in effect.
    #[error(
        "the new store has no pins for the server `{}`; run `toolgate store move` first, or \
         restart to trust its next catalog", Escaped(.server)
    )]
    MissingServer {
        /// One server that the new store lacks.
        server: String,
    },
    /// The operation's task terminated before completion, for example because the runtime shut
    /// down.
    #[error("the store operation was interrupted before it completed")]
    Interrupted,
}
