//! The review pass: each plugin in order, over a whole catalog.

use std::sync::Arc;

use quick_cache::sync::Cache;
use toolgate_core::{CapabilityBuilder, Digest, Limits};
use toolgate_sandbox::{Hook, PluginError, wit};

use super::hook_result::{HookInput, HookResult};
use super::plugin::{Plugin, to_wit_capability};
use super::retry::Backoff;
use super::routes::Routes;

const CACHE_CAPACITY: usize = 256;

/// The estimated size of a definition's name, server and tags in a hook's input.
const DEFINITION_OVERHEAD_BYTES: usize = 256;

/// One plugin's results, each with the index of the definition that it applies to.
type ReviewResults = Arc<[(usize, HookResult)]>;

pub(super) struct ReviewPass {
    limits: Limits,
    /// Keyed by the digest of the hook's input.
    cache: Cache<Digest, CachedReview>,
}

#[derive(Clone)]
struct CachedReview {
    results: ReviewResults,
    /// Set if the plugin failed. The results are then reused only until the backoff expires.
    backoff: Option<Backoff>,
}

impl ReviewPass {
    pub(super) fn new(limits: Limits) -> Self {
        Self { limits, cache: Cache::new(CACHE_CAPACITY) }
    }

    pub(super) async fn run_hooks(
        &self,
        plugins: &[Plugin],
        routes: &Routes,
        capabilities: &mut [CapabilityBuilder],
    ) {
        for plugin in plugins.iter().filter(|plugin| plugin.has_hook(Hook::Review)) {
            let mut selected: Vec<_> = capabilities
                .iter_mut()
                .filter(|capability| plugin.applies_to(capability, capability.tags()))
                .collect();
            if selected.is_empty() {
                continue;
            }
            for (index, result) in self.get_results(plugin, &selected).await.iter() {
                if let Some(capability) = selected.get_mut(*index) {
                    routes.merge_effects(capability, result.effects.clone());
                }
            }
        }
    }

    async fn get_results(
        &self,
        plugin: &Plugin,
        selected: &[&mut CapabilityBuilder],
    ) -> ReviewResults {
        let key = compute_input_digest(plugin, selected);
        let failure_count = match self.cache.get(&key) {
            None => 0,
            Some(CachedReview { backoff: Some(backoff), .. }) if backoff.has_expired() => {
                backoff.failure_count
            }
            Some(cached) => return cached.results,
        };
        let validate =
            |output| HookResult::from_output(plugin, output, HookInput::Catalog, &self.limits);
        let apply_to_all =
            |result: HookResult| (0..selected.len()).map(|index| (index, result.clone())).collect();
        let results: ReviewResults = match call_review_hook(plugin, selected).await {
            Ok(wit::Outcome::Entries(entries)) => entries
                .into_iter()
                .map(|entry| (entry.index as usize, validate(Ok(entry.answer))))
                .collect(),
            Ok(wit::Outcome::Reject(finding)) => apply_to_all(validate(Ok(wit::Answer {
                verdict: wit::Verdict::Deny,
                tags: Vec::new(),
                findings: vec![finding],
            }))),
            Err(error) => apply_to_all(validate(Err(error))),
        };
        let has_failed = results.iter().any(|(_, result)| result.has_failed);
        let backoff = has_failed.then(|| Backoff::after_failure(failure_count));
        self.cache.insert(key, CachedReview { results: results.clone(), backoff });
        results
    }
}

async fn call_review_hook(
    plugin: &Plugin,
    selected: &[&mut CapabilityBuilder],
) -> Result<wit::Outcome, PluginError> {
    let input: Vec<_> = selected
        .iter()
        .map(|capability| to_wit_capability(capability, capability.tags()))
        .collect();
    let input_bytes = input.iter().map(|entry| entry.definition.len() + DEFINITION_OVERHEAD_BYTES);
    let limits = plugin.compute_limits(input_bytes.sum());
    let outcome = plugin.instantiate(limits).await?.call_review(&input, limits).await?;
    if let wit::Outcome::Entries(entries) = &outcome
        && let Some(entry) = entries.iter().find(|entry| entry.index as usize >= selected.len())
    {
        return Err(PluginError::InvalidOutput(format!(
            "review entry index {} is out of range for {} definitions",
            entry.index,
            selected.len()
        )));
    }
    Ok(outcome)
}

fn compute_input_digest(plugin: &Plugin, selected: &[&mut CapabilityBuilder]) -> Digest {
    Digest::from_parts(selected.iter().map(|capability| {
        let edited = capability.effects().edited.as_ref().map_or("", |edited| edited.text());
        let texts = [plugin.name(), capability.server(), capability.kind().as_str(), edited];
        let texts = texts.into_iter().chain(capability.tags().iter().map(String::as_str));
        Digest::from_parts(texts.map(str::as_bytes).chain([capability.hash().as_ref()]))
    }))
}
