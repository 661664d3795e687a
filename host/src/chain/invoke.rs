//! The before and after hooks of a call, and the hooks of a server message. Each runs in a fresh
//! instance, and the first denial ends the pass.

use std::sync::Arc;

use quick_cache::sync::Cache;
use toolgate_core::{Caller, Digest, HookEffects, Json, Limits, Reply, Severity};
use toolgate_sandbox::{CallerQuota, Hook, wit};

use super::hook_result::{HookInput, HookResult};
use super::plugin::{Plugin, to_wit_capability, to_wit_server};
use super::schedule::{CompletedCalls, Schedule};
use crate::denial::DenialReason;
use crate::targets::{Target, Targets, merge_tags};

const QUOTA_CACHE_CAPACITY: usize = 16_384;

/// Runs each plugin, in order, on each target that it applies to. A plugin therefore sees the edits
/// that every earlier plugin made to any target.
pub(crate) struct InvokeChain {
    plugins: Arc<[Plugin]>,
    after_schedule: Schedule,
    message_schedule: Schedule,
    limits: Limits,
    /// Keyed by the caller's identity.
    quotas: Cache<Digest, Arc<CallerQuota>>,
}

/// The parameters of one hook call.
#[derive(Clone, Copy)]
enum Invocation<'a> {
    Before(wit::Call<'a>),
    After(wit::Call<'a>, wit::Reply<'a>),
    ServerMessage(wit::Message<'a>),
}

impl Invocation<'_> {
    fn hook(&self) -> Hook {
        match self {
            Self::Before(_) => Hook::Before,
            Self::After(..) => Hook::After,
            Self::ServerMessage(_) => Hook::ServerMessage,
        }
    }

    fn count_input_bytes(&self) -> usize {
        match self {
            Self::Before(call) => call.capability.definition.len() + call.arguments.len(),
            Self::After(call, wit::Reply::Success(body) | wit::Reply::Failure(body)) => {
                call.capability.definition.len() + call.arguments.len() + body.len()
            }
            Self::ServerMessage(message) => message.method.len() + message.params.len(),
        }
    }
}

impl InvokeChain {
    pub(crate) fn new(plugins: Arc<[Plugin]>, limits: Limits) -> Self {
        Self {
            after_schedule: Schedule::new(&plugins, Hook::After),
            message_schedule: Schedule::new(&plugins, Hook::ServerMessage),
            plugins,
            limits,
            quotas: Cache::new(QUOTA_CACHE_CAPACITY),
        }
    }

    pub(crate) fn has_after_hooks(&self, targets: &Targets) -> bool {
        self.after_schedule.iter(&self.plugins).any(|step| {
            targets.iter().any(|target| step.plugin.applies_to(&target.capability, target.tags()))
        })
    }

    pub(crate) fn has_server_message_hooks(&self, server: &str) -> bool {
        self.message_schedule.iter(&self.plugins).any(|step| step.plugin.applies_to_server(server))
    }

    /// Applies the hooks' edits and tags to `targets`. Returns their findings, and the primary
    /// target's arguments if they edited any target.
    pub(crate) async fn run_before_hooks(
        &self,
        caller: &Caller,
        targets: &mut Targets,
    ) -> Result<HookEffects, DenialReason> {
        let mut merged = HookEffects::default();
        for plugin in self.plugins.iter().filter(|plugin| plugin.has_hook(Hook::Before)) {
            for index in 0..targets.len() {
                let Some(target) = targets.get_mut(index) else { break };
                if !plugin.applies_to(&target.capability, target.tags()) {
                    continue;
                }
                let invocation =
                    Invocation::Before(to_wit_call(plugin, caller, target, target.tags()));
                // Boxed, so that the future of a call without hooks stays small.
                let mut effects =
                    Box::pin(self.call_hook(plugin, caller, invocation, &target.arguments)).await?;
                target.add_tags(std::mem::take(&mut effects.tags));
                if let Some(edited) = effects.edited.take() {
                    targets.set_arguments(index, edited).map_err(DenialReason::InvalidArguments)?;
                    effects.edited = Some(targets.primary().arguments.clone());
                }
                merged.merge(effects);
            }
        }
        Ok(merged)
    }

