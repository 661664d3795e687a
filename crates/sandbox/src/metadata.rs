//! Reading a plugin's metadata without configuring it.

use std::sync::Arc;

use toolgate_core::escape::truncate_utf8;
use toolgate_core::{Diagnostic, Digest, Json};

use crate::component::{LinkedComponent, check_header};
use crate::engine::Sandbox;
use crate::hook::Hook;
use crate::instance::Instance;
use crate::limits::ResourceLimits;

/// The length to which a plugin's name and version are truncated.
const MAX_FIELD_BYTES: usize = 64;

/// The metadata of an unconfigured plugin. All text comes from the plugin, and is untrusted.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PluginMetadata {
    /// The name that `describe` returns.
    pub name: String,
    /// The version that `describe` returns.
    pub version: String,
    /// The JSON Schema of the settings, or `None` if `describe` returns invalid JSON for it.
    pub settings_schema: Option<Json>,
    /// The version of the contract that the plugin was built for.
    pub contract: String,
    /// The exported hooks.
    pub hooks: Vec<Hook>,
    /// The names of the imported interfaces.
    pub imports: Vec<String>,
    /// The names of the exported interfaces.
    pub exports: Vec<String>,
    /// The digest of the `.wasm` file.
    pub digest: Digest,
}

/// Compiles `wasm`, calls its `describe` export, and lists its imports and exports.
///
/// # Errors
///
/// Fails if `wasm` is not a valid component or violates the plugin contract, or if `describe` traps
/// or exceeds the default limits.
pub async fn inspect_component(
    sandbox: &'static Sandbox,
    wasm: Arc<[u8]>,
) -> Result<PluginMetadata, Diagnostic> {
    check_header(&wasm)?;
    let digest = Digest::from_content(&wasm);
    let component = sandbox.compile_component(wasm).await?;
    let linked = LinkedComponent::new(sandbox, &component)?;

    let limits = ResourceLimits::new(None, None, 0);
    let description = async { Instance::new(&linked, limits).await?.call_describe(limits).await }
        .await
        .map_err(|error| Diagnostic::new(format!("`describe` failed: {error}")))?;

    let component_type = component.component_type();
    let exports: Vec<String> =
        component_type.exports(sandbox.engine()).map(|(name, _)| name.into()).collect();
    let contract = exports.iter().find_map(|name| name.strip_prefix("toolgate:plugin/lifecycle@"));
    Ok(PluginMetadata {
        name: truncate_utf8(description.name, MAX_FIELD_BYTES),
        version: truncate_utf8(description.version, MAX_FIELD_BYTES),
        settings_schema: description.settings_schema.parse().ok(),
        contract: contract.unwrap_or_default().into(),
        hooks: linked.hooks().collect(),
        imports: component_type.imports(sandbox.engine()).map(|(name, _)| name.into()).collect(),
        exports,
        digest,
    })
}
