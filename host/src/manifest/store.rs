//! `[store]`: the storage backend.

use serde::Deserialize;
use toolgate_core::Secret;

use crate::error::LoadError;

/// The storage backend for pins and approvals.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(rename = "Store"))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct StoreConfig {
    /// The URL of a PostgreSQL database. The default is SQLite, in the state directory.
    pub postgres: Option<Secret>,
}

impl StoreConfig {
    /// Reads the secret `store.postgres`. Returns `None` if the backend is SQLite.
    pub(crate) fn read_postgres_url(&self) -> Result<Option<String>, LoadError> {
        let url = self.postgres.as_ref().map(Secret::read).transpose();
        url.map_err(|error| LoadError::Manifest(error.with_context("`store.postgres`")))
    }
}
