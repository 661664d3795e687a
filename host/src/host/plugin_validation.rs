//! Rejecting waivers and selectors that can have no effect with the loaded plugins.

use toolgate_core::{Diagnostic, Glob, Kind};
use toolgate_sandbox::Hook;

use crate::chain::Plugin;
use crate::manifest::Key::{Index, Name};
use crate::manifest::{Manifest, OnError, PluginEntry, Source, Waiver};

/// Checks `manifest` against its loaded `plugins`, which are in execution order.
pub(super) fn validate_plugin_references(
    manifest: &Manifest,
    plugins: &[Plugin],
) -> Result<(), Diagnostic> {
    for (route_index, route) in manifest.routes.iter().enumerate() {
        if let Some(tag) = &route.selector.tag {
            let path = [Name("route"), Index(route_index), Name("tag")];
            validate_tag(manifest, plugins, tag)
                .map_err(|error| manifest.attach_key_span(&path, error))?;
        }
        for (index, waiver) in route.on_register.waive.iter().enumerate() {
            let path = [
                Name("route"),
                Index(route_index),
                Name("on_register"),
                Name("waive"),
                Index(index),
            ];
            validate_waiver(manifest, plugins, waiver)
                .map_err(|error| manifest.attach_key_span(&path, error))?;
        }
    }
    for (index, plugin) in plugins.iter().enumerate() {
        // A register hook receives only the tags of the preceding plugins.
        let is_register_only = plugin.hooks().all(|hook| hook == Hook::Register);
        let tag_sources = if is_register_only { plugins.split_at(index).0 } else { plugins };
        validate_applies_to(manifest, plugin, tag_sources).map_err(|error| {
            let error = error.with_context(format_args!("`applies_to` of `{}`", plugin.name()));
            manifest.attach_span(plugin.entry(), error)
        })?;
    }
    Ok(())
}

fn validate_applies_to(
    manifest: &Manifest,
    plugin: &Plugin,
    tag_sources: &[Plugin],
) -> Result<(), Diagnostic> {
    let selector = &plugin.entry().applies_to;
    if selector.kind == Some(Kind::Instructions)
        && plugin.hooks().all(|hook| matches!(hook, Hook::Before | Hook::After))
    {
        return Err(Diagnostic::new(
            "instructions are never called, and the plugin only checks calls",
        )
        .with_help("select another `kind`"));
    }
    let Some(tag) = &selector.tag else { return Ok(()) };
    validate_tag(manifest, tag_sources, tag)
}

fn validate_tag(manifest: &Manifest, plugins: &[Plugin], tag: &Glob) -> Result<(), Diagnostic> {
    let mut route_tags = manifest.routes.iter().flat_map(|route| &route.on_register.tags);
    if route_tags.any(|route_tag| tag.matches(route_tag))
        || plugins.iter().any(|plugin| can_assign_tag(plugin, tag))
    {
        return Ok(());
    }
    Err(Diagnostic::new("`tag` can never match: no route or earlier plugin assigns such a tag")
        .with_help("correct `tag`, or enable the plugin that assigns it with a lower `priority`"))
}

fn can_assign_tag(plugin: &Plugin, tag: &Glob) -> bool {
    // A third-party plugin can also tag a call.
    if !matches!(plugin.entry().source, Source::Builtin(_)) {
        return true;
    }
    plugin.list_known_tags().unwrap_or_default().iter().any(|known_tag| tag.matches(known_tag))
        || (plugin.entry().on_error == OnError::Skip
            && tag.matches(&format!("unchecked:{}", plugin.name())))
}

fn validate_waiver(
    manifest: &Manifest,
    plugins: &[Plugin],
    waiver: &Waiver,
) -> Result<(), Diagnostic> {
    let name = &waiver.plugin;
    let is_disabled = |entry: &PluginEntry| !entry.enabled && can_have_name(entry, name);
    match plugins.iter().find(|plugin| plugin.name() == name) {
        Some(plugin) if plugin.has_hook(Hook::Register) || plugin.has_hook(Hook::Review) => Ok(()),
        Some(_) => Err(Diagnostic::new(format!(
            "a waiver applies only to definitions, and the plugin `{name}` does not scan them"
        ))
        .with_help("remove the waiver, and limit the plugin with `applies_to`")),
        None if manifest.plugins.iter().any(is_disabled) => Ok(()),
        None => {
            Err(Diagnostic::new(format!("the waiver names `{name}`, which is not a loaded plugin"))
                .with_help("use a name that `toolgate check` lists, or remove the waiver")
                .with_suggestion(name, plugins.iter().map(Plugin::name)))
        }
    }
}

/// Whether `entry` could have `name`. The name that a file declares is unknown until it is loaded.
fn can_have_name(entry: &PluginEntry, name: &str) -> bool {
    match (&entry.name, &entry.source) {
        (Some(entry_name), _) | (None, Source::Builtin(entry_name)) => entry_name == name,
        (None, _) => true,
    }
}

#[cfg(test)]
mod tests {
    use toolgate_core::SourceFile;

    use super::*;

    /// Returns the line of the error, if `text` is invalid without any loaded plugin.
    fn find_error_line(text: &str) -> Option<usize> {
        let manifest = Manifest::parse(SourceFile::new("test", text), ".".as_ref()).unwrap();
        let error = validate_plugin_references(&manifest, &[]).err()?;
        Some(error.location().unwrap().1)
    }

    #[test]
    fn waiver_must_name_loaded_or_disabled_plugin() {
        let route = "[[route]]\non_register.waive = [\n'schema-lint/odd-name']";
        assert_eq!(find_error_line(route), Some(3));
        let disabled = "[[plugin]]\nsource = 'builtin:schema-lint'\nenabled = false";
        assert_eq!(find_error_line(&format!("{route}\n{disabled}")), None);
    }

    #[test]
    fn route_tag_must_have_source() {
        let route = "[[route]]\ntag = 'money*'\non_register.deny = true";
        assert_eq!(find_error_line(route), Some(2));
        let source = "[[route]]\ntool = 'pay'\non_register.tags = ['money']";
        assert_eq!(find_error_line(&format!("{route}\n{source}")), None);
    }
}
