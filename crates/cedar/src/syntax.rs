//! Helpers for traversing Cedar's syntax tree.

use std::fmt;
use std::ops::Range;

use cedar_policy_core::ast::{Expr, ExprKind, Id, Literal, Var};
use cedar_policy_core::parser::Loc;
use smol_str::SmolStr;

use crate::attributes::{ARGUMENT_PREFIX, is_claim_attribute};

/// A chain of attribute accesses, such as `context.args.amount` or `principal has claim_team`.
pub(crate) struct AttributePath<'a> {
    pub root: &'a Expr,
    /// The attribute names, from the root outward. Empty if the expression accesses no attribute.
    pub segments: Vec<&'a str>,
}

impl<'a> AttributePath<'a> {
    pub(crate) fn from_expr(expr: &'a Expr) -> Self {
        match expr.expr_kind() {
            ExprKind::GetAttr { expr, attr } | ExprKind::HasAttr { expr, attr } => {
                let mut path = Self::from_expr(expr);
                path.segments.push(attr);
                path
            }
            ExprKind::ExtHasAttr { expr, attrs } => {
                let mut path = Self::from_expr(expr);
                path.segments.extend(attrs.iter().map(SmolStr::as_str));
                path
            }
            _ => Self { root: expr, segments: Vec::new() },
        }
    }

    /// Returns the root, if it is one of the request variables.
    pub(crate) fn variable(&self) -> Option<Var> {
        if let ExprKind::Var(variable) = self.root.expr_kind() { Some(*variable) } else { None }
    }

    /// Returns the path relative to the arguments object, or `None` if it names no argument. A
    /// `_present` suffix stays part of the name.
    pub(crate) fn to_argument_path(&self) -> Option<Vec<&'a str>> {
        match (self.variable()?, self.segments.as_slice()) {
            (Var::Context, ["args", segments @ ..]) if !segments.is_empty() => {
                Some(segments.to_vec())
            }
            (Var::Context | Var::Resource, [name]) => {
                Some(vec![name.strip_prefix(ARGUMENT_PREFIX)?])
            }
            _ => None,
        }
    }

    pub(crate) fn is_claim(&self) -> bool {
        matches!(self.variable(), Some(Var::Principal | Var::Context))
            && self.segments.first().is_some_and(|name| is_claim_attribute(name))
    }

    /// Returns whether the value comes from the caller, as a claim or an argument.
    pub(crate) fn is_caller_input(&self) -> bool {
        self.is_claim() || self.to_argument_path().is_some()
    }

    /// Returns whether the path is exactly `resource.<name>`.
    pub(crate) fn is_resource_attribute(&self, name: &str) -> bool {
        self.variable() == Some(Var::Resource) && self.segments == [name]
    }
}

/// Formats the path in Cedar syntax.
impl fmt::Display for AttributePath<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.root)?;
        self.segments.iter().try_for_each(|name| {
            if is_identifier(name) { write!(f, ".{name}") } else { write!(f, "[{name:?}]") }
        })
    }
}

/// Returns the direct subexpressions of `expr`.
pub(crate) fn get_operands(expr: &Expr) -> Vec<&Expr> {
    match expr.expr_kind() {
        ExprKind::If { test_expr, then_expr, else_expr } => vec![test_expr, then_expr, else_expr],
        ExprKind::And { left, right }
        | ExprKind::Or { left, right }
        | ExprKind::BinaryApp { arg1: left, arg2: right, .. } => vec![left, right],
        ExprKind::UnaryApp { arg: expr, .. }
        | ExprKind::GetAttr { expr, .. }
        | ExprKind::HasAttr { expr, .. }
        | ExprKind::ExtHasAttr { expr, .. }
        | ExprKind::Like { expr, .. }
        | ExprKind::Is { expr, .. } => vec![expr],
        ExprKind::ExtensionFunctionApp { args: elements, .. } | ExprKind::Set(elements) => {
            elements.iter().collect()
        }
        ExprKind::Record(members) => members.values().collect(),
        ExprKind::Lit(_) | ExprKind::Var(_) | ExprKind::Slot(_) | ExprKind::Unknown(_) => {
            Vec::new()
        }
    }
}

pub(crate) fn as_string_literal(expr: &Expr) -> Option<&str> {
    if let ExprKind::Lit(Literal::String(text)) = expr.expr_kind() { Some(text) } else { None }
}

pub(crate) fn is_identifier(name: &str) -> bool {
    name.parse::<Id>().is_ok()
}

/// Converts `location` to a byte range. A missing location becomes the start of the file.
pub(crate) fn to_span(location: Option<&Loc>) -> Range<usize> {
    location.map_or(0..0, |location| location.start()..location.end())
}
