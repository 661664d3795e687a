//! An index from a request's principal and resource to the policies that might match the request.
//!
//! The candidates are a superset of the matching policies: the index ignores actions and entity
//! types, and treats `==` as `in`. The methods of [`Scope`] perform the exact test.

use std::sync::Arc;

use cedar_policy_core::ast::{EntityUID, PrincipalOrResourceConstraint};
use foldhash::HashMap;

use crate::scope::{EntityHierarchy, Scope, get_constraint_uid};

/// The index key of a principal or resource constraint.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) enum ScopeKey {
    /// The constraint names no entity.
    Any,
    /// The constraint names the entity with this interned id.
    Entity(usize),
}

#[derive(Default)]
pub(crate) struct ScopeIndex {
    entity_keys: HashMap<Arc<EntityUID>, ScopeKey>,
    /// Policy indexes, by principal key and resource key.
    policy_indexes: HashMap<(ScopeKey, ScopeKey), Vec<usize>>,
}

impl ScopeIndex {
    pub(crate) fn new<'a>(scopes: impl Iterator<Item = &'a Scope>) -> Self {
        let mut index = Self::default();
        for (policy_index, scope) in scopes.enumerate() {
            let principal_key = index.intern_constraint(&scope.principal);
            let resource_key = index.intern_constraint(&scope.resource);
            index
                .policy_indexes
                .entry((principal_key, resource_key))
                .or_default()
                .push(policy_index);
        }
        index
    }

    fn intern_constraint(&mut self, constraint: &PrincipalOrResourceConstraint) -> ScopeKey {
        let Some(uid) = get_constraint_uid(constraint) else { return ScopeKey::Any };
        let unused_key = ScopeKey::Entity(self.entity_keys.len());
        *self.entity_keys.entry(uid.clone()).or_insert(unused_key)
    }

    /// Returns the key of every constraint that `entity` could satisfy.
    pub(crate) fn find_keys(&self, entity: &EntityHierarchy) -> Vec<ScopeKey> {
        let uids = entity.ancestors.iter().chain([&*entity.uid]);
        uids.filter_map(|uid| self.entity_keys.get(uid)).copied().chain([ScopeKey::Any]).collect()
    }

    /// Returns the indexes of the candidate policies, sorted and without duplicates.
    pub(crate) fn find_candidates(
        &self,
        principal_keys: &[ScopeKey],
        resource_keys: &[ScopeKey],
    ) -> Vec<usize> {
        let mut candidates = Vec::new();
        for &principal_key in principal_keys {
            for &resource_key in resource_keys {
                if let Some(indexes) = self.policy_indexes.get(&(principal_key, resource_key)) {
                    candidates.extend_from_slice(indexes);
                }
            }
        }
        candidates.sort_unstable();
        candidates.dedup();
        candidates
    }
}

#[cfg(test)]
mod tests {
    use cedar_policy_core::parser::parse_policy;

    use super::*;

    const SCOPES: [&str; 7] = [
        r#"principal, action, resource == Tool::"pay""#,
        r#"principal, action, resource"#,
        r#"principal == Client::"ana", action, resource"#,
        r#"principal in Group::"admins", action, resource in MCP::"bank""#,
        r#"principal is Client in Group::"admins", action, resource == Tool::"refund""#,
        r#"principal, action, resource is Prompt"#,
        r#"principal == Group::"admins", action, resource"#,
    ];

    fn parse_scopes() -> [Scope; SCOPES.len()] {
        SCOPES.map(|scope| {
            Scope::from_policy(&parse_policy(None, &format!("permit ({scope});")).unwrap().into())
        })
    }

    fn build_hierarchy(uid: &str, ancestors: &[&str]) -> EntityHierarchy {
        EntityHierarchy {
            uid: Arc::new(uid.parse().unwrap()),
            ancestors: ancestors.iter().map(|ancestor| ancestor.parse().unwrap()).collect(),
        }
    }

    fn find_candidates(principal: &EntityHierarchy, resource: &EntityHierarchy) -> Vec<usize> {
        let index = ScopeIndex::new(parse_scopes().iter());
        index.find_candidates(&index.find_keys(principal), &index.find_keys(resource))
    }

    #[test]
    fn excludes_policies_that_name_other_entities() {
        let principal = build_hierarchy(r#"Client::"bob""#, &[]);
        let resource = build_hierarchy(r#"Tool::"refund""#, &[r#"MCP::"bank""#]);
        assert_eq!(find_candidates(&principal, &resource), [1, 5]);
    }

    #[test]
    fn returns_candidates_in_source_order() {
        let principal = build_hierarchy(r#"Client::"ana""#, &[r#"Group::"admins""#]);
        let resource = build_hierarchy(r#"Tool::"pay""#, &[r#"MCP::"bank""#]);
        assert_eq!(find_candidates(&principal, &resource), [0, 1, 2, 3, 5, 6]);
    }

    #[test]
    fn returns_each_candidate_once_when_entity_is_its_own_ancestor() {
        let principal = build_hierarchy(r#"Client::"ana""#, &[r#"Client::"ana""#]);
        let resource = build_hierarchy(r#"Tool::"other""#, &[]);
        assert_eq!(find_candidates(&principal, &resource), [1, 2, 5]);
    }

    #[test]
    fn scope_match_removes_false_candidates() {
        let scopes = parse_scopes();
        let principal = build_hierarchy(r#"Client::"bob""#, &[r#"Group::"admins""#]);
        let resource = build_hierarchy(r#"Tool::"refund""#, &[r#"MCP::"shop""#]);
        let matching: Vec<_> = (0..scopes.len())
            .filter(|&index| scopes[index].matches_principal(&principal))
            .filter(|&index| scopes[index].matches_resource(&resource))
            .collect();
        assert_eq!(find_candidates(&principal, &resource), [1, 4, 5, 6]);
        assert_eq!(matching, [1, 4]);
    }
}
