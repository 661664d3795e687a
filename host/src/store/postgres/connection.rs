//! A checked-out connection, on which every round trip has a timeout.

use std::error::Error as _;
use std::time::Duration;

use deadpool_postgres::{Object, PoolError};
use futures_util::future::try_join_all;
use tokio_postgres::Error;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};

use crate::store::error::DatabaseError;
use crate::store::sql::{FromRow, Row, Statement, Value, build_column_error};

/// The timeout for connecting, and for each statement or pipelined batch.
pub(super) const QUERY_TIMEOUT: Duration = Duration::from_secs(5);
/// The number of statements that are sent before their responses are awaited.
const PIPELINE_DEPTH: usize = 256;

/// A connection that returns to its pool only through [`commit`](Self::commit). Dropping it after
/// an error or a cancellation closes it, which rolls its transaction back.
pub(super) struct Connection {
    /// `None` only after a commit or during the drop.
    client: Option<Object>,
}

impl Connection {
    pub(super) fn new(client: Object) -> Self {
        Self { client: Some(client) }
    }

    /// Whether the connection was idle in the pool, where it may have been disconnected without
    /// notification.
    pub(super) fn is_reused(&self) -> bool {
        self.client.as_ref().is_some_and(|client| Object::metrics(client).recycle_count > 0)
    }

    /// Runs `sql`, which has no parameters and can contain several statements.
    pub(super) async fn execute_script(&self, sql: &str) -> Result<(), DatabaseError> {
        await_with_timeout(self.client()?.batch_execute(sql)).await
    }

    pub(super) async fn fetch_rows(
        &self,
        statement: &Statement<'_>,
    ) -> Result<Vec<tokio_postgres::Row>, DatabaseError> {
        await_with_timeout(send_statement(self.client()?, statement)).await
    }

    /// Runs `statements`, and discards their rows. Consecutive statements with the same SQL are
    /// pipelined, so they must not depend on each other's order.
    pub(super) async fn execute_all(
        &self,
        statements: &[Statement<'_>],
    ) -> Result<(), DatabaseError> {
        let client = self.client()?;
        let groups = statements.chunk_by(|left, right| left.sql == right.sql);
        let batches: Vec<_> = groups.flat_map(|group| group.chunks(PIPELINE_DEPTH)).collect();
        for batch in batches {
            let requests =
                try_join_all(batch.iter().map(|statement| send_statement(client, statement)));
            await_with_timeout(requests).await?;
        }
        Ok(())
    }

    pub(super) async fn commit(mut self) -> Result<(), DatabaseError> {
        self.execute_script("COMMIT").await?;
        drop(self.client.take());
        Ok(())
    }

    fn client(&self) -> Result<&Object, DatabaseError> {
        let client = self.client.as_ref();
        client.ok_or_else(|| DatabaseError::Unreachable("the connection is closed".into()))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if let Some(client) = self.client.take() {
            drop(Object::take(client));
        }
    }
}

async fn await_with_timeout<T>(
    request: impl Future<Output = Result<T, Error>>,
) -> Result<T, DatabaseError> {
    match tokio::time::timeout(QUERY_TIMEOUT, request).await {
        Ok(result) => Ok(result?),
        Err(_) => Err(build_timeout_error()),
    }
}

fn build_timeout_error() -> DatabaseError {
    DatabaseError::Unreachable(format!("PostgreSQL operation timed out after {QUERY_TIMEOUT:?}"))
}

/// Sends `statement` unnamed, because a transaction pooler does not keep prepared statements.
async fn send_statement(
    client: &Object,
    statement: &Statement<'_>,
) -> Result<Vec<tokio_postgres::Row>, Error> {
    let encoded: Vec<_> = statement.parameters.iter().map(encode_parameter).collect();
    let parameters: Vec<_> = encoded
        .iter()
        .map(|(value, sql_type)| (&**value as &(dyn ToSql + Sync), sql_type.clone()))
        .collect();
    client.query_typed(statement.sql, &parameters).await
}

fn encode_parameter<'a>(value: &'a Value<'_>) -> (Box<dyn ToSql + Send + Sync + 'a>, Type) {
    match value {
        Value::Integer(number) => (Box::new(number), Type::INT8),
        Value::Text(text) => (Box::new(&**text), Type::TEXT),
        Value::Bytes(text) => (Box::new(text.as_bytes()), Type::BYTEA),
    }
}

pub(super) fn decode_rows<T: FromRow>(
    rows: &[tokio_postgres::Row],
) -> Result<Vec<T>, DatabaseError> {
    rows.iter().map(|row| T::from_row(convert_row(row)?)).collect()
}

fn convert_row(row: &tokio_postgres::Row) -> Result<Row, DatabaseError> {
    let convert_column = |index: usize, sql_type: &Type| match *sql_type {
        Type::INT8 => Some(Value::Integer(row.try_get(index).ok()?)),
        Type::BYTEA => Some(Value::Text(String::from_utf8(row.try_get(index).ok()?).ok()?.into())),
        _ => Some(Value::Text(row.try_get::<_, String>(index).ok()?.into())),
    };
    let columns = row.columns().iter().enumerate().map(|(index, column)| {
        convert_column(index, column.type_())
            .ok_or_else(|| build_column_error(index, "an integer or UTF-8 text"))
    });
    columns.collect::<Result<_, _>>().map(Row::new)
}

impl From<Error> for DatabaseError {
    fn from(error: Error) -> Self {
        let Some(server_error) = error.as_db_error() else {
            let cause = error.source().map_or_default(|cause| format!(": {cause}"));
            return Self::Unreachable(format!("{error}{cause}"));
        };
        // The error's other fields can contain a row, and therefore a call's arguments.
        let message = server_error.message().into();
        match *server_error.code() {
            SqlState::DISK_FULL => Self::Full,
            SqlState::UNDEFINED_TABLE | SqlState::UNDEFINED_COLUMN | SqlState::DATA_CORRUPTED => {
                Self::Corrupt(message)
            }
            _ => Self::Unreachable(message),
        }
    }
}

impl From<PoolError> for DatabaseError {
    fn from(error: PoolError) -> Self {
        match error {
            PoolError::Backend(error) => error.into(),
            PoolError::Timeout(_) => build_timeout_error(),
            error => Self::Unreachable(error.to_string()),
        }
    }
}
