//! Evaluating the policies in scope of one request, and combining their results into a decision.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use cedar_policy_core::ast::{
    Context, Effect as PolicyEffect, Entity, EntityUIDEntry, Request, Value,
};
use cedar_policy_core::entities::{Entities, NoEntitiesSchema, TCComputation};
use cedar_policy_core::evaluator::Evaluator;
use smol_str::{SmolStr, format_smolstr};
use toolgate_core::json::JsonValue;
use toolgate_core::{Capability, Decision, Effect, Kind};

use crate::attributes::{ARGUMENT_PREFIX, get_argument_attribute, get_resource_attribute};
use crate::compiled_policy::CompiledPolicy;
use crate::entity_types::ActionMapping;
use crate::extensions::EXTENSIONS;
use crate::partial_evaluation::{Arguments, PartialRequest, PartialResult, evaluate_condition};
use crate::policy_set::PolicySet;
use crate::prepared_request::PreparedRequest;
use crate::scope::EntityHierarchy;
use crate::value;

/// The value of `context.approved`.
#[derive(Clone, Copy, Eq, PartialEq)]
enum ApprovalState {
    Approved,
    Unapproved,
}

const UNKNOWN_IDENTITY_REASON: &str =
    "a policy depends on groups or claims that the caller's token omits or does not list clearly";

/// The policies that determine a decision.
#[derive(Default)]
pub(crate) struct MatchedPolicies<'a> {
    /// The `permit` policies whose condition can be true.
    pub permits: Vec<&'a CompiledPolicy>,
    /// The `forbid` policies whose condition cannot be false.
    forbids: Vec<&'a CompiledPolicy>,
    /// The `forbid` policies that depend on a group or a claim that the token omits.
    indeterminate_forbids: Vec<&'a CompiledPolicy>,
}

impl<'a> MatchedPolicies<'a> {
    fn record_result(&mut self, policy: &'a CompiledPolicy, result: PartialResult) {
        match (policy.effect, result) {
            (PolicyEffect::Permit, PartialResult::True | PartialResult::Unknown) => {
                self.permits.push(policy);
            }
            (PolicyEffect::Forbid, PartialResult::True) => self.forbids.push(policy),
            (PolicyEffect::Forbid, PartialResult::Indeterminate) => {
                self.indeterminate_forbids.push(policy);
            }
            _ => {}
        }
    }

    pub(crate) fn has_forbid(&self) -> bool {
        !self.forbids.is_empty() || !self.indeterminate_forbids.is_empty()
    }

    fn is_allowed(&self) -> bool {
        !self.permits.is_empty() && !self.has_forbid()
    }

    pub(crate) fn to_decision(&self) -> Decision {
        if !self.forbids.is_empty() {
            cite_policies(Decision::deny("a policy forbids it"), &self.forbids)
        } else if !self.indeterminate_forbids.is_empty() {
            Decision::deny(UNKNOWN_IDENTITY_REASON)
                .with_policies(collect_ids(&self.indeterminate_forbids))
                .with_reason(UNKNOWN_IDENTITY_REASON)
        } else if self.permits.is_empty() {
            Decision::deny("no policy permits it")
        } else {
            Decision::new(Effect::Allow, "a policy permits it")
                .with_policies(collect_ids(&self.permits))
        }
    }

    /// Builds the denial of a request that an approval would not allow. A `forbid` that reads
    /// `context.approved` is cited only if nothing else denies the request.
    fn into_final_denial(mut self) -> Decision {
        let ignores_approval = |policy: &&CompiledPolicy| !policy.usage.reads_approval;
        if self.permits.is_empty()
            || self.forbids.iter().chain(&self.indeterminate_forbids).any(ignores_approval)
        {
            self.forbids.retain(ignores_approval);
            self.indeterminate_forbids.retain(ignores_approval);
        }
        self.to_decision()
    }
}

fn collect_ids(policies: &[&CompiledPolicy]) -> Vec<Arc<str>> {
    policies.iter().map(|policy| policy.id.clone()).collect()
}

/// Adds the ids of `policies` and the first `@reason` among them to `decision`.
fn cite_policies(decision: Decision, policies: &[&CompiledPolicy]) -> Decision {
    let decision = decision.with_policies(collect_ids(policies));
    match policies.iter().find_map(|policy| policy.reason.as_deref()) {
        Some(reason) => decision.with_reason(reason),
        None => decision,
    }
}

/// Builds the decision that `policies` require an approval for a call with `arguments`.
fn build_approval(policies: &[&CompiledPolicy], arguments: Arguments<'_>) -> Decision {
    let decision = cite_policies(Decision::approval("a policy requires approval"), policies);
    let Arguments::Known(arguments) = arguments else { return decision };
    let argument_names = arguments
        .members()
        .filter(|(name, _)| policies.iter().any(|policy| policy.usage.reads_argument(name)))
        .map(|(name, _)| name.as_str().into());
    decision.with_argument_names(argument_names.collect())
}

