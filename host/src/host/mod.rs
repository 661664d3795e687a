//! The pipeline that every front end shares.
//!
//! ```text
//! register   parse and hash -> routes -> register hooks -> review hooks -> pins -> Catalog
//! list       Catalog -> admission with arguments unknown
//! call       resolve -> visibility -> validate -> before hooks -> admission -> commit -> Permit
//! response   Permit -> after hooks -> audit
//! message    server-message hooks -> audit
//! ```
//!
//! [`Host`] is a facade over one module for each step. Invariants:
//!
//! - A host is immutable. A catalog and a permit each keep their host, so no call is decided by
//!   parts of two configurations.
//! - Lists and calls share `check_visibility`, so a hidden capability cannot be called.
//! - A call is resolved once, and every later step iterates over the same targets.
//! - Only `commit` changes the store for a call, and only a failure to write a required audit
//!   record rejects the call afterwards.
//! - Each step decides as if enforcing. Monitor mode is applied to the finished result.

mod builder;
mod call;
mod catalog;
mod catalog_index;
mod commit;
mod evaluation;
mod explanation;
mod list;
mod permit;
mod plugin_validation;
mod recorder;
mod register;
mod resolve;
mod response;
mod server_message;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::{Arc, Weak};

use quick_cache::sync::Cache;

use toolgate_cedar::{CedarAdmission, LintContext};
use toolgate_core::{Call, Caller, Capability, Diagnostic, Digest, Json, Kind, Mode, Reply};

use self::builder::BuilderOptions;
pub use self::builder::HostBuilder;
pub use self::catalog::Catalog;
use self::catalog_index::CatalogIndex;
pub use self::explanation::Explanation;
pub use self::list::FilteredList;
pub use self::permit::Permit;
use self::recorder::Recorder;
pub use self::register::RegisterError;
use self::register::{RegisterMode, Registration};
use self::resolve::Resolver;
use crate::admission::AdmissionSet;
use crate::approvals::Approvals;
use crate::audit::Log;
use crate::chain::{InvokeChain, Plugin, Scanner};
use crate::denial::{DenialReason, Refusal};
use crate::error::LoadError;
use crate::listing::Listing;
use crate::manifest::Manifest;
use crate::pins::{Pins, Reconciler};
use crate::store::{Approval, CachedStore};

/// Decides which capabilities each caller may see and call.
///
/// A host is cheap to clone and can be shared between threads. Its futures need a Tokio runtime
/// with timers, and all of them are cancel-safe. See the [crate documentation](crate) for an example.
#[derive(Clone)]
pub struct Host(Arc<HostInner>);

struct HostInner {
    digest: Digest,
    /// The settings made in code, which a reload applies again.
    options: BuilderOptions,
    manifest: Manifest,
    plugins: Arc<[Plugin]>,
    scanner: Scanner,
    invoke_chain: InvokeChain,
    store: Arc<CachedStore>,
    reconciler: Reconciler,
    pins: Pins,
    approvals: Approvals,
    /// Also an entry of `admissions`.
    cedar: Option<Arc<CedarAdmission>>,
    admissions: AdmissionSet,
    /// The indexes that catalogs still use, keyed by the digest of their listing.
    catalog_cache: Cache<Digest, Weak<CatalogIndex>>,
    recorder: Recorder,
}

impl Host {
    /// Creates a builder with the defaults of an empty manifest.
    pub fn builder() -> HostBuilder {
        HostBuilder::default()
    }

    /// Builds a new host from `manifest`, with this host's state and the settings made in code.
    /// This host is unchanged. Pass each of its catalogs to the new host's
    /// [`refresh`](Self::refresh) before using it there.
    ///
    /// # Errors
    ///
    /// Fails as [`HostBuilder::build`] does, or if `manifest` names a store that lacks this host's pins.
    pub async fn reload(&self, manifest: Manifest) -> Result<Self, LoadError> {
        builder::build_host(self.0.options.clone(), manifest, Some(self)).await
    }

    /// Scans the definitions of a new connection, pins those that are trusted, and holds those that
    /// are new or changed. A definition that was scanned before runs no plugin again.
    ///
    /// # Errors
    ///
    /// Fails if `listing` exceeds `limits.entries`, or the store is unavailable.
    pub async fn register(&self, listing: Listing) -> Result<Catalog, RegisterError> {
        Registration::new(self, listing, None, RegisterMode::Write).run().await
    }

