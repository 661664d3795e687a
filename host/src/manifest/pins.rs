//! `[pins]`: trust on first use, and the lockfile.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

/// Settings for pinning definitions without review. A changed definition always needs review.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(rename = "Pins"))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct PinsConfig {
    /// The policy for a definition whose name has no pin.
    pub new: NewDefinitionPolicy,
    /// The trust-on-first-use window, during which additions count as part of a server's initial
    /// catalog. A call closes the window early. The default is 2 seconds.
    #[serde(with = "humantime_serde")]
    #[cfg_attr(feature = "schema", schemars(with = "toolgate_core::schema::Duration"))]
    pub settle: Duration,
    /// The path of a lockfile. If set, exactly the definitions in that file are approved.
    pub lock: Option<PathBuf>,
}

impl Default for PinsConfig {
    fn default() -> Self {
        Self { new: NewDefinitionPolicy::First, settle: Duration::from_secs(2), lock: None }
    }
}

/// The policy for a definition whose name has no pin.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq)]
#[cfg_attr(
    feature = "schema",
    derive(schemars::JsonSchema),
    schemars(rename = "NewDefinitionPolicy")
)]
#[serde(rename_all = "snake_case")]
pub enum NewDefinitionPolicy {
    /// Pins definitions in the server's initial catalog, and holds later ones. This is the default.
    First,
    /// Pins every new definition, so a server can replace a tool by renaming it.
    Trust,
    /// Holds every new definition, even in the initial catalog.
    Hold,
}
