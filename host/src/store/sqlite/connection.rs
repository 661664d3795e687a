//! The blocking SQLite connection, which is opened on first use.
//!
//! Transactions queue for one connection, and one request can require several transactions. After a
//! transaction has timed out on another process's lock, subsequent transactions do not wait, so
//! that their timeouts do not accumulate.

use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rusqlite::types::ValueRef;
use rusqlite::{ErrorCode, TransactionBehavior, params_from_iter};

use super::schema;
use crate::store::backend::TransactionMode;
use crate::store::error::DatabaseError;
use crate::store::sql::{FromRow, Row, Statement, Value, build_column_error};

/// The maximum wait for another process's lock.
const BUSY_TIMEOUT: Duration = Duration::from_secs(20);
/// The period after a [`LockFailure`] in which a transaction does not wait for a lock.
const FAIL_FAST_PERIOD: Duration = Duration::from_secs(5);

pub(super) struct Connection {
    /// `None` for an in-memory database.
    path: Option<PathBuf>,
    /// `None` until the file exists. Only a write creates it.
    database: Option<rusqlite::Connection>,
    /// The inode of the open file. SQLite would not detect that another file has replaced it.
    inode: Option<u64>,
    lock_failure: Option<LockFailure>,
}

/// The last transaction that found the database locked.
#[derive(Clone, Copy)]
struct LockFailure {
    mode: TransactionMode,
    failed_at: Instant,
}

pub(super) enum Transaction<'a> {
    Open(&'a rusqlite::Transaction<'a>),
    /// A read before the file exists, in which every query returns no rows.
    MissingFile,
}

impl Connection {
    pub(super) fn new(path: Option<PathBuf>) -> Self {
        Self { path, database: None, inode: None, lock_failure: None }
    }

    /// Runs `operation` in a transaction, and commits if it succeeds.
    pub(super) fn transact<T>(
        &mut self,
        mode: TransactionMode,
        operation: impl FnOnce(&Transaction<'_>) -> Result<T, DatabaseError>,
    ) -> Result<T, DatabaseError> {
        let result = self.run_transaction(mode, operation);
        match result {
            Err(DatabaseError::Locked) => {
                self.lock_failure = Some(LockFailure { mode, failed_at: Instant::now() });
            }
            // A read succeeds while another process holds a lock that excludes only writers.
            Ok(_) => {
                self.lock_failure
                    .take_if(|failure| mode == TransactionMode::Write || mode == failure.mode);
            }
            Err(_) => {}
        }
        result
    }

    fn get_busy_timeout(&self) -> Duration {
        match self.lock_failure {
            Some(failure) if failure.failed_at.elapsed() < FAIL_FAST_PERIOD => Duration::ZERO,
            _ => BUSY_TIMEOUT,
        }
    }

    fn run_transaction<T>(
        &mut self,
        mode: TransactionMode,
        operation: impl FnOnce(&Transaction<'_>) -> Result<T, DatabaseError>,
    ) -> Result<T, DatabaseError> {
        let busy_timeout = self.get_busy_timeout();
        if self.database.is_none() {
            self.database = self.open_database(mode)?;
        }
        if self.database.is_some() {
            self.check_inode()?;
        }
        let Some(database) = &mut self.database else {
            return operation(&Transaction::MissingFile);
        };
        database.busy_timeout(busy_timeout)?;
        let transaction = database.transaction_with_behavior(match mode {
            TransactionMode::Read => TransactionBehavior::Deferred,
            TransactionMode::Write => TransactionBehavior::Immediate,
        })?;
        // A later release may have migrated the file since it was opened.
        schema::read_format_version(&transaction)?;
        let output = operation(&Transaction::Open(&transaction))?;
        transaction.commit()?;
        Ok(output)
    }

    fn open_database(
        &self,
        mode: TransactionMode,
    ) -> Result<Option<rusqlite::Connection>, DatabaseError> {
        let Some(path) = &self.path else { return schema::open_in_memory().map(Some) };
        // A dangling symbolic link is an error, and must not be replaced with an empty store.
        if path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            if mode == TransactionMode::Read {
                return Ok(None);
            }
            schema::create_file(path)?;
        }
        schema::open_file(path, self.get_busy_timeout()).map(Some)
    }

    fn check_inode(&mut self) -> io::Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        match path.metadata().map(|metadata| metadata.ino()) {
            Ok(inode) if inode == *self.inode.get_or_insert(inode) => Ok(()),
            _ => Err(io::Error::other(
                "the file was moved or replaced while in use; restart Toolgate",
            )),
        }
    }
}

