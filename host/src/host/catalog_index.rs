//! The part of a catalog that connections with equal listings share.

use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashMapExt};
use smol_str::SmolStr;
use toolgate_core::uri::UriTemplate;
use toolgate_core::{Capability, Digest, Finding, Json, Kind};

use crate::listing::Listing;
use crate::manifest::OnDeny;
use crate::skill::SkillIndex;

#[derive(Debug)]
pub(super) struct CatalogIndex {
    pub listing: Listing,
    /// In the listed order, including repeats from overlapping pages.
    pub capabilities: Vec<Arc<Capability>>,
    pub instructions: Option<Json>,
    pub version: CatalogVersion,
    pub skills: SkillIndex,
    /// The first capability of each name.
    by_name: HashMap<(Kind, SmolStr), Arc<Capability>>,
    /// The first denial of each kind, if `register.on_deny` is `reject`.
    rejections: HashMap<Kind, Finding>,
    /// Built on the first read of a resource.
    uris: OnceLock<UriIndex>,
}

/// The state that a catalog depends on, besides its host and listing.
#[derive(Clone, Copy, Debug)]
pub(super) struct CatalogVersion {
    /// The revision of the server's pins.
    pub revision: i64,
    /// Whether registering again would change nothing: no plugin failed, and the pins are stored.
    pub is_final: bool,
    /// Changes when the pins suggest that the server would return another listing.
    pub staleness_digest: Option<Digest>,
}

#[derive(Debug)]
struct UriIndex {
    /// Resources whose listed URI is not in normal form, keyed by that form.
    by_normal_form: HashMap<String, Arc<Capability>>,
    templates: Vec<(UriTemplate, Arc<Capability>)>,
}

impl CatalogIndex {
    pub(super) fn new(
        listing: Listing,
        capabilities: Vec<Capability>,
        instructions: Option<Json>,
        version: CatalogVersion,
        on_deny: OnDeny,
    ) -> Self {
        let capabilities: Vec<_> = capabilities.into_iter().map(Arc::new).collect();
        let mut by_name = HashMap::with_capacity(capabilities.len());
        let mut rejections = HashMap::new();
        for capability in &capabilities {
            let kind = capability.kind();
            by_name.entry((kind, capability.name().into())).or_insert_with(|| capability.clone());
            if on_deny == OnDeny::Reject
                && let Some(denial) = capability.denial()
            {
                rejections.entry(kind).or_insert_with(|| denial.clone());
            }
        }
        let uris = OnceLock::new();
        let skills = SkillIndex::new(&capabilities);
        Self { listing, capabilities, instructions, version, skills, by_name, rejections, uris }
    }

    pub(super) fn get(&self, kind: Kind, name: &str) -> Option<&Arc<Capability>> {
        self.by_name.get(&(kind, name.into()))
    }

    /// Iterates over the first capability of each name of `kind`, in the listed order.
    pub(super) fn iter_distinct(&self, kind: Kind) -> impl Iterator<Item = &Arc<Capability>> {
        self.capabilities.iter().filter(move |capability| {
            capability.kind() == kind
                && self
                    .get(kind, capability.name())
                    .is_some_and(|first| Arc::ptr_eq(first, capability))
        })
    }

    /// Returns the denial that rejects the whole list of `kind`, if there is one.
    pub(super) fn get_rejection(&self, kind: Kind) -> Option<&Finding> {
        self.rejections.get(&kind)
    }

    /// Finds the listed resource whose URI, or the normal form of whose URI, is `uri`.
    pub(super) fn find_resource(&self, uri: &str) -> Option<&Arc<Capability>> {
        self.get(Kind::Resource, uri).or_else(|| self.get_uri_index().by_normal_form.get(uri))
    }

    pub(super) fn templates(&self) -> &[(UriTemplate, Arc<Capability>)] {
        &self.get_uri_index().templates
    }

    fn get_uri_index(&self) -> &UriIndex {
        self.uris.get_or_init(|| UriIndex {
            by_normal_form: self
                .iter_distinct(Kind::Resource)
                .filter_map(|resource| {
                    Some((resource.equivalent_names().nth(1)?.into(), resource.clone()))
                })
                .collect(),
            templates: self
                .iter_distinct(Kind::ResourceTemplate)
                .map(|template| (UriTemplate::new(template.name()), template.clone()))
                .collect(),
        })
    }
}
