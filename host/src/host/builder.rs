//! Building a host from a manifest.

use std::sync::Arc;

use quick_cache::sync::Cache;
use toolgate_cedar::CedarAdmission;
use toolgate_core::{Admission, Diagnostic, Digest, Mode, SourceFile};
use toolgate_sandbox::CompileCache;

use super::plugin_validation::validate_plugin_references;
use super::recorder::Recorder;
use super::{Host, HostInner};
use crate::admission::AdmissionSet;
use crate::approvals::Approvals;
use crate::audit::{Log, Observer, Record};
use crate::chain::{InvokeChain, Scanner, create_default_entries, load_plugins};
use crate::directories::State;
use crate::error::LoadError;
use crate::manifest::{Manifest, PluginEntry};
use crate::pins::{Pins, Reconciler};
use crate::store::CachedStore;

const CATALOG_CACHE_CAPACITY: usize = 1024;

/// Builds a [`Host`]. Plugins, policies and admissions added here come after the manifest's.
///
/// ```no_run
/// # async fn example() -> Result<(), toolgate::LoadError> {
/// use toolgate::{Host, Manifest, State};
///
/// let host = Host::builder()
///     .manifest(Manifest::load("toolgate.toml")?)
///     .state(State::at("/var/lib/toolgate"))
///     .observe(|record| print!("{}", record.to_line()))
///     .build()
///     .await?;
/// # Ok(())
/// # }
/// ```
#[derive(Default)]
#[must_use]
pub struct HostBuilder {
    manifest: Manifest,
    options: BuilderOptions,
}

/// The settings that are configured programmatically.
#[derive(Clone, Default)]
pub(super) struct BuilderOptions {
    state: Option<State>,
    plugins: Vec<PluginEntry>,
    policies: Vec<SourceFile>,
    admissions: Vec<Arc<dyn Admission>>,
    observers: Vec<Observer>,
    skips_audit_check: bool,
}

impl HostBuilder {
    /// Sets the manifest.
    pub fn manifest(self, manifest: Manifest) -> Self {
        Self { manifest, ..self }
    }

    /// Sets the state directories. The default is [`State::per_user`].
    pub fn state(mut self, state: State) -> Self {
        self.options.state = Some(state);
        self
    }

    /// Adds a plugin.
    pub fn plugin(mut self, entry: PluginEntry) -> Self {
        self.options.plugins.push(entry);
        self
    }

    /// Disables the plugins that are enabled by default.
    pub fn without_default_plugins(mut self) -> Self {
        let disabled =
            create_default_entries().map(|entry| PluginEntry { enabled: false, ..entry });
        self.options.plugins.extend(disabled);
        self
    }

    /// Adds the Cedar policies in `text`.
    pub fn policy(mut self, text: &str) -> Self {
        let name = format!("inline-{}", self.options.policies.len() + 1);
        self.options.policies.push(SourceFile::new(&name, text));
        self
    }

    /// Adds an admission. An operation is allowed only if both the admission and Cedar allow it.
    pub fn admission(mut self, admission: impl Admission) -> Self {
        self.options.admissions.push(Arc::new(admission));
        self
    }

