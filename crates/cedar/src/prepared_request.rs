//! The part of a request that is the same for every call by one caller to one capability.

use std::sync::{Arc, OnceLock};

use cedar_policy_core::ast::Effect as PolicyEffect;
use cedar_policy_core::entities::Entities;
use toolgate_core::Capability;
use unicase::UniCase;

use crate::argument_selection::Selection;
use crate::attribute_usage::AttributeUsage;
use crate::compiled_policy::CompiledPolicy;
use crate::entity_types::ActionMapping;
use crate::policy_set::PolicySet;
use crate::principal::Principal;
use crate::schema::CaseInsensitiveNames;
use crate::scope::EntityHierarchy;

/// The action for which a request is evaluated.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum RequestAction {
    /// `call_tool`, `get_prompt` or `read_resource`, by the kind of the capability.
    Invoke,
    /// `read_tool`, to which only the policies that name it in their scope apply.
    ReadTool,
}

impl RequestAction {
    pub(crate) fn get_mapping<'a>(
        self,
        policy_set: &'a PolicySet,
        capability: &Capability,
    ) -> &'a ActionMapping {
        match self {
            Self::Invoke => policy_set.entity_types.action_mapping(capability.kind()),
            Self::ReadTool => &policy_set.entity_types.read_tool,
        }
    }
}

/// The union of the argument data that the policies in scope read.
#[derive(Default)]
pub(crate) struct ArgumentUsage {
    pub selection: Selection,
    pub argument_names: CaseInsensitiveNames,
    pub nested_keys: CaseInsensitiveNames,
}

pub(crate) struct PreparedRequest {
    pub principal: Arc<Principal>,
    pub action: RequestAction,
    pub resource: EntityHierarchy,
    /// The policies whose scope matches the request, in source order. If the caller's groups are
    /// unknown, this includes each `forbid` whose scope could match.
    pub policies: Vec<Arc<CompiledPolicy>>,
    /// Set by the first evaluation, unless an entity attribute could depend on the arguments.
    pub cached_entities: OnceLock<Entities>,
}

impl PreparedRequest {
    pub(crate) fn new(
        policy_set: &PolicySet,
        principal: Arc<Principal>,
        action: RequestAction,
        capability: &Capability,
    ) -> Self {
        let action_hierarchy = &action.get_mapping(policy_set, capability).action;
        let resource = policy_set.build_resource_hierarchy(capability);
        let candidates = if principal.unknown_identity.is_some() {
            (0..policy_set.policies.len()).collect()
        } else {
            let resource_keys = policy_set.scope_index.find_keys(&resource);
            policy_set.scope_index.find_candidates(&principal.scope_keys, &resource_keys)
        };
        let is_in_scope = |policy: &CompiledPolicy| {
            let scope = &policy.scope;
            let matches_action = match action {
                RequestAction::Invoke => scope.matches_action(action_hierarchy),
                RequestAction::ReadTool => scope.names_action(action_hierarchy),
            };
            matches_action
                && scope.matches_resource(&resource)
                && (scope.matches_principal(&principal.hierarchy)
                    || could_forbid_principal(policy, &principal))
        };
        let policies = candidates
            .into_iter()
            .filter_map(|index| policy_set.policies.get(index))
            .filter(|policy| is_in_scope(policy))
            .cloned()
            .collect();
        Self { principal, action, resource, policies, cached_entities: OnceLock::new() }
    }

    /// Returns the attribute usage of each policy in scope.
    pub(crate) fn usages(&self) -> impl Iterator<Item = &AttributeUsage> {
        self.policies.iter().map(|policy| &policy.usage)
    }

    pub(crate) fn reads_any_argument(&self) -> bool {
        self.usages().any(AttributeUsage::reads_any_argument)
    }

    pub(crate) fn merge_argument_usage(&self) -> ArgumentUsage {
        let mut merged = ArgumentUsage::default();
        for usage in self.usages() {
            merged.selection.merge(&usage.arguments);
            merged.argument_names.extend(usage.arguments.member_names().cloned().map(UniCase::new));
            merged.nested_keys.extend(usage.nested_keys.iter().cloned().map(UniCase::new));
        }
        // If a policy uses `context.args` as a value, any key that the policy names can be a
        // top-level key.
        if merged.selection.is_entire() {
            merged.argument_names.extend(merged.nested_keys.iter().cloned());
        }
        merged
    }

    /// Returns the number of policies and entities that the request references.
    pub(crate) fn item_count(&self) -> usize {
        self.policies.len()
            + self.resource.ancestors.len()
            + self.cached_entities.get().map_or(0, Entities::len)
    }
}

/// Returns whether `policy` is a `forbid` for a group that `principal` could be in.
fn could_forbid_principal(policy: &CompiledPolicy, principal: &Principal) -> bool {
    let Some(identity) = &principal.unknown_identity else { return false };
    policy.effect == PolicyEffect::Forbid
        && policy.scope.principal_ancestor().is_some_and(|uid| identity.could_be_in(uid))
}
