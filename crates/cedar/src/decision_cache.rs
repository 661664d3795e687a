//! The cache of argument-independent results, by caller and capability.
//!
//! # Invariants
//!
//! - An entry is never stale, so there is no invalidation. The key is the digest of all the
//!   caller's claims and the capability's id. A changed definition or tag set has a new id, and a
//!   changed policy set has a new cache.
//! - An entry holds nothing derived from a call's arguments.
//! - Only a call inserts an entry. A list only reads, so that listing a large catalog does not
//!   evict the entries of the capabilities in use.
//! - An entry's weight is fixed at insertion, because the cache requires stable weights.
//!
//! # Lock order
//!
//! Concurrent misses on one key wait for a single computation. That computation may wait on the
//! principal cache, which never uses this cache.

use std::sync::{Arc, OnceLock};

use quick_cache::Weighter;
use quick_cache::sync::Cache;
use toolgate_core::{Caller, Capability, Decision, Digest};

use crate::prepared_request::{ArgumentUsage, PreparedRequest};

/// The maximum total weight of all entries.
const DECISION_CACHE_CAPACITY: usize = 16_384;
/// An entry's weight is `1 + (policy_count + entity_count) / ITEMS_PER_WEIGHT_UNIT`.
const ITEMS_PER_WEIGHT_UNIT: usize = 32;

pub(crate) struct DecisionCache(Cache<DecisionKey, Arc<CachedDecision>, DecisionWeighter>);

impl DecisionCache {
    pub(crate) fn new() -> Self {
        let max_weight = DECISION_CACHE_CAPACITY as u64;
        Self(Cache::with_weighter(DECISION_CACHE_CAPACITY, max_weight, DecisionWeighter))
    }

    pub(crate) fn get(
        &self,
        caller: &Caller,
        capability: &Capability,
    ) -> Option<Arc<CachedDecision>> {
        self.0.get(&DecisionKey::new(caller, capability))
    }

    pub(crate) fn get_or_insert_with(
        &self,
        caller: &Caller,
        capability: &Capability,
        build_entry: impl FnOnce() -> CachedDecision,
    ) -> Arc<CachedDecision> {
        let key = DecisionKey::new(caller, capability);
        let Ok(entry) = self.0.get_or_insert_with(&key, || Ok::<_, !>(Arc::new(build_entry())));
        entry
    }
}

#[derive(Clone, Eq, Hash, PartialEq)]
struct DecisionKey {
    claims_digest: Digest,
    capability_id: u64,
}

impl DecisionKey {
    fn new(caller: &Caller, capability: &Capability) -> Self {
        Self { claims_digest: caller.claims_digest(), capability_id: capability.id() }
    }
}

#[expect(clippy::large_enum_variant, reason = "every entry is already behind an `Arc`")]
pub(crate) enum CachedDecision {
    /// No policy in scope reads an argument, so this decision applies to lists and to every call.
    Constant(Decision),
    /// A `read_tool` policy lists the tool, and no call is allowed.
    ListedOnly { visibility: Decision, denial: Decision },
    ArgumentDependent {
        /// The decision for a list, with the arguments unknown.
        visibility: Decision,
        request: PreparedRequest,
        usage: ArgumentUsage,
        /// The decision for any call that has none of the arguments that the policies read.
        without_arguments: OnceLock<Decision>,
        weight: u64,
    },
}

impl CachedDecision {
    pub(crate) fn from_request(visibility: Decision, request: PreparedRequest) -> Self {
        let weight = 1 + (request.item_count() / ITEMS_PER_WEIGHT_UNIT) as u64;
        let usage = request.merge_argument_usage();
        Self::ArgumentDependent {
            visibility,
            request,
            usage,
            without_arguments: OnceLock::new(),
            weight,
        }
    }

    /// Returns the decision for a list.
    pub(crate) fn visibility(&self) -> &Decision {
        match self {
            Self::Constant(visibility)
            | Self::ListedOnly { visibility, .. }
            | Self::ArgumentDependent { visibility, .. } => visibility,
        }
    }
}

#[derive(Clone)]
struct DecisionWeighter;

impl Weighter<DecisionKey, Arc<CachedDecision>> for DecisionWeighter {
    fn weight(&self, _: &DecisionKey, entry: &Arc<CachedDecision>) -> u64 {
        match **entry {
            CachedDecision::Constant(_) | CachedDecision::ListedOnly { .. } => 1,
            CachedDecision::ArgumentDependent { weight, .. } => weight,
        }
    }
}
