//! Rejection of arguments that a policy and the server could interpret differently.
//!
//! Validation runs only if a policy in scope reads an argument. It has two passes, each with its
//! own [`StepBudget`]:
//!
//! 1. [`KeyValidator`] traverses the arguments together with their schema, and rejects ambiguous keys.
//! 2. The JSON Schema validator checks the values.

use std::sync::Arc;

use quick_cache::Weighter;
use quick_cache::sync::Cache;
use smol_str::SmolStr;
use toolgate_core::{Capability, Decision, Digest, Kind};
use unicase::UniCase;

use crate::attributes::PRESENCE_SUFFIX;
use crate::budget::{StepBudget, StepLimitExceeded};
use crate::json_index::{JsonIndex, JsonType, Node};
use crate::prepared_request::ArgumentUsage;
use crate::schema::{self, ArgumentSchema, Constraint, SchemaId, ValidationError};

const SCHEMA_CACHE_BYTES: u64 = 128 << 20;
/// The number of entries for which the cache is sized. It also sets an entry's minimum weight.
const SCHEMA_CACHE_CAPACITY: usize = 4096;

/// A compiled schema, or the message of its compilation error.
type CompiledSchema = Result<ArgumentSchema, String>;

/// Validates arguments, and caches the compiled schemas by the kind and hash of a definition.
pub(crate) struct ArgumentValidator(Cache<(Kind, Digest), Arc<CompiledSchema>, SchemaWeighter>);

impl ArgumentValidator {
    pub(crate) fn new() -> Self {
        Self(Cache::with_weighter(SCHEMA_CACHE_CAPACITY, SCHEMA_CACHE_BYTES, SchemaWeighter))
    }

    /// Returns a denial if `arguments` are invalid, or are ambiguous to the policies of `usage`.
    pub(crate) fn validate_arguments(
        &self,
        capability: &Capability,
        arguments: &JsonIndex<'_>,
        usage: &ArgumentUsage,
    ) -> Result<(), Decision> {
        let compiled = self.get_or_compile(capability);
        let schema = compiled.as_ref().as_ref().map_err(|message| {
            build_denial(
                "a policy reads the arguments, but their schema is invalid or has an unresolvable \
                 reference"
                    .into(),
            )
            .with_detail(message.clone())
        })?;
        let budget = StepBudget::for_input(arguments);
        let mut key_validator = KeyValidator { usage, schema, budget };
        key_validator.visit_value(arguments.root(), &[SchemaId::ROOT], ArgumentScope::Root)?;
        Ok(schema::validate_value(schema, arguments.root(), StepBudget::for_input(arguments))?)
    }

    fn get_or_compile(&self, capability: &Capability) -> Arc<CompiledSchema> {
        let key = (capability.kind(), capability.hash());
        self.0.get(&key).unwrap_or_else(|| {
            let compiled = Arc::new(ArgumentSchema::from_capability(capability));
            self.0.insert(key, compiled.clone());
            compiled
        })
    }
}

#[derive(Clone)]
struct SchemaWeighter;

impl Weighter<(Kind, Digest), Arc<CompiledSchema>> for SchemaWeighter {
    fn weight(&self, _: &(Kind, Digest), compiled: &Arc<CompiledSchema>) -> u64 {
        let memory_usage = compiled.as_ref().as_ref().map_or(0, ArgumentSchema::memory_usage);
        (memory_usage as u64).max(SCHEMA_CACHE_BYTES / SCHEMA_CACHE_CAPACITY as u64)
    }
}

impl From<ValidationError> for Decision {
    fn from(error: ValidationError) -> Self {
        match error {
            ValidationError::Mismatch(message) => {
                Self::deny("the arguments do not match the schema").with_reason(message)
            }
            ValidationError::DepthLimitExceeded { limit } => build_denial(format!(
                "the schema has a cyclic reference, or applies more than {limit} nested subschemas \
                 to the arguments"
            )),
            ValidationError::StepLimitExceeded(error) => error.into(),
        }
    }
}

impl From<StepLimitExceeded> for Decision {
    fn from(error: StepLimitExceeded) -> Self {
        build_denial(format!(
            "validating the arguments against their schema exceeds the limit of {} steps",
            error.limit
        ))
    }
}

/// Builds a denial that uses `message` as both the log message and the message returned to the
/// caller.
fn build_denial(message: String) -> Decision {
    Decision::deny(message.clone()).with_reason(message)
}

/// The position of a value within the arguments.
#[derive(Clone, Copy, Eq, PartialEq)]
enum ArgumentScope {
    /// The arguments object itself.
    Root,
    /// An argument that a policy reads, or a value nested in such an argument.
    Referenced,
    /// An argument that no policy reads, or a value nested in such an argument.
    Unreferenced,
}

struct KeyValidator<'a> {
    usage: &'a ArgumentUsage,
    schema: &'a ArgumentSchema,
    budget: StepBudget,
}