    /// Calls `observer` with each audit record, even if the audit log is disabled. `observer` must
    /// not block.
    pub fn observe(mut self, observer: impl Fn(&Record<'_>) + Send + Sync + 'static) -> Self {
        self.options.observers.push(Arc::new(observer));
        self
    }

    /// Builds the host even if the audit log cannot be written. Use it for a host that only
    /// previews, lints and explains, which records nothing.
    pub fn without_audit_check(mut self) -> Self {
        self.options.skips_audit_check = true;
        self
    }

    /// Loads the policy, opens the store, and compiles and configures the plugins.
    ///
    /// # Errors
    ///
    /// Fails if the policy, the lockfile or a plugin is invalid, if settings contradict each other
    /// or can have no effect, if the store cannot be opened, or if the audit log cannot be written.
    pub async fn build(self) -> Result<Host, LoadError> {
        build_host(self.options, self.manifest, None).await
    }
}

/// Builds a host. It shares the store and the audit log of `previous`, unless their settings differ.
pub(super) async fn build_host(
    options: BuilderOptions,
    mut manifest: Manifest,
    previous: Option<&Host>,
) -> Result<Host, LoadError> {
    let state = options.state.clone().map_or_else(State::per_user, Ok)?;
    manifest.plugins.extend_from_slice(&options.plugins);
    if !options.policies.is_empty() {
        manifest.policy.get_or_insert_default().sources.extend_from_slice(&options.policies);
    }
    manifest.validate().map_err(LoadError::Manifest)?;
    let cedar = load_policy(&manifest).await.map_err(LoadError::Policy)?;
    let audit_log = match previous.map(|host| host.0.recorder.audit_log()) {
        Some(audit_log) if audit_log.matches_config(&manifest) => audit_log.clone(),
        _ => Log::open(&manifest, &state, options.observers.clone())?,
    };
    let store = match previous {
        Some(host) => host.0.store.reopen(&manifest, &state).await?,
        None => CachedStore::open(&manifest, &state).await?,
    };
    // An outage of an optional log must not delay a reload that makes the policy more restrictive.
    let is_reused =
        previous.is_some_and(|host| Arc::ptr_eq(host.0.recorder.audit_log(), &audit_log));
    if !options.skips_audit_check && (manifest.audit.required || !is_reused) {
        audit_log.check_writable(&manifest).await.map_err(LoadError::Audit)?;
    }
    let pins = Pins::new(store.clone(), audit_log.clone(), &manifest)?;
    let plugins =
        load_plugins(&manifest, state.cache.as_deref().and_then(CompileCache::open)).await?;
    validate_plugin_references(&manifest, &plugins).map_err(LoadError::Manifest)?;

    let file_digests = [
        manifest.file.as_ref().map(|file| Digest::from_content(file.text())),
        cedar.as_ref().map(|cedar| cedar.digest()),
        pins.lockfile_digest(),
    ];
    let plugin_digests = plugins.iter().map(|plugin| plugin.digest());
    let digest = Digest::from_parts(file_digests.into_iter().flatten().chain(plugin_digests));
    Ok(Host(Arc::new(HostInner {
        digest,
        scanner: Scanner::new(plugins.clone(), &manifest),
        invoke_chain: InvokeChain::new(plugins.clone(), manifest.limits),
        reconciler: Reconciler::new(&pins, &manifest),
        approvals: Approvals::new(store.clone(), audit_log.clone(), &manifest)?,
        admissions: collect_admissions(&options, &manifest, cedar.clone()),
        recorder: Recorder::new(audit_log, digest, manifest.mode),
        catalog_cache: Cache::new(CATALOG_CACHE_CAPACITY),
        options,
        manifest,
        plugins,
        store,
        pins,
        cedar,
    })))
}

/// Reads and parses the policy on a blocking thread, so that a reload does not delay traffic.
async fn load_policy(manifest: &Manifest) -> Result<Option<Arc<CedarAdmission>>, Diagnostic> {
    let Some(config) = manifest.policy.clone() else { return Ok(None) };
    match tokio::task::spawn_blocking(move || CedarAdmission::load(&config)).await {
        Ok(cedar) => Ok(Some(cedar?.into())),
        Err(_) => Err(Diagnostic::new("the task that loads the policy was aborted")),
    }
}

fn collect_admissions(
    options: &BuilderOptions,
    manifest: &Manifest,
    cedar: Option<Arc<CedarAdmission>>,
) -> AdmissionSet {
    let mut admissions = AdmissionSet::default();
    if let (Some(cedar), Some(config)) = (cedar, &manifest.policy) {
        admissions.push(cedar, config.mode);
    }
    for admission in &options.admissions {
        admissions.push(admission.clone(), Mode::Enforce);
    }
    admissions
}
