#![doc = include_str!("../README.md")]
#![warn(clippy::missing_errors_doc)]

mod admission;
mod approvals;
pub mod audit;
mod chain;
mod denial;
mod directories;
mod error;
mod host;
mod listing;
pub mod manifest;
#[cfg(feature = "oci")]
pub mod oci;
pub mod pins;
#[doc(hidden)]
pub mod skill;
pub mod store;
mod targets;

#[doc(hidden)]
pub use toolgate_core::server_name;
pub use toolgate_core::{
    Admission, Call, Caller, Capability, Decision, Diagnostic, Digest, Effect, Escaped, Finding,
    Hints, Json, JsonError, JsonObject, Kind, ParseDigestError, Reply, Severity, SourceFile,
    Verdict,
};
pub use toolgate_sandbox::{Hook, PluginMetadata};

pub use self::approvals::Approvals;
pub use self::chain::{Plugin, STATUS_TOOL, inspect_plugin};
pub use self::denial::{DenialReason, Refusal};
pub use self::directories::State;
pub use self::error::{LoadError, StoreError};
pub use self::host::{
    Catalog, Explanation, FilteredList, Host, HostBuilder, Permit, RegisterError,
};
pub use self::listing::Listing;
pub use self::manifest::Manifest;
pub use self::pins::Pins;
pub use self::store::Approval;
