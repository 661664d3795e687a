//! Loading a manifest's plugins.

use std::sync::Arc;

use toolgate_core::Diagnostic;
use toolgate_sandbox::{CompileCache, Sandbox};

use super::builtin::{create_default_entries, find_builtin};
use super::plugin::Plugin;
use crate::error::LoadError;
use crate::manifest::{Manifest, PluginEntry, Source};

/// Compiles and configures the enabled plugins concurrently, and returns them in execution order.
pub(crate) async fn load_plugins(
    manifest: &Manifest,
    cache: Option<CompileCache>,
) -> Result<Arc<[Plugin]>, LoadError> {
    let entries = collect_enabled_entries(manifest).map_err(LoadError::Plugin)?;
    let mut tasks = Vec::new();
    for entry in &entries {
        tasks.push(tokio::spawn(Plugin::load(Sandbox::shared()?, cache.clone(), entry.clone())));
    }
    let mut plugins = Vec::new();
    for (entry, task) in entries.iter().zip(tasks) {
        let plugin = task
            .await
            .unwrap_or_else(|_| Err(Diagnostic::new("the task that loads the plugin was aborted")))
            .and_then(|plugin| check_unique_name(&plugins, plugin))
            .map_err(|error| {
                let error = error.with_context(format_args!("plugin `{}`", entry.source));
                LoadError::Plugin(manifest.attach_span(entry, error))
            })?;
        plugins.push(plugin);
    }
    plugins.sort_by_key(|plugin| plugin.entry().effective_priority());
    Ok(plugins.into())
}

/// Collects the default plugins that `manifest` does not list, then the enabled entries of the
/// manifest.
fn collect_enabled_entries(manifest: &Manifest) -> Result<Vec<PluginEntry>, Diagnostic> {
    for entry in &manifest.plugins {
        if let Source::Builtin(name) = &entry.source {
            find_builtin(name).map_err(|error| manifest.attach_span(entry, error))?;
        }
    }
    let defaults = create_default_entries()
        .filter(|default| manifest.plugins.iter().all(|entry| entry.source != default.source));
    Ok(defaults.chain(manifest.plugins.iter().filter(|entry| entry.enabled).cloned()).collect())
}

fn check_unique_name(loaded: &[Plugin], plugin: Plugin) -> Result<Plugin, Diagnostic> {
    if loaded.iter().any(|other| other.name() == plugin.name()) {
        return Err(Diagnostic::new(format!("another plugin is also named `{}`", plugin.name()))
            .with_help("set a unique `name` in this entry"));
    }
    Ok(plugin)
}
