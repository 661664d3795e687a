//! The SQLite backend: one file, which many processes can use concurrently.

mod connection;
mod schema;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::Mutex;

use self::connection::{Connection, Transaction};
use super::approval::Approval;
use super::backend::{Store, StoreContents, SwapOutcome, TransactionMode, run_blocking};
use super::error::DatabaseError;
use super::server_pins::{PinChangeSet, ServerPins};
use super::statements;
use crate::error::StoreError;

const FILE_NAME: &str = "toolgate.db";

pub(super) struct SqliteStore {
    location: String,
    /// An async lock, so that queued operations do not each occupy a blocking thread.
    connection: Arc<Mutex<Connection>>,
}

impl SqliteStore {
    /// Opens the store in `directory`, or in memory if it is `None`. An existing file is checked
    /// here, and a missing file is created by the first write.
    pub(super) async fn open(directory: Option<&Path>) -> Result<Self, StoreError> {
        let path = directory.map(|directory| directory.join(FILE_NAME));
        let store = Self {
            location: path.as_ref().map_or("in memory".into(), |path| path.display().to_string()),
            connection: Arc::new(Mutex::new(Connection::new(path))),
        };
        store.transact(TransactionMode::Read, |_| Ok(())).await?;
        Ok(store)
    }

    /// Runs `operation` in one transaction, on a blocking thread.
    async fn transact<T: Send + 'static>(
        &self,
        mode: TransactionMode,
        operation: impl FnOnce(&Transaction<'_>) -> Result<T, DatabaseError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let mut connection = self.connection.clone().lock_owned().await;
        let location = self.location.clone();
        run_blocking(move || {
            connection.transact(mode, operation).map_err(|error| error.with_location(&location))
        })
        .await
    }
}

#[async_trait]
impl Store for SqliteStore {
    fn location(&self) -> &str {
        &self.location
    }

    async fn read_revisions(&self) -> Result<BTreeMap<String, i64>, StoreError> {
        self.transact(TransactionMode::Read, read_revisions).await
    }

    async fn read_pins_if_changed(
        &self,
        server: &str,
        cached_revision: Option<i64>,
    ) -> Result<Option<ServerPins>, StoreError> {
        let server = server.to_owned();
        self.transact(TransactionMode::Read, move |transaction| {
            if Some(read_revision(transaction, &server)?) == cached_revision {
                return Ok(None);
            }
            read_pins(transaction, &server).map(Some)
        })
        .await
    }

    async fn compare_and_swap_pins(
        &self,
        server: &str,
        expected_revision: i64,
        changes: Arc<PinChangeSet>,
    ) -> Result<SwapOutcome, StoreError> {
        let server = server.to_owned();
        self.transact(TransactionMode::Write, move |transaction| {
            if read_revision(transaction, &server)? != expected_revision {
                return Ok(SwapOutcome::Conflict);
            }
            let writes = statements::apply_changes(&server, expected_revision + 1, &changes)?;
            transaction.execute_all(&writes)?;
            Ok(SwapOutcome::Applied)
        })
        .await
    }

    async fn list_approvals(&self) -> Result<Vec<Approval>, StoreError> {
        self.transact(TransactionMode::Read, |transaction| {
            transaction.query(&statements::select_approvals())
        })
        .await
    }

    async fn list_scope_grants(
        &self,
        subject: &str,
        server: &str,
        name: &str,
    ) -> Result<Vec<Approval>, StoreError> {
        let subject = subject.to_owned();
        let server = server.to_owned();
        let name = name.to_owned();
        self.transact(TransactionMode::Read, move |transaction| {
            transaction.query(&statements::select_scope_grants(&subject, &server, &name))
        })
        .await
    }

    async fn spend_or_queue_approval(&self, request: Approval) -> Result<Approval, StoreError> {
        self.transact(TransactionMode::Write, move |transaction| {
            transaction.execute_all(&[statements::delete_expired_approvals()])?;
            let select = statements::select_matching_approval(&request);
            let Some(stored) = transaction.query::<Approval>(&select)?.pop() else {
                transaction.execute_all(&statements::queue_approval(&request))?;
                return Ok(request);
            };
            if stored.is_one_time_grant() {
                transaction.execute_all(&[statements::delete_approval(&stored.id)])?;
            }
            Ok(stored)
        })
        .await
    }

