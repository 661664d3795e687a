//! References to entity types, entities, attributes and capability names that do not exist.

use std::collections::BTreeSet;

use cedar_policy_core::ast::{BinaryOp, Entity, EntityType, EntityUID, Expr, ExprKind, Var};
use toolgate_core::{Capability, Diagnostic, Kind};

use super::toolhive::INERT_ACTIONS;
use crate::attributes::{
    ARGUMENT_PREFIX, HINT_NAMES, OPTIONAL_RESOURCE_ATTRIBUTES, REQUIRED_RESOURCE_ATTRIBUTES,
    TOKEN_ATTRIBUTES, is_claim_attribute,
};
use crate::compiled_policy::CompiledPolicy;
use crate::entity_store::EntityStore;
use crate::entity_types::build_uid;
use crate::policy_set::PolicySet;
use crate::syntax::{AttributePath, as_string_literal};

pub(super) struct NameLinter<'a> {
    entity_store: &'a EntityStore,
    multi_valued_claims: &'a [String],
    type_names: BTreeSet<String>,
    /// Every action, tool and prompt. Entities of other types cannot be enumerated: for example, a
    /// resource can be read without being listed.
    enumerable_uids: BTreeSet<EntityUID>,
    /// The names of all capabilities, or `None` without a catalog.
    capability_names: Option<BTreeSet<&'a str>>,
    static_attribute_names: BTreeSet<&'a str>,
}

