//! Evaluation of a condition whose arguments, or whose caller's groups, are unknown.
//!
//! Only the Boolean structure is interpreted here. Each test that reads an unknown argument,
//! including `has`, is [`PartialResult::Unknown`]. Each test that depends on a group or a claim that
//! the token omits is [`PartialResult::Indeterminate`]. Cedar evaluates every other test.
//!
//! The result is conservative: `True` or `False` means that no arguments give the opposite value,
//! and an error means that all arguments give an error. A list therefore never hides a capability
//! that some call could use.

use cedar_policy_core::ast::{
    BinaryOp, Expr, ExprKind, Literal, SlotEnv, UnaryOp, Value, ValueKind, Var,
};
use cedar_policy_core::evaluator::{EvaluationError, Evaluator, unary_app};
use toolgate_core::json::JsonValue;

use crate::attribute_usage::AttributeUsage;
use crate::groups::UnknownIdentity;
use crate::syntax::{AttributePath, get_operands};

pub(crate) type EvaluationResult<T> = Result<T, Box<EvaluationError>>;

/// The value of a condition, over all arguments for which its evaluation succeeds.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum PartialResult {
    True,
    False,
    /// The value depends on the arguments.
    Unknown,
    /// The value depends on a group or a claim that the caller's token omits.
    Indeterminate,
}

#[derive(Clone, Copy)]
pub(crate) enum Arguments<'a> {
    Known(&'a JsonValue),
    Unknown,
}

/// A request whose components can be unknown.
pub(crate) struct PartialRequest<'a> {
    pub evaluator: &'a Evaluator<'a>,
    pub arguments: Arguments<'a>,
    pub unknown_identity: Option<&'a UnknownIdentity>,
}

/// The Boolean structure of a condition.
pub(crate) enum ConditionTree {
    Constant(PartialResult),
    Test(Box<Test>),
    /// A test, its `then` branch and its `else` branch. `&&`, `||` and `!` are lowered to this form.
    If(Box<[ConditionTree; 3]>),
}

/// A subexpression that is not a Boolean operator.
pub(crate) struct Test {
    expr: Expr,
    /// `None` if `expr` reads no argument. Otherwise, the operands that read no argument and are
    /// always evaluated. An error in any of these operands fails the test for all arguments.
    known_operands: Option<Vec<Expr>>,
}

impl ConditionTree {
    const TRUE: Self = Self::Constant(PartialResult::True);
    const FALSE: Self = Self::Constant(PartialResult::False);

    pub(crate) fn from_expr(expr: &Expr) -> Self {
        let from_expr = Self::from_expr;
        Self::If(Box::new(match expr.expr_kind() {
            ExprKind::And { left, right } => [from_expr(left), from_expr(right), Self::FALSE],
            ExprKind::Or { left, right } => [from_expr(left), Self::TRUE, from_expr(right)],
            ExprKind::UnaryApp { op: UnaryOp::Not, arg } => {
                [from_expr(arg), Self::FALSE, Self::TRUE]
            }
            ExprKind::If { test_expr, then_expr, else_expr } => {
                [from_expr(test_expr), from_expr(then_expr), from_expr(else_expr)]
            }
            _ => return Self::Test(Test::new(expr)),
        }))
    }

    pub(crate) fn evaluate(&self, request: &PartialRequest<'_>) -> EvaluationResult<PartialResult> {
        let [test, then_branch, else_branch] = match self {
            Self::Constant(result) => return Ok(*result),
            Self::Test(test) => return test.evaluate(request),
            Self::If(operands) => &**operands,
        };
        match test.evaluate(request)? {
            PartialResult::True => then_branch.evaluate(request),
            PartialResult::False => else_branch.evaluate(request),
            PartialResult::Unknown => {
                merge_branches(then_branch.evaluate(request), else_branch.evaluate(request))
            }
            // Either branch could be selected, so an error in either branch is propagated.
            PartialResult::Indeterminate => {
                Ok(match (then_branch.evaluate(request)?, else_branch.evaluate(request)?) {
                    (PartialResult::Unknown, _) | (_, PartialResult::Unknown) => {
                        PartialResult::Unknown
                    }
                    (then_result, else_result) if then_result == else_result => then_result,
                    _ => PartialResult::Indeterminate,
                })
            }
        }
    }
}

impl Test {
    fn new(expr: &Expr) -> Box<Self> {
        let known_operands = reads_any_argument(expr).then(|| collect_known_operands(expr));
        Box::new(Self { expr: expr.clone(), known_operands })
    }

    fn evaluate(&self, request: &PartialRequest<'_>) -> EvaluationResult<PartialResult> {
        let PartialRequest { evaluator, arguments, unknown_identity } = *request;
        if unknown_identity.is_some_and(|identity| self.reads_omitted_claim(identity)) {
            return Ok(PartialResult::Indeterminate);
        }
        if let (Arguments::Unknown, Some(known_operands)) = (arguments, &self.known_operands) {
            for operand in known_operands {
                evaluate_expr(evaluator, operand)?;
            }
            return Ok(PartialResult::Unknown);
        }
        let result = evaluate_condition(evaluator, &self.expr)?;
        if let Some(identity) = unknown_identity
            && self
                .expr
                .subexpressions()
                .any(|expr| is_unknown_membership(expr, evaluator, identity))
        {
            return Ok(PartialResult::Indeterminate);
        }
        Ok(result)
    }

    fn reads_omitted_claim(&self, identity: &UnknownIdentity) -> bool {
        let usage = AttributeUsage::from_expr(&self.expr);
        usage.attribute_names.iter().any(|name| identity.is_omitted_attribute(name))
    }
}

