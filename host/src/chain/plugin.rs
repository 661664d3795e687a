//! One loaded plugin.

use std::fmt;
use std::time::Duration;

use toolgate_core::escape::truncate_utf8;
use toolgate_core::{Caller, Capability, Diagnostic, Digest, Finding, Json, Kind, Mode};
use toolgate_sandbox::{
    CompileCache, ConfiguredComponent, Hook, Instance, PluginError, ResourceLimits, Sandbox, wit,
};

use super::builtin::{create_default_entries, find_builtin};
use super::source::read_wasm;
use crate::manifest::{Grant, PluginEntry, Source};

/// The timeout of `configure` where the plugin's own `timeout` is shorter.
const MIN_CONFIGURE_TIMEOUT: Duration = Duration::from_secs(5);

/// The limit on a plugin's name, version and rule ids.
pub(super) const MAX_IDENTIFIER_BYTES: usize = 64;

/// A compiled and configured plugin.
pub struct Plugin {
    name: String,
    version: String,
    digest: Digest,
    is_default: bool,
    needs_unedited_input: bool,
    entry: PluginEntry,
    component: ConfiguredComponent,
}

impl Plugin {
    pub(super) async fn load(
        sandbox: &'static Sandbox,
        cache: Option<CompileCache>,
        entry: PluginEntry,
    ) -> Result<Self, Diagnostic> {
        let wasm = read_wasm(&entry.source, cache.as_ref()).await?;
        let digest = Digest::from_content(&wasm);
        if entry.sha256.is_some_and(|expected| expected != digest) {
            return Err(Diagnostic::new(format!(
                "its digest is {digest}, which differs from `sha256`"
            ))
            .with_help("find out why the file changed before you update `sha256`"));
        }
        let settings = Json::from(serde_json::Value::from(entry.settings.clone()));
        let timeout = entry.timeout.unwrap_or_default().max(MIN_CONFIGURE_TIMEOUT);
        let limits = ResourceLimits::new(Some(timeout), entry.memory, settings.text().len());
        let component = ConfiguredComponent::load(
            sandbox,
            cache.as_ref(),
            wasm,
            digest,
            settings.text(),
            limits,
        )
        .await?;
        let mut instance = component
            .instantiate(limits)
            .await
            .map_err(|error| Diagnostic::new(format!("instantiation failed: {error}")))?;
        let description = instance
            .call_describe(limits)
            .await
            .map_err(|error| Diagnostic::new(format!("`describe` failed: {error}")))?;
        let needs_unedited_input = instance
            .call_needs_unedited_input(limits)
            .await
            .map_err(|error| Diagnostic::new(format!("`needs-unedited-input` failed: {error}")))?;
        drop(instance);
        let name = entry.name.clone().unwrap_or(description.name);
        if !is_identifier(&name) || name == Finding::HOST {
            let name = truncate_utf8(name, MAX_IDENTIFIER_BYTES);
            return Err(Diagnostic::new(format!("the name `{name}` is invalid or reserved"))
                .with_help(format!(
                    "set `name` to at most {MAX_IDENTIFIER_BYTES} letters, digits and `-_.:`"
                )));
        }
        Ok(Self {
            name,
            version: truncate_utf8(description.version, MAX_IDENTIFIER_BYTES),
            digest,
            is_default: create_default_entries().any(|default| default.source == entry.source),
            needs_unedited_input,
            entry,
            component,
        })
    }

    /// The name that findings and waivers use.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The version that the plugin declares. The text is untrusted.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// The digest of the `.wasm` file.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// Whether the plugin is a built-in that runs unless the manifest disables it.
    pub fn is_default(&self) -> bool {
        self.is_default
    }

    /// The plugin's manifest entry.
    pub fn entry(&self) -> &PluginEntry {
        &self.entry
    }

    /// The hooks that the plugin exports.
    pub fn hooks(&self) -> impl Iterator<Item = Hook> {
        Hook::ALL.into_iter().filter(|hook| self.has_hook(*hook))
    }

    /// Whether the plugin exports `hook`.
    pub fn has_hook(&self, hook: Hook) -> bool {
        self.component.has_hook(hook)
    }

    /// Returns every register-time tag that the plugin can assign, or `None` if they are unknown.
    pub(crate) fn list_known_tags(&self) -> Option<&'static [&'static str]> {
        match &self.entry.source {
            Source::Builtin(name) => Some(find_builtin(name).ok()?.tags),
            _ if self.has_hook(Hook::Register) || self.has_hook(Hook::Review) => None,
            _ => Some(&[]),
        }
    }

    pub(super) fn applies_to(&self, capability: &Capability, tags: &[String]) -> bool {
        capability.is_well_formed() && self.entry.applies_to.matches(capability, tags)
    }

    /// Whether the plugin receives the messages of `server`. A message does not identify its call,
    /// so only the `server` of `applies_to` can exclude a message.
    pub(super) fn applies_to_server(&self, server: &str) -> bool {
        self.entry.applies_to.matches_server(server)
    }

    /// Whether the plugin must receive a server's text before any other plugin edits it.
    pub(super) fn needs_unedited_input(&self) -> bool {
        self.needs_unedited_input
    }

    /// Whether the host applies the plugin's edits.
    pub(super) fn can_edit(&self) -> bool {
        self.entry.is_granted(Grant::Modify) && self.entry.mode == Mode::Enforce
    }

    /// Returns the claims of `caller` as JSON, if the plugin has the grant `identity`.
    pub(super) fn get_visible_claims<'a>(&self, caller: &'a Caller) -> Option<&'a str> {
        self.entry.is_granted(Grant::Identity).then(|| caller.claims().text())
    }

    pub(super) fn compute_limits(&self, input_bytes: usize) -> ResourceLimits {
        ResourceLimits::new(self.entry.timeout, self.entry.memory, input_bytes)
    }

    pub(super) async fn instantiate(
        &self,
        limits: ResourceLimits,
    ) -> Result<Instance<'_>, PluginError> {
        self.component.instantiate(limits).await
    }
}

impl fmt::Debug for Plugin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plugin").field("name", &self.name).finish_non_exhaustive()
    }
}

pub(super) fn is_identifier(text: &str) -> bool {
    (1..=MAX_IDENTIFIER_BYTES).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte))
}

pub(super) fn to_wit_capability<'a>(
    capability: &'a Capability,
    tags: &'a [String],
) -> wit::Capability<'a> {
    wit::Capability {
        server: to_wit_server(capability.server()),
        kind: match capability.kind() {
            Kind::Tool => wit::Kind::Tool,
            Kind::Prompt => wit::Kind::Prompt,
            Kind::Resource => wit::Kind::Resource,
            Kind::ResourceTemplate => wit::Kind::ResourceTemplate,
            Kind::Instructions => wit::Kind::Instructions,
        },
        name: capability.name(),
        definition: capability.definition().text(),
        tags,
    }
}

/// Removes the project path from `server`, so that a plugin that compares names covers the server
/// in every project.
pub(super) fn to_wit_server(server: &str) -> &str {
    toolgate_core::server_name::strip_project(server).unwrap_or(server)
}
