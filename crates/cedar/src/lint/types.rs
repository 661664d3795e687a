//! Arguments that no schema in a policy's scope declares, and operands of the wrong type.

use std::collections::BTreeSet;

use cedar_policy_core::ast::{
    BinaryOp, Entity, Expr, ExprKind, Literal, PartialValue, UnaryOp, ValueKind, Var,
};
use toolgate_core::Diagnostic;

use super::catalog::CatalogEntry;
use crate::attributes::{
    CLAIM_SOURCE_ATTRIBUTE, CLIENT_ID_ATTRIBUTE, DECLARED_HINT_ATTRIBUTES, PRESENCE_SUFFIX,
    SCOPES_ATTRIBUTE,
};
use crate::compiled_policy::CompiledPolicy;
use crate::entity_store::EntityStore;
use crate::json_index::JsonType;
use crate::schema::{Constraint, TypeName};
use crate::syntax::AttributePath;

/// The name for Cedar's `Long`. No claim or argument has this type, since their numbers are decimals.
const INTEGER: &str = "integer";
const CALLER_INPUT_TYPES: [&str; 5] = ["string", "number", "boolean", "array", "object"];

/// The possible types of a value: JSON Schema's type names, and `entity`.
type TypeSet<'a> = BTreeSet<&'a str>;

/// Checks one policy against the schemas of the catalog entries in its scope.
pub(super) struct TypeLinter<'a> {
    entity_store: &'a EntityStore,
    policy: &'a CompiledPolicy,
    in_scope: &'a [&'a CatalogEntry<'a>],
}

impl<'a> TypeLinter<'a> {
    pub(super) fn new(
        entity_store: &'a EntityStore,
        policy: &'a CompiledPolicy,
        in_scope: &'a [&'a CatalogEntry<'a>],
    ) -> Self {
        Self { entity_store, policy, in_scope }
    }

    /// Returns one warning for each distinct message.
    pub(super) fn lint_policy(&self) -> Vec<Diagnostic> {
        let mut reported_messages = BTreeSet::new();
        self.policy
            .subexpressions()
            .into_iter()
            .filter_map(|expr| self.lint_argument(expr).or_else(|| self.lint_operands(expr)))
            .filter(|warning| reported_messages.insert(warning.message().to_owned()))
            .collect()
    }

    /// Returns whether `left` and `right` have no type in common, so that they are never equal.
    pub(super) fn have_disjoint_types(&self, left: &Expr, right: &Expr) -> bool {
        match (self.infer_types(left), self.infer_types(right)) {
            (Some(left_types), Some(right_types)) => left_types.is_disjoint(&right_types),
            _ => false,
        }
    }

    /// Warns if `expr` reads an argument that no schema in scope declares.
    fn lint_argument(&self, expr: &Expr) -> Option<Diagnostic> {
        if self.in_scope.is_empty() {
            return None;
        }
        let path = AttributePath::from_expr(expr);
        let argument_path = path.to_argument_path()?;
        let (name, parent_path) = argument_path.split_last()?;
        let declared_names: BTreeSet<_> = self
            .find_constraints(parent_path)
            .into_iter()
            .filter_map(Constraint::as_properties)
            .flat_map(|properties| properties.named.keys().map(|name| name.as_str()))
            .collect();
        let base_name = name.trim_suffix(PRESENCE_SUFFIX);
        // A nested object without `properties` is a map, which can have any key.
        let is_map = declared_names.is_empty() && !parent_path.is_empty();
        if is_map || declared_names.contains(base_name) || declared_names.contains(name) {
            return self.lint_non_scalar_argument(expr, &path, name);
        }
        let message = format!(
            "no tool or prompt in this policy's scope declares an argument `{}`",
            argument_path.join(".")
        );
        let warning = self.policy.build_diagnostic_at(expr, message);
        Some(warning.with_suggestion(base_name, declared_names.into_iter()))
    }

