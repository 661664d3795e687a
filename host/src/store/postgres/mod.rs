//! The PostgreSQL backend, which replicas share.

mod config;
mod connection;
mod pool;
mod schema;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use self::connection::decode_rows;
use self::pool::{Transaction, TransactionPool};
use super::approval::Approval;
use super::backend::{Store, StoreContents, SwapOutcome, TransactionMode, run_blocking};
use super::server_pins::{PinChangeSet, ServerPins};
use super::statements;
use crate::error::StoreError;

pub(super) struct PostgresStore {
    pool: TransactionPool,
}

impl PostgresStore {
    pub(super) async fn open(url: &str) -> Result<Self, StoreError> {
        Ok(Self { pool: TransactionPool::open(url).await? })
    }

    async fn read_pins(
        &self,
        transaction: &Transaction<'_>,
        server: &str,
    ) -> Result<ServerPins, StoreError> {
        let server_row = transaction.query(&statements::select_server(server)).await?.pop();
        let pin_rows = transaction.fetch_rows(&statements::select_pins(server)).await?;
        let server = server.to_owned();
        let location = self.location().to_owned();
        // Decoding parses and hashes every definition, which would stall this thread's other tasks.
        run_blocking(move || {
            decode_rows(&pin_rows)
                .and_then(|pins| statements::build_server_pins(&server, server_row, pins))
                .map_err(|error| error.with_location(&location))
        })
        .await
    }
}

#[async_trait]
impl Store for PostgresStore {
    fn location(&self) -> &str {
        &self.pool.location
    }

    async fn read_revisions(&self) -> Result<BTreeMap<String, i64>, StoreError> {
        let transaction = self.pool.begin(TransactionMode::Read).await?;
        let revisions = read_revisions(&transaction).await?;
        transaction.commit().await?;
        Ok(revisions)
    }

    async fn read_pins_if_changed(
        &self,
        server: &str,
        cached_revision: Option<i64>,
    ) -> Result<Option<ServerPins>, StoreError> {
        let transaction = self.pool.begin(TransactionMode::Read).await?;
        let stored = if Some(read_revision(&transaction, server).await?) == cached_revision {
            None
        } else {
            Some(self.read_pins(&transaction, server).await?)
        };
        transaction.commit().await?;
        Ok(stored)
    }

    async fn compare_and_swap_pins(
        &self,
        server: &str,
        expected_revision: i64,
        changes: Arc<PinChangeSet>,
    ) -> Result<SwapOutcome, StoreError> {
        let writes = statements::apply_changes(server, expected_revision + 1, &changes)
            .map_err(|error| error.with_location(self.location()))?;
        let transaction = self.pool.begin(TransactionMode::Write).await?;
        let outcome = if read_revision(&transaction, server).await? == expected_revision {
            transaction.execute_all(&writes).await?;
            SwapOutcome::Applied
        } else {
            SwapOutcome::Conflict
        };
        transaction.commit().await?;
        Ok(outcome)
    }

    async fn list_approvals(&self) -> Result<Vec<Approval>, StoreError> {
        let transaction = self.pool.begin(TransactionMode::Read).await?;
        let approvals = transaction.query(&statements::select_approvals()).await?;
        transaction.commit().await?;
        Ok(approvals)
    }

    async fn list_scope_grants(
        &self,
        subject: &str,
        server: &str,
        name: &str,
    ) -> Result<Vec<Approval>, StoreError> {
        let transaction = self.pool.begin(TransactionMode::Read).await?;
        let select = statements::select_scope_grants(subject, server, name);
        let grants = transaction.query(&select).await?;
        transaction.commit().await?;
        Ok(grants)
    }

    async fn spend_or_queue_approval(&self, request: Approval) -> Result<Approval, StoreError> {
        let transaction = self.pool.begin(TransactionMode::Write).await?;
        transaction.execute_all(&[statements::delete_expired_approvals()]).await?;
        let select = statements::select_matching_approval(&request);
        let stored = transaction.query::<Approval>(&select).await?.pop();
        match &stored {
            Some(grant) if grant.is_one_time_grant() => {
                transaction.execute_all(&[statements::delete_approval(&grant.id)]).await?;
            }
            Some(_) => {}
            None => transaction.execute_all(&statements::queue_approval(&request)).await?,
        }
        transaction.commit().await?;
        Ok(stored.unwrap_or(request))
    }

    async fn restore_approval(&self, approval: Approval) -> Result<(), StoreError> {
        let transaction = self.pool.begin(TransactionMode::Write).await?;
        transaction.execute_all(&statements::restore_approval(&approval)).await?;
        transaction.commit().await
    }

    async fn grant_approval(&self, id: &str) -> Result<Option<Approval>, StoreError> {
        let transaction = self.pool.begin(TransactionMode::Write).await?;
        let granted = transaction.query(&statements::grant_approval(id)).await?.pop();
        transaction.commit().await?;
        Ok(granted)
    }

    async fn grant_scope(
        &self,
        id: &str,
        lifetime: Duration,
    ) -> Result<Option<Approval>, StoreError> {
        let transaction = self.pool.begin(TransactionMode::Write).await?;
        let granted = transaction.query(&statements::grant_scope(id, lifetime)).await?.pop();
        transaction.commit().await?;
        Ok(granted)
    }

    async fn remove_approvals(&self, ids: Vec<String>) -> Result<Vec<Approval>, StoreError> {
        let transaction = self.pool.begin(TransactionMode::Write).await?;
        let mut removed = Vec::new();
        for id in &ids {
            removed.extend(transaction.query::<Approval>(&statements::delete_approval(id)).await?);
        }
        transaction.commit().await?;
        Ok(removed)
    }

    async fn export_contents(&self) -> Result<StoreContents, StoreError> {
        let transaction = self.pool.begin(TransactionMode::Read).await?;
        let mut servers = BTreeMap::new();
        for server in read_revisions(&transaction).await?.into_keys() {
            let stored = self.read_pins(&transaction, &server).await?;
            servers.insert(server, stored);
        }
        let approvals = transaction.query(&statements::select_approvals()).await?;
        transaction.commit().await?;
        Ok(StoreContents { servers, approvals })
    }

    async fn import_contents(&self, contents: StoreContents) -> Result<(), StoreError> {
        let writes = statements::insert_contents(&contents)
            .map_err(|error| error.with_location(self.location()))?;
        let transaction = self.pool.begin(TransactionMode::Write).await?;
        contents.check_disjoint(&read_revisions(&transaction).await?)?;
        transaction.execute_all(&writes).await?;
        transaction.commit().await
    }
}

async fn read_revisions(
    transaction: &Transaction<'_>,
) -> Result<BTreeMap<String, i64>, StoreError> {
    transaction.query(&statements::select_revisions()).await.map(statements::collect_revisions)
}

async fn read_revision(transaction: &Transaction<'_>, server: &str) -> Result<i64, StoreError> {
    Ok(transaction.query(&statements::select_revision(server)).await?.pop().unwrap_or(0))
}