    /// Registers a later `listing` of the connection that produced `earlier`.
    ///
    /// Unlike [`register`](Self::register), this continues the connection's trust-on-first-use
    /// window, so a tool that appears within `pins.settle` is part of the first catalog. If nothing
    /// has changed it returns `earlier`, relying on pins that were read up to a second ago.
    ///
    /// # Errors
    ///
    /// Fails as [`register`](Self::register) does.
    pub async fn update(
        &self,
        earlier: &Catalog,
        listing: Listing,
    ) -> Result<Catalog, RegisterError> {
        register::update_catalog(self, earlier, listing).await
    }

    /// Returns the catalog that [`register`](Self::register) would, without writing anything.
    ///
    /// # Errors
    ///
    /// Fails as [`register`](Self::register) does.
    pub async fn preview(&self, listing: Listing) -> Result<Catalog, RegisterError> {
        Registration::new(self, listing, None, RegisterMode::Preview).run().await
    }

    /// Returns a new catalog if the server's pins have changed, or if `catalog` belongs to another
    /// host. Otherwise it costs one small read, so call it often enough to pick up approvals and
    /// revocations.
    ///
    /// # Errors
    ///
    /// Fails as [`register`](Self::register) does.
    pub async fn refresh(&self, catalog: &Catalog) -> Result<Option<Catalog>, RegisterError> {
        register::refresh_catalog(self, catalog).await
    }

    /// Builds a catalog for a gateway that cannot fetch one.
    ///
    /// For each kind in `listed`, the catalog has the definitions that the caller last listed,
    /// replaced by any newer versions in the pins. For any other kind, it has the latest pinned or
    /// held version of each name.
    ///
    /// # Errors
    ///
    /// Fails as [`register`](Self::register) does.
    pub async fn reconstruct_catalog(
        &self,
        server: &str,
        listed: &[Catalog],
    ) -> Result<Catalog, RegisterError> {
        register::reconstruct_catalog(self, server, listed).await
    }

