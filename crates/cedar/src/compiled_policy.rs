//! One policy, analyzed at load time so that no request repeats the analysis.

use std::ops::Range;
use std::sync::Arc;

use cedar_policy_core::ast::{Effect as PolicyEffect, EntityUID, Expr, ExprKind, Literal, Policy};
use toolgate_core::{Diagnostic, SourceFile};

use crate::attribute_usage::AttributeUsage;
use crate::lowering::{Dialect, lower_expr};
use crate::partial_evaluation::ConditionTree;
use crate::scope::{Scope, get_constraint_uid};
use crate::syntax::to_span;

pub(crate) struct CompiledPolicy {
    pub id: Arc<str>,
    /// The `@reason` annotation, which is returned to a denied caller.
    pub reason: Option<String>,
    pub effect: PolicyEffect,
    pub dialect: Dialect,
    pub scope: Scope,
    pub condition: Option<Condition>,
    pub usage: AttributeUsage,
    /// The uids that occur in the condition.
    pub entity_literals: Vec<EntityUID>,
    file: SourceFile,
    span: Range<usize>,
}

/// The conjunction of a policy's `when` and `unless` clauses.
pub(crate) struct Condition {
    /// The expression as written in the policy source.
    pub source: Expr,
    /// The form that is evaluated when the request is fully known.
    pub expr: Expr,
    /// The form that is evaluated when the arguments or the caller's groups are unknown.
    pub tree: ConditionTree,
}

impl CompiledPolicy {
    /// `default_id` is used if `policy` has no `@id` annotation.
    pub(crate) fn new(
        policy: &Policy,
        file: &SourceFile,
        default_id: String,
        dialect: Dialect,
    ) -> Self {
        let source = policy.non_scope_constraints();
        let condition = source.map(|source| {
            let expr = lower_expr(source, dialect);
            Condition { source: source.clone(), tree: ConditionTree::from_expr(&expr), expr }
        });
        Self {
            id: find_annotation(policy, "id").unwrap_or(default_id).into(),
            reason: find_annotation(policy, "reason"),
            effect: policy.effect(),
            scope: Scope::from_policy(policy),
            dialect,
            usage: condition
                .as_ref()
                .map_or_default(|condition| AttributeUsage::from_expr(&condition.expr)),
            condition,
            entity_literals: source.map_or_default(collect_entity_literals),
            file: file.clone(),
            span: to_span(policy.loc()),
        }
    }

    /// Iterates over the uids that occur in the scope and in the condition.
    pub(crate) fn iter_uids(&self) -> impl Iterator<Item = &EntityUID> {
        [&self.scope.principal, &self.scope.resource]
            .into_iter()
            .filter_map(get_constraint_uid)
            .map(Arc::as_ref)
            .chain(self.scope.action.iter_euids())
            .chain(&self.entity_literals)
    }

    /// Returns the condition and all expressions nested in it.
    pub(crate) fn subexpressions(&self) -> Vec<&Expr> {
        self.condition
            .as_ref()
            .map_or_default(|condition| condition.source.subexpressions().collect())
    }

    /// Builds a diagnostic that points at the entire policy.
    pub(crate) fn build_diagnostic(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(message).with_span(&self.file, self.span.clone())
    }

    /// Builds a diagnostic that points at `expr`, or at the policy if `expr` has no source location.
    pub(crate) fn build_diagnostic_at(
        &self,
        expr: &Expr,
        message: impl Into<String>,
    ) -> Diagnostic {
        match expr.source_loc() {
            Some(location) => {
                Diagnostic::new(message).with_span(&self.file, to_span(Some(location)))
            }
            None => self.build_diagnostic(message),
        }
    }
}

fn find_annotation(policy: &Policy, name: &str) -> Option<String> {
    let (_, annotation) = policy.annotations().find(|(key, _)| key.as_ref() == name)?;
    Some(annotation.val.to_string())
}

fn collect_entity_literals(condition: &Expr) -> Vec<EntityUID> {
    condition
        .subexpressions()
        .filter_map(|expr| match expr.expr_kind() {
            ExprKind::Lit(Literal::EntityUID(uid)) => Some((**uid).clone()),
            _ => None,
        })
        .collect()
}
