//! `[register]`: catalog registration.

use std::time::Duration;

use serde::Deserialize;

/// Settings for scanning and refreshing catalogs.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(rename = "Register"))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RegisterConfig {
    /// The effect of a denied definition on its list.
    pub on_deny: OnDeny,
    /// The age after which a catalog is fetched again before a call. The default is 30 seconds.
    #[serde(with = "humantime_serde")]
    #[cfg_attr(feature = "schema", schemars(with = "toolgate_core::schema::Duration"))]
    pub max_age: Duration,
}

impl Default for RegisterConfig {
    fn default() -> Self {
        Self { on_deny: OnDeny::Drop, max_age: Duration::from_secs(30) }
    }
}

/// The effect of a denied definition on its list.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum OnDeny {
    /// Omits the definition from the list. This is the default.
    Drop,
    /// Fails the entire list, so that none of its entries can be called.
    Reject,
}