    /// Warns if `path` is `arg_NAME` for an argument that is always an array or an object.
    fn lint_non_scalar_argument(
        &self,
        expr: &Expr,
        path: &AttributePath<'_>,
        name: &str,
    ) -> Option<Diagnostic> {
        if path.segments.len() != 1 {
            return None;
        }
        let declared_types = self.find_declared_types(&[name])?;
        declared_types.is_subset(&TypeSet::from(["array", "object"])).then(|| {
            let message = format!("`{path}` never exists, since `{name}` is an array or an object");
            self.policy
                .build_diagnostic_at(expr, message)
                .with_help(format!("use `context.args.{name}`"))
        })
    }

    /// Warns about the first operand of `expr` that cannot have the type that the operator requires.
    fn lint_operands(&self, expr: &Expr) -> Option<Diagnostic> {
        let expect_type =
            |operand: &Expr, name| self.lint_operand(expr, operand, TypeSet::from([name]));
        match expr.expr_kind() {
            ExprKind::BinaryApp { op, arg1, arg2 } => match op {
                BinaryOp::Eq => self
                    .lint_operand(expr, arg1, self.infer_types(arg2)?)
                    .or_else(|| self.lint_operand(expr, arg2, self.infer_types(arg1)?)),
                BinaryOp::Contains | BinaryOp::ContainsAll | BinaryOp::ContainsAny => {
                    expect_type(arg1, "array")
                }
                BinaryOp::Less
                | BinaryOp::LessEq
                | BinaryOp::Add
                | BinaryOp::Sub
                | BinaryOp::Mul => {
                    expect_type(arg1, INTEGER).or_else(|| expect_type(arg2, INTEGER))
                }
                _ => None,
            },
            ExprKind::Like { expr: operand, .. } => expect_type(operand, "string"),
            ExprKind::UnaryApp { op: UnaryOp::Not, arg } => expect_type(arg, "boolean"),
            ExprKind::And { left, right } | ExprKind::Or { left, right } => {
                expect_type(left, "boolean").or_else(|| expect_type(right, "boolean"))
            }
            // Matches the decimal comparisons, from `lessThan` to `greaterThanOrEqual`.
            ExprKind::ExtensionFunctionApp { fn_name, args }
                if fn_name.to_string().contains("Than") =>
            {
                args.iter().find_map(|operand| expect_type(operand, "number"))
            }
            _ => None,
        }
    }

    /// Warns at `expr` if `operand` is an attribute or a variable that has none of `expected_types`.
    fn lint_operand(
        &self,
        expr: &Expr,
        operand: &Expr,
        expected_types: TypeSet<'_>,
    ) -> Option<Diagnostic> {
        if !matches!(operand.expr_kind(), ExprKind::GetAttr { .. } | ExprKind::Var(_)) {
            return None;
        }
        let actual_types = self.infer_types(operand)?;
        expected_types.is_disjoint(&actual_types).then(|| {
            let message = format!(
                "`{}` is of type {}, and is used as {}",
                AttributePath::from_expr(operand),
                format_types(actual_types),
                format_types(expected_types),
            );
            self.policy.build_diagnostic_at(expr, message).with_help(
                r#"use operands of the same type; write a number as `decimal("1.0")`, and `<` as `.lessThan()`"#,
            )
        })
    }

