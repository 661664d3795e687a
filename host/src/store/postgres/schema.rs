//! Creation and migration of the schema `toolgate`.

use super::connection::{Connection, decode_rows};
use crate::store::error::{DatabaseError, check_format_version};
use crate::store::sql::{Statement, Value};

/// The format version is the number of migrations applied. A released migration never changes.
const MIGRATIONS: &[&str] = &[include_str!("migrations/1-pins-and-approvals.sql")];

/// Reads the format version, and fails if this release does not support it.
pub(super) async fn read_format_version(connection: &Connection) -> Result<usize, DatabaseError> {
    let rows =
        connection.fetch_rows(&Statement::new("SELECT max(version) FROM format", [])).await?;
    match decode_rows::<i64>(&rows)?.pop().map(usize::try_from) {
        Some(Ok(version)) => check_format_version(version, MIGRATIONS),
        _ => Err(DatabaseError::Corrupt("the table `format` has no valid version".into())),
    }
}

/// Migrates the schema to the latest version. `connection` must be in a write transaction.
pub(super) async fn apply_migrations(connection: &Connection) -> Result<(), DatabaseError> {
    // `CREATE SCHEMA IF NOT EXISTS` needs the `CREATE` privilege even if the schema exists.
    if !has_rows(connection, "SELECT 1 FROM pg_namespace WHERE nspname = 'toolgate'").await? {
        connection.execute_script("CREATE SCHEMA toolgate").await?;
    }
    let has_tables =
        has_rows(connection, "SELECT 1 FROM pg_tables WHERE schemaname = 'toolgate'").await?;
    let applied_count = if has_tables { read_format_version(connection).await? } else { 0 };
    for (version, migration) in (1..).zip(MIGRATIONS).skip(applied_count) {
        connection.execute_script(migration).await?;
        let insert = Statement::new("INSERT INTO format VALUES ($1)", [Value::Integer(version)]);
        connection.execute_all(&[insert]).await?;
    }
    Ok(())
}

async fn has_rows(connection: &Connection, sql: &'static str) -> Result<bool, DatabaseError> {
    Ok(!connection.fetch_rows(&Statement::new(sql, [])).await?.is_empty())
}
