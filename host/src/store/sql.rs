//! Parameters and rows, in the column types that both databases share.

use std::borrow::Cow;
use std::str::FromStr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use toolgate_core::Digest;

use super::error::DatabaseError;

/// The last second of the year 9999, which is the latest time that RFC 3339 can represent.
const MAX_MILLIS: i64 = 253_402_300_799_000;
const DIGEST_HEX_DIGITS: usize = 64;

/// A statement that is valid in both databases.
pub(super) struct Statement<'a> {
    /// SQLite numbers parameters by first use, so `$1`, `$2` and so on must first appear in order.
    pub sql: &'static str,
    pub parameters: Vec<Value<'a>>,
}

impl<'a> Statement<'a> {
    pub(super) fn new(sql: &'static str, parameters: impl Into<Vec<Value<'a>>>) -> Self {
        Self { sql, parameters: parameters.into() }
    }
}

pub(super) enum Value<'a> {
    Integer(i64),
    Text(Cow<'a, str>),
    /// Text that may contain NUL. PostgreSQL's `text` cannot, so its column is a `bytea`.
    Bytes(&'a str),
}

impl<'a> Value<'a> {
    pub(super) fn from_text(text: &'a str) -> Self {
        Self::Text(text.into())
    }

    pub(super) fn from_digest(digest: Digest) -> Self {
        Self::Text(digest.to_hex_prefix(DIGEST_HEX_DIGITS).into())
    }

    pub(super) fn from_json(value: &impl serde::Serialize) -> Result<Self, DatabaseError> {
        Ok(Self::Text(serde_json::to_string(value)?.into()))
    }

    pub(super) fn from_duration(duration: Duration) -> Self {
        Self::Integer(duration.as_millis().try_into().unwrap_or(MAX_MILLIS).min(MAX_MILLIS))
    }

    pub(super) fn from_time(time: SystemTime) -> Self {
        Self::from_duration(time.duration_since(UNIX_EPOCH).unwrap_or_default())
    }
}

/// A type that is decoded from one row.
pub(super) trait FromRow: Sized {
    fn from_row(row: Row) -> Result<Self, DatabaseError>;
}

/// Discards the row.
impl FromRow for () {
    fn from_row(_: Row) -> Result<Self, DatabaseError> {
        Ok(())
    }
}

impl FromRow for i64 {
    fn from_row(mut row: Row) -> Result<Self, DatabaseError> {
        row.take_integer()
    }
}

/// The columns of one row, which are taken in order.
pub(super) struct Row {
    columns: std::vec::IntoIter<Value<'static>>,
    taken_count: usize,
}

impl Row {
    pub(super) fn new(columns: Vec<Value<'static>>) -> Self {
        Self { columns: columns.into_iter(), taken_count: 0 }
    }

    pub(super) fn take_integer(&mut self) -> Result<i64, DatabaseError> {
        match self.take_column() {
            Some(Value::Integer(number)) => Ok(number),
            _ => Err(self.build_error("an integer")),
        }
    }

    pub(super) fn take_text(&mut self) -> Result<String, DatabaseError> {
        match self.take_column() {
            Some(Value::Text(text)) => Ok(text.into_owned()),
            _ => Err(self.build_error("text")),
        }
    }

    pub(super) fn take_parsed<T: FromStr>(&mut self) -> Result<T, DatabaseError> {
        self.take_text()?.parse().map_err(|_| self.build_error("in its expected format"))
    }

    pub(super) fn take_json<T: serde::de::DeserializeOwned>(&mut self) -> Result<T, DatabaseError> {
        Ok(serde_json::from_str(&self.take_text()?)?)
    }

    pub(super) fn take_duration(&mut self) -> Result<Duration, DatabaseError> {
        match self.take_integer()? {
            millis @ 0..=MAX_MILLIS => Ok(Duration::from_millis(millis.cast_unsigned())),
            _ => Err(self.build_error(&format!("0 to {MAX_MILLIS} milliseconds"))),
        }
    }

    pub(super) fn take_time(&mut self) -> Result<SystemTime, DatabaseError> {
        Ok(UNIX_EPOCH + self.take_duration()?)
    }

    fn take_column(&mut self) -> Option<Value<'static>> {
        self.taken_count += 1;
        self.columns.next()
    }

    fn build_error(&self, expected: &str) -> DatabaseError {
        build_column_error(self.taken_count - 1, expected)
    }
}

/// Builds the error for a column with an invalid value. The value is omitted, because it can be a
/// call's arguments.
pub(super) fn build_column_error(index: usize, expected: &str) -> DatabaseError {
    DatabaseError::Corrupt(format!("the column at index {index} of a row is not {expected}"))
}
