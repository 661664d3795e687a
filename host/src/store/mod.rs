//! Durable pins and approvals, shared between processes through SQLite or PostgreSQL.
//!
//! [`Pins`](crate::Pins) and [`Approvals`](crate::Approvals) read and change the store. This module
//! has the record types, and [`transfer`] to move the records between backends.

mod approval;
mod backend;
mod cache;
mod error;
mod pin;
#[cfg(feature = "postgres")]
mod postgres;
mod server_pins;
mod sql;
mod sqlite;
mod statements;
#[cfg(test)]
mod tests;
mod transfer;

use std::sync::Arc;

pub use self::approval::{Approval, GrantExtent};
pub(crate) use self::backend::{Store, run_blocking};
pub(crate) use self::cache::{CachedStore, RevisionSnapshot};
pub use self::pin::{DroppedDefinition, Pin, PinState};
pub(crate) use self::server_pins::{PinChangeSet, PinSet, ServerPins, iter_latest_first};
use self::sqlite::SqliteStore;
pub use self::transfer::{StoreBackend, TransferSummary, transfer};
use crate::directories::State;
use crate::error::StoreError;

/// Opens PostgreSQL at `url`, or SQLite in the state directory if `url` is `None`.
async fn open_backend(state: &State, url: Option<&str>) -> Result<Arc<dyn Store>, StoreError> {
    match url {
        None => Ok(Arc::new(SqliteStore::open(state.data.as_deref()).await?)),
        #[cfg(feature = "postgres")]
        Some(url) => Ok(Arc::new(postgres::PostgresStore::open(url).await?)),
        #[cfg(not(feature = "postgres"))]
        Some(_) => Err(StoreError::InvalidUrl("this build lacks the feature `postgres`".into())),
    }
}
