//! `[audit]`: the audit log.

use std::path::PathBuf;

use serde::Deserialize;
use toolgate_core::Secret;

/// Settings of the audit log, which records decisions.
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(rename = "Audit"))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct AuditConfig {
    /// Writes the audit log. The default is true.
    pub enabled: bool,
    /// The path of the log. The default is `audit.jsonl`, in the state directory.
    pub file: Option<PathBuf>,
    /// The size at which the file is rotated. The default is 64 MiB.
    #[serde(deserialize_with = "toolgate_core::deserialize_size")]
    #[cfg_attr(feature = "schema", schemars(with = "toolgate_core::schema::Size"))]
    pub max_size: usize,
    /// The number of rotated files to retain. The default is 4.
    pub keep: u8,
    /// The HMAC key for callers' pseudonyms. The default is a random key in the state directory.
    pub key: Option<Secret>,
    /// Records each caller's `sub` claim in addition to the pseudonym. The default is false.
    pub subject: bool,
    /// Forwards a call only after its record is written, and denies it if that fails. The default
    /// is false.
    pub required: bool,
}

impl Default for AuditConfig {
    fn default() -> Self {
        Self {
            enabled: true,
            file: None,
            max_size: 64 << 20,
            keep: 4,
            key: None,
            subject: false,
            required: false,
        }
    }
}
