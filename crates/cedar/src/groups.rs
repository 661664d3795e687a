//! A caller's groups, and the memberships and claims that cannot be determined from the caller's
//! token.

use std::collections::HashSet;

use cedar_policy_core::ast::{EntityType, EntityUID};
use smol_str::SmolStr;
use toolgate_core::json::JsonValue;

use crate::entity_store::EntityStore;
use crate::entity_types::build_uid;

/// The groups listed in a token's group and role claims.
#[derive(Default)]
pub(crate) struct GroupClaims<'a> {
    pub names: Vec<&'a str>,
    /// The words of a claim that is one string, which could be either one name or a delimited list.
    possible_names: Vec<&'a str>,
    /// Whether the caller could be in any other group.
    pub is_incomplete: bool,
}

impl<'a> GroupClaims<'a> {
    pub(crate) fn add_claim(&mut self, claim: &'a JsonValue) {
        if let Some(text) = claim.as_str() {
            let words = text.split([' ', ',', ';']).filter(|word| !word.is_empty());
            self.possible_names.extend(words.filter(|word| *word != text));
        }
        for element in claim.as_array().unwrap_or(std::slice::from_ref(claim)) {
            match element {
                JsonValue::String(name) => self.names.push(name),
                JsonValue::Null => {}
                _ => self.is_incomplete = true,
            }
        }
    }
}

/// The facts about a caller that its token neither confirms nor excludes.
pub(crate) struct UnknownIdentity {
    /// The group type, if membership of every group is unknown.
    group_type: Option<EntityType>,
    /// The possible groups, and the static ancestors of any group that is possible.
    possible_ancestors: HashSet<EntityUID>,
    /// The claims that the caller has, but that the issuer omitted from the token.
    omitted_claims: Vec<SmolStr>,
}

impl UnknownIdentity {
    /// Returns `None` if the token determines all group memberships and claims.
    pub(crate) fn new(
        groups: &GroupClaims<'_>,
        omitted_claims: Vec<SmolStr>,
        group_type: &EntityType,
        entity_store: &EntityStore,
    ) -> Option<Self> {
        if !groups.is_incomplete && groups.possible_names.is_empty() && omitted_claims.is_empty() {
            return None;
        }
        let mut possible_groups: Vec<_> =
            groups.possible_names.iter().map(|name| build_uid(group_type, name)).collect();
        if groups.is_incomplete {
            let uids = entity_store.iter().map(|entity| entity.uid());
            possible_groups.extend(uids.filter(|uid| uid.entity_type() == group_type).cloned());
        }
        let mut possible_ancestors = HashSet::new();
        for group in possible_groups {
            entity_store.collect_ancestors(&group, &mut possible_ancestors);
            possible_ancestors.insert(group);
        }
        let group_type = groups.is_incomplete.then(|| group_type.clone());
        Some(Self { group_type, possible_ancestors, omitted_claims })
    }

    /// Returns whether the caller could be a member of `uid` although the token does not list that
    /// membership.
    pub(crate) fn could_be_in(&self, uid: &EntityUID) -> bool {
        self.group_type.as_ref() == Some(uid.entity_type()) || self.possible_ancestors.contains(uid)
    }

    /// Returns whether `attribute_name` is the `claim_*` or `claimset_*` of an omitted claim.
    pub(crate) fn is_omitted_attribute(&self, attribute_name: &str) -> bool {
        let name =
            attribute_name.strip_prefix("claim_").or(attribute_name.strip_prefix("claimset_"));
        name.is_some_and(|name| self.omitted_claims.iter().any(|omitted| omitted == name))
    }
}
