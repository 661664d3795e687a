//! Backend errors, before the store's location is attached.

use crate::error::StoreError;

/// A [`StoreError`] without its `location`.
pub(super) enum DatabaseError {
    Corrupt(String),
    Full,
    /// Another process did not release its lock before the timeout.
    Locked,
    UnsupportedVersion {
        found: usize,
        supported: usize,
    },
    Unavailable(String),
    #[cfg(feature = "postgres")]
    Unreachable(String),
    /// An error that has no `location`.
    Other(StoreError),
}

impl DatabaseError {
    pub(super) fn with_location(self, location: &str) -> StoreError {
        let location = location.to_owned();
        match self {
            Self::Corrupt(detail) => StoreError::Corrupt { location, detail },
            Self::Full => StoreError::Full { location },
            Self::UnsupportedVersion { found, supported } => {
                StoreError::UnsupportedVersion { location, found, supported }
            }
            Self::Locked => {
                StoreError::Unavailable { location, detail: "database is locked".into() }
            }
            Self::Unavailable(detail) => StoreError::Unavailable { location, detail },
            #[cfg(feature = "postgres")]
            Self::Unreachable(detail) => StoreError::Unreachable { location, detail },
            Self::Other(error) => error,
        }
    }
}

impl From<serde_json::Error> for DatabaseError {
    fn from(error: serde_json::Error) -> Self {
        Self::Corrupt(error.to_string())
    }
}

impl From<std::io::Error> for DatabaseError {
    fn from(error: std::io::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

/// Returns the format version `found`, or fails if it is greater than the number of `migrations`.
pub(super) fn check_format_version(
    found: usize,
    migrations: &[&str],
) -> Result<usize, DatabaseError> {
    let supported = migrations.len();
    if found > supported {
        return Err(DatabaseError::UnsupportedVersion { found, supported });
    }
    Ok(found)
}
