//! Policies that never apply, and static attributes that are never read.

use cedar_policy_core::ast::{
    BinaryOp, Effect as PolicyEffect, EntityType, EntityUID, Expr, ExprKind, Literal,
    PrincipalOrResourceConstraint, UnaryOp, Var,
};
use foldhash::HashSet;
use toolgate_core::{Diagnostic, Kind};

use super::types::TypeLinter;
use crate::attributes::{
    ARGUMENT_PREFIX, CLAIM_SOURCE, CLAIM_SOURCE_ATTRIBUTE, DECLARED_HINT_ATTRIBUTES,
    OPTIONAL_RESOURCE_ATTRIBUTES, REQUIRED_RESOURCE_ATTRIBUTES, is_claim_attribute,
};
use crate::compiled_policy::CompiledPolicy;
use crate::entity_types::ActionMapping;
use crate::policy_set::PolicySet;
use crate::scope::get_constraint_uid;
use crate::syntax::{AttributePath, as_string_literal};

/// Finds policies that no request can match, regardless of its caller, capability and arguments.
pub(super) struct ReachabilityLinter<'a> {
    policy_set: &'a PolicySet,
    /// The type of each static entity, paired with each of its ancestors.
    static_ancestors: HashSet<(&'a EntityType, &'a EntityUID)>,
    /// The type of each static entity, paired with each of its attribute names.
    static_attributes: HashSet<(&'a EntityType, &'a str)>,
}

impl<'a> ReachabilityLinter<'a> {
    pub(super) fn new(policy_set: &'a PolicySet) -> Self {
        let mut static_ancestors = HashSet::default();
        let mut static_attributes = HashSet::default();
        for entity in policy_set.entity_store.iter() {
            let entity_type = entity.uid().entity_type();
            static_ancestors.extend(entity.ancestors().map(|uid| (entity_type, uid)));
            static_attributes.extend(entity.keys().map(|name| (entity_type, name.as_str())));
        }
        Self { policy_set, static_ancestors, static_attributes }
    }

    pub(super) fn lint_policy(&self, policy: &CompiledPolicy) -> Option<Diagnostic> {
        let cause = self.find_cause(policy)?;
        Some(policy.build_diagnostic(format!("this policy never applies, since {cause}")))
    }

    fn find_cause(&self, policy: &CompiledPolicy) -> Option<String> {
        let entity_types = &self.policy_set.entity_types;
        let scope = &policy.scope;
        if !self.can_satisfy(&self.list_principal_types(), &scope.principal) {
            return Some(format!(
                "the principal is always a `{}`, whose groups are matched with `in {}::\"NAME\"`",
                entity_types.client, entity_types.group
            ));
        }
        let mut mappings = entity_types.action_mappings().to_vec();
        mappings.retain(|mapping| scope.matches_action(&mapping.action));
        if scope.names_action(&entity_types.read_tool.action) {
            mappings.push(&entity_types.read_tool);
        }
        if mappings.is_empty() {
            return Some("no request has its action".into());
        }
        mappings.retain(|mapping| {
            self.can_satisfy(&self.list_resource_types(mapping), &scope.resource)
        });
        let resource = get_constraint_uid(&scope.resource);
        let named_mapping =
            resource.and_then(|uid| Some((uid, entity_types.find_action_mapping(uid)?)));
        match named_mapping {
            Some((uid, mapping)) if mappings.is_empty() => {
                return Some(format!("the action for `{uid}` is `{}`", mapping.action.uid));
            }
            None if mappings.is_empty() => {
                return Some("no resource of its action matches its resource constraint".into());
            }
            Some((uid, mapping))
                if policy.effect == PolicyEffect::Forbid
                    && self.policy_set.is_pass_through(mapping.kind, uid.eid().as_ref()) =>
            {
                return Some(format!("`{uid}` is in `policy.pass_through`"));
            }
            _ => {}
        }
        let condition = &policy.condition.as_ref()?.source;
        let type_linter = TypeLinter::new(&self.policy_set.entity_store, policy, &[]);
        mappings
            .into_iter()
            .map(|mapping| ConstantEvaluator { linter: self, type_linter: &type_linter, mapping })
            .all(|evaluator| evaluator.fold_condition(condition) == Some(false))
            .then(|| {
                "its condition is false for every request in its scope; check the types of its \
                 operands, and that its action has the attributes that it tests"
                    .into()
            })
    }

