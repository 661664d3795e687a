//! `[approvals]`: calls that require approval.

use std::time::Duration;

use serde::Deserialize;

/// Settings for calls that require approval.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(rename = "Approvals"))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ApprovalsConfig {
    /// Requests approval through elicitation, if the client supports it. The default is true; if
    /// false, only `toolgate approvals grant` approves a call.
    pub elicit: bool,
    /// The lifetime of a pending approval, and of an unused grant. The default is 10 minutes.
    #[serde(with = "humantime_serde")]
    #[cfg_attr(feature = "schema", schemars(with = "toolgate_core::schema::Duration"))]
    pub expires: Duration,
    /// Lets a person allow all of a caller's calls to one definition. The default is true; if false,
    /// each call needs its own approval, and stored scope grants do not apply.
    pub allow_for_scope: bool,
    /// The lifetime of a scope grant. The default is 1 hour.
    #[serde(with = "humantime_serde")]
    #[cfg_attr(feature = "schema", schemars(with = "toolgate_core::schema::Duration"))]
    pub scope_expires: Duration,
}

impl Default for ApprovalsConfig {
    fn default() -> Self {
        Self {
            elicit: true,
            expires: Duration::from_mins(10),
            allow_for_scope: true,
            scope_expires: Duration::from_hours(1),
        }
    }
}
