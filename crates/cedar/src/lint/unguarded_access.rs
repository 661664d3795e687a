//! Optional attributes that are read without a `has` test, which fails if they are absent.

use cedar_policy_core::ast::{Expr, ExprKind, UnaryOp, Var};
use toolgate_core::{Diagnostic, Kind};

use super::catalog::CatalogEntry;
use crate::attributes::{
    CLAIM_SOURCE_ATTRIBUTE, OPTIONAL_RESOURCE_ATTRIBUTES, get_resource_attribute,
};
use crate::compiled_policy::CompiledPolicy;
use crate::lowering::Dialect;
use crate::policy_set::PolicySet;
use crate::syntax::{AttributePath, get_operands, is_identifier};

/// An attribute that is known to exist at some point in a condition.
#[derive(Clone, PartialEq)]
struct GuardedAttribute<'a> {
    variable: Option<Var>,
    segments: Vec<&'a str>,
}

pub(super) fn lint_policy(
    policy_set: &PolicySet,
    policy: &CompiledPolicy,
    in_scope: &[&CatalogEntry<'_>],
) -> Vec<Diagnostic> {
    let Some(condition) = &policy.condition else { return Vec::new() };
    let mut accesses = Vec::new();
    collect_unguarded_accesses(&condition.source, &mut Vec::new(), &mut accesses);
    accesses
        .into_iter()
        .filter(|access| {
            is_optional(&AttributePath::from_expr(access), policy_set, policy, in_scope)
        })
        .filter_map(|access| build_warning(policy, access))
        .collect()
}

fn build_warning(policy: &CompiledPolicy, access: &Expr) -> Option<Diagnostic> {
    let mut path = AttributePath::from_expr(access);
    let message = format!("`{path}` can be absent, in which case this policy fails and denies");
    let name = path.segments.pop()?;
    let name = if is_identifier(name) { name.to_owned() } else { format!("{name:?}") };
    let help = format!("test `{path} has {name}` first");
    Some(policy.build_diagnostic_at(access, message).with_help(help))
}

/// Returns whether a request in the scope of `policy` can lack the attribute at `path`.
fn is_optional(
    path: &AttributePath<'_>,
    policy_set: &PolicySet,
    policy: &CompiledPolicy,
    in_scope: &[&CatalogEntry<'_>],
) -> bool {
    if let Some(argument_path) = path.to_argument_path() {
        return in_scope.is_empty()
            || in_scope.iter().any(|entry| !entry.requires_argument(&argument_path));
    }
    match (path.variable(), path.segments.as_slice()) {
        (Some(Var::Resource), ["uri"]) => can_match_tool_or_prompt(policy_set, policy),
        // In a ToolHive file, every tool has all four hints.
        (Some(Var::Resource), [_])
            if policy.dialect == Dialect::ToolHive
                && !policy.scope.matches_action(
                    &policy_set.entity_types.action_mapping(Kind::Prompt).action,
                )
                && !policy.scope.matches_action(
                    &policy_set.entity_types.action_mapping(Kind::Resource).action,
                ) =>
        {
            false
        }
        (Some(Var::Resource), [name]) if OPTIONAL_RESOURCE_ATTRIBUTES.contains(name) => {
            in_scope.is_empty()
                || in_scope.iter().any(|entry| {
                    get_resource_attribute(name, entry.capability, entry.mapping).is_none()
                })
        }
        (_, segments) => {
            path.is_claim() && !matches!(segments, ["claim_sub" | CLAIM_SOURCE_ATTRIBUTE])
        }
    }
}

fn can_match_tool_or_prompt(policy_set: &PolicySet, policy: &CompiledPolicy) -> bool {
    let mut type_names = policy.scope.resource.iter_entity_type_names().map(ToString::to_string);
    !type_names.any(|name| name == "Resource")
        && [Kind::Tool, Kind::Prompt].into_iter().any(|kind| {
            policy.scope.matches_action(&policy_set.entity_types.action_mapping(kind).action)
        })
}

/// Appends to `accesses` each read in `expr` of an attribute that is not in `guarded`. A reported
/// attribute is added to `guarded`, so that it is reported only once.
fn collect_unguarded_accesses<'a>(
    expr: &'a Expr,
    guarded: &mut Vec<GuardedAttribute<'a>>,
    accesses: &mut Vec<&'a Expr>,
) {
    // Each branch is paired with the value of `test` for which it is evaluated.
    let (test, branches) = match expr.expr_kind() {
        ExprKind::And { left, right } => (left, vec![(true, right)]),
        ExprKind::Or { left, right } => (left, vec![(false, right)]),
        ExprKind::If { test_expr, then_expr, else_expr } => {
            (test_expr, vec![(true, then_expr), (false, else_expr)])
        }
        expr_kind => {
            for operand in get_operands(expr) {
                collect_unguarded_accesses(operand, guarded, accesses);
            }
            let path = AttributePath::from_expr(expr);
            let attribute = GuardedAttribute { variable: path.variable(), segments: path.segments };
            if matches!(expr_kind, ExprKind::GetAttr { .. }) && !guarded.contains(&attribute) {
                accesses.push(expr);
                guarded.push(attribute);
            }
            return;
        }
    };
    collect_unguarded_accesses(test, guarded, accesses);
    for (test_value, branch) in branches {
        let mut guarded_in_branch = guarded.clone();
        guarded_in_branch.extend(infer_guarded_attributes(test, test_value));
        collect_unguarded_accesses(branch, &mut guarded_in_branch, accesses);
    }
}

/// Returns the attributes that must exist if `test` evaluates to `test_value`.
fn infer_guarded_attributes(test: &Expr, test_value: bool) -> Vec<GuardedAttribute<'_>> {
    match (test.expr_kind(), test_value) {
        (ExprKind::UnaryApp { op: UnaryOp::Not, arg }, _) => {
            infer_guarded_attributes(arg, !test_value)
        }
        (ExprKind::And { left, right }, true) | (ExprKind::Or { left, right }, false) => {
            [left, right].map(|operand| infer_guarded_attributes(operand, test_value)).concat()
        }
        (ExprKind::HasAttr { .. } | ExprKind::ExtHasAttr { .. }, true) => {
            let path = AttributePath::from_expr(test);
            (1..=path.segments.len())
                .map(|prefix_length| GuardedAttribute {
                    variable: path.variable(),
                    segments: path.segments.iter().copied().take(prefix_length).collect(),
                })
                .collect()
        }
        _ => Vec::new(),
    }
}
