//! The manifest, which configures plugins, routes, pins, policy and the proxies.
//!
//! [`Manifest::load`] reads a manifest file. To build a manifest in code, start from
//! [`Manifest::default`], which equals an empty file, and set its fields.

mod approvals;
mod audit;
mod pins;
mod plugin;
mod proxy;
mod register;
mod reload;
mod route;
#[cfg(feature = "schema")]
mod schema;
mod selector;
mod server;
mod store;
mod validation;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use toml::Spanned;
use toolgate_core::{Diagnostic, SourceFile};

pub use approvals::ApprovalsConfig;
pub use audit::AuditConfig;
pub use pins::{NewDefinitionPolicy, PinsConfig};
pub use plugin::{Grant, OnError, PluginEntry, Source};
pub use proxy::{AuthConfig, ExtMcpConfig, MutualTls, ProxyConfig, ServeConfig};
pub use register::{OnDeny, RegisterConfig};
pub use reload::ReloadConfig;
pub use route::{OnRegister, Route, Waiver};
pub use selector::Selector;
pub use server::{Server, Transport};
pub use store::StoreConfig;
pub use toolgate_cedar::PolicyConfig;
pub use toolgate_core::{Glob, Limits, Mode, PinScope, Secret};

pub(crate) use self::validation::Key;
use crate::error::LoadError;

/// A host's configuration.
///
/// # Examples
///
/// ```
/// use std::path::Path;
///
/// use toolgate::{Manifest, SourceFile};
///
/// let file = SourceFile::new("toolgate.toml", r#"policy.files = ["bank.cedar"]"#);
/// let mut manifest = Manifest::parse(file, Path::new("/etc/toolgate"))?;
/// assert_eq!(manifest.input_files(), [Path::new("/etc/toolgate/bank.cedar")]);
///
/// manifest.approvals.elicit = false;
/// # Ok::<(), toolgate::LoadError>(())
/// ```
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(description = "A host's configuration."))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Manifest {
    /// The enforcement mode of all decisions.
    pub mode: Mode,
    /// `[[plugin]]`. The default plugins run too, unless an entry disables them.
    #[serde(rename = "plugin", deserialize_with = "deserialize_plugins_with_spans")]
    pub plugins: Vec<PluginEntry>,
    /// `[[route]]`. Every route that selects a definition applies to it.
    #[serde(rename = "route")]
    pub routes: Vec<Route>,
    /// `[register]`: catalog scanning and refreshing.
    pub register: RegisterConfig,
    /// `[pins]`: trust on first use, and the lockfile.
    pub pins: PinsConfig,
    /// `[policy]`. If absent, every capability that passes the scan is allowed.
    pub policy: Option<PolicyConfig>,
    /// `[approvals]`: calls that require approval.
    pub approvals: ApprovalsConfig,
    /// `[[server]]`: the upstream servers of `serve`.
    #[serde(rename = "server", deserialize_with = "deserialize_unique_servers")]
    pub servers: Vec<Server>,
    /// `[proxy]`: request forwarding.
    pub proxy: ProxyConfig,
    /// `[serve]`: the HTTP listener and its sessions.
    pub serve: ServeConfig,
    /// `[auth]`. If absent, `serve` listens on loopback only.
    pub auth: Option<AuthConfig>,
    /// `[extmcp]`: the gRPC service for agentgateway.
    pub extmcp: ExtMcpConfig,
    /// `[store]`: the storage backend.
    pub store: StoreConfig,
    /// `[audit]`: the audit log.
    pub audit: AuditConfig,
    /// `[reload]`: configuration reloading.
    pub reload: ReloadConfig,
    /// `[limits]`: input size limits.
    pub limits: Limits,
    /// The source file, for diagnostics. `None` if the manifest was built in code.
    #[serde(skip)]
    pub(crate) file: Option<SourceFile>,
}