    fn list_principal_types(&self) -> VariableTypes<'a> {
        let entity_types = &self.policy_set.entity_types;
        VariableTypes { entity_type: &entity_types.client, parent_types: vec![&entity_types.group] }
    }

    fn list_resource_types(&self, mapping: &'a ActionMapping) -> VariableTypes<'a> {
        let entity_types = &self.policy_set.entity_types;
        let mut parent_types = vec![&entity_types.server];
        if mapping.kind == Kind::Tool {
            parent_types.push(&entity_types.backend);
        }
        VariableTypes { entity_type: &mapping.resource_type, parent_types }
    }

    fn can_satisfy(
        &self,
        types: &VariableTypes<'_>,
        constraint: &PrincipalOrResourceConstraint,
    ) -> bool {
        use PrincipalOrResourceConstraint::{Any, Eq, In, Is, IsIn};
        let uid = get_constraint_uid(constraint);
        let can_be_member = || uid.is_some_and(|uid| self.can_be_in(types, uid));
        match constraint {
            Any => true,
            Eq(_) => uid.is_some_and(|uid| uid.entity_type() == types.entity_type),
            In(_) => can_be_member(),
            Is(entity_type) => **entity_type == *types.entity_type,
            IsIn(entity_type, _) => **entity_type == *types.entity_type && can_be_member(),
        }
    }

    fn can_be_in(&self, types: &VariableTypes<'_>, uid: &EntityUID) -> bool {
        types.parent_types.iter().chain([&types.entity_type]).any(|entity_type| {
            *entity_type == uid.entity_type()
                || self.static_ancestors.contains(&(*entity_type, uid))
        })
    }
}

/// The entity type of `principal` or `resource`, and the entity types of the parents that a request
/// assigns to that variable.
struct VariableTypes<'a> {
    entity_type: &'a EntityType,
    parent_types: Vec<&'a EntityType>,
}

/// Computes the value of a condition, if that value is constant across all requests with a given
/// action.
struct ConstantEvaluator<'a> {
    linter: &'a ReachabilityLinter<'a>,
    type_linter: &'a TypeLinter<'a>,
    mapping: &'a ActionMapping,
}

impl<'a> ConstantEvaluator<'a> {
    fn fold_condition(&self, expr: &Expr) -> Option<bool> {
        match expr.expr_kind() {
            ExprKind::Lit(Literal::Bool(value)) => Some(*value),
            ExprKind::UnaryApp { op: UnaryOp::Not, arg } => Some(!self.fold_condition(arg)?),
            ExprKind::And { left, right } => {
                match (self.fold_condition(left), self.fold_condition(right)) {
                    (Some(false), _) | (_, Some(false)) => Some(false),
                    (left, right) => left.and(right),
                }
            }
            ExprKind::Or { left, right } => {
                match (self.fold_condition(left), self.fold_condition(right)) {
                    (Some(true), _) | (_, Some(true)) => Some(true),
                    (left, right) => left.and(right),
                }
            }
            ExprKind::If { test_expr, then_expr, else_expr } => {
                match self.fold_condition(test_expr) {
                    Some(true) => self.fold_condition(then_expr),
                    Some(false) => self.fold_condition(else_expr),
                    None => self
                        .fold_condition(then_expr)
                        .filter(|value| self.fold_condition(else_expr) == Some(*value)),
                }
            }
            ExprKind::BinaryApp { op: BinaryOp::Eq, arg1, arg2 } => {
                self.fold_equality(arg1, arg2).or_else(|| self.fold_equality(arg2, arg1))
            }
            ExprKind::BinaryApp { op: BinaryOp::In, arg1, arg2 } => {
                self.fold_membership(arg1, arg2)
            }
            ExprKind::Is { expr, entity_type } => {
                Some(self.list_types(expr)?.entity_type == entity_type)
            }
            ExprKind::HasAttr { .. } | ExprKind::ExtHasAttr { .. } => {
                self.is_never_present(&AttributePath::from_expr(expr)).then_some(false)
            }
            _ => None,
        }
    }