impl<'a> NameLinter<'a> {
    pub(super) fn new(policy_set: &'a PolicySet, catalog: Option<&[&'a Capability]>) -> Self {
        let PolicySet { entity_types, entity_store, .. } = policy_set;
        let mappings = entity_types.action_mappings();
        let read_tool = &*entity_types.read_tool.action.uid;
        let built_in_actions =
            || mappings.into_iter().map(|mapping| &*mapping.action.uid).chain([read_tool]);
        let static_uids = || entity_store.iter_uids();

        let type_names = [
            &entity_types.client,
            &entity_types.group,
            &entity_types.server,
            &entity_types.backend,
        ]
        .into_iter()
        .chain(mappings.map(|mapping| &mapping.resource_type))
        .chain(static_uids().chain(built_in_actions()).map(EntityUID::entity_type))
        .map(ToString::to_string)
        .collect();
        let actions =
            static_uids().filter(|uid| uid.is_action()).chain(built_in_actions()).cloned();
        let tools_and_prompts = catalog
            .unwrap_or_default()
            .iter()
            .filter(|capability| matches!(capability.kind(), Kind::Tool | Kind::Prompt))
            .map(|capability| {
                let mapping = entity_types.action_mapping(capability.kind());
                build_uid(&mapping.resource_type, capability.name())
            });
        Self {
            entity_store,
            multi_valued_claims: &policy_set.claim_mapping.multi_valued_claims,
            type_names,
            enumerable_uids: tools_and_prompts.chain(actions).collect(),
            capability_names: catalog
                .map(|catalog| catalog.iter().map(|capability| capability.name()).collect()),
            static_attribute_names: entity_store
                .iter()
                .flat_map(Entity::keys)
                .map(|key| key.as_str())
                .collect(),
        }
    }

    pub(super) fn lint_policy(&self, policy: &CompiledPolicy) -> Vec<Diagnostic> {
        let entity_warnings = policy.iter_uids().filter_map(|uid| self.lint_entity(policy, uid));
        let tested_types =
            policy.subexpressions().into_iter().filter_map(|expr| match expr.expr_kind() {
                ExprKind::Is { entity_type, .. } => Some(entity_type),
                _ => None,
            });
        let type_warnings =
            tested_types.filter_map(|entity_type| self.lint_type(policy, entity_type));
        let expression_warnings = policy.subexpressions().into_iter().filter_map(|expr| {
            self.lint_attribute(policy, expr).or_else(|| self.lint_name_comparison(policy, expr))
        });
        let mut reported_messages = BTreeSet::new();
        entity_warnings
            .chain(type_warnings)
            .chain(expression_warnings)
            .filter(|warning| reported_messages.insert(warning.message().to_owned()))
            .collect()
    }

    fn lint_type(&self, policy: &CompiledPolicy, entity_type: &EntityType) -> Option<Diagnostic> {
        let type_name = entity_type.to_string();
        (!self.type_names.contains(&type_name)).then(|| {
            policy
                .build_diagnostic(format!("no entity has the type `{type_name}`"))
                .with_suggestion(&type_name, self.type_names.iter().map(String::as_str))
        })
    }

    /// Warns if `uid` has an unknown type, or is an unknown action, tool or prompt.
    fn lint_entity(&self, policy: &CompiledPolicy, uid: &EntityUID) -> Option<Diagnostic> {
        if let Some(warning) = self.lint_type(policy, uid.entity_type()) {
            return Some(warning);
        }
        if uid.is_action() && INERT_ACTIONS.contains(&uid.eid().as_ref()) {
            return None;
        }
        let mut candidates = self
            .enumerable_uids
            .iter()
            .filter(|other| other.entity_type() == uid.entity_type())
            .map(|other| other.eid().as_ref())
            .peekable();
        if self.enumerable_uids.contains(uid)
            || candidates.peek().is_none()
            || self.entity_store.iter().any(|entity| entity.is_descendant_of(uid))
        {
            return None;
        }
        let message = if uid.is_action() {
            format!("no request has the action `{uid}`")
        } else {
            format!("`{uid}` is in no catalog")
        };
        Some(policy.build_diagnostic(message).with_suggestion(uid.eid().as_ref(), candidates))
    }

    /// Warns if `expr` accesses an attribute that its request variable never has.
    fn lint_attribute(&self, policy: &CompiledPolicy, expr: &Expr) -> Option<Diagnostic> {
        let mut path = AttributePath::from_expr(expr);
        // Only `resource.hints` has a fixed set of nested attributes.
        path.segments.truncate(if path.segments.first() == Some(&"hints") { 2 } else { 1 });
        let valid_names = match (path.variable()?, path.segments.as_slice()) {
            (Var::Resource, ["hints", _]) => HINT_NAMES.to_vec(),
            (Var::Principal | Var::Context, [name])
                if let Some(claim) = name.strip_prefix("claimset_")
                    && !self.multi_valued_claims.iter().any(|other| other == claim)
                    && !self.static_attribute_names.contains(name) =>
            {
                let warning = policy.build_diagnostic_at(expr, format!("`{path}` never exists"));
                return Some(warning.with_help(format!("add `{claim}` to `multi_valued_claims`")));
            }
            (Var::Principal | Var::Context, [name]) if is_claim_attribute(name) => return None,
            (Var::Resource | Var::Context, [name]) if name.starts_with(ARGUMENT_PREFIX) => {
                return None;
            }
            (Var::Context, [_]) => [&["args", "approved"][..], &TOKEN_ATTRIBUTES].concat(),
            (_, [name]) if self.static_attribute_names.contains(name) => return None,
            (Var::Resource, [_]) => {
                [&REQUIRED_RESOURCE_ATTRIBUTES[..], &OPTIONAL_RESOURCE_ATTRIBUTES].concat()
            }
            (Var::Action, [_]) => vec!["operation"],
            (Var::Principal, [_]) => TOKEN_ATTRIBUTES.to_vec(),
            _ => return None,
        };
        let name = path.segments.last()?;
        (!valid_names.contains(name)).then(|| {
            policy
                .build_diagnostic_at(expr, format!("`{path}` never exists"))
                .with_help(
                    "a claim is `principal.claim_NAME`, and an argument is `context.args.NAME`",
                )
                .with_suggestion(name, valid_names.into_iter())
        })
    }

    /// Warns if `expr` compares `resource.name` with a name that is neither a URI nor in the catalog.
    fn lint_name_comparison(&self, policy: &CompiledPolicy, expr: &Expr) -> Option<Diagnostic> {
        let capability_names = self.capability_names.as_ref()?;
        let ExprKind::BinaryApp { op, arg1, arg2 } = expr.expr_kind() else { return None };
        let (attribute, literals) = match op {
            BinaryOp::Eq if as_string_literal(arg2).is_some() => (arg1, arg2),
            BinaryOp::Eq | BinaryOp::Contains => (arg2, arg1),
            _ => return None,
        };
        if !AttributePath::from_expr(attribute).is_resource_attribute("name") {
            return None;
        }
        let name = literals
            .subexpressions()
            .filter_map(as_string_literal)
            .find(|name| !capability_names.contains(name) && !name.contains("://"))?;
        let message = format!("no catalog has a capability named `{name}`");
        let warning = policy.build_diagnostic_at(expr, message);
        Some(warning.with_suggestion(name, capability_names.iter().copied()))
    }
}