/// Decides a [`PreparedRequest`].
pub(crate) struct RequestEvaluator<'a> {
    policy_set: &'a PolicySet,
    capability: &'a Capability,
    request: &'a PreparedRequest,
}

impl<'a> RequestEvaluator<'a> {
    pub(crate) fn new(
        policy_set: &'a PolicySet,
        capability: &'a Capability,
        request: &'a PreparedRequest,
    ) -> Self {
        Self { policy_set, capability, request }
    }

    /// Returns the decision for a list, which denies only if no arguments could allow a call.
    pub(crate) fn decide_visibility(&self) -> Decision {
        match self.capability.kind() {
            Kind::Tool | Kind::Prompt => self.decide_with_approval(Arguments::Unknown),
            // A read takes no arguments, so its decision is exact.
            _ => self.decide_call(&JsonValue::Null),
        }
    }

    /// `arguments` must contain the parts that the policies in scope read; other parts can be
    /// omitted.
    pub(crate) fn decide_call(&self, arguments: &JsonValue) -> Decision {
        self.decide_with_approval(Arguments::Known(arguments))
    }

    /// Returns the policies that match for all arguments, or could permit some arguments, given an
    /// approval.
    pub(crate) fn match_without_arguments(&self) -> Result<MatchedPolicies<'a>, Decision> {
        self.match_policies(Arguments::Unknown, ApprovalState::Approved)
    }

    /// Allows if a `permit` matches, no `forbid` matches and no policy fails. Cedar's authorizer
    /// would skip a policy that fails, even a `forbid`. Requires approval for a request that is
    /// denied, but allowed with `context.approved` set.
    fn decide_with_approval(&self, arguments: Arguments<'_>) -> Decision {
        let unapproved = self.match_policies(arguments, ApprovalState::Unapproved);
        if unapproved.as_ref().is_ok_and(MatchedPolicies::is_allowed)
            || !self.request.usages().any(|usage| usage.reads_approval)
        {
            return unapproved.map_or_else(|denial| denial, |matched| matched.to_decision());
        }
        let approved = match self.match_policies(arguments, ApprovalState::Approved) {
            Ok(approved) if approved.is_allowed() => approved,
            Ok(approved) => return approved.into_final_denial(),
            Err(denial) => return denial,
        };
        let deciding_policies = match unapproved {
            Ok(unapproved) => {
                let new_permits =
                    if unapproved.permits.is_empty() { approved.permits } else { Vec::new() };
                [unapproved.forbids, unapproved.indeterminate_forbids, new_permits].concat()
            }
            Err(denial) => {
                let policies = self.request.policies.iter().map(Arc::as_ref);
                policies.filter(|policy| denial.policies().contains(&policy.id)).collect()
            }
        };
        build_approval(&deciding_policies, arguments)
    }

    /// Evaluates each policy in scope. Returns a denial at the first evaluation error.
    fn match_policies(
        &self,
        arguments: Arguments<'_>,
        approval: ApprovalState,
    ) -> Result<MatchedPolicies<'a>, Decision> {
        let policies = &self.request.policies;
        let mut matched = MatchedPolicies::default();
        // Unconditional policies need no entities or context.
        if policies.iter().all(|policy| policy.condition.is_none()) {
            for policy in policies {
                matched.record_result(policy, self.apply_scope(policy, PartialResult::True));
            }
            return Ok(matched);
        }

        let known_arguments = match arguments {
            Arguments::Known(arguments) => arguments,
            Arguments::Unknown => &JsonValue::Null,
        };
        let entities = self.get_or_build_entities(known_arguments)?;
        let cedar_request = self.build_cedar_request(known_arguments, approval);
        let evaluator = Evaluator::new(cedar_request, &entities, &EXTENSIONS);
        let unknown_identity = self.request.principal.unknown_identity.as_ref();
        let partial_request = PartialRequest { evaluator: &evaluator, arguments, unknown_identity };
        for policy in policies {
            let is_partial = unknown_identity.is_some()
                || (matches!(arguments, Arguments::Unknown) && policy.usage.reads_any_argument());
            let result = match &policy.condition {
                None => Ok(PartialResult::True),
                Some(condition) if is_partial => condition.tree.evaluate(&partial_request),
                Some(condition) => evaluate_condition(&evaluator, &condition.expr),
            };
            let result = result.map_err(|error| {
                Decision::deny("a policy failed to evaluate; `toolgate explain` shows the error")
                    .with_policies(vec![policy.id.clone()])
                    .with_detail(format!("{:.1000}", error.to_string()))
            })?;
            matched.record_result(policy, self.apply_scope(policy, result));
        }
        Ok(matched)
    }

    /// Combines `condition_result` with the scope of `policy`, which can name an unknown group.
    fn apply_scope(
        &self,
        policy: &CompiledPolicy,
        condition_result: PartialResult,
    ) -> PartialResult {
        let principal = &self.request.principal;
        let is_scope_unknown = principal.unknown_identity.is_some()
            && !policy.scope.matches_principal(&principal.hierarchy);
        match condition_result {
            PartialResult::True if is_scope_unknown => PartialResult::Indeterminate,
            result => result,
        }
    }

    fn action_mapping(&self) -> &'a ActionMapping {
        self.request.action.get_mapping(self.policy_set, self.capability)
    }

    /// Returns every attribute name that a policy in scope references, with duplicates.
    fn referenced_attributes(&self) -> impl Iterator<Item = &SmolStr> {
        self.request.usages().flat_map(|usage| &usage.attribute_names)
    }

    fn get_or_build_entities(&self, arguments: &JsonValue) -> Result<Cow<'a, Entities>, Decision> {
        if let Some(cached) = self.request.cached_entities.get() {
            return Ok(Cow::Borrowed(cached));
        }
        let entities = self.build_entities(arguments)?;
        if self.referenced_attributes().any(|name| name.starts_with(ARGUMENT_PREFIX)) {
            return Ok(Cow::Owned(entities));
        }
        Ok(Cow::Borrowed(self.request.cached_entities.get_or_init(|| entities)))
    }

    /// Builds the principal, action and resource, and adds the static entities that a condition can
    /// reach.
    fn build_entities(&self, arguments: &JsonValue) -> Result<Entities, Decision> {
        let request_entities = [
            self.request.principal.entity.clone(),
            self.action_mapping().action_entity.clone(),
            self.build_resource_entity(arguments),
        ];
        let request_uids = || request_entities.iter().map(|entity| entity.uid());
        let literals = self.request.policies.iter().flat_map(|policy| &policy.entity_literals);
        let mut static_entities =
            self.policy_set.entity_store.find_reachable(literals.chain(request_uids()));
        static_entities.retain(|entity| request_uids().all(|uid| uid != entity.uid()));

        // Every ancestor set is already transitively closed, unless it contains a request entity,
        // which can have more parents than its static declaration.
        let has_request_ancestor =
            |entity: &Arc<Entity>| request_uids().any(|uid| entity.is_descendant_of(uid));
        let closure = if static_entities.iter().any(has_request_ancestor) {
            TCComputation::ComputeNow
        } else {
            TCComputation::AssumeAlreadyComputed
        };
        let entities = static_entities.into_iter().chain(request_entities);
        Entities::new()
            .add_entities(entities, None::<&NoEntitiesSchema>, closure, &EXTENSIONS)
            .map_err(|error| {
                Decision::deny("the policy's entities are inconsistent")
                    .with_detail(error.to_string())
            })
    }

    fn build_resource_entity(&self, arguments: &JsonValue) -> Arc<Entity> {
        let attributes = self.referenced_attributes().filter_map(|name| {
            let value = get_resource_attribute(name, self.capability, self.action_mapping())
                .or_else(|| get_argument_attribute(name, arguments))?;
            Some((name.clone(), value.into()))
        });
        self.policy_set.entity_store.build_entity(&self.request.resource, attributes)
    }

    fn build_cedar_request(&self, arguments: &JsonValue, approval: ApprovalState) -> Request {
        let to_entry = |hierarchy: &EntityHierarchy| EntityUIDEntry::Known {
            euid: hierarchy.uid.clone(),
            loc: None,
        };
        Request::new_unchecked(
            to_entry(&self.request.principal.hierarchy),
            to_entry(&self.action_mapping().action),
            to_entry(&self.request.resource),
            Some(Context::Value(Arc::new(self.build_context(arguments, approval)))),
        )
    }

    /// Builds the attributes of `context` that the policies in scope can read.
    fn build_context(
        &self,
        arguments: &JsonValue,
        approval: ApprovalState,
    ) -> BTreeMap<SmolStr, Value> {
        let get_attribute = |name: &str| match name {
            "approved" => Some((approval == ApprovalState::Approved).into()),
            "args" => Some(value::build_record(arguments)),
            _ => get_argument_attribute(name, arguments)
                .or_else(|| self.request.principal.claim_attributes.get(name).cloned()),
        };
        let implicit_names = if self.request.usages().any(|usage| usage.reads_entire_context) {
            self.list_context_attributes(arguments)
        } else {
            Vec::new()
        };
        let mut context = BTreeMap::new();
        for name in self.referenced_attributes().chain(&implicit_names) {
            if !context.contains_key(name)
                && let Some(value) = get_attribute(name)
            {
                context.insert(name.clone(), value);
            }
        }
        context
    }

    /// Lists every attribute name that `context` could have.
    fn list_context_attributes(&self, arguments: &JsonValue) -> Vec<SmolStr> {
        let mut names = vec![SmolStr::new_static("approved"), SmolStr::new_static("args")];
        names.extend(self.request.principal.claim_attributes.keys().cloned());
        for (key, _) in arguments.members() {
            names.extend([format_smolstr!("arg_{key}"), format_smolstr!("arg_{key}_present")]);
        }
        names
    }
}
