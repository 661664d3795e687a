//! Static checks of policies. A `forbid` that can never match is an error at load, and any other
//! probable mistake is a warning.

mod catalog;
mod context;
mod failures;
mod names;
mod servers;
mod tags;
mod toolhive;
mod types;
mod unguarded_access;
mod unreachable;

use cedar_policy_core::ast::Effect as PolicyEffect;
use toolgate_core::Diagnostic;

use self::catalog::CatalogEntry;
pub use self::context::LintContext;
use self::names::NameLinter;
use self::types::TypeLinter;
use self::unreachable::ReachabilityLinter;
use crate::policy_set::PolicySet;

/// Fails at the first `forbid` that can never match, or policy that needs an unsupported feature.
pub(crate) fn reject_ineffective_policies(policy_set: &PolicySet) -> Result<(), Diagnostic> {
    let name_linter = NameLinter::new(policy_set, None);
    let reachability_linter = ReachabilityLinter::new(policy_set);
    for policy in &policy_set.policies {
        toolhive::reject_unsupported_feature(policy)?;
        if policy.effect == PolicyEffect::Forbid
            && let Some(error) = name_linter
                .lint_policy(policy)
                .into_iter()
                .next()
                .or_else(|| reachability_linter.lint_policy(policy))
        {
            return Err(error
                .with_context("ineffective `forbid`")
                .with_default_help("correct the policy, or remove it"));
        }
    }
    Ok(())
}

/// Returns the warnings about the entities, and then those about each policy.
pub(crate) fn lint_policy_set(
    policy_set: &PolicySet,
    context: &LintContext<'_>,
) -> Vec<Diagnostic> {
    let catalog = context.catalog;
    let mut warnings = Vec::new();
    warnings.extend(unreachable::lint_shadowed_attributes(policy_set));

    let name_linter = NameLinter::new(policy_set, catalog);
    let reachability_linter = ReachabilityLinter::new(policy_set);
    let known_tags = tags::collect_known_tags(context);
    let entries = catalog::build_entries(policy_set, catalog.unwrap_or_default());
    for policy in &policy_set.policies {
        let in_scope: Vec<&CatalogEntry<'_>> =
            entries.iter().filter(|entry| entry.is_in_scope(policy)).collect();
        let name_warnings = name_linter.lint_policy(policy);
        if name_warnings.is_empty() {
            warnings.extend(reachability_linter.lint_policy(policy));
        }
        warnings.extend(name_warnings);
        warnings.extend(unguarded_access::lint_policy(policy_set, policy, &in_scope));
        warnings.extend(TypeLinter::new(&policy_set.entity_store, policy, &in_scope).lint_policy());
        warnings.extend(failures::lint_invalid_constant(policy));
        warnings.extend(failures::lint_invalid_schema(policy, &in_scope));
        warnings.extend(tags::lint_plugin_tag(policy, context.route_tags));
        if catalog.is_some() && policy.effect == PolicyEffect::Forbid {
            warnings.extend(servers::lint_unknown_servers(
                policy_set,
                policy,
                context.server_names,
            ));
            warnings.extend(tags::lint_unknown_tags(policy, &known_tags, context));
        }
    }
    warnings
}
