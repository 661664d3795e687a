//! The loaded policies, entities and settings.

use std::sync::Arc;

use toolgate_core::{Capability, Digest, Glob, Kind};

use crate::claims::ClaimMapping;
use crate::compiled_policy::CompiledPolicy;
use crate::entity_store::EntityStore;
use crate::entity_types::{EntityTypes, build_uid};
use crate::scope::EntityHierarchy;
use crate::scope_index::ScopeIndex;

/// The immutable result of loading `[policy]`.
pub(crate) struct PolicySet {
    /// A digest of the source text of every policy and entity.
    pub digest: Digest,
    /// In source order, which is the order of policy ids in a decision.
    pub policies: Vec<Arc<CompiledPolicy>>,
    /// Maps scopes to indexes into `policies`.
    pub scope_index: ScopeIndex,
    pub entity_store: EntityStore,
    pub entity_types: EntityTypes,
    pub claim_mapping: ClaimMapping,
    pub pass_through: Vec<Glob>,
    /// Whether the scope of any policy names `Action::"read_tool"`.
    pub has_read_tool_policy: bool,
}

impl PolicySet {
    /// Returns whether `kind` and `name` identify a meta-tool that bypasses the policies.
    pub(crate) fn is_pass_through(&self, kind: Kind, name: &str) -> bool {
        kind == Kind::Tool && self.pass_through.iter().any(|glob| glob.matches(name))
    }

    /// Builds the hierarchy of `capability` as a Cedar resource, whose parents identify its server.
    pub(crate) fn build_resource_hierarchy(&self, capability: &Capability) -> EntityHierarchy {
        let mapping = self.entity_types.action_mapping(capability.kind());
        let resource = build_uid(&mapping.resource_type, capability.name());
        let backend_type = (capability.kind() == Kind::Tool).then_some(&self.entity_types.backend);
        let parents = capability.server_names().flat_map(|name| {
            let parent_types = [&self.entity_types.server].into_iter().chain(backend_type);
            parent_types.map(move |parent_type| build_uid(parent_type, name))
        });
        self.entity_store.build_hierarchy(resource, parents)
    }
}
