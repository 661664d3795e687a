//! The WebAssembly sandbox that runs Toolgate's plugins. Embedders use the `toolgate` crate instead.
//!
//! [`ConfiguredComponent::load`] compiles a plugin, calls its `configure` export and snapshots the
//! result. Each [`Instance`] starts from that snapshot, runs under [`ResourceLimits`], and has no
//! access to files, the network or the environment.

mod compile_cache;
mod component;
mod configured_component;
mod engine;
mod error;
mod hook;
mod imports;
mod instance;
mod limits;
mod metadata;
mod quota;
mod snapshot;
mod store_data;
mod timeout;
pub mod wit;

pub use compile_cache::CompileCache;
pub use configured_component::ConfiguredComponent;
pub use engine::Sandbox;
pub use error::{EngineError, PluginError};
pub use hook::Hook;
pub use instance::Instance;
pub use limits::ResourceLimits;
pub use metadata::{PluginMetadata, inspect_component};
pub use quota::CallerQuota;
