//! References to servers that do not exist.

use toolgate_core::Diagnostic;

use crate::compiled_policy::CompiledPolicy;
use crate::policy_set::PolicySet;

/// Warns about each `MCP` or `Backend` in `policy` that is neither a server nor a static parent.
pub(super) fn lint_unknown_servers(
    policy_set: &PolicySet,
    policy: &CompiledPolicy,
    server_names: &[&str],
) -> Vec<Diagnostic> {
    let PolicySet { entity_types, entity_store, .. } = policy_set;
    policy
        .iter_uids()
        .filter(|uid| [&entity_types.server, &entity_types.backend].contains(&uid.entity_type()))
        .filter(|uid| !server_names.contains(&uid.eid().as_ref()))
        .filter(|uid| !entity_store.iter().any(|entity| entity.is_descendant_of(uid)))
        .map(|uid| {
            policy
                .build_diagnostic(format!("`{uid}` is in neither the manifest nor a catalog"))
                .with_suggestion(uid.eid().as_ref(), server_names.iter().copied())
        })
        .collect()
}
