//! Rejection of comparisons between caller input and an integer.
//!
//! Every number in a claim or an argument is a decimal, so `==` with a Cedar `Long` is always false
//! and `<` is always a type error.

use cedar_policy_core::ast::{BinaryOp, Expr, ExprKind, Literal, UnaryOp};
use toolgate_core::Diagnostic;

use crate::compiled_policy::CompiledPolicy;
use crate::syntax::{AttributePath, get_operands};

pub(super) fn reject_integer_comparisons(policy: &CompiledPolicy) -> Result<(), Diagnostic> {
    for comparison in policy.subexpressions().into_iter().filter(|expr| is_comparison(expr)) {
        let [left, right] = get_operands(comparison)[..] else { continue };
        for (operand, other_operand) in [(left, right), (right, left)] {
            if let Some(input) = find_caller_input(operand)
                && let Some(integer) = find_integer_constant(other_operand)
            {
                let message = format!(
                    "`{input}` is compared with the integer {integer}, but is never an integer"
                );
                let help = suggest_fix(comparison, &input, integer);
                return Err(policy.build_diagnostic_at(comparison, message).with_help(help));
            }
        }
    }
    Ok(())
}

fn is_comparison(expr: &Expr) -> bool {
    match expr.expr_kind() {
        ExprKind::BinaryApp { op, .. } => {
            !matches!(op, BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul)
        }
        ExprKind::ExtensionFunctionApp { .. } => true,
        _ => false,
    }
}

/// Returns `expr` if it is a claim or an argument, or the first such element of a set or record.
fn find_caller_input(expr: &Expr) -> Option<AttributePath<'_>> {
    match expr.expr_kind() {
        ExprKind::GetAttr { .. } => {
            Some(AttributePath::from_expr(expr)).filter(AttributePath::is_caller_input)
        }
        ExprKind::Set(_) | ExprKind::Record(_) => {
            get_operands(expr).into_iter().find_map(find_caller_input)
        }
        _ => None,
    }
}

/// Evaluates `expr` if it is a constant integer, or the first such element of a set or record.
fn find_integer_constant(expr: &Expr) -> Option<i64> {
    match expr.expr_kind() {
        ExprKind::Lit(Literal::Long(integer)) => Some(*integer),
        ExprKind::UnaryApp { op: UnaryOp::Neg, arg } => find_integer_constant(arg)?.checked_neg(),
        ExprKind::BinaryApp { op, arg1, arg2 } => {
            let left = find_integer_constant(arg1)?;
            let right = find_integer_constant(arg2)?;
            match op {
                BinaryOp::Add => left.checked_add(right),
                BinaryOp::Sub => left.checked_sub(right),
                BinaryOp::Mul => left.checked_mul(right),
                _ => None,
            }
        }
        ExprKind::Set(_) | ExprKind::Record(_) => {
            get_operands(expr).into_iter().find_map(find_integer_constant)
        }
        _ => None,
    }
}

fn suggest_fix(comparison: &Expr, input: &AttributePath<'_>, integer: i64) -> String {
    let decimal = format!(r#"decimal("{integer}.0")"#);
    let replacement = match comparison.expr_kind() {
        ExprKind::BinaryApp { op: op @ (BinaryOp::Less | BinaryOp::LessEq), arg1, .. } => {
            // The parser lowers `a > b` to `!(a <= b)`, so only the source text has the operator.
            let source_text =
                comparison.source_loc().and_then(|location| location.snippet()).unwrap_or_default();
            let is_negated = source_text.contains('>');
            let is_less = is_negated != find_caller_input(arg1).is_some();
            let method = if is_less { "lessThan" } else { "greaterThan" };
            let or_equal = if (*op == BinaryOp::LessEq) != is_negated { "OrEqual" } else { "" };
            format!("{input}.{method}{or_equal}({decimal})")
        }
        _ => decimal,
    };
    format!("every number in a claim or an argument is a decimal, so write `{replacement}`")
}
