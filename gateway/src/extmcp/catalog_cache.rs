//! The definitions that each server last listed to each caller. The hook cannot fetch a list itself.
//!
//! # Invariants
//!
//! - Each kind is registered as a catalog of its own, so a new list of one kind never records an
//!   outdated list of another kind again.
//! - Decisions use one catalog that is reconstructed from those and from the pins. It is discarded
//!   when a list changes, the host is reloaded, or the pin revision advances.
//! - After an entry is evicted, the caller is authorized by the pins alone until it lists again.
//!
//! # Lock order
//!
//! Several entries are locked together only by [`CatalogCache::lock_entries`], in order of server
//! name. The lock in a [`ListProgress`] is taken last, and never held across an `await`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use quick_cache::sync::Cache;
use tokio::sync::{Mutex, OwnedMutexGuard};
use toolgate::{Caller, Catalog, Digest, Host, Json, Kind, Listing, skill};
use toolgate_mcp::RpcError;

use super::list_progress::ListProgress;
use crate::reload::ReloadableHost;
use crate::server_context::ServerContext;

const SERVER_CACHE_CAPACITY: usize = 1024;
const ENTRY_CACHE_CAPACITY: usize = 100_000;

pub(super) struct CatalogCache {
    reloadable_host: Arc<ReloadableHost>,
    server_contexts: Cache<String, Arc<ServerContext>>,
    /// Keyed by server name and caller identity.
    entries: Cache<(String, Digest), Arc<Mutex<CatalogCacheEntry>>>,
}

#[derive(Default)]
struct CatalogCacheEntry {
    listed_catalogs: BTreeMap<Kind, Catalog>,
    list_progress: BTreeMap<Kind, ListProgress>,
    reconstructed_catalog: Option<Catalog>,
}

impl CatalogCache {
    pub(super) fn new(reloadable_host: Arc<ReloadableHost>) -> Self {
        Self {
            reloadable_host,
            server_contexts: Cache::new(SERVER_CACHE_CAPACITY),
            entries: Cache::new(ENTRY_CACHE_CAPACITY),
        }
    }

    pub(super) async fn lock_entry<'a>(
        &'a self,
        server: &'a str,
        caller: &Caller,
    ) -> LockedEntry<'a> {
        let key = (server.to_owned(), caller.identity());
        let Ok(entry) = self.entries.get_or_insert_with(&key, || Ok::<_, !>(Arc::default()));
        LockedEntry { cache: self, server, entry: entry.lock_owned().await }
    }

    /// Returns one entry for each distinct name in `servers`, in the order of `servers`.
    pub(super) async fn lock_entries<'a>(
        &'a self,
        servers: &'a [String],
        caller: &Caller,
    ) -> Vec<LockedEntry<'a>> {
        let mut entries = BTreeMap::new();
        for server in BTreeSet::from_iter(servers) {
            entries.insert(server, self.lock_entry(server, caller).await);
        }
        servers.iter().filter_map(|server| entries.remove(server)).collect()
    }

    fn get_server_context(&self, server: &str) -> Arc<ServerContext> {
        let create_context =
            || Ok::<_, !>(ServerContext::new(self.reloadable_host.clone(), server.into(), None));
        let Ok(server_context) = self.server_contexts.get_or_insert_with(server, create_context);
        server_context
    }
}

/// Exclusive access to the definitions that one server has listed to one caller.
pub(super) struct LockedEntry<'a> {
    cache: &'a CatalogCache,
    server: &'a str,
    entry: OwnedMutexGuard<CatalogCacheEntry>,
}

impl<'a> LockedEntry<'a> {
    pub(super) fn server(&self) -> &'a str {
        self.server
    }

    pub(super) fn has_listed(&self, kind: Kind) -> bool {
        self.entry.listed_catalogs.contains_key(&kind)
    }

    /// Returns the definitions from all pages of the current list of `kind`, in order. Skills
    /// are omitted, because they are on no page of the templates.
    pub(super) fn iter_definitions(&self, kind: Kind) -> impl Iterator<Item = &Json> {
        let catalog = self.entry.listed_catalogs.get(&kind);
        let definitions = catalog.map(|catalog| catalog.listing().definitions());
        let definitions = definitions.into_iter().flatten().map(|(_, definition)| definition);
        definitions.filter(move |definition| {
            kind != skill::KIND || !skill::is_skill_definition(definition)
        })
    }

    pub(super) fn get_progress(&self, kind: Kind) -> Option<&ListProgress> {
        self.entry.list_progress.get(&kind)
    }

    pub(super) fn set_progress(&mut self, kind: Kind, progress: ListProgress) {
        self.entry.list_progress.insert(kind, progress);
    }

    /// Scans and pins the listing of `kind` after `update` is applied to it.
    ///
    /// Each catalog derives from the previous catalog, and therefore shares its trust-on-first-use
    /// window.
    pub(super) async fn register_listing(
        &mut self,
        host: &Host,
        kind: Kind,
        update: impl FnOnce(Listing) -> Listing,
    ) -> Result<Catalog, RpcError> {
        let catalog = match self.entry.listed_catalogs.get(&kind) {
            Some(previous) => host.update(previous, update(previous.listing().clone())).await,
            None => host.register(update(Listing::new(self.server))).await,
        };
        let catalog = catalog.map_err(RpcError::internal)?;
        if self.entry.listed_catalogs.insert(kind, catalog.clone()).as_ref() != Some(&catalog) {
            self.entry.reconstructed_catalog = None;
        }
        Ok(catalog)
    }

    /// Returns the catalog for decisions, reconstructing it if the cached catalog is stale.
    pub(super) async fn load_catalog(&mut self, host: &Host) -> Result<Catalog, RpcError> {
        let server_context = self.cache.get_server_context(self.server);
        let catalog = match self.entry.reconstructed_catalog.take() {
            Some(catalog) if server_context.is_current(host, &catalog) => catalog,
            _ => {
                let listed_catalogs: Vec<_> =
                    self.entry.listed_catalogs.values().cloned().collect();
                host.reconstruct_catalog(self.server, &listed_catalogs)
                    .await
                    .map_err(RpcError::internal)?
            }
        };
        self.entry.reconstructed_catalog = Some(catalog.clone());
        Ok(catalog)
    }
}
