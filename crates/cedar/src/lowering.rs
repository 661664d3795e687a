//! Rewriting a condition into the form that is evaluated.

use cedar_policy_core::ast::{Expr, ExprKind, Var};

use crate::attributes::{DECLARED_HINT_ATTRIBUTES, HINT_NAMES};
use crate::extensions::build_like_call;
use crate::syntax::get_operands;

/// The rules under which a policy was written.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Dialect {
    Toolgate,
    /// Every tool has all four `*Hint` attributes, with MCP's defaults.
    ToolHive,
}

/// Replaces `like` with a linear-time function, and applies the hint defaults of `dialect`.
pub(crate) fn lower_expr(expr: &Expr, dialect: Dialect) -> Expr {
    let mut operands = Vec::new();
    for operand in get_operands(expr) {
        operands.push(lower_expr(operand, dialect));
    }
    let lowered = match dialect {
        Dialect::ToolHive => lower_hint(expr),
        Dialect::Toolgate => None,
    };
    let lowered = lowered.or_else(|| rebuild_expr(expr, operands));
    lowered.unwrap_or_else(|| expr.clone()).with_maybe_source_loc(expr.source_loc().cloned())
}

/// Rebuilds `expr` with its operands replaced by `operands`. Returns `None` if `expr` has no
/// operands.
fn rebuild_expr(expr: &Expr, operands: Vec<Expr>) -> Option<Expr> {
    let mut operands = operands.into_iter();
    let mut next = || operands.next();
    Some(match expr.expr_kind() {
        ExprKind::Like { pattern, .. } => build_like_call(next()?, pattern),
        ExprKind::If { .. } => Expr::ite(next()?, next()?, next()?),
        ExprKind::And { .. } => Expr::and(next()?, next()?),
        ExprKind::Or { .. } => Expr::or(next()?, next()?),
        ExprKind::UnaryApp { op, .. } => Expr::unary_app(*op, next()?),
        ExprKind::BinaryApp { op, .. } => Expr::binary_app(*op, next()?, next()?),
        ExprKind::GetAttr { attr, .. } => Expr::get_attr(next()?, attr.clone()),
        ExprKind::HasAttr { attr, .. } => Expr::has_attr(next()?, attr.clone()),
        ExprKind::ExtHasAttr { attrs, .. } => Expr::extended_has_attr(next()?, attrs.clone()),
        ExprKind::Is { entity_type, .. } => Expr::is_entity_type(next()?, entity_type.clone()),
        ExprKind::ExtensionFunctionApp { fn_name, .. } => {
            Expr::call_extension_fn(fn_name.clone(), operands.collect())
        }
        ExprKind::Set(_) => Expr::set(operands),
        ExprKind::Record(members) => Expr::record(members.keys().cloned().zip(operands)).ok()?,
        ExprKind::Lit(_) | ExprKind::Var(_) | ExprKind::Slot(_) | ExprKind::Unknown(_) => {
            return None;
        }
    })
}

/// Rewrites a test or a read of `resource.*Hint` to use `resource.hints` for an undeclared hint.
fn lower_hint(expr: &Expr) -> Option<Expr> {
    let (ExprKind::GetAttr { expr: root, attr } | ExprKind::HasAttr { expr: root, attr }) =
        expr.expr_kind()
    else {
        return None;
    };
    if !matches!(root.expr_kind(), ExprKind::Var(Var::Resource)) {
        return None;
    }
    let (_, hint_name) =
        DECLARED_HINT_ATTRIBUTES.into_iter().zip(HINT_NAMES).find(|(name, _)| name == attr)?;
    let resource = || Expr::var(Var::Resource);
    let is_tool = Expr::is_entity_type(resource(), "Tool".parse().ok()?);
    if matches!(expr.expr_kind(), ExprKind::HasAttr { .. }) {
        return Some(Expr::or(is_tool, expr.clone()));
    }
    let is_undeclared = Expr::not(Expr::has_attr(resource(), attr.clone()));
    let default = Expr::get_attr(Expr::get_attr(resource(), "hints".into()), hint_name.into());
    Some(Expr::ite(Expr::and(is_tool, is_undeclared), default, expr.clone()))
}