/// Returns whether `expr` is a `principal in ...` test that is false only because information is
/// missing.
fn is_unknown_membership(
    expr: &Expr,
    evaluator: &Evaluator<'_>,
    identity: &UnknownIdentity,
) -> bool {
    let ExprKind::BinaryApp { op: BinaryOp::In, arg1, arg2 } = expr.expr_kind() else {
        return false;
    };
    let evaluate = |expr: &Expr| evaluate_expr(evaluator, expr).ok();
    evaluate(expr) == Some(false.into())
        && evaluate(arg1) == evaluate(&Expr::var(Var::Principal))
        && evaluate(arg2).is_some_and(|groups| {
            groups.all_literal_uids().iter().any(|uid| identity.could_be_in(uid))
        })
}

/// Combines the branches of an unknown test. A branch that fails is ignored unless both fail,
/// because the arguments can select the other.
fn merge_branches(
    then_result: EvaluationResult<PartialResult>,
    else_result: EvaluationResult<PartialResult>,
) -> EvaluationResult<PartialResult> {
    match (&then_result, &else_result) {
        (Ok(then_value), Ok(else_value)) if then_value != else_value => Ok(PartialResult::Unknown),
        _ => then_result.or(else_result),
    }
}

/// Evaluates `condition` with Cedar. The result is always `True` or `False`.
pub(crate) fn evaluate_condition(
    evaluator: &Evaluator<'_>,
    condition: &Expr,
) -> EvaluationResult<PartialResult> {
    let value = evaluate_expr(evaluator, condition)?;
    match value.value_kind() {
        ValueKind::Lit(Literal::Bool(true)) => Ok(PartialResult::True),
        ValueKind::Lit(Literal::Bool(false)) => Ok(PartialResult::False),
        // Negating a non-Boolean value always fails, and produces Cedar's native type error.
        _ => unary_app(UnaryOp::Not, value, condition.source_loc())
            .map(|_| PartialResult::False)
            .map_err(Box::new),
    }
}

fn evaluate_expr(evaluator: &Evaluator<'_>, expr: &Expr) -> EvaluationResult<Value> {
    Ok(evaluator.interpret(expr, &SlotEnv::new())?)
}

/// Collects the largest subexpressions of `expr` that read no argument and are always evaluated.
fn collect_known_operands(expr: &Expr) -> Vec<Expr> {
    if !reads_any_argument(expr) {
        return vec![expr.clone()];
    }
    let root = AttributePath::from_expr(expr).root;
    match root.expr_kind() {
        ExprKind::And { .. } | ExprKind::Or { .. } | ExprKind::If { .. } => Vec::new(),
        _ => get_operands(root).into_iter().flat_map(collect_known_operands).collect(),
    }
}

fn reads_any_argument(expr: &Expr) -> bool {
    AttributeUsage::from_expr(expr).reads_any_argument()
}

#[cfg(test)]
mod tests {
    use cedar_policy_core::ast::{Context, EntityUIDEntry, Request};
    use cedar_policy_core::entities::Entities;
    use cedar_policy_core::extensions::Extensions;

    use super::PartialResult::{False, True, Unknown};
    use super::*;

    /// Evaluates `condition` in an empty context, in which `context.missing` is an error.
    fn evaluate_condition_partially(condition: &str) -> EvaluationResult<PartialResult> {
        let entry = || EntityUIDEntry::known(r#"Entity::"id""#.parse().unwrap(), None);
        let request = Request::new_unchecked(entry(), entry(), entry(), Some(Context::empty()));
        let entities = Entities::new();
        let evaluator = Evaluator::new(request, &entities, Extensions::all_available());
        let request = PartialRequest {
            evaluator: &evaluator,
            arguments: Arguments::Unknown,
            unknown_identity: None,
        };
        ConditionTree::from_expr(&condition.parse().unwrap()).evaluate(&request)
    }

    #[track_caller]
    fn assert_result(condition: &str, expected: PartialResult) {
        assert_eq!(evaluate_condition_partially(condition).unwrap(), expected, "{condition}");
    }

    #[test]
    fn condition_without_arguments_is_exact() {
        assert_result("principal == resource", True);
        assert_result("context has missing", False);
    }

    #[test]
    fn argument_test_is_unknown() {
        assert_result(r#"context.args.city == "Oslo""#, Unknown);
        assert_result("context.args has city", Unknown);
        assert_result("resource has arg_city", Unknown);
        assert_result("context == {}", Unknown);
    }

    #[test]
    fn boolean_operators_follow_three_valued_logic() {
        assert_result("context.args.flag && 1 == 2", False);
        assert_result("context.args.flag && 1 == 1", Unknown);
        assert_result("context.args.flag || 1 == 1", True);
        assert_result("context.args.flag || 1 == 2", Unknown);
        assert_result("!context.args.flag", Unknown);
        assert_result("!(context.args.flag || 1 == 1)", False);
        assert_result("if context.args.flag then 1 == 1 else 2 == 2", True);
    }

    #[test]
    fn known_test_short_circuits_failing_branch() {
        assert_result("1 == 2 && context.args.city == context.missing", False);
    }

    #[test]
    fn ignores_error_that_arguments_can_avoid() {
        assert_result("context.args.flag || context.missing", True);
        assert_result("context.args.flag && context.missing", False);
        assert_result("(context.args.flag || context.missing) == true", Unknown);
    }

    #[test]
    fn reports_error_that_no_arguments_can_avoid() {
        for condition in [
            "context.missing || context.args.flag",
            "context.args.city == context.missing",
            "if context.args.flag then context.missing else 1",
            r#""not a Boolean""#,
        ] {
            assert!(evaluate_condition_partially(condition).is_err(), "{condition}");
        }
    }
}
