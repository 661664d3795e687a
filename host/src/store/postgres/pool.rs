//! Transactions over a connection pool, with a circuit breaker for outages.
//!
//! # Invariants
//!
//! - A pooled connection has no open transaction: see [`Connection`].
//! - All runtimes share one pool, so the connection count does not grow with the worker count. A
//!   connection is driven by the runtime that opened it. If that runtime has stopped, the pool
//!   discards the connection. If it is stalled, `BEGIN` times out and is retried on a new one.
//! - During an outage, one transaction at a time probes the database, at least [`RETRY_DELAY`]
//!   after the last failure. All others fail immediately, including those already queued.
//! - The schema is created only by [`TransactionPool::open`]. A database that is empty later has
//!   lost its pins, and is reported as corrupt.
//!
//! # Lock order
//!
//! `probe_lock` (never awaited), `write_lock`, a pool slot, then PostgreSQL's advisory lock.

use std::time::{Duration, Instant};

use deadpool_postgres::{Manager, Pool, Runtime};
use tokio::sync::{Mutex, MutexGuard, watch};
use tokio_postgres::NoTls;

use super::config::ConnectionConfig;
use super::connection::{Connection, QUERY_TIMEOUT, decode_rows};
use super::schema;
use crate::error::StoreError;
use crate::store::backend::{TransactionMode, run_blocking};
use crate::store::error::DatabaseError;
use crate::store::sql::{FromRow, Statement};

const MAX_CONNECTIONS: usize = 4;
const RETRY_DELAY: Duration = Duration::from_millis(250);

// Settings are local to a transaction, so that they work through a transaction pooler. The idle
// timeout releases the advisory lock of an unresponsive replica.
const BEGIN_READ: &str =
    "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL search_path = toolgate";
const BEGIN_WRITE: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL search_path = toolgate;
    SET LOCAL idle_in_transaction_session_timeout = '3s';
    SELECT pg_advisory_xact_lock(x'746f6f6c67617465'::bigint)";

pub(super) struct TransactionPool {
    pub location: String,
    connections: Pool,
    /// Queues this process's writers, which would otherwise fill the pool while they wait for the
    /// advisory lock, and starve readers.
    write_lock: Mutex<()>,
    /// Held by the one transaction that probes the database during an outage.
    probe_lock: Mutex<()>,
    outage: watch::Sender<Option<Outage>>,
}

struct Outage {
    error: StoreError,
    last_failed_at: Instant,
}

/// An open transaction. Dropping it without a [`commit`](Self::commit) rolls it back.
pub(super) struct Transaction<'a> {
    pool: &'a TransactionPool,
    connection: Connection,
    _write_guard: Option<MutexGuard<'a, ()>>,
    _probe_guard: Option<MutexGuard<'a, ()>>,
}

impl TransactionPool {
    /// Connects to `url`, and creates or migrates the schema.
    pub(super) async fn open(url: &str) -> Result<Self, StoreError> {
        let url = url.to_owned();
        // Parsing reads the system's root certificates from disk.
        let config = run_blocking(move || ConnectionConfig::parse(&url)).await?;
        let location = config.to_string();
        let manager = match config.tls {
            Some(tls) => Manager::new(config.config, tls),
            None => Manager::new(config.config, NoTls),
        };
        let connections = Pool::builder(manager)
            .max_size(MAX_CONNECTIONS)
            .create_timeout(Some(QUERY_TIMEOUT))
            .runtime(Runtime::Tokio1)
            .build()
            .map_err(|error| StoreError::InvalidUrl(error.to_string()))?;
        let pool = Self {
            location,
            connections,
            write_lock: Mutex::new(()),
            probe_lock: Mutex::new(()),
            outage: watch::Sender::new(None),
        };
        pool.migrate_schema().await.map_err(|error| error.with_location(&pool.location))?;
        Ok(pool)
    }

    async fn migrate_schema(&self) -> Result<(), DatabaseError> {
        let connection = self.begin_pooled_transaction(BEGIN_WRITE).await?;
        schema::apply_migrations(&connection).await?;
        connection.commit().await
    }

