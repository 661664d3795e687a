//! The steps of a call that have no side effect: resolve, visibility, validation, before hooks and
//! admission.

use toolgate_core::{Call, Decision, Effect, Finding, HookEffects, Json, JsonError, Verdict};
use toolgate_sandbox::Hook;

use super::resolve::Resolver;
use crate::admission::AdmissionResult;
use crate::audit::Outcome;
use crate::denial::{DenialReason, Refusal, find_monitored_finding};
use crate::targets::{Target, Targets};

/// A call that passed visibility and the before hooks, with the admissions' result.
#[derive(Debug)]
pub(super) struct Evaluation {
    pub targets: Targets,
    /// The before hooks' findings.
    pub findings: Vec<Finding>,
    /// The names of the plugins that edited the arguments.
    pub edited_by: Box<[String]>,
    pub admission: AdmissionResult,
}

/// A refusal, with the targets that were resolved before it.
pub(super) struct DeniedCall {
    pub refusal: Refusal,
    pub targets: Option<Targets>,
    /// The before hooks' findings, if none of the hooks denied.
    pub findings: Vec<Finding>,
    /// The names of the plugins that edited the arguments, if none of the hooks denied.
    pub edited_by: Box<[String]>,
}

impl DeniedCall {
    fn new(refusal: Refusal, targets: Option<Targets>) -> Box<Self> {
        Box::new(Self { refusal, targets, findings: Vec::new(), edited_by: Box::default() })
    }
}

impl Evaluation {
    pub(super) async fn run(
        resolver: Resolver<'_, '_>,
        call: &Call,
    ) -> Result<Self, Box<DeniedCall>> {
        let mut targets = resolver
            .resolve_name(call.kind(), call.name(), call.arguments())
            .await
            .map_err(|reason| DeniedCall::new(Refusal::Hidden(reason), None))?;
        match check_targets(resolver, &mut targets).await {
            Ok(HookEffects { findings, edited_by, .. }) => {
                let admission = admit_targets(resolver, &targets);
                Ok(Self { targets, findings, edited_by: edited_by.into(), admission })
            }
            Err(refusal) => Err(DeniedCall::new(refusal, Some(targets))),
        }
    }

    pub(super) fn effect(&self) -> Effect {
        self.admission.decision.effect()
    }

    /// Denies the call with the refusal that `create_refusal` builds from the admissions' decision.
    pub(super) fn into_denied(
        self,
        create_refusal: impl FnOnce(DenialReason) -> Refusal,
    ) -> Box<DeniedCall> {
        let Self { targets, findings, edited_by, admission } = self;
        let refusal = create_refusal(DenialReason::Policy(admission.decision));
        Box::new(DeniedCall { refusal, targets: Some(targets), findings, edited_by })
    }

    /// Finds the strictest denial or edit of a plugin or policy that is in monitor mode.
    pub(super) fn find_monitored_denial(&self) -> Option<DenialReason> {
        let by_hook = find_monitored_finding(&self.findings)
            .map(|finding| DenialReason::Hook(Hook::Before, finding));
        let by_policy = self.admission.monitored.as_deref().cloned().map(DenialReason::Policy);
        let by_scan = self.targets.iter().find_map(|target| {
            find_monitored_finding(target.capability.findings())
                .filter(|finding| finding.would == Some(Verdict::Deny))
                .map(DenialReason::Scan)
        });
        [by_hook, by_policy, by_scan]
            .into_iter()
            .flatten()
            .max_by_key(|reason| Outcome::from(reason))
    }
}

fn validate_arguments(arguments: &Json, max_depth: usize) -> Result<(), JsonError> {
    if !arguments.is_object() {
        return Err(JsonError::Expected("object"));
    }
    arguments.check(max_depth)
}

/// Checks visibility, validates the arguments, and runs the before hooks. Visibility comes first, so
/// that no other error reveals a hidden capability.
async fn check_targets(
    resolver: Resolver<'_, '_>,
    targets: &mut Targets,
) -> Result<HookEffects, Refusal> {
    resolver.check_targets_visible(targets).map_err(Refusal::Hidden)?;
    let deny_arguments = |error| Refusal::Denied(DenialReason::InvalidArguments(error));
    validate_arguments(&targets.primary().arguments, resolver.host.manifest().limits.depth)
        .map_err(deny_arguments)?;
    if targets.primary().is_meta_tool {
        Box::pin(resolver.resolve_nested_calls(targets)).await.map_err(deny_arguments)?;
    }
    resolver
        .host
        .0
        .invoke_chain
        .run_before_hooks(resolver.caller, targets)
        .await
        .map_err(Refusal::Denied)
}

/// Returns the strictest result over `targets`. Among equally strict results, keeps the result of
/// the innermost nested tool, or otherwise the result of the primary target.
fn admit_targets(resolver: Resolver<'_, '_>, targets: &Targets) -> AdmissionResult {
    let admit = |target: &Target| {
        resolver.host.0.admissions.allow(resolver.caller, &target.capability, &target.arguments)
    };
    let primary = admit(targets.primary());
    if !targets.primary().is_meta_tool {
        return targets.other_targets().iter().map(admit).fold(primary, AdmissionResult::merge);
    }
    // A hidden nested tool is denied here, so that the caller cannot distinguish it from a
    // forbidden tool.
    targets.other_targets().iter().fold(primary, |enclosing, nested| {
        let result = match resolver.check_visibility(&nested.capability) {
            Ok(_) => admit(nested),
            Err(reason) => Decision::deny(format!("the nested tool is hidden: {reason}")).into(),
        };
        result.merge(enclosing)
    })
}
