//! From a server's listing to a scanned and pinned catalog.
//!
//! Connections with equal listings share one [`CatalogIndex`] through the host's catalog cache. An
//! entry is reused only if both of these hold:
//!
//! - Its revision is the current revision of the server's pins.
//! - The new connection could not pin a definition that the entry holds, which is possible only
//!   within that connection's trust-on-first-use window.
//!
//! An index is not cached if a plugin failed, or if it trusts definitions that were not stored. The
//! cache has no lock of its own: two connections that race both build an index, and the store's
//! compare-and-swap on the revision orders their writes.

use std::sync::Arc;
use std::time::Instant;

use smol_str::SmolStr;
use toolgate_core::{Capability, CapabilityBuilder, Digest, Finding, Json, Kind, Verdict};

use super::catalog_index::{CatalogIndex, CatalogVersion};
use super::{Catalog, Host};
use crate::error::StoreError;
use crate::listing::Listing;
use crate::pins::{FirstUseWindow, Hold, ReconcileResult, ScannedListing};

/// The revision of a catalog that monitor mode built without pins. No stored revision equals it.
const UNKNOWN_REVISION: i64 = -1;

/// A failure to register a listing. None of its definitions can be used.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RegisterError {
    /// The listing has more definitions than `limits.entries`.
    #[error("the catalog has {entry_count} entries, and `limits.entries` allows {limit}")]
    TooManyEntries {
        /// The number of definitions.
        entry_count: usize,
        /// The value of `limits.entries`.
        limit: usize,
    },
    /// The server's pins cannot be read or written.
    #[error(transparent)]
    Store(#[from] StoreError),
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum RegisterMode {
    /// Writes pins and audit records.
    Write,
    /// Writes only audit records. Proxies that wrote pins in response to each other's writes could
    /// loop forever.
    Refresh,
    /// Writes nothing.
    Preview,
}

/// One run of the register step.
pub(super) struct Registration<'a> {
    host: &'a Host,
    listing: Listing,
    first_use: Arc<FirstUseWindow>,
    mode: RegisterMode,
}

impl<'a> Registration<'a> {
    /// Continues the trust-on-first-use window of `earlier`, or opens a new one.
    pub(super) fn new(
        host: &'a Host,
        listing: Listing,
        earlier: Option<&Catalog>,
        mode: RegisterMode,
    ) -> Self {
        let first_use = earlier
            .filter(|earlier| earlier.server() == listing.server())
            .map_or_default(|earlier| earlier.first_use().clone());
        Self { host, listing, first_use, mode }
    }

    #[tracing::instrument(name = "toolgate.register", skip_all, fields(server = self.listing.server()))]
    pub(super) async fn run(self) -> Result<Catalog, RegisterError> {
        let entry_count = self.listing.definitions().count();
        let limit = self.host.manifest().limits.entries;
        if entry_count > limit {
            return Err(RegisterError::TooManyEntries { entry_count, limit });
        }
        let index = match self.mode {
            RegisterMode::Preview => self.build_index().await?,
            RegisterMode::Write | RegisterMode::Refresh => self.get_or_build_index().await?,
        };
        Ok(Catalog::new(self.host.clone(), self.listing, self.first_use, index))
    }

    async fn get_or_build_index(&self) -> Result<Arc<CatalogIndex>, StoreError> {
        let digest = self.listing.compute_digest();
        if let Some(cached) = self.find_cached_index(digest).await {
            if self.mode == RegisterMode::Write {
                self.first_use.record_cache_hit(&self.listing);
            }
            return Ok(cached);
        }
        let index = self.build_index().await?;
        let trusts_unstored_pins = !index.version.is_final && self.is_first_use_open();
        if !trusts_unstored_pins
            && !index.capabilities.iter().any(|capability| has_failed(capability))
        {
            self.host.0.catalog_cache.insert(digest, Arc::downgrade(&index));
        }
        Ok(index)
    }

    async fn find_cached_index(&self, digest: Digest) -> Option<Arc<CatalogIndex>> {
        let index = self.host.0.catalog_cache.get(&digest)?.upgrade()?;
        let server = self.listing.server();
        let revision = match self.mode {
            RegisterMode::Write if !index.version.is_final => return None,
            RegisterMode::Write => self.host.0.store.read_revision(server).await.ok()?,
            RegisterMode::Refresh | RegisterMode::Preview => {
                read_recent_revision(self.host, server).await?
            }
        };
        let could_pin_more = self.is_first_use_open()
            && index.capabilities.iter().any(|capability| capability.verdict() == Verdict::Hold);
        (revision == index.version.revision && !could_pin_more).then_some(index)
    }

    fn is_first_use_open(&self) -> bool {
        self.host.0.reconciler.is_first_use_open(&self.first_use)
    }

    async fn build_index(&self) -> Result<Arc<CatalogIndex>, StoreError> {
        let started_at = Instant::now();
        let capabilities = self.scan_listing().await;
        let reconciled = self.reconcile_pins(&capabilities).await?;
        let capabilities = apply_holds(capabilities, reconciled.holds);
        if self.mode != RegisterMode::Preview {
            self.host.0.recorder.record_catalog(&capabilities, started_at).await;
        }
        let version = CatalogVersion {
            revision: reconciled.revision,
            is_final: reconciled.is_recorded && !capabilities.iter().any(has_failed),
            staleness_digest: reconciled.staleness_digest,
        };
        let instructions =
            self.select_instructions(&capabilities, reconciled.approved_instructions).await;
        let on_deny = self.host.manifest().register.on_deny;
        Ok(CatalogIndex::new(self.listing.clone(), capabilities, instructions, version, on_deny)
            .into())
    }

