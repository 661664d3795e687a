//! Creation, integrity checking and migration of the SQLite file.

use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, TransactionBehavior};
use toolgate_core::create_private_directory;

use crate::store::error::{DatabaseError, check_format_version};

/// The format version is the number of migrations applied. A released migration never changes.
const MIGRATIONS: &[&str] =
    &[include_str!("migrations/1-pins.sql"), include_str!("migrations/2-approvals.sql")];

pub(super) fn open_in_memory() -> Result<Connection, DatabaseError> {
    let mut connection = Connection::open_in_memory()?;
    apply_migrations(&mut connection)?;
    Ok(connection)
}

/// Creates the file atomically with its schema, so that an empty file always means corruption.
pub(super) fn create_file(path: &Path) -> Result<(), DatabaseError> {
    let directory = path.parent().unwrap_or(path);
    create_private_directory(directory)?;
    let temp_path = tempfile::NamedTempFile::new_in(directory)?.into_temp_path();
    let mut connection = Connection::open(&temp_path)?;
    apply_migrations(&mut connection)?;
    connection.close().map_err(|(_, error)| error)?;
    match temp_path.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => {
            Err(failure.error.into())
        }
        _ => Ok(std::fs::File::open(directory)?.sync_all()?),
    }
}

pub(super) fn open_file(path: &Path, busy_timeout: Duration) -> Result<Connection, DatabaseError> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(busy_timeout)?;
    // The journal mode stays at its default. A write-ahead log that is corrupt or missing from a
    // backup loses commits without an error, and a server would then be trusted on first use again.
    connection.pragma_update(None, "synchronous", "extra")?;
    // Overwrites the arguments of deleted approvals.
    connection.pragma_update(None, "secure_delete", true)?;
    let version = read_format_version(&connection)?;
    if version == 0 {
        return Err(DatabaseError::Corrupt("the file is empty, or not a Toolgate store".into()));
    }
    // A corrupt index could hide a stored server.
    let report: String = connection.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
    if report != "ok" {
        return Err(DatabaseError::Corrupt("the file fails SQLite's integrity check".into()));
    }
    if version < MIGRATIONS.len() {
        apply_migrations(&mut connection)?;
    }
    Ok(connection)
}

/// Reads the format version, and fails if this release does not support it.
pub(super) fn read_format_version(connection: &Connection) -> Result<usize, DatabaseError> {
    let mut pragma = connection.prepare_cached("PRAGMA user_version")?;
    let version: u32 = pragma.query_row([], |row| row.get(0))?;
    check_format_version(version as usize, MIGRATIONS)
}

fn apply_migrations(connection: &mut Connection) -> Result<(), DatabaseError> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let applied_count = read_format_version(&transaction)?;
    for (version, migration) in (1_u32..).zip(MIGRATIONS).skip(applied_count) {
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "user_version", version)?;
    }
    Ok(transaction.commit()?)
}