    /// Returns the hooks' findings, and the body of `reply` if they edited it.
    pub(crate) async fn run_after_hooks(
        &self,
        caller: &Caller,
        targets: &Targets,
        reply: &Reply,
    ) -> Result<HookEffects, DenialReason> {
        reply.body().check(self.limits.depth).map_err(DenialReason::InvalidResponse)?;
        let mut merged = HookEffects::default();
        let mut completed = CompletedCalls::default();
        for step in self.after_schedule.iter(&self.plugins) {
            let plugin = step.plugin;
            for (index, target) in targets.iter().enumerate() {
                let tags = (!merged.tags.is_empty())
                    .then(|| merge_tags(target.tags(), merged.tags.clone()));
                let tags = tags.as_deref().unwrap_or(target.tags());
                if !plugin.applies_to(&target.capability, tags) || completed.contains(&step, index)
                {
                    continue;
                }
                let body = merged.edited.as_ref().unwrap_or(reply.body());
                let call = to_wit_call(plugin, caller, target, tags);
                let invocation = Invocation::After(call, to_wit_reply(reply, body));
                let effects = Box::pin(self.call_hook(plugin, caller, invocation, body)).await?;
                completed.record_call(&step, index, &effects);
                merged.merge(effects);
            }
        }
        Ok(merged)
    }

    /// Returns the hooks' findings, and `params` if they edited it.
    pub(crate) async fn run_server_message_hooks(
        &self,
        server: &str,
        caller: &Caller,
        method: &str,
        params: &Json,
    ) -> Result<HookEffects, DenialReason> {
        params.check(self.limits.depth).map_err(DenialReason::InvalidResponse)?;
        let mut merged = HookEffects::default();
        let mut completed = CompletedCalls::default();
        for step in self.message_schedule.iter(&self.plugins) {
            let plugin = step.plugin;
            if !plugin.applies_to_server(server) || completed.contains(&step, 0) {
                continue;
            }
            let params = merged.edited.as_ref().unwrap_or(params);
            let claims = plugin.get_visible_claims(caller);
            let message = wit::Message {
                server: to_wit_server(server),
                method,
                params: params.text(),
                claims,
            };
            let invocation = Invocation::ServerMessage(message);
            let effects = Box::pin(self.call_hook(plugin, caller, invocation, params)).await?;
            completed.record_call(&step, 0, &effects);
            merged.merge(effects);
        }
        Ok(merged)
    }

    /// `document` is the part of `invocation` to which the hook's edits apply.
    async fn call_hook(
        &self,
        plugin: &Plugin,
        caller: &Caller,
        invocation: Invocation<'_>,
        document: &Json,
    ) -> Result<HookEffects, DenialReason> {
        let limits = plugin.compute_limits(invocation.count_input_bytes());
        let output = async {
            let quota = self.get_quota(caller);
            let _permit = quota.acquire().await?;
            let mut instance = plugin.instantiate(limits).await?;
            match invocation {
                Invocation::Before(call) => instance.call_before(call, limits).await,
                Invocation::After(call, reply) => instance.call_after(call, reply, limits).await,
                Invocation::ServerMessage(message) => {
                    instance.call_on_message(message, limits).await
                }
            }
        };
        let hook = invocation.hook();
        let input = HookInput::Payload(document);
        let effects = HookResult::from_output(plugin, output.await, input, &self.limits).effects;
        if let Some(denial) = effects.denial() {
            return Err(DenialReason::Hook(hook, denial.clone().into()));
        }
        for finding in
            effects.findings.iter().filter(|finding| finding.severity == Severity::Warning)
        {
            tracing::warn!("{} on the {hook} hook", finding.id());
        }
        Ok(effects)
    }

    fn get_quota(&self, caller: &Caller) -> Arc<CallerQuota> {
        let Ok(quota) =
            self.quotas.get_or_insert_with(&caller.identity(), || Ok::<_, !>(Arc::default()));
        quota
    }
}

fn to_wit_call<'a>(
    plugin: &Plugin,
    caller: &'a Caller,
    target: &'a Target,
    tags: &'a [String],
) -> wit::Call<'a> {
    wit::Call {
        capability: to_wit_capability(&target.capability, tags),
        arguments: target.arguments.text(),
        claims: plugin.get_visible_claims(caller),
    }
}

/// Converts `reply`, replacing its body with `body`.
fn to_wit_reply<'a>(reply: &Reply, body: &'a Json) -> wit::Reply<'a> {
    match reply {
        Reply::Success(_) => wit::Reply::Success(body.text()),
        Reply::Failure(_) => wit::Reply::Failure(body.text()),
    }
}