    /// Returns the possible types of `expr`, or `None` if they are unknown.
    fn infer_types(&self, expr: &Expr) -> Option<TypeSet<'_>> {
        let type_name = match expr.expr_kind() {
            ExprKind::Lit(literal) => get_literal_type(literal),
            ExprKind::Set(_) => "array",
            ExprKind::Record(_) => "object",
            ExprKind::ExtensionFunctionApp { fn_name, .. } if fn_name.to_string() == "decimal" => {
                "number"
            }
            ExprKind::GetAttr { .. } => {
                let path = AttributePath::from_expr(expr);
                if let Some(type_name) = get_built_in_type(&path) {
                    return Some(TypeSet::from([type_name]));
                }
                if path.is_caller_input() {
                    let declared_types = path
                        .to_argument_path()
                        .and_then(|argument_path| self.find_declared_types(&argument_path));
                    return Some(declared_types.unwrap_or_else(|| CALLER_INPUT_TYPES.into()));
                }
                return self.infer_static_types(&path);
            }
            ExprKind::Var(Var::Principal | Var::Action | Var::Resource) => "entity",
            _ => return None,
        };
        Some(TypeSet::from([type_name]))
    }

    /// Returns the types of a static entity's attribute, if all of its values are literals.
    fn infer_static_types(&self, path: &AttributePath<'_>) -> Option<TypeSet<'_>> {
        let [name] = path.segments[..] else { return None };
        let entities = match path.root.expr_kind() {
            ExprKind::Lit(Literal::EntityUID(uid)) => vec![self.entity_store.get(uid)?],
            ExprKind::Var(_) => {
                self.entity_store.iter().filter(|entity| entity.get(name).is_some()).collect()
            }
            _ => return None,
        };
        let types = entities.into_iter().map(|entity| get_attribute_type(entity, name));
        types.collect::<Option<TypeSet<'_>>>().filter(|types| !types.is_empty())
    }

    /// Returns the non-null types that the schemas declare for `argument_path`, if there are any.
    fn find_declared_types(&self, argument_path: &[&str]) -> Option<TypeSet<'_>> {
        let types: TypeSet<'_> =
            self.find_constraints(argument_path)
                .into_iter()
                .flat_map(|constraint| {
                    if let Constraint::Type(names) = constraint { names.as_slice() } else { &[] }
                })
                .filter_map(|name| match name {
                    TypeName::Json(JsonType::Null) => None,
                    TypeName::Json(JsonType::Boolean) => Some("boolean"),
                    TypeName::Json(JsonType::Number) | TypeName::Integer => Some("number"),
                    TypeName::Json(JsonType::String) => Some("string"),
                    TypeName::Json(JsonType::Array) => Some("array"),
                    TypeName::Json(JsonType::Object) => Some("object"),
                })
                .collect();
        (!types.is_empty()).then_some(types)
    }

    fn find_constraints(&self, argument_path: &[&str]) -> Vec<&Constraint> {
        self.in_scope.iter().flat_map(|entry| entry.find_constraints(argument_path)).collect()
    }
}

fn get_built_in_type(path: &AttributePath<'_>) -> Option<&'static str> {
    match (path.variable()?, path.segments.as_slice()) {
        (Var::Context, ["approved"]) | (Var::Resource, ["hints", _]) => Some("boolean"),
        (Var::Resource, [name]) if DECLARED_HINT_ATTRIBUTES.contains(name) => Some("boolean"),
        (Var::Resource, ["tags"]) | (Var::Principal | Var::Context, [SCOPES_ATTRIBUTE]) => {
            Some("array")
        }
        (Var::Resource, ["name" | "uri" | "operation" | "feature" | "hash" | "schema_hash"])
        | (Var::Principal | Var::Context, [CLAIM_SOURCE_ATTRIBUTE | CLIENT_ID_ATTRIBUTE]) => {
            Some("string")
        }
        _ => None,
    }
}

/// Returns the type of the attribute `name` of `entity`, if its value is a literal.
fn get_attribute_type(entity: &Entity, name: &str) -> Option<&'static str> {
    let PartialValue::Value(value) = entity.get(name)? else { return None };
    let ValueKind::Lit(literal) = value.value_kind() else { return None };
    Some(get_literal_type(literal))
}

fn get_literal_type(literal: &Literal) -> &'static str {
    match literal {
        Literal::Bool(_) => "boolean",
        Literal::Long(_) => INTEGER,
        Literal::String(_) => "string",
        Literal::EntityUID(_) => "entity",
    }
}

fn format_types(types: TypeSet<'_>) -> String {
    Vec::from_iter(types).join(" or ")
}
