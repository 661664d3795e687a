//! Fixtures and clients shared by the end-to-end tests and the benchmarks.

pub mod agentgateway;
pub mod extmcp;
mod reference_authorizer;
pub mod tokens;

use std::path::{Path, PathBuf};

pub use reference_authorizer::{AuthorizationRequest, ReferenceAuthorizer};
use serde_json::{Value, json};
use toolgate::{Host, HostBuilder, Kind, Listing, LoadError, Manifest, SourceFile, State};

/// Manifest entries that disable the default plugins.
pub const NO_DEFAULT_PLUGINS: &str = r#"
[[plugin]]
source = "builtin:schema-lint"
enabled = false
[[plugin]]
source = "builtin:injection-scan"
enabled = false
[[plugin]]
source = "builtin:risk-tag"
enabled = false
"#;

/// Returns the directory of the committed test plugins.
pub fn get_wasm_directory() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("wasm")
}

/// Returns the compile cache directory that all tests and benchmarks share.
pub fn get_cache_directory() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/test-cache")
}

/// Creates a builder for a host with an in-memory store. Plugin paths in `manifest` are relative
/// to [`get_wasm_directory`].
pub fn create_host_builder(manifest: &str) -> Result<HostBuilder, LoadError> {
    let manifest =
        Manifest::parse(SourceFile::new("toolgate.toml", manifest), &get_wasm_directory())?;
    Ok(Host::builder()
        .manifest(manifest)
        .state(State::in_memory().with_cache(get_cache_directory())))
}

/// Creates a benign tool definition.
pub fn create_tool(name: &str) -> Value {
    create_tool_with_description(name, "Does one small job.")
}

/// Creates a tool definition whose input schema accepts any arguments.
pub fn create_tool_with_description(name: &str, description: &str) -> Value {
    json!({ "name": name, "description": description, "inputSchema": { "type": "object" } })
}

/// Creates a listing of tool `definitions` for the server `bank`.
pub fn create_listing(definitions: impl IntoIterator<Item = Value>) -> Listing {
    Listing::new("bank").with(Kind::Tool, definitions)
}