    async fn scan_listing(&self) -> Vec<Capability> {
        let server = SmolStr::new(self.listing.server());
        let limits = &self.host.manifest().limits;
        let mut capabilities = Vec::new();
        for (kind, definition) in self.listing.definitions() {
            capabilities
                .push(CapabilityBuilder::parse(&server, kind, definition, limits).into_listed());
            tokio::task::coop::consume_budget().await;
        }
        self.host.0.scanner.scan_catalog(capabilities).await
    }

    async fn reconcile_pins(
        &self,
        capabilities: &[Capability],
    ) -> Result<ReconcileResult, StoreError> {
        let reconciler = &self.host.0.reconciler;
        let result = match self.mode {
            RegisterMode::Write => {
                reconciler.record(&self.listing, capabilities, &self.first_use).await
            }
            RegisterMode::Refresh | RegisterMode::Preview => {
                reconciler.compare(&self.listing, capabilities, &self.first_use).await
            }
        };
        match result {
            Err(error) if self.host.is_monitoring() && self.mode != RegisterMode::Preview => {
                tracing::warn!("enforcing would deny all of `{}`: {error}", self.listing.server());
                Ok(ReconcileResult { revision: UNKNOWN_REVISION, ..ReconcileResult::default() })
            }
            result => result,
        }
    }

    /// Selects the server's instructions if they are visible, and otherwise the `approved`
    /// instructions.
    async fn select_instructions(
        &self,
        capabilities: &[Capability],
        approved: Option<Json>,
    ) -> Option<Json> {
        let get_visible_text = |instructions: &Capability| {
            matches!(instructions.verdict(), Verdict::Allow | Verdict::Modify)
                .then(|| instructions.definition().clone())
        };
        let listed =
            capabilities.iter().find(|capability| capability.kind() == Kind::Instructions)?;
        if self.host.is_monitoring() {
            return Some(listed.advertised().clone());
        }
        if let Some(text) = get_visible_text(listed) {
            return Some(text);
        }
        let approved =
            scan_unlisted(self.host, listed.server(), Kind::Instructions, &approved?).await;
        get_visible_text(&approved)
    }
}

pub(super) async fn update_catalog(
    host: &Host,
    earlier: &Catalog,
    listing: Listing,
) -> Result<Catalog, RegisterError> {
    if earlier.host() == host
        && earlier.index().version.is_final
        && listing.has_same_definitions(earlier.listing())
        && read_recent_revision(host, listing.server()).await == Some(earlier.revision())
    {
        return Ok(earlier.clone());
    }
    Registration::new(host, listing, Some(earlier), RegisterMode::Write).run().await
}

pub(super) async fn refresh_catalog(
    host: &Host,
    catalog: &Catalog,
) -> Result<Option<Catalog>, RegisterError> {
    let mode = if catalog.host() == host {
        let revision = match host.0.store.recent_revision(catalog.server()) {
            Some(recent) if recent > catalog.revision() => recent,
            _ => host.0.store.read_revision_or_cached(catalog.server()).await?,
        };
        if revision == catalog.revision() {
            return Ok(None);
        }
        RegisterMode::Refresh
    } else {
        RegisterMode::Write
    };
    Registration::new(host, catalog.listing().clone(), Some(catalog), mode).run().await.map(Some)
}

pub(super) async fn reconstruct_catalog(
    host: &Host,
    server: &str,
    listed: &[Catalog],
) -> Result<Catalog, RegisterError> {
    let scanned: Vec<_> = listed
        .iter()
        .map(|catalog| ScannedListing {
            listing: catalog.listing(),
            capabilities: &catalog.index().capabilities,
        })
        .collect();
    let listing = host.0.reconciler.reconstruct_listing(server, &scanned).await?;
    Registration::new(host, listing, listed.first(), RegisterMode::Refresh).run().await
}

/// Scans a definition that is in no list, and so has no pin.
pub(super) async fn scan_unlisted(
    host: &Host,
    server: &str,
    kind: Kind,
    definition: &Json,
) -> CapabilityBuilder {
    let capability =
        CapabilityBuilder::parse(&server.into(), kind, definition, &host.manifest().limits);
    host.0.scanner.scan_definition(capability).await
}

/// Scans tool `definitions` that are in no list, within one time budget for each plugin.
pub(super) async fn scan_unlisted_tools(
    host: &Host,
    server: &str,
    definitions: &[Json],
) -> Vec<CapabilityBuilder> {
    let server = SmolStr::new(server);
    let limits = &host.manifest().limits;
    let mut tools = Vec::new();
    for definition in definitions {
        tools.push(CapabilityBuilder::parse(&server, Kind::Tool, definition, limits));
        tokio::task::coop::consume_budget().await;
    }
    host.0.scanner.scan_definitions(tools).await
}

/// Reads the revision of `server`, unless the store confirmed it within the last second.
async fn read_recent_revision(host: &Host, server: &str) -> Option<i64> {
    match host.0.store.recent_revision(server) {
        Some(revision) => Some(revision),
        None => host.0.store.read_revision(server).await.ok(),
    }
}

fn apply_holds(capabilities: Vec<Capability>, holds: Vec<Hold>) -> Vec<Capability> {
    if holds.is_empty() {
        return capabilities;
    }
    let mut builders: Vec<_> = capabilities.into_iter().map(CapabilityBuilder::from).collect();
    for Hold { index, reason } in holds {
        if let Some(capability) = builders.get_mut(index) {
            capability.hold(reason);
        }
    }
    builders.into_iter().map(CapabilityBuilder::build).collect()
}

fn has_failed(capability: &Capability) -> bool {
    capability.findings().iter().any(Finding::is_failure)
}
