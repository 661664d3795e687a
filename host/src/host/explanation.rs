//! A dry run of a call, for an operator.

use std::sync::Arc;

use toolgate_core::{Call, Capability, Decision, Effect, Finding, Json};

use super::evaluation::Evaluation;
use super::resolve::Resolver;
use crate::denial::DenialReason;

/// The result that a call would have, and the reasons. It can quote claims and arguments.
#[derive(Debug)]
#[non_exhaustive]
pub struct Explanation {
    /// Whether the caller's list shows the capability.
    pub is_listed: bool,
    /// Whether the call would be allowed, need approval, or be denied.
    pub effect: Effect,
    /// The reason for `effect`.
    pub reason: DenialReason,
    /// The capability with its verdict, tags and findings, if the name resolves.
    pub capability: Option<Arc<Capability>>,
    /// The arguments after every edit, if the call passes the before hooks.
    pub arguments: Option<Json>,
    /// The findings of before hooks that did not deny.
    pub findings: Vec<Finding>,
    /// The denial or edit that monitor mode does not enforce.
    pub monitored_denial: Option<DenialReason>,
}

pub(super) async fn explain_call(resolver: Resolver<'_, '_>, call: &Call) -> Explanation {
    let listed = resolver.catalog.index().get(call.kind(), call.name());
    let is_listed = listed.is_some_and(|capability| resolver.check_visibility(capability).is_ok());
    let enforced = match Evaluation::run(resolver, call).await {
        Ok(evaluation) => Explanation {
            is_listed,
            effect: evaluation.effect(),
            monitored_denial: evaluation.find_monitored_denial(),
            capability: Some(evaluation.targets.primary().capability.clone()),
            arguments: Some(evaluation.targets.primary().arguments.clone()),
            reason: DenialReason::Policy(evaluation.admission.decision),
            findings: evaluation.findings,
        },
        Err(denied) => Explanation {
            is_listed,
            effect: Effect::Deny,
            reason: denied.refusal.reason().clone(),
            capability: match denied.targets {
                Some(targets) if resolver.host.is_monitoring() => {
                    Some(targets.primary().capability.clone())
                }
                _ => listed.cloned(),
            },
            arguments: None,
            findings: Vec::new(),
            monitored_denial: None,
        },
    };
    if !resolver.host.is_monitoring() {
        return enforced;
    }
    let mut monitored = Explanation {
        is_listed: listed.is_some(),
        arguments: Some(call.arguments().clone()),
        ..enforced
    };
    if monitored.effect != Effect::Allow {
        let allowed =
            DenialReason::Policy(Decision::new(Effect::Allow, "the manifest is in monitor mode"));
        monitored.effect = Effect::Allow;
        monitored.monitored_denial = Some(std::mem::replace(&mut monitored.reason, allowed));
    }
    monitored
}
