//! Transfer of all records between SQLite and PostgreSQL.

use super::backend::Store;
use super::open_backend;
use crate::directories::State;
use crate::error::{LoadError, StoreError};
use crate::manifest::Manifest;

/// A database that can hold the store.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum StoreBackend {
    /// The database that the manifest's `store.postgres` names.
    Postgres,
    /// The file `toolgate.db` in the state directory.
    Sqlite,
}

/// The numbers of records that [`transfer`] copied.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct TransferSummary {
    /// The number of servers.
    pub server_count: usize,
    /// The number of definition versions, over all servers.
    pub pin_count: usize,
    /// The number of pending and granted approvals.
    pub approval_count: usize,
}

/// Copies all pins and approvals to `destination` from the other backend, in one transaction. Then
/// removes the approvals from the source, so that no grant is spent twice.
///
/// Run the future to completion: if it is dropped between those steps, both stores have the grants.
///
/// # Errors
///
/// - [`LoadError::NoDatabase`] if `manifest` does not set `store.postgres`.
/// - [`LoadError::Manifest`] if that setting's variable or file cannot be read.
/// - [`LoadError::Store`] if either store fails, or `destination` has one of the source's servers.
pub async fn transfer(
    manifest: &Manifest,
    state: &State,
    destination: StoreBackend,
) -> Result<TransferSummary, LoadError> {
    let url = manifest.store.read_postgres_url()?.ok_or(LoadError::NoDatabase)?;
    let sqlite = open_backend(state, None).await?;
    let postgres = open_backend(state, Some(&url)).await?;
    Ok(match destination {
        StoreBackend::Postgres => move_contents(&*sqlite, &*postgres).await?,
        StoreBackend::Sqlite => move_contents(&*postgres, &*sqlite).await?,
    })
}

pub(super) async fn move_contents(
    source: &dyn Store,
    destination: &dyn Store,
) -> Result<TransferSummary, StoreError> {
    let contents = source.export_contents().await?;
    let summary = TransferSummary {
        server_count: contents.servers.len(),
        pin_count: contents.servers.values().map(|stored| stored.pins.iter().len()).sum(),
        approval_count: contents.approvals.len(),
    };
    let ids: Vec<_> = contents.approvals.iter().map(|approval| approval.id.clone()).collect();
    destination.import_contents(contents).await?;
    // A write would create a SQLite file that does not exist yet.
    if !ids.is_empty() {
        source.remove_approvals(ids).await?;
    }
    Ok(summary)
}
