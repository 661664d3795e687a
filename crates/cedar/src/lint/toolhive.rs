//! The parts of ToolHive's vocabulary that Toolgate does not evaluate.

use cedar_policy_core::ast::{Effect as PolicyEffect, EntityUID, ExprKind};
use toolgate_core::Diagnostic;

use crate::attributes::DECLARED_HINT_ATTRIBUTES;
use crate::compiled_policy::CompiledPolicy;
use crate::lowering::Dialect;
use crate::syntax::AttributePath;

/// ToolHive actions that no Toolgate request has, but that an action list can still include.
pub(super) const INERT_ACTIONS: [&str; 5] =
    ["get_skill", "subscribe_event", "list_tools", "list_prompts", "list_resources"];

/// Fails if `policy` would decide differently in ToolHive because of a feature that Toolgate lacks.
pub(super) fn reject_unsupported_feature(policy: &CompiledPolicy) -> Result<(), Diagnostic> {
    if let Some(uid) = find_unsupported_uid(policy) {
        let message = format!(
            "`{uid}` is not supported: Toolgate has no Cedar action for skills or for events"
        );
        return Err(policy
            .build_diagnostic(message)
            .with_help(format!("remove `{uid}`, or the policy")));
    }
    reject_hint_presence_test(policy)
}

/// Finds a skill or event that `policy` is limited to, or a skill action that it would forbid.
fn find_unsupported_uid(policy: &CompiledPolicy) -> Option<&EntityUID> {
    let is_action = |uid: &EntityUID, id: &str| uid.is_action() && uid.eid().as_ref() == id;
    let actions = || policy.scope.action.iter_euids();
    if actions().all(|uid| is_action(uid, "get_skill") || is_action(uid, "subscribe_event"))
        && let Some(action) = actions().next()
    {
        return Some(action);
    }
    policy
        .iter_uids()
        .find(|uid| policy.effect == PolicyEffect::Forbid && is_action(uid, "get_skill"))
}

/// Fails if a `forbid` of a ToolHive file tests only whether a hint is declared. In ToolHive, that
/// test affects lists but not calls, because every call has all four hints.
fn reject_hint_presence_test(policy: &CompiledPolicy) -> Result<(), Diagnostic> {
    if policy.dialect != Dialect::ToolHive || policy.effect != PolicyEffect::Forbid {
        return Ok(());
    }
    let subexpressions = policy.subexpressions();
    for name in DECLARED_HINT_ATTRIBUTES {
        let mut accesses = subexpressions
            .iter()
            .filter(|expr| AttributePath::from_expr(expr).is_resource_attribute(name))
            .peekable();
        if let Some(&&test) = accesses.peek()
            && accesses.all(|expr| matches!(expr.expr_kind(), ExprKind::HasAttr { .. }))
        {
            let message = format!(
                "ineffective `forbid`: in a ToolHive file, every tool has `{name}`, with MCP's default"
            );
            let help = format!("test the value of `resource.{name}`, not only its presence");
            return Err(policy.build_diagnostic_at(test, message).with_help(help));
        }
    }
    Ok(())
}