impl Transaction<'_> {
    pub(super) fn query<T: FromRow>(
        &self,
        statement: &Statement<'_>,
    ) -> Result<Vec<T>, DatabaseError> {
        let Self::Open(transaction) = self else { return Ok(Vec::new()) };
        let parameters = statement.parameters.iter().map(|value| match value {
            Value::Integer(number) => ValueRef::Integer(*number),
            Value::Text(text) => ValueRef::Text(text.as_bytes()),
            Value::Bytes(text) => ValueRef::Text(text.as_bytes()),
        });
        transaction
            .prepare_cached(statement.sql)?
            .query_and_then(params_from_iter(parameters), |row| T::from_row(convert_row(row)?))?
            .collect()
    }

    /// Runs `statements` in order, and discards their rows.
    pub(super) fn execute_all(&self, statements: &[Statement<'_>]) -> Result<(), DatabaseError> {
        statements.iter().try_for_each(|statement| self.query::<()>(statement).map(drop))
    }
}

fn convert_row(row: &rusqlite::Row<'_>) -> Result<Row, DatabaseError> {
    let columns = (0..row.as_ref().column_count()).map(|index| match row.get_ref(index)? {
        ValueRef::Integer(number) => Ok(Value::Integer(number)),
        value => match value.as_str() {
            Ok(text) => Ok(Value::Text(text.to_owned().into())),
            Err(_) => Err(build_column_error(index, "an integer or UTF-8 text")),
        },
    });
    columns.collect::<Result<_, _>>().map(Row::new)
}

impl From<rusqlite::Error> for DatabaseError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => Self::Full,
            Some(ErrorCode::DatabaseBusy) => Self::Locked,
            // `Unknown` reports a missing table, and `None` a value of the wrong type.
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown)
            | None => Self::Corrupt(error.to_string()),
            Some(_) => Self::Unavailable(error.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn does_not_wait_after_lock_timeout_until_write_succeeds() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("toolgate.db");
        let mut connection = Connection::new(Some(path.clone()));
        assert!(connection.transact(TransactionMode::Write, |_| Ok(())).is_ok());
        let other_process = rusqlite::Connection::open(path).unwrap();
        other_process.execute_batch("BEGIN IMMEDIATE").unwrap();
        connection.lock_failure =
            Some(LockFailure { mode: TransactionMode::Write, failed_at: Instant::now() });

        let started_at = Instant::now();
        for _ in 0..2 {
            assert!(connection.transact(TransactionMode::Read, |_| Ok(())).is_ok());
            let result = connection.transact(TransactionMode::Write, |_| Ok(()));
            assert!(matches!(result, Err(DatabaseError::Locked)));
        }
        assert!(started_at.elapsed() < BUSY_TIMEOUT);

        drop(other_process);
        assert!(connection.transact(TransactionMode::Write, |_| Ok(())).is_ok());
        assert_eq!(connection.get_busy_timeout(), BUSY_TIMEOUT);
    }

    #[test]
    fn lock_timeout_disables_waiting() {
        let mut connection = Connection::new(None);
        let result =
            connection.transact::<()>(TransactionMode::Read, |_| Err(DatabaseError::Locked));
        assert!(result.is_err());
        assert_eq!(connection.get_busy_timeout(), Duration::ZERO);
    }
}