impl KeyValidator<'_> {
    /// Checks the keys at any depth of `value`, to which `schemas` apply.
    fn visit_value(
        &mut self,
        value: Node<'_>,
        schemas: &[SchemaId],
        scope: ArgumentScope,
    ) -> Result<(), Decision> {
        if schemas.is_empty() && scope == ArgumentScope::Unreferenced {
            return Ok(());
        }
        let constraints = self.schema.expand_subschemas(schemas, &mut self.budget)?;
        self.visit_children(value, &constraints, scope)
    }

    fn visit_children(
        &mut self,
        parent: Node<'_>,
        constraints: &[&Constraint],
        scope: ArgumentScope,
    ) -> Result<(), Decision> {
        self.budget.consume_steps(constraints.len())?;
        if parent.json_type() == JsonType::Object {
            return self.visit_object(parent, constraints, scope);
        }
        let mut item_schemas = Vec::new();
        for constraint in constraints {
            constraint.collect_item_schemas(&mut item_schemas);
        }
        let item_constraints = self.schema.expand_subschemas(&item_schemas, &mut self.budget)?;
        for element in parent.children().filter(|element| !element.is_scalar()) {
            self.visit_children(element, &item_constraints, scope)?;
        }
        Ok(())
    }

    fn visit_object(
        &mut self,
        object: Node<'_>,
        constraints: &[&Constraint],
        scope: ArgumentScope,
    ) -> Result<(), Decision> {
        let mut member_schemas = Vec::new();
        for (key, value) in object.members() {
            let name = key.to_str().unwrap_or_default();
            let is_declared = self.is_declared(&name, constraints)?;
            if !is_declared {
                self.check_key_case(&name, constraints, scope)?;
            }
            let member_scope = match scope {
                ArgumentScope::Root if self.usage.selection.get_member(&name).is_some() => {
                    // An argument `x_present` has the same attribute name as the marker of `x`.
                    if let Some(marked_name) = name.strip_suffix(PRESENCE_SUFFIX)
                        && (!is_declared || self.has_member(object, marked_name)?)
                    {
                        return Err(build_marker_denial(marked_name));
                    }
                    ArgumentScope::Referenced
                }
                ArgumentScope::Root => ArgumentScope::Unreferenced,
                nested_scope => nested_scope,
            };
            if !value.is_scalar() {
                member_schemas.clear();
                for constraint in constraints {
                    constraint.collect_member_schemas(&name, &mut member_schemas);
                }
                self.visit_value(value, &member_schemas, member_scope)?;
            }
        }
        Ok(())
    }

    /// Consumes the steps of every pass over `constraints` for the key `name`.
    fn is_declared(
        &mut self,
        name: &str,
        constraints: &[&Constraint],
    ) -> Result<bool, StepLimitExceeded> {
        self.budget.consume_steps(constraints.len() / 4)?;
        let mut is_declared = false;
        for properties in constraints.iter().filter_map(|constraint| constraint.as_properties()) {
            self.budget.consume_text(name)?;
            is_declared |= properties.named.contains_key(name);
        }
        Ok(is_declared)
    }

    fn has_member(&mut self, object: Node<'_>, name: &str) -> Result<bool, StepLimitExceeded> {
        for (key, _) in object.members() {
            self.budget.consume_text(key.literal())?;
        }
        Ok(object.find_member(name).is_some())
    }

    /// Rejects a `key` that a case-insensitive server would read as a name that `constraints`
    /// declare, or that a policy reads in `scope`.
    fn check_key_case(
        &mut self,
        key: &str,
        constraints: &[&Constraint],
        scope: ArgumentScope,
    ) -> Result<(), Decision> {
        let referenced_names = match scope {
            ArgumentScope::Root => Some(&self.usage.argument_names),
            ArgumentScope::Referenced => Some(&self.usage.nested_keys),
            ArgumentScope::Unreferenced => None,
        };
        let declared_names = constraints
            .iter()
            .filter_map(|constraint| Some(&constraint.as_properties()?.case_insensitive_names));
        let folded_key = UniCase::new(SmolStr::new(key));
        for names in declared_names.chain(referenced_names).filter(|names| !names.is_empty()) {
            self.budget.consume_steps(key.len() / 2)?;
            match names.get(&folded_key) {
                Some(expected) if expected.as_str() == key => break,
                Some(expected) => {
                    let cause = "an argument's name differs from the expected name only by case";
                    let reason = format!("write `{:.200}`, not `{key:.200}`", expected.as_str());
                    return Err(Decision::deny(cause).with_reason(reason));
                }
                None => {}
            }
        }
        Ok(())
    }
}

fn build_marker_denial(marked_name: &str) -> Decision {
    Decision::deny("an argument's name collides with a `_present` marker").with_reason(format!(
        "`{marked_name:.200}{PRESENCE_SUFFIX}` collides with the presence marker of \
         `{marked_name:.200}`"
    ))
}
