//! Reading a plugin's bytes from its source.

use std::sync::Arc;

use toolgate_core::Diagnostic;
use toolgate_sandbox::{CompileCache, PluginMetadata, Sandbox, inspect_component};

use super::builtin::find_builtin;
use crate::directories::State;
use crate::error::LoadError;
use crate::manifest::Source;

/// Reads the metadata of the plugin at `source` in the sandbox, without configuring the plugin.
///
/// # Errors
///
/// Fails if the plugin cannot be read, or is not a component that implements the contract.
pub async fn inspect_plugin(source: &Source, state: &State) -> Result<PluginMetadata, LoadError> {
    let sandbox = Sandbox::shared()?;
    let cache = state.cache.as_deref().and_then(CompileCache::open);
    let to_load_error = |error: Diagnostic| {
        LoadError::Plugin(error.with_context(format_args!("plugin `{source}`")))
    };
    let wasm = read_wasm(source, cache.as_ref()).await.map_err(to_load_error)?;
    inspect_component(sandbox, wasm).await.map_err(to_load_error)
}

#[cfg_attr(not(feature = "oci"), expect(unused_variables, reason = "only an OCI pull is cached"))]
pub(super) async fn read_wasm(
    source: &Source,
    cache: Option<&CompileCache>,
) -> Result<Arc<[u8]>, Diagnostic> {
    match source {
        Source::Bytes(bytes) => Ok(bytes.clone()),
        Source::Builtin(name) => Ok(find_builtin(name)?.wasm.into()),
        Source::File(path) => tokio::fs::read(path).await.map(Into::into).map_err(|error| {
            Diagnostic::new(format!("cannot read the file: {error}")).with_help(
                "`source` is `builtin:NAME`, `oci://...`, or a path relative to the manifest",
            )
        }),
        #[cfg(feature = "oci")]
        Source::Oci(reference) => crate::oci::pull(reference, cache).await.map(Into::into),
        #[cfg(not(feature = "oci"))]
        Source::Oci(_) => Err(Diagnostic::new("this build cannot pull from a registry")
            .with_help("enable the feature `oci` of the crate `toolgate`")),
    }
}
