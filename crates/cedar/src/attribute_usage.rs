//! Static analysis of the request attributes that a condition can read.

use std::collections::BTreeSet;

use cedar_policy_core::ast::{Expr, ExprKind, Var};
use smol_str::SmolStr;

use crate::argument_selection::{Extent, Selection};
use crate::attributes::{ARGUMENT_PREFIX, PRESENCE_SUFFIX};
use crate::syntax::{AttributePath, get_operands};

/// An over-approximation of the attributes that a condition reads.
#[derive(Debug, Default)]
pub(crate) struct AttributeUsage {
    /// Every attribute name that the condition accesses, on any value. Only these attributes are
    /// built.
    pub attribute_names: BTreeSet<SmolStr>,
    /// The parts of the arguments that the condition reads.
    pub arguments: Selection,
    /// The keys that the condition names inside arguments or record literals, at any depth.
    pub nested_keys: BTreeSet<SmolStr>,
    /// Whether the condition uses `context` itself as a value.
    pub reads_entire_context: bool,
    /// Whether the condition can read `context.approved`.
    pub reads_approval: bool,
}

impl AttributeUsage {
    pub(crate) fn from_expr(expr: &Expr) -> Self {
        let mut usage = Self::default();
        usage.visit_expr(expr);
        usage
    }

    pub(crate) fn reads_any_argument(&self) -> bool {
        !self.arguments.is_empty()
    }

    pub(crate) fn reads_argument(&self, name: &str) -> bool {
        self.arguments.get_member(name).is_some()
    }

    fn visit_expr(&mut self, expr: &Expr) {
        let path = AttributePath::from_expr(expr);
        self.attribute_names.extend(path.segments.iter().copied().map(SmolStr::new));
        if let ExprKind::Record(members) = path.root.expr_kind() {
            self.nested_keys.extend(members.keys().cloned());
        }
        // An `if` or a record literal can evaluate to any part of the arguments.
        if matches!(path.root.expr_kind(), ExprKind::If { .. } | ExprKind::Record(_)) {
            self.nested_keys.extend(path.segments.iter().copied().map(SmolStr::new));
        }
        let extent = match expr.expr_kind() {
            ExprKind::HasAttr { .. } | ExprKind::ExtHasAttr { .. } => Extent::Presence,
            _ => Extent::Entire,
        };
        match (path.variable(), path.segments.as_slice()) {
            (Some(Var::Context), []) => {
                self.reads_entire_context = true;
                self.arguments.insert_path(&[], Extent::Entire);
                self.reads_approval = true;
            }
            (Some(Var::Context), ["approved", ..]) => self.reads_approval = true,
            (Some(Var::Context), ["args", argument_path @ ..]) => {
                self.arguments.insert_path(argument_path, extent);
                self.nested_keys.extend(argument_path.iter().skip(1).map(SmolStr::new));
            }
            // Any entity expression could evaluate to the resource, so `arg_*` is treated as an
            // argument access on any root.
            (_, segments) => {
                for name in segments.iter().filter_map(|name| name.strip_prefix(ARGUMENT_PREFIX)) {
                    self.arguments.insert_path(&[name], extent.min(Extent::Scalar));
                    if let Some(marked_name) = name.strip_suffix(PRESENCE_SUFFIX) {
                        self.arguments.insert_path(&[marked_name], Extent::Presence);
                    }
                }
            }
        }
        for operand in get_operands(path.root) {
            self.visit_expr(operand);
        }
    }
}
