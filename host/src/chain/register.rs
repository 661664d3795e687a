//! The register pass: each plugin in order, over each definition that has no cached result.
//!
//! A failure can be transient, so its result is reused only until its [`Backoff`] expires. Once a
//! plugin has exhausted its [`TimeBudget`], it fails on the remaining definitions without being
//! called, and a later pass retries them.

use std::time::Duration;

use quick_cache::Weighter;
use quick_cache::sync::Cache;
use smol_str::SmolStr;
use tokio::time::Instant;
use toolgate_core::{Capability, CapabilityBuilder, Digest, HookEffects, Kind, Limits};
use toolgate_sandbox::{Hook, Instance, PluginError, wit};

use super::hook_result::{HookInput, HookResult};
use super::plugin::{Plugin, to_wit_capability};
use super::retry::{Attempt, Backoff, TimeBudget};
use super::routes::Routes;

const CACHE_ESTIMATED_ENTRIES: usize = 10_000;
const CACHE_CAPACITY_BYTES: u64 = 256 << 20;

/// The server and kind of a definition, and its hash or the digest of its name.
type DefinitionKey = (SmolStr, Kind, Digest);

pub(super) struct RegisterPass {
    limits: Limits,
    cache: Cache<DefinitionKey, HookEffects, HookEffectsWeighter>,
    /// Keyed by name, so that a definition which changes continually still counts as a retry.
    failures: Cache<DefinitionKey, FailedScan, HookEffectsWeighter>,
}

#[derive(Clone)]
struct FailedScan {
    hash: Digest,
    effects: HookEffects,
    backoff: Backoff,
}

/// A definition that has no cached result.
struct UncachedDefinition<'a> {
    capability: &'a mut CapabilityBuilder,
    attempt: Attempt,
    status: ScanStatus,
}

/// The most severe plugin result for one definition. Variants are in ascending order of severity.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum ScanStatus {
    Completed,
    Skipped,
    Failed,
}

impl RegisterPass {
    pub(super) fn new(limits: Limits) -> Self {
        Self { limits, cache: create_cache(), failures: create_cache() }
    }

    pub(super) async fn run_hooks(
        &self,
        plugins: &[Plugin],
        routes: &Routes,
        capabilities: &mut [CapabilityBuilder],
    ) {
        let mut uncached = Vec::new();
        for capability in capabilities.iter_mut().filter(|capability| capability.is_well_formed()) {
            if let Some(effects) = self.cache.get(&to_cache_key(capability)) {
                *capability.effects_mut() = effects;
                continue;
            }
            let attempt = match self.failures.get(&to_failure_key(capability)) {
                None => Attempt::First,
                Some(failed)
                    if failed.hash == capability.hash() && !failed.backoff.has_expired() =>
                {
                    *capability.effects_mut() = failed.effects;
                    continue;
                }
                Some(failed) => Attempt::Retry { failure_count: failed.backoff.failure_count },
            };
            routes.apply_tags(capability);
            uncached.push(UncachedDefinition {
                capability,
                attempt,
                status: ScanStatus::Completed,
            });
        }
        // The budget is allocated first to the definitions with the fewest failures.
        uncached.sort_by_key(|definition| definition.attempt);
        // A denial does not end the pass, so that a report has every plugin's findings.
        for plugin in plugins.iter().filter(|plugin| plugin.has_hook(Hook::Register)) {
            self.run_plugin(plugin, routes, &mut uncached).await;
        }
        uncached.iter().for_each(|definition| self.cache_result(definition));
    }

