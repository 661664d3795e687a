//! The combined decision of a host's admissions.

use std::sync::Arc;

use toolgate_core::{Admission, Caller, Capability, Decision, Effect, Json, Mode};

/// Every admission of a host. The strictest decision applies, and an empty set allows everything.
#[derive(Default)]
pub(crate) struct AdmissionSet {
    entries: Vec<(Arc<dyn Admission>, Mode)>,
}

/// The strictest decision of the enforced admissions, and of the monitored admissions.
#[derive(Clone, Debug)]
pub(crate) struct AdmissionResult {
    pub decision: Decision,
    /// The strictest decision other than `Allow` of an admission in monitor mode.
    pub monitored: Option<Box<Decision>>,
}

impl AdmissionSet {
    pub(crate) fn push(&mut self, admission: Arc<dyn Admission>, mode: Mode) {
        self.entries.push((admission, mode));
    }

    /// Decides whether `caller` may see `capability`, with the arguments unknown.
    pub(crate) fn filter(&self, caller: &Caller, capability: &Capability) -> AdmissionResult {
        self.combine_decisions(capability, |admission, _, form| admission.filter(caller, form))
    }

    /// Decides whether `caller` may call `capability`, which [`filter`](Self::filter) has allowed.
    pub(crate) fn allow(
        &self,
        caller: &Caller,
        capability: &Capability,
        arguments: &Json,
    ) -> AdmissionResult {
        self.combine_decisions(capability, |admission, mode, form| {
            // A monitored admission hid no capability, so its `filter` can still produce the
            // denial.
            if mode == Mode::Monitor
                && let visibility = admission.filter(caller, form)
                && visibility.effect() == Effect::Deny
            {
                return visibility;
            }
            admission.allow(caller, form, arguments)
        })
    }

    fn combine_decisions(
        &self,
        capability: &Capability,
        decide: impl Fn(&dyn Admission, Mode, &Capability) -> Decision,
    ) -> AdmissionResult {
        let decide = &decide;
        let results = capability.equivalent_forms().flat_map(|form| {
            self.entries.iter().map(move |(admission, mode)| {
                AdmissionResult::new(decide(&**admission, *mode, form), *mode)
            })
        });
        results.reduce(AdmissionResult::merge).unwrap_or_else(|| {
            AdmissionResult::from(Decision::new(Effect::Allow, "no policy is configured"))
        })
    }
}

impl AdmissionResult {
    fn new(decision: Decision, mode: Mode) -> Self {
        if mode == Mode::Enforce || decision.effect() == Effect::Allow {
            return decision.into();
        }
        Self {
            decision: Decision::new(Effect::Allow, "the policy is in monitor mode"),
            monitored: Some(Box::new(decision)),
        }
    }

    /// Keeps the stricter decisions, and the decisions of `self` where the effects are equal.
    pub(crate) fn merge(self, other: Self) -> Self {
        let get_effects = |result: &Self| {
            (result.decision.effect(), result.monitored.as_deref().map(Decision::effect))
        };
        if get_effects(&other) > get_effects(&self) { other } else { self }
    }
}

impl From<Decision> for AdmissionResult {
    fn from(decision: Decision) -> Self {
        Self { decision, monitored: None }
    }
}