    /// Filters the definitions of `kind` to those that `caller` may see.
    ///
    /// # Errors
    ///
    /// Fails if `catalog` belongs to another host, or if a definition is denied and
    /// `register.on_deny` is `reject`.
    #[tracing::instrument(name = "toolgate.list", skip_all, fields(server = catalog.server(), %kind))]
    pub fn list<'a>(
        &self,
        catalog: &'a Catalog,
        caller: &Caller,
        kind: Kind,
    ) -> Result<FilteredList<'a>, DenialReason> {
        list::list_capabilities(Resolver::new(self, catalog, caller), kind)
    }

    /// Finds the capability that `name` refers to. Use it for completions, subscriptions and other
    /// references that are not calls. A resource need not be listed.
    ///
    /// # Errors
    ///
    /// Fails if the capability does not exist or is hidden from `caller`. Respond to both alike.
    pub async fn lookup(
        &self,
        catalog: &Catalog,
        caller: &Caller,
        kind: Kind,
        name: &str,
    ) -> Result<Arc<Capability>, DenialReason> {
        list::lookup_capability(Resolver::new(self, catalog, caller), kind, name).await
    }

    /// Filters tool definitions from outside a list, such as a meta-tool's search results, to those
    /// that `caller` may see. Each is scanned but not pinned, and is hidden if the catalog's tool of
    /// the same name is.
    pub async fn filter_found(
        &self,
        catalog: &Catalog,
        caller: &Caller,
        found: impl IntoIterator<Item = Json>,
    ) -> Vec<Json> {
        list::filter_found_tools(Resolver::new(self, catalog, caller), Vec::from_iter(found)).await
    }

    /// Applies the routes and register hooks to a `definition` that is in no list. Nothing is pinned.
    pub async fn scan_definition(&self, server: &str, kind: Kind, definition: &Json) -> Capability {
        register::scan_unlisted(self, server, kind, definition).await.build()
    }

    /// Authorizes a call: checks visibility, runs the before hooks, and evaluates the policy on the
    /// final arguments. A call that needs approval spends its grant, if it has one.
    ///
    /// # Errors
    ///
    /// Returns a [`Refusal`] if the call must not be sent.
    pub async fn before(
        &self,
        catalog: &Catalog,
        caller: &Caller,
        call: &Call,
    ) -> Result<Permit, Refusal> {
        call::authorize_call(Resolver::new(self, catalog, caller), call, None).await
    }

    /// Authorizes a call that a person has just approved through your own interface. The approval
    /// counts once, and only if the caller, the definition and the arguments are unchanged.
    ///
    /// # Errors
    ///
    /// Returns a [`Refusal`] if the call must not be sent.
    pub async fn confirm(
        &self,
        catalog: &Catalog,
        caller: &Caller,
        call: &Call,
        approved: Approval,
    ) -> Result<Permit, Refusal> {
        call::authorize_call(Resolver::new(self, catalog, caller), call, Some(approved.into()))
            .await
    }

    /// Runs the after hooks of the host that issued `permit`, and returns the reply to send on.
    ///
    /// # Errors
    ///
    /// Returns a [`Refusal`] if the reply must not be sent.
    pub async fn after(&self, permit: &Permit, reply: Reply) -> Result<Reply, Refusal> {
        response::filter_reply(permit, reply).await
    }

    /// Whether any plugin evaluates the messages of `server`. If none does,
    /// [`filter_server_message`](Self::filter_server_message) returns each message unchanged.
    pub fn has_server_message_hooks(&self, server: &str) -> bool {
        self.0.invoke_chain.has_server_message_hooks(server)
    }

    /// Runs the server-message hooks on text that `server` sends to `caller` outside a call's reply,
    /// and returns the `params` to send on. `params` belongs to a request or notification of
    /// `method`, or is the body of the server's response to `method`.
    ///
    /// # Errors
    ///
    /// Returns a [`Refusal`] if the message must not be sent.
    pub async fn filter_server_message(
        &self,
        server: &str,
        caller: &Caller,
        method: &str,
        params: Json,
    ) -> Result<Json, Refusal> {
        server_message::filter_message(self, server, caller, method, params).await
    }

    /// Evaluates a call as [`before`](Self::before) does, without consuming or requesting an
    /// approval and without an audit record.
    pub async fn explain(&self, catalog: &Catalog, caller: &Caller, call: &Call) -> Explanation {
        explanation::explain_call(Resolver::new(self, catalog, caller), call).await
    }

    /// Returns warnings about the policy. With `catalogs`, it also checks servers, tags, tool names,
    /// arguments and their types.
    pub fn lint(&self, catalogs: &[Catalog]) -> Vec<Diagnostic> {
        let Some(cedar) = &self.0.cedar else { return Vec::new() };
        let routes = self.manifest().routes.iter();
        let route_tags: Vec<_> =
            routes.flat_map(|route| &route.on_register.tags).map(String::as_str).collect();
        let capabilities: Vec<_> = catalogs.iter().flat_map(Catalog::report).collect();
        let manifest_servers = self.manifest().servers.iter().map(|server| server.name.as_str());
        let catalog_servers =
            catalogs.iter().map(Catalog::server).flat_map(toolgate_core::server_name::iter_names);
        let server_names: Vec<_> = manifest_servers.chain(catalog_servers).collect();
        let known_tags = || self.plugins().iter().map(|plugin| plugin.list_known_tags());
        let plugin_tags: Vec<_> = known_tags().flatten().flatten().copied().collect();
        cedar.lint(&LintContext {
            route_tags: &route_tags,
            plugin_tags: &plugin_tags,
            has_other_plugin_tags: known_tags().any(|tags| tags.is_none()),
            server_names: &server_names,
            catalog: (!catalogs.is_empty()).then_some(&capabilities),
        })
    }

    /// Writes an audit record for a message that the gateway itself rejected. `reason` is logged,
    /// so it must not contain a claim, argument or result.
    pub fn record_rejection(&self, server: &str, caller: Option<&Caller>, reason: &str) {
        self.0.recorder.record_rejection(server, caller, reason);
    }

    /// The host's configuration.
    pub fn manifest(&self) -> &Manifest {
        &self.0.manifest
    }

    /// A digest of the manifest's text, the plugins, the policy and the lockfile. Each audit record
    /// carries it.
    pub fn digest(&self) -> Digest {
        self.0.digest
    }

    /// Whether the whole manifest is in monitor mode, in which nothing is hidden, edited or denied.
    pub fn is_monitoring(&self) -> bool {
        self.0.manifest.mode == Mode::Monitor
    }

    /// The audit log.
    pub fn audit(&self) -> &Log {
        self.0.recorder.audit_log()
    }

    /// The pins, for review.
    pub fn pins(&self) -> &Pins {
        &self.0.pins
    }

    /// The calls that wait for approval.
    pub fn approvals(&self) -> &Approvals {
        &self.0.approvals
    }

    /// The plugins, in execution order.
    pub fn plugins(&self) -> &[Plugin] {
        &self.0.plugins
    }
}

/// A host equals only its own clones.
impl PartialEq for Host {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host").field("plugins", &self.plugins()).finish_non_exhaustive()
    }
}
