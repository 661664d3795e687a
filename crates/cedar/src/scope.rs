//! Matching a policy's scope. A policy whose scope does not match can neither apply nor fail.

use std::collections::HashSet;
use std::sync::Arc;

use cedar_policy_core::ast::{
    ActionConstraint, EntityReference, EntityUID, Policy, PrincipalOrResourceConstraint,
};

/// An entity's uid and the transitive closure of its parents.
pub(crate) struct EntityHierarchy {
    pub uid: Arc<EntityUID>,
    pub ancestors: HashSet<EntityUID>,
}

impl EntityHierarchy {
    /// Implements Cedar's `in` operator, which is reflexive.
    pub(crate) fn is_in(&self, other: &EntityUID) -> bool {
        *self.uid == *other || self.ancestors.contains(other)
    }

    fn satisfies(&self, constraint: &PrincipalOrResourceConstraint) -> bool {
        use PrincipalOrResourceConstraint::{Any, Eq, In, Is, IsIn};
        let is_member = || get_constraint_uid(constraint).is_some_and(|uid| self.is_in(uid));
        match constraint {
            Any => true,
            Eq(_) => get_constraint_uid(constraint) == Some(&self.uid),
            In(_) => is_member(),
            Is(entity_type) => **entity_type == *self.uid.entity_type(),
            IsIn(entity_type, _) => **entity_type == *self.uid.entity_type() && is_member(),
        }
    }
}

/// The `principal`, `action` and `resource` constraints of a policy.
pub(crate) struct Scope {
    pub principal: PrincipalOrResourceConstraint,
    pub action: ActionConstraint,
    pub resource: PrincipalOrResourceConstraint,
}

impl Scope {
    pub(crate) fn from_policy(policy: &Policy) -> Self {
        Self {
            principal: policy.principal_constraint().into_inner(),
            action: policy.action_constraint().clone(),
            resource: policy.resource_constraint().into_inner(),
        }
    }

    pub(crate) fn matches_principal(&self, principal: &EntityHierarchy) -> bool {
        principal.satisfies(&self.principal)
    }

    /// Returns the entity on the right of the `in` of the principal constraint.
    pub(crate) fn principal_ancestor(&self) -> Option<&EntityUID> {
        let is_equality = matches!(self.principal, PrincipalOrResourceConstraint::Eq(_));
        get_constraint_uid(&self.principal).filter(|_| !is_equality).map(Arc::as_ref)
    }

    /// Returns whether the action constraint names `action` itself, not through a group.
    pub(crate) fn names_action(&self, action: &EntityHierarchy) -> bool {
        self.action.iter_euids().any(|uid| *uid == *action.uid)
    }

    pub(crate) fn matches_action(&self, action: &EntityHierarchy) -> bool {
        match &self.action {
            ActionConstraint::Any => true,
            ActionConstraint::Eq(uid) => *uid == action.uid,
            ActionConstraint::In(uids) => uids.iter().any(|uid| action.is_in(uid)),
        }
    }

    pub(crate) fn matches_resource(&self, resource: &EntityHierarchy) -> bool {
        resource.satisfies(&self.resource)
    }
}

/// Returns the entity on the right of the `==` or `in` of `constraint`.
pub(crate) fn get_constraint_uid(
    constraint: &PrincipalOrResourceConstraint,
) -> Option<&Arc<EntityUID>> {
    use PrincipalOrResourceConstraint::{Eq, In, IsIn};
    match constraint {
        Eq(EntityReference::EUID(uid))
        | In(EntityReference::EUID(uid))
        | IsIn(_, EntityReference::EUID(uid)) => Some(uid),
        _ => None,
    }
}
