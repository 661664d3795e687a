//! The tools and prompts that policies are checked against.

use std::cell::OnceCell;

use toolgate_core::{Capability, Kind};

use crate::budget::StepBudget;
use crate::compiled_policy::CompiledPolicy;
use crate::entity_types::ActionMapping;
use crate::policy_set::PolicySet;
use crate::schema::{ArgumentSchema, Constraint, SchemaId};
use crate::scope::EntityHierarchy;

/// The step limit for resolving one argument path. A schema that exceeds it is treated as empty.
const MAX_EXPANSION_STEPS: usize = 10_000;

/// A tool or prompt in the catalog.
pub(super) struct CatalogEntry<'a> {
    pub capability: &'a Capability,
    pub mapping: &'a ActionMapping,
    schema: OnceCell<Result<ArgumentSchema, String>>,
    hierarchy: EntityHierarchy,
}

impl CatalogEntry<'_> {
    /// Returns whether the scope of `policy` matches this entry for some principal.
    pub(super) fn is_in_scope(&self, policy: &CompiledPolicy) -> bool {
        policy.scope.matches_resource(&self.hierarchy)
            && policy.scope.matches_action(&self.mapping.action)
    }

    /// Returns the compiled schema, or the message of its compilation error.
    pub(super) fn get_or_compile_schema(&self) -> Result<&ArgumentSchema, &String> {
        self.schema.get_or_init(|| ArgumentSchema::from_capability(self.capability)).as_ref()
    }

    /// Returns the constraints that could apply to the argument at `argument_path`.
    pub(super) fn find_constraints(&self, argument_path: &[&str]) -> Vec<&Constraint> {
        let Ok(schema) = self.get_or_compile_schema() else { return Vec::new() };
        let mut budget = StepBudget::new(MAX_EXPANSION_STEPS);
        let mut expand = |schemas: &[SchemaId]| {
            schema.expand_subschemas(schemas, &mut budget).unwrap_or_default()
        };
        let root_constraints = expand(&[SchemaId::ROOT]);
        argument_path.iter().fold(root_constraints, |constraints, name| {
            let schemas =
                constraints.into_iter().filter_map(|constraint| find_property(constraint, name));
            expand(&schemas.collect::<Vec<_>>())
        })
    }

    /// Returns whether every valid call has the argument at `argument_path`.
    pub(super) fn requires_argument(&self, argument_path: &[&str]) -> bool {
        let Ok(schema) = self.get_or_compile_schema() else { return false };
        let argument_schema = argument_path.iter().try_fold(SchemaId::ROOT, |parent, name| {
            schema.iter_constraints(parent).find(
                |constraint| matches!(constraint, Constraint::Required(names) if names.contains(*name)),
            )?;
            schema.iter_constraints(parent).find_map(|constraint| find_property(constraint, name))
        });
        argument_schema.is_some()
    }
}

fn find_property(constraint: &Constraint, name: &str) -> Option<SchemaId> {
    constraint.as_properties()?.named.get(name).copied()
}

/// Builds an entry for each tool and prompt in `catalog`.
pub(super) fn build_entries<'a>(
    policy_set: &'a PolicySet,
    catalog: &[&'a Capability],
) -> Vec<CatalogEntry<'a>> {
    catalog
        .iter()
        .filter(|capability| matches!(capability.kind(), Kind::Tool | Kind::Prompt))
        .map(|capability| CatalogEntry {
            capability,
            mapping: policy_set.entity_types.action_mapping(capability.kind()),
            schema: OnceCell::new(),
            hierarchy: policy_set.build_resource_hierarchy(capability),
        })
        .collect()
}