    async fn run_plugin(
        &self,
        plugin: &Plugin,
        routes: &Routes,
        definitions: &mut [UncachedDefinition<'_>],
    ) {
        let mut instance = None;
        let mut budget = TimeBudget::default();
        let mut skip_effects = None;
        for group in definitions.chunk_by_mut(|left, right| left.attempt == right.attempt) {
            let mut remaining = group.iter_mut();
            let mut is_reversed = false;
            while let Some(UncachedDefinition { capability, attempt, status }) =
                if is_reversed { remaining.next_back() } else { remaining.next() }
            {
                if !plugin.applies_to(capability, capability.tags()) {
                    continue;
                }
                if let Some(limit) = budget.find_exhausted(*attempt) {
                    let effects =
                        skip_effects.get_or_insert_with(|| self.build_skip_effects(plugin, limit));
                    routes.merge_effects(capability, effects.clone());
                    *status = ScanStatus::Skipped.max(*status);
                    continue;
                }
                let started_at = Instant::now();
                let output = call_register_hook(plugin, &mut instance, capability).await;
                let input = HookInput::Definition(capability.kind(), capability.definition());
                let result = HookResult::from_output(plugin, output, input, &self.limits);
                if result.has_failed {
                    budget.record_failure(started_at.elapsed());
                    *status = ScanStatus::Failed;
                    // Similar definitions are often adjacent, so continue from the other end.
                    is_reversed = !is_reversed;
                } else {
                    budget.record_success(started_at.elapsed());
                }
                routes.merge_effects(capability, result.effects);
                tokio::task::coop::consume_budget().await;
            }
        }
    }

    /// Returns the failure of `plugin` on a definition that it skips after exhausting `budget`.
    fn build_skip_effects(&self, plugin: &Plugin, budget: Duration) -> HookEffects {
        let output = Err(PluginError::TimedOut(budget));
        let mut result = HookResult::from_output(plugin, output, HookInput::Catalog, &self.limits);
        for finding in result.effects.findings.iter_mut().filter(|finding| finding.is_failure()) {
            finding
                .message
                .push_str(" in total on other definitions; a later scan retries this one");
        }
        result.effects
    }

    fn cache_result(&self, definition: &UncachedDefinition<'_>) {
        let UncachedDefinition { capability, attempt, status } = definition;
        let effects = capability.effects().clone();
        let backoff = match status {
            ScanStatus::Completed => {
                if *attempt != Attempt::First {
                    self.failures.remove(&to_failure_key(capability));
                }
                return self.cache.insert(to_cache_key(capability), effects);
            }
            ScanStatus::Skipped => Backoff::after_skip(attempt.failure_count()),
            ScanStatus::Failed => Backoff::after_failure(attempt.failure_count()),
        };
        let failed = FailedScan { hash: capability.hash(), effects, backoff };
        self.failures.insert(to_failure_key(capability), failed);
    }
}

fn create_cache<V: Clone>() -> Cache<DefinitionKey, V, HookEffectsWeighter>
where
    HookEffectsWeighter: Weighter<DefinitionKey, V>,
{
    Cache::with_weighter(CACHE_ESTIMATED_ENTRIES, CACHE_CAPACITY_BYTES, HookEffectsWeighter)
}

fn to_failure_key(capability: &Capability) -> DefinitionKey {
    (capability.server().into(), capability.kind(), Digest::from_content(capability.name()))
}

fn to_cache_key(capability: &Capability) -> DefinitionKey {
    (capability.server().into(), capability.kind(), capability.hash())
}

/// Calls the hook on `instance`, which is created if it is `None` and discarded if it fails.
async fn call_register_hook<'a>(
    plugin: &'a Plugin,
    instance: &mut Option<Instance<'a>>,
    capability: &Capability,
) -> Result<wit::Answer, PluginError> {
    let limits = plugin.compute_limits(capability.definition().text().len());
    let input = to_wit_capability(capability, capability.tags());
    if let Some(reused) = instance {
        match reused.call_register(input, limits).await {
            // Earlier definitions may have exhausted the memory, so retry in a fresh instance.
            Err(PluginError::OutOfMemory { .. }) => *instance = None,
            output => return output.inspect_err(|_| *instance = None),
        }
    }
    let fresh = instance.insert(plugin.instantiate(limits).await?);
    let output = fresh.call_register(input, limits).await;
    output.inspect_err(|_| *instance = None)
}

/// Estimates the size of a cache entry in bytes.
#[derive(Clone)]
struct HookEffectsWeighter;

impl Weighter<DefinitionKey, HookEffects> for HookEffectsWeighter {
    fn weight(&self, _: &DefinitionKey, effects: &HookEffects) -> u64 {
        let edited_bytes = effects.edited.as_ref().map_or(0, |edited| edited.text().len());
        (256 + edited_bytes + 64 * effects.tags.len() + 1024 * effects.findings.len()) as u64
    }
}

impl Weighter<DefinitionKey, FailedScan> for HookEffectsWeighter {
    fn weight(&self, key: &DefinitionKey, failed: &FailedScan) -> u64 {
        self.weight(key, &failed.effects)
    }
}
