//! The Cedar principal that represents a caller.

use std::collections::BTreeMap;
use std::sync::Arc;

use cedar_policy_core::ast::{Entity, Value};
use quick_cache::sync::Cache;
use smol_str::SmolStr;
use toolgate_core::{Caller, Digest};

use crate::claims::list_omitted_claims;
use crate::entity_types::build_uid;
use crate::groups::UnknownIdentity;
use crate::policy_set::PolicySet;
use crate::scope::EntityHierarchy;
use crate::scope_index::ScopeKey;

const PRINCIPAL_CACHE_CAPACITY: usize = 16_384;

pub(crate) struct Principal {
    pub hierarchy: EntityHierarchy,
    pub scope_keys: Vec<ScopeKey>,
    pub entity: Arc<Entity>,
    /// The `claim_*`, `claimset_*` and `thv_*` attributes, which `context` also has.
    pub claim_attributes: BTreeMap<SmolStr, Value>,
    pub unknown_identity: Option<UnknownIdentity>,
}

impl Principal {
    /// Returns `None` if `caller` has no `sub` claim.
    fn from_caller(policy_set: &PolicySet, caller: &Caller) -> Option<Self> {
        let PolicySet { claim_mapping, entity_store, entity_types, scope_index, .. } = policy_set;
        let uid = build_uid(&entity_types.client, caller.subject()?);
        let groups = claim_mapping.extract_groups(caller.claims_tree());
        let parents = groups.names.iter().map(|name| build_uid(&entity_types.group, name));
        let hierarchy = entity_store.build_hierarchy(uid, parents);
        let omitted_claims = list_omitted_claims(caller.claims_tree());
        let unknown_identity =
            UnknownIdentity::new(&groups, omitted_claims, &entity_types.group, entity_store);
        let claim_attributes = claim_mapping.build_attributes(caller.claims_tree());
        let entity = entity_store.build_entity(
            &hierarchy,
            claim_attributes.iter().map(|(name, value)| (name.clone(), value.clone().into())),
        );
        let scope_keys = scope_index.find_keys(&hierarchy);
        Some(Self { hierarchy, scope_keys, entity, claim_attributes, unknown_identity })
    }
}

/// The principals of one policy set, by the digest of their claims.
pub(crate) struct PrincipalCache(Cache<Digest, Arc<Principal>>);

impl PrincipalCache {
    pub(crate) fn new() -> Self {
        Self(Cache::new(PRINCIPAL_CACHE_CAPACITY))
    }

    /// Returns `None` if `caller` has no `sub` claim.
    pub(crate) fn get_or_build(
        &self,
        policy_set: &PolicySet,
        caller: &Caller,
    ) -> Option<Arc<Principal>> {
        let build_principal = || Principal::from_caller(policy_set, caller).map(Arc::new).ok_or(());
        self.0.get_or_insert_with(&caller.claims_digest(), build_principal).ok()
    }
}
