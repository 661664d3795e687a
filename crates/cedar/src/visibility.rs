//! ToolHive's `read_tool` action, which lists or hides a tool and never allows a call.

use std::sync::Arc;

use cedar_policy_core::ast::Effect as PolicyEffect;
use toolgate_core::{Capability, Decision, Kind};

use crate::evaluation::RequestEvaluator;
use crate::policy_set::PolicySet;
use crate::prepared_request::{PreparedRequest, RequestAction};
use crate::principal::Principal;

pub(crate) enum ReadToolResult {
    /// The `call_tool` policies alone decide whether the tool is listed.
    NoMatch,
    /// A `read_tool` `forbid` matches, or a `read_tool` policy fails.
    Hidden(Decision),
    /// A `read_tool` `permit` matches, and no `forbid` for either action matches.
    Listed(Decision),
}

pub(crate) fn evaluate_read_tool(
    policy_set: &PolicySet,
    principal: &Arc<Principal>,
    capability: &Capability,
) -> ReadToolResult {
    if !policy_set.has_read_tool_policy || capability.kind() != Kind::Tool {
        return ReadToolResult::NoMatch;
    }
    let prepare = |action| PreparedRequest::new(policy_set, principal.clone(), action, capability);
    let read = prepare(RequestAction::ReadTool);
    let visibility =
        match RequestEvaluator::new(policy_set, capability, &read).match_without_arguments() {
            Err(denial) => return ReadToolResult::Hidden(denial),
            Ok(matched) if matched.has_forbid() => {
                return ReadToolResult::Hidden(matched.to_decision());
            }
            Ok(matched) if matched.permits.is_empty() => return ReadToolResult::NoMatch,
            Ok(matched) => matched.to_decision(),
        };
    let mut call = prepare(RequestAction::Invoke);
    call.policies.retain(|policy| policy.effect == PolicyEffect::Forbid);
    match RequestEvaluator::new(policy_set, capability, &call).match_without_arguments() {
        Ok(matched) if !matched.has_forbid() => ReadToolResult::Listed(visibility),
        _ => ReadToolResult::NoMatch,
    }
}
