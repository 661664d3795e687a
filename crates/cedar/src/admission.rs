//! The [`Admission`] implementation, which connects the policy set to its caches.

use toolgate_core::json::JsonValue;
use toolgate_core::{Admission, Caller, Capability, Decision, Diagnostic, Digest, Effect, Json};

use crate::argument_validation::ArgumentValidator;
use crate::config::PolicyConfig;
use crate::decision_cache::{CachedDecision, DecisionCache};
use crate::evaluation::RequestEvaluator;
use crate::json_index::JsonIndex;
use crate::lint::LintContext;
use crate::policy_set::PolicySet;
use crate::prepared_request::{ArgumentUsage, PreparedRequest, RequestAction};
use crate::principal::PrincipalCache;
use crate::visibility::{ReadToolResult, evaluate_read_tool};
use crate::{lint, loader};

/// An [`Admission`] that evaluates a fixed set of Cedar policies.
pub struct CedarAdmission {
    policy_set: PolicySet,
    principals: PrincipalCache,
    decisions: DecisionCache,
    validator: ArgumentValidator,
}

/// The result of resolving a caller and a capability against the policy set.
enum Preparation {
    /// The decision applies to lists and to every call.
    Decided(Decision),
    /// A `read_tool` policy lists the tool, and no call is allowed.
    ListedOnly {
        visibility: Decision,
        denial: Decision,
    },
    Prepared(PreparedRequest),
}

impl CedarAdmission {
    /// Reads and parses the policies and entities that `config` names. Blocks on file I/O.
    ///
    /// # Errors
    ///
    /// Fails if a file is unreadable or invalid, if there is no policy, if a policy is a template
    /// or exceeds the size limits, if a policy compares a claim or an argument with an integer, or
    /// if a `forbid` can never match.
    pub fn load(config: &PolicyConfig) -> Result<Self, Diagnostic> {
        let policy_set = loader::load_policy_set(config)?;
        lint::reject_ineffective_policies(&policy_set)?;
        Ok(Self {
            policy_set,
            principals: PrincipalCache::new(),
            decisions: DecisionCache::new(),
            validator: ArgumentValidator::new(),
        })
    }

    /// Returns a digest of the source text of every policy and entity.
    pub fn digest(&self) -> Digest {
        self.policy_set.digest
    }

    /// Returns whether `capability` is a tool that matches `policy.pass_through`.
    pub fn is_pass_through(&self, capability: &Capability) -> bool {
        self.policy_set.is_pass_through(capability.kind(), capability.name())
    }

    /// Returns warnings about policies that are valid but probably incorrect.
    pub fn lint(&self, context: &LintContext<'_>) -> Vec<Diagnostic> {
        lint::lint_policy_set(&self.policy_set, context)
    }

    fn prepare_request(&self, caller: &Caller, capability: &Capability) -> Preparation {
        let Some(principal) = self.principals.get_or_build(&self.policy_set, caller) else {
            return Preparation::Decided(Decision::deny("the caller has no `sub` claim"));
        };
        if self.is_pass_through(capability) {
            let decision = Decision::new(Effect::Allow, "the tool is in `policy.pass_through`");
            return Preparation::Decided(decision);
        }
        let read_tool = evaluate_read_tool(&self.policy_set, &principal, capability);
        let request =
            PreparedRequest::new(&self.policy_set, principal, RequestAction::Invoke, capability);
        match read_tool {
            ReadToolResult::NoMatch => Preparation::Prepared(request),
            ReadToolResult::Hidden(denial) => Preparation::Decided(denial),
            ReadToolResult::Listed(visibility) => {
                let call = RequestEvaluator::new(&self.policy_set, capability, &request)
                    .decide_visibility();
                match call.effect() {
                    Effect::Deny => Preparation::ListedOnly { visibility, denial: call },
                    Effect::Allow | Effect::Approval => Preparation::Prepared(request),
                }
            }
        }
    }

    /// Validates `arguments`, and builds the parts of the arguments that `usage` selects.
    fn read_arguments(
        &self,
        capability: &Capability,
        arguments: &Json,
        usage: &ArgumentUsage,
    ) -> Result<JsonValue, Decision> {
        let index = JsonIndex::new(arguments)
            .ok_or_else(|| Decision::deny("the arguments cannot be parsed"))?;
        self.validator.validate_arguments(capability, &index, usage)?;
        usage.selection.extract_values(&index)
    }

    /// Performs all argument-independent computation for a call.
    fn build_cache_entry(&self, caller: &Caller, capability: &Capability) -> CachedDecision {
        let request = match self.prepare_request(caller, capability) {
            Preparation::Decided(decision) => return CachedDecision::Constant(decision),
            Preparation::ListedOnly { visibility, denial } => {
                return CachedDecision::ListedOnly { visibility, denial };
            }
            Preparation::Prepared(request) => request,
        };
        let evaluator = RequestEvaluator::new(&self.policy_set, capability, &request);
        if request.reads_any_argument() {
            CachedDecision::from_request(evaluator.decide_visibility(), request)
        } else {
            CachedDecision::Constant(evaluator.decide_call(&JsonValue::Null))
        }
    }
}

impl Admission for CedarAdmission {
    fn filter(&self, caller: &Caller, capability: &Capability) -> Decision {
        if let Some(cached) = self.decisions.get(caller, capability) {
            return cached.visibility().clone();
        }
        match self.prepare_request(caller, capability) {
            Preparation::Decided(visibility) | Preparation::ListedOnly { visibility, .. } => {
                visibility
            }
            Preparation::Prepared(request) => {
                RequestEvaluator::new(&self.policy_set, capability, &request).decide_visibility()
            }
        }
    }

    fn allow(&self, caller: &Caller, capability: &Capability, arguments: &Json) -> Decision {
        let build_entry = || self.build_cache_entry(caller, capability);
        let cached = self.decisions.get_or_insert_with(caller, capability, build_entry);
        let (request, usage, without_arguments) = match &*cached {
            CachedDecision::Constant(decision)
            | CachedDecision::ListedOnly { denial: decision, .. } => return decision.clone(),
            CachedDecision::ArgumentDependent { request, usage, without_arguments, .. } => {
                (request, usage, without_arguments)
            }
        };
        let arguments = match self.read_arguments(capability, arguments, usage) {
            Ok(arguments) => arguments,
            Err(denial) => return denial,
        };
        let evaluator = RequestEvaluator::new(&self.policy_set, capability, request);
        if arguments.members().next().is_some() {
            evaluator.decide_call(&arguments)
        } else {
            without_arguments.get_or_init(|| evaluator.decide_call(&JsonValue::Null)).clone()
        }
    }
}
