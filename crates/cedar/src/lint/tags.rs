//! Tags that are never assigned, and `permit` policies that depend on a plugin's tag, which a
//! server can influence.

use std::collections::BTreeSet;

use cedar_policy_core::ast::{Effect as PolicyEffect, Expr, ExprKind};
use toolgate_core::Diagnostic;

use super::context::LintContext;
use crate::compiled_policy::CompiledPolicy;
use crate::syntax::{AttributePath, as_string_literal, get_operands};

/// Warns about the first test of `resource.tags` in a `permit` that is not limited to `route_tags`.
pub(super) fn lint_plugin_tag(policy: &CompiledPolicy, route_tags: &[&str]) -> Option<Diagnostic> {
    if policy.effect != PolicyEffect::Permit {
        return None;
    }
    let test = policy
        .subexpressions()
        .into_iter()
        .find(|expr| is_tag_test(expr) && !names_only_route_tags(expr, route_tags))?;
    let message = "this `permit` depends on a plugin's tag, which is derived from the server's own definition";
    let help = "permit by name or hash, and use tags to forbid";
    Some(policy.build_diagnostic_at(test, message).with_help(help))
}

pub(super) fn collect_known_tags<'a>(context: &LintContext<'a>) -> BTreeSet<&'a str> {
    let capabilities = context.catalog.unwrap_or_default().iter();
    let catalog_tags = capabilities.flat_map(|capability| capability.tags()).map(String::as_str);
    context.route_tags.iter().chain(context.plugin_tags).copied().chain(catalog_tags).collect()
}

/// Warns about each tag that `policy` tests, and that no route or plugin can assign.
pub(super) fn lint_unknown_tags(
    policy: &CompiledPolicy,
    known_tags: &BTreeSet<&str>,
    context: &LintContext<'_>,
) -> Vec<Diagnostic> {
    // A plugin with undeclared tags is assumed not to use the namespace of a known plugin.
    let could_be_undeclared = |tag: &str| {
        let has_same_namespace = |other: &&str| other.split(':').next() == tag.split(':').next();
        context.has_other_plugin_tags && !context.plugin_tags.iter().any(has_same_namespace)
    };
    let tests = policy.subexpressions().into_iter().filter(|expr| is_tag_test(expr));
    tests
        .flat_map(get_operands)
        .flat_map(|operand| match operand.expr_kind() {
            ExprKind::Set(elements) => elements.iter().collect(),
            _ => vec![operand],
        })
        .filter_map(|literal| {
            let tag = as_string_literal(literal)
                .filter(|tag| !known_tags.contains(tag) && !could_be_undeclared(tag))?;
            let message = format!("no plugin or route assigns the tag `{tag}`");
            let warning = policy.build_diagnostic_at(literal, message);
            Some(warning.with_suggestion(tag, known_tags.iter().copied()))
        })
        .collect()
}

fn is_tag_test(expr: &Expr) -> bool {
    get_operands(expr)
        .into_iter()
        .any(|operand| AttributePath::from_expr(operand).is_resource_attribute("tags"))
}

/// Returns whether `test` has at least one string literal, and all of them are in `route_tags`.
fn names_only_route_tags(test: &Expr, route_tags: &[&str]) -> bool {
    let mut tags = test.subexpressions().filter_map(as_string_literal).peekable();
    tags.peek().is_some() && tags.all(|tag| route_tags.contains(&tag))
}