    async fn restore_approval(&self, approval: Approval) -> Result<(), StoreError> {
        self.transact(TransactionMode::Write, move |transaction| {
            transaction.execute_all(&statements::restore_approval(&approval))
        })
        .await
    }

    async fn grant_approval(&self, id: &str) -> Result<Option<Approval>, StoreError> {
        let id = id.to_owned();
        self.transact(TransactionMode::Write, move |transaction| {
            Ok(transaction.query(&statements::grant_approval(&id))?.pop())
        })
        .await
    }

    async fn grant_scope(
        &self,
        id: &str,
        lifetime: Duration,
    ) -> Result<Option<Approval>, StoreError> {
        let id = id.to_owned();
        self.transact(TransactionMode::Write, move |transaction| {
            Ok(transaction.query(&statements::grant_scope(&id, lifetime))?.pop())
        })
        .await
    }

    async fn remove_approvals(&self, ids: Vec<String>) -> Result<Vec<Approval>, StoreError> {
        self.transact(TransactionMode::Write, move |transaction| {
            let mut removed = Vec::new();
            for id in &ids {
                removed.extend(transaction.query::<Approval>(&statements::delete_approval(id))?);
            }
            Ok(removed)
        })
        .await
    }

    async fn export_contents(&self) -> Result<StoreContents, StoreError> {
        self.transact(TransactionMode::Read, |transaction| {
            let mut servers = BTreeMap::new();
            for server in read_revisions(transaction)?.into_keys() {
                let stored = read_pins(transaction, &server)?;
                servers.insert(server, stored);
            }
            let approvals = transaction.query(&statements::select_approvals())?;
            Ok(StoreContents { servers, approvals })
        })
        .await
    }

    async fn import_contents(&self, contents: StoreContents) -> Result<(), StoreError> {
        self.transact(TransactionMode::Write, move |transaction| {
            contents.check_disjoint(&read_revisions(transaction)?).map_err(DatabaseError::Other)?;
            transaction.execute_all(&statements::insert_contents(&contents)?)
        })
        .await
    }
}

fn read_revisions(transaction: &Transaction<'_>) -> Result<BTreeMap<String, i64>, DatabaseError> {
    transaction.query(&statements::select_revisions()).map(statements::collect_revisions)
}

fn read_revision(transaction: &Transaction<'_>, server: &str) -> Result<i64, DatabaseError> {
    Ok(transaction.query(&statements::select_revision(server))?.pop().unwrap_or(0))
}

fn read_pins(transaction: &Transaction<'_>, server: &str) -> Result<ServerPins, DatabaseError> {
    let server_row = transaction.query(&statements::select_server(server))?.pop();
    let pins = transaction.query(&statements::select_pins(server))?;
    statements::build_server_pins(server, server_row, pins)
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;
    use crate::store::sql::Statement;
    use crate::store::tests::{build_changes, build_pin};

    #[tokio::test]
    async fn full_store_rejects_entire_change_set() {
        let store = SqliteStore::open(None).await.unwrap();
        let limit_size = |transaction: &Transaction<'_>| {
            transaction.execute_all(&[Statement::new("PRAGMA max_page_count = 16", [])])
        };
        store.transact(TransactionMode::Read, limit_size).await.unwrap();

        let changes = build_changes([build_pin("pay", &"x".repeat(100_000))]);
        let result = store.compare_and_swap_pins("bank", 0, Arc::new(changes)).await;
        assert_matches!(result, Err(StoreError::Full { .. }));
        assert!(store.read_revisions().await.unwrap().is_empty());
    }

    #[tokio::test]
    async fn reads_do_not_create_the_file() {
        let directory = tempfile::tempdir().unwrap();
        let store = SqliteStore::open(Some(directory.path())).await.unwrap();
        assert!(store.list_approvals().await.unwrap().is_empty());
        assert!(!directory.path().join(FILE_NAME).exists());
    }
}