impl Manifest {
    /// Reads the manifest at `path`, and resolves relative paths against the file's directory.
    ///
    /// # Errors
    ///
    /// Returns [`LoadError::Manifest`] if the file cannot be read, or [`parse`](Self::parse) fails.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, LoadError> {
        let path = path.as_ref();
        let file = SourceFile::read(path).map_err(LoadError::Manifest)?;
        Self::parse(file, path.parent().unwrap_or(path))
    }

    /// Parses `file`, and resolves relative paths against `base_directory`.
    ///
    /// # Errors
    ///
    /// Returns [`LoadError::Manifest`], with the location, for invalid TOML, an unknown key or an
    /// invalid value.
    pub fn parse(file: SourceFile, base_directory: &Path) -> Result<Self, LoadError> {
        let mut manifest: Self = toml::from_str(file.text()).map_err(|error| {
            let diagnostic = Diagnostic::from_serde(error.message());
            LoadError::Manifest(diagnostic.with_span(&file, error.span().unwrap_or_default()))
        })?;
        manifest.resolve_paths(base_directory);
        manifest.file = Some(file);
        Ok(manifest)
    }

    /// Generates a JSON Schema with which an editor can complete and validate a manifest.
    #[cfg(feature = "schema")]
    pub fn json_schema() -> serde_json::Value {
        schema::generate_schema::<Self>()
    }

    /// Returns `true` if the source file contains only whitespace, as it can during a rewrite.
    pub fn is_blank(&self) -> bool {
        self.file.as_ref().is_some_and(|file| file.text().trim().is_empty())
    }

    /// Returns the referenced files that are read at load time, for a file watcher.
    pub fn input_files(&self) -> Vec<PathBuf> {
        self.clone().input_files_mut().map(std::mem::take).collect()
    }

    fn input_files_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let plugins = self.plugins.iter_mut().filter_map(|entry| match &mut entry.source {
            Source::File(path) => Some(path),
            _ => None,
        });
        let policies = self.policy.iter_mut().flat_map(|policy| {
            policy.files.iter_mut().chain(&mut policy.toolhive).chain(&mut policy.entities)
        });
        let tls = self.extmcp.tls.iter_mut();
        let tls = tls.flat_map(|tls| [&mut tls.cert, &mut tls.key, &mut tls.client_ca]);
        let secrets = self.store.postgres.iter_mut().chain(&mut self.audit.key);
        let secrets = secrets.filter_map(Secret::path_mut);
        plugins.chain(policies).chain(&mut self.pins.lock).chain(tls).chain(secrets)
    }

    fn resolve_paths(&mut self, base_directory: &Path) {
        let resolve = |path: &mut PathBuf| *path = base_directory.join(&*path);
        self.input_files_mut().for_each(resolve);
        let jwks = self.auth.iter_mut().flat_map(|auth| &mut auth.jwks);
        let servers = self.servers.iter_mut().flat_map(Server::paths_mut);
        jwks.chain(servers).chain(&mut self.audit.file).for_each(resolve);
    }

    /// Rejects settings that contradict each other or can never take effect.
    pub(crate) fn validate(&self) -> Result<(), Diagnostic> {
        validation::validate_manifest(self)
    }

    /// Attaches the span of the value at `path` to `diagnostic`, or that of its nearest ancestor in
    /// the source file.
    pub(crate) fn attach_key_span(&self, path: &[Key], diagnostic: Diagnostic) -> Diagnostic {
        let Some(file) = &self.file else { return diagnostic };
        match validation::find_span(file.text(), path) {
            Some(span) => diagnostic.with_span(file, span),
            None => diagnostic,
        }
    }

    /// Attaches the span of `entry` to `diagnostic`, if `entry` was parsed from the source file.
    pub(crate) fn attach_span(&self, entry: &PluginEntry, diagnostic: Diagnostic) -> Diagnostic {
        match (&self.file, &entry.span) {
            (Some(file), Some(span)) => diagnostic.with_span(file, span.clone()),
            _ => diagnostic,
        }
    }
}

fn deserialize_plugins_with_spans<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<PluginEntry>, D::Error> {
    let entries = Vec::<Spanned<PluginEntry>>::deserialize(deserializer)?.into_iter();
    Ok(entries
        .map(|entry| PluginEntry { span: Some(entry.span()), ..entry.into_inner() })
        .collect())
}

fn deserialize_unique_servers<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<Server>, D::Error> {
    let servers = Vec::<Server>::deserialize(deserializer)?;
    let mut seen_names = HashSet::new();
    match servers.iter().map(|server| &server.name).find(|name| !seen_names.insert(*name)) {
        Some(name) => Err(D::Error::custom(format!(
            "two servers are named `{name}`; each `[[server]]` needs a unique `name`"
        ))),
        None => Ok(servers),
    }
}
