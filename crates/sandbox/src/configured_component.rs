//! A plugin that is compiled, linked and configured.

use std::sync::Arc;

use toolgate_core::{Diagnostic, Digest};

use crate::compile_cache::{CacheKey, CompileCache};
use crate::component::{LinkedComponent, check_header};
use crate::engine::Sandbox;
use crate::error::PluginError;
use crate::hook::Hook;
use crate::instance::{ConfigureOutcome, Instance};
use crate::limits::ResourceLimits;
use crate::snapshot::compile_with_settings;

/// A plugin's component together with its settings, ready to be instantiated.
pub struct ConfiguredComponent {
    component: LinkedComponent,
    /// The settings for each new instance, or `None` if `component` is a configured snapshot.
    instance_settings: Option<String>,
}

impl ConfiguredComponent {
    /// Compiles `wasm` and configures it with the JSON object `settings`, or reads the result from
    /// `cache`. `wasm_digest` must be the digest of `wasm`, since it is part of the cache key.
    ///
    /// # Errors
    ///
    /// Fails if `wasm` is not a valid component, violates the plugin contract, rejects `settings`,
    /// or traps or exceeds `limits` while it is configured.
    pub async fn load(
        sandbox: &'static Sandbox,
        cache: Option<&CompileCache>,
        wasm: Arc<[u8]>,
        wasm_digest: Digest,
        settings: &str,
        limits: ResourceLimits,
    ) -> Result<Self, Diagnostic> {
        check_header(&wasm)?;
        let key = CacheKey::new(sandbox.engine(), wasm_digest, settings);
        let compiled = match cache.and_then(|cache| cache.read_component(sandbox.engine(), key)) {
            Some(cached) => cached,
            None => {
                let compiled = compile_with_settings(sandbox, wasm, settings, limits).await?;
                if let Some(cache) = cache {
                    cache.write_component(key, &compiled);
                }
                compiled
            }
        };
        Ok(Self {
            component: LinkedComponent::new(sandbox, &compiled.component)?,
            instance_settings: (!compiled.is_snapshot).then(|| settings.into()),
        })
    }

    /// Returns whether the plugin exports `hook`.
    pub fn has_hook(&self, hook: Hook) -> bool {
        self.component.hook_export(hook).is_some()
    }

    /// Creates a configured instance that shares no state with any other.
    ///
    /// # Errors
    ///
    /// Returns [`PluginError::Busy`] if the pool stays full, and another variant if the plugin
    /// fails or exceeds `limits` during initialization.
    pub async fn instantiate(&self, limits: ResourceLimits) -> Result<Instance<'_>, PluginError> {
        let mut instance = Instance::new(&self.component, limits).await?;
        if let Some(settings) = &self.instance_settings
            && let ConfigureOutcome::Rejected(_) = instance.call_configure(settings, limits).await?
        {
            return Err(PluginError::InvalidOutput(
                "`configure` rejected the settings that it accepted at load time".into(),
            ));
        }
        Ok(instance)
    }
}
