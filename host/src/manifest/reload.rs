//! `[reload]`: configuration reloading.

use serde::Deserialize;

/// The triggers that make a running proxy reload its configuration.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(rename = "Reload"))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ReloadConfig {
    /// Reloads when a configuration file changes. The default is true; if false, only SIGHUP
    /// triggers a reload.
    pub watch: bool,
}

impl Default for ReloadConfig {
    fn default() -> Self {
        Self { watch: true }
    }
}
