//! Policies that deny because evaluation or argument validation always fails.

use cedar_policy_core::ast::{ExprKind, Value};
use cedar_policy_core::extensions::Extensions;
use toolgate_core::Diagnostic;

use super::catalog::CatalogEntry;
use crate::compiled_policy::CompiledPolicy;
use crate::syntax::as_string_literal;

/// Warns about the first extension constructor with an invalid literal, such as `decimal("5")`.
pub(super) fn lint_invalid_constant(policy: &CompiledPolicy) -> Option<Diagnostic> {
    policy.subexpressions().into_iter().find_map(|expr| {
        let ExprKind::ExtensionFunctionApp { fn_name, args } = expr.expr_kind() else {
            return None;
        };
        let [operand] = args.as_slice() else { return None };
        let literal = Value::from(as_string_literal(operand)?);
        let error = Extensions::all_available().func(fn_name).ok()?.call(&[literal]).err()?;
        let message = format!("this expression always fails, which denies the request: {error}");
        let help = r#"a decimal has one to four fractional digits, as in `decimal("500.0")`"#;
        Some(policy.build_diagnostic_at(expr, message).with_help(help))
    })
}

/// Warns about the first entry of `in_scope` whose schema is invalid, if `policy` reads arguments.
pub(super) fn lint_invalid_schema(
    policy: &CompiledPolicy,
    in_scope: &[&CatalogEntry<'_>],
) -> Option<Diagnostic> {
    if !policy.usage.reads_any_argument() {
        return None;
    }
    in_scope.iter().find_map(|entry| {
        let error = entry.get_or_compile_schema().err()?;
        let capability = entry.capability;
        let message =
            format!("every call of {capability} is denied, since its schema is invalid: {error}");
        let help = format!("exclude {capability} from the scope of policies that read arguments");
        Some(policy.build_diagnostic(message).with_help(help))
    })
}