    fn fold_equality(&self, left: &Expr, right: &Expr) -> Option<bool> {
        if self.type_linter.have_disjoint_types(left, right) {
            return Some(false);
        }
        if let Some(uid) = as_uid_literal(right) {
            if matches!(left.expr_kind(), ExprKind::Var(Var::Action)) {
                return Some(*uid == *self.mapping.action.uid);
            }
            return (self.list_types(left)?.entity_type != uid.entity_type()).then_some(false);
        }
        let path = AttributePath::from_expr(left);
        let value = match (path.variable()?, path.segments.as_slice()) {
            (Var::Resource, [name]) if self.has_static_resource_attribute(name) => return None,
            (Var::Resource, ["operation"]) => self.mapping.operation,
            (Var::Resource, ["feature"]) => self.mapping.feature,
            (Var::Principal, [name]) if self.has_static_principal_attribute(name) => return None,
            (Var::Principal | Var::Context, [CLAIM_SOURCE_ATTRIBUTE]) => CLAIM_SOURCE,
            _ => return None,
        };
        Some(as_string_literal(right)? == value)
    }

    fn fold_membership(&self, member: &Expr, ancestors: &Expr) -> Option<bool> {
        let uids = match ancestors.expr_kind() {
            ExprKind::Set(elements) => {
                elements.iter().map(as_uid_literal).collect::<Option<_>>()?
            }
            _ => vec![as_uid_literal(ancestors)?],
        };
        if matches!(member.expr_kind(), ExprKind::Var(Var::Action)) {
            return Some(uids.into_iter().any(|uid| self.mapping.action.is_in(uid)));
        }
        let types = self.list_types(member)?;
        (!uids.into_iter().any(|uid| self.linter.can_be_in(&types, uid))).then_some(false)
    }

    fn is_never_present(&self, path: &AttributePath<'_>) -> bool {
        let kind = self.mapping.kind;
        match (path.variable(), path.segments.as_slice()) {
            (Some(Var::Resource), [name]) if self.has_static_resource_attribute(name) => false,
            (Some(Var::Resource), [name, ..])
                if !is_built_in_attribute(name) && !name.starts_with(ARGUMENT_PREFIX) =>
            {
                !self.has_static_resource_attribute(name)
            }
            (Some(Var::Principal), [name, ..]) => {
                !is_claim_attribute(name) && !self.has_static_principal_attribute(name)
            }
            (Some(Var::Resource), ["uri"]) => kind != Kind::Resource,
            (Some(Var::Resource), [name]) if DECLARED_HINT_ATTRIBUTES.contains(name) => {
                kind != Kind::Tool
            }
            _ => path.to_argument_path().is_some() && kind == Kind::Resource,
        }
    }

    fn has_static_resource_attribute(&self, name: &str) -> bool {
        self.linter.static_attributes.contains(&(&self.mapping.resource_type, name))
    }

    fn has_static_principal_attribute(&self, name: &str) -> bool {
        self.linter.static_attributes.contains(&(&self.linter.policy_set.entity_types.client, name))
    }

    /// Returns `None` unless `expr` is `principal` or `resource`.
    fn list_types(&self, expr: &Expr) -> Option<VariableTypes<'a>> {
        match expr.expr_kind() {
            ExprKind::Var(Var::Principal) => Some(self.linter.list_principal_types()),
            ExprKind::Var(Var::Resource) => Some(self.linter.list_resource_types(self.mapping)),
            _ => None,
        }
    }
}

fn is_built_in_attribute(name: &str) -> bool {
    REQUIRED_RESOURCE_ATTRIBUTES.contains(&name) || OPTIONAL_RESOURCE_ATTRIBUTES.contains(&name)
}

fn as_uid_literal(expr: &Expr) -> Option<&EntityUID> {
    if let ExprKind::Lit(Literal::EntityUID(uid)) = expr.expr_kind() { Some(uid) } else { None }
}

/// Warns about each static resource entity that has an attribute with a built-in name.
pub(super) fn lint_shadowed_attributes(policy_set: &PolicySet) -> impl Iterator<Item = Diagnostic> {
    policy_set
        .entity_store
        .iter()
        .filter(|entity| policy_set.entity_types.find_action_mapping(entity.uid()).is_some())
        .filter(|entity| !policy_set.entity_store.overrides_request(entity.uid()))
        .filter_map(move |entity| {
            let name =
                entity.keys().map(|key| key.as_str()).find(|name| is_built_in_attribute(name))?;
            let message = format!(
                "the built-in attribute `{name}` shadows the static attribute of `{}`",
                entity.uid()
            );
            Some(Diagnostic::new(message).with_help("rename the static attribute"))
        })
}
