//! The directories of a host's persistent state.

use std::path::PathBuf;

use crate::error::LoadError;

/// The directories that store pins, approvals, the audit log and compiled plugins.
#[derive(Clone, Debug)]
pub struct State {
    /// The directory of the SQLite store and the audit log. `None` keeps state in memory.
    pub(crate) data: Option<PathBuf>,
    /// The directory of compiled and downloaded plugins. `None` disables the cache.
    pub(crate) cache: Option<PathBuf>,
}

impl State {
    /// Uses the platform's per-user state and cache directories, as a host does by default.
    ///
    /// # Errors
    ///
    /// Returns [`LoadError::NoHome`] if the current user has no home directory.
    pub fn per_user() -> Result<Self, LoadError> {
        let project_dirs =
            directories::ProjectDirs::from("", "", "toolgate").ok_or(LoadError::NoHome)?;
        let data = project_dirs.state_dir().unwrap_or_else(|| project_dirs.data_local_dir());
        Ok(Self { data: Some(data.into()), cache: Some(project_dirs.cache_dir().join("plugins")) })
    }

    /// Stores all state in `directory`, with the plugin cache in its subdirectory `cache`.
    pub fn at(directory: impl Into<PathBuf>) -> Self {
        let directory = directory.into();
        Self { cache: Some(directory.join("cache")), data: Some(directory) }
    }

    /// Stores nothing on disk. Pins are dropped with the host, so a definition that changes across
    /// a restart is not detected. There is no audit file, and every start compiles the plugins.
    pub fn in_memory() -> Self {
        Self { data: None, cache: None }
    }

    /// Stores compiled plugins in `directory`, which must be writable only by the current user.
    #[must_use]
    pub fn with_cache(self, directory: impl Into<PathBuf>) -> Self {
        Self { cache: Some(directory.into()), ..self }
    }
}
