//! A server's scanned definitions.

use std::sync::Arc;

use toolgate_core::{Capability, Json, Kind};

use super::Host;
use super::catalog_index::CatalogIndex;
use crate::listing::Listing;
use crate::pins::FirstUseWindow;
use crate::skill::Skill;

/// One server's scanned and pinned definitions. Immutable, and cheap to clone.
///
/// A server can list different definitions to different callers, so keep one catalog for each
/// connection, and replace it through [`Host::update`] and [`Host::refresh`].
#[derive(Clone, Debug)]
pub struct Catalog(Arc<CatalogInner>);

#[derive(Debug)]
struct CatalogInner {
    host: Host,
    listing: Listing,
    /// Shared by all catalogs of one connection.
    first_use: Arc<FirstUseWindow>,
    index: Arc<CatalogIndex>,
}

impl Catalog {
    /// `index` must have been built by `host`, from a listing with the same digest as `listing`.
    pub(super) fn new(
        host: Host,
        mut listing: Listing,
        first_use: Arc<FirstUseWindow>,
        index: Arc<CatalogIndex>,
    ) -> Self {
        listing.share_definitions(&index.listing);
        Self(Arc::new(CatalogInner { host, listing, first_use, index }))
    }

    /// The host that built the catalog. Any other host hides all of it.
    pub fn host(&self) -> &Host {
        &self.0.host
    }

    /// The operator's name for the server.
    pub fn server(&self) -> &str {
        self.listing().server()
    }

    /// The listing that the catalog was built from.
    pub fn listing(&self) -> &Listing {
        &self.0.listing
    }

    /// Every definition with its verdict, in the listed order, for an operator. Hidden definitions
    /// are included: a client's list must come from [`Host::list`].
    pub fn report(&self) -> impl ExactSizeIterator<Item = &Capability> {
        self.index().capabilities.iter().map(|capability| &**capability)
    }

    /// The listed definition of `kind` and `name`, even if it is hidden.
    pub fn get(&self, kind: Kind, name: &str) -> Option<&Capability> {
        self.index().get(kind, name).map(|capability| &**capability)
    }

    /// The innermost skill whose directory contains `uri`, even if it is hidden.
    #[doc(hidden)]
    pub fn find_skill(&self, uri: &str) -> Option<&Skill> {
        self.index().skills.find_skill(uri)
    }

    /// The instructions for a client, as a JSON string: the server's instructions, or the last
    /// approved instructions if the server's instructions are hidden.
    pub fn instructions(&self) -> Option<&Json> {
        self.index().instructions.as_ref()
    }

    /// The revision of the server's pins that the catalog reflects.
    pub fn revision(&self) -> i64 {
        self.index().version.revision
    }

    /// Whether the pin changes since `earlier`, which has the same listing, suggest that the server
    /// has changed that listing. If so, fetch it again before the next call.
    pub fn needs_refetch_since(&self, earlier: &Self) -> bool {
        self.revision() != earlier.revision()
            && self.index().version.staleness_digest != earlier.index().version.staleness_digest
    }

    pub(super) fn index(&self) -> &Arc<CatalogIndex> {
        &self.0.index
    }

    pub(super) fn first_use(&self) -> &Arc<FirstUseWindow> {
        &self.0.first_use
    }
}

/// A catalog equals only its own clones.
impl PartialEq for Catalog {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