    /// Begins a transaction, and checks the format version.
    pub(super) async fn begin(&self, mode: TransactionMode) -> Result<Transaction<'_>, StoreError> {
        let mut outages = self.outage.subscribe();
        let probe_guard = self.check_circuit()?;
        let begin = async {
            let (write_guard, sql) = match mode {
                TransactionMode::Read => (None, BEGIN_READ),
                TransactionMode::Write => (Some(self.write_lock.lock().await), BEGIN_WRITE),
            };
            let connection = self.track_result(self.begin_pooled_transaction(sql).await)?;
            // A later release may have migrated the schema since it was opened.
            self.track_result(schema::read_format_version(&connection).await)?;
            Ok(Transaction {
                pool: self,
                connection,
                _write_guard: write_guard,
                _probe_guard: probe_guard,
            })
        };
        tokio::select! {
            biased;
            Some(error) = wait_for_failure(&mut outages) => Err(error),
            result = begin => result,
        }
    }

    /// Fails during an outage, unless the caller may probe the database with the returned guard.
    fn check_circuit(&self) -> Result<Option<MutexGuard<'_, ()>>, StoreError> {
        let outage = self.outage.borrow();
        let Some(outage) = &*outage else { return Ok(None) };
        match self.probe_lock.try_lock() {
            Ok(guard) if outage.last_failed_at.elapsed() >= RETRY_DELAY => Ok(Some(guard)),
            _ => Err(outage.error.clone()),
        }
    }

    async fn begin_pooled_transaction(&self, begin_sql: &str) -> Result<Connection, DatabaseError> {
        let connection = Connection::new(self.connections.get().await?);
        match connection.execute_script(begin_sql).await {
            Ok(()) => return Ok(connection),
            Err(error) if !connection.is_reused() => return Err(error),
            Err(_) => drop(connection),
        }
        // No statement has run yet, so a retry is safe. The other idle connections are probably
        // also disconnected.
        self.connections.retain(|_, _| false);
        let connection = Connection::new(self.connections.get().await?);
        connection.execute_script(begin_sql).await?;
        Ok(connection)
    }

    /// Attaches the location to an error, and updates the outage state from it.
    fn track_result<T>(&self, result: Result<T, DatabaseError>) -> Result<T, StoreError> {
        let result = result.map_err(|error| error.with_location(&self.location));
        match &result {
            Ok(_) => {}
            Err(error @ StoreError::Unreachable { .. }) => self.record_outage(error),
            Err(_) => self.clear_outage(),
        }
        result
    }

    fn record_outage(&self, error: &StoreError) {
        let outage = Outage { error: error.clone(), last_failed_at: Instant::now() };
        if self.outage.send_replace(Some(outage)).is_none() {
            tracing::error!(
                "{error}. Cached pins stay in force; new definitions and approvals are denied"
            );
        }
    }

    fn clear_outage(&self) {
        if self.outage.send_if_modified(|outage| outage.take().is_some()) {
            tracing::info!("the store `{}` is reachable again", self.location);
        }
    }
}

/// Returns the error of the next transaction that finds the database unreachable.
async fn wait_for_failure(outages: &mut watch::Receiver<Option<Outage>>) -> Option<StoreError> {
    loop {
        outages.changed().await.ok()?;
        if let Some(outage) = &*outages.borrow_and_update() {
            return Some(outage.error.clone());
        }
    }
}

impl Transaction<'_> {
    pub(super) async fn query<T: FromRow>(
        &self,
        statement: &Statement<'_>,
    ) -> Result<Vec<T>, StoreError> {
        self.pool.track_result(decode_rows(&self.fetch_rows(statement).await?))
    }

    pub(super) async fn fetch_rows(
        &self,
        statement: &Statement<'_>,
    ) -> Result<Vec<tokio_postgres::Row>, StoreError> {
        self.pool.track_result(self.connection.fetch_rows(statement).await)
    }

    pub(super) async fn execute_all(&self, statements: &[Statement<'_>]) -> Result<(), StoreError> {
        self.pool.track_result(self.connection.execute_all(statements).await)
    }

    pub(super) async fn commit(self) -> Result<(), StoreError> {
        self.pool.track_result(self.connection.commit().await)?;
        self.pool.clear_outage();
        Ok(())
    }
}
