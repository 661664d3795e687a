//! The JSON Schema of a capability's arguments, for drafts 4 to 2020-12.
//!
//! The server supplies the schema and the caller supplies the value, so neither may determine how
//! long validation takes. No JSON Schema library can be interrupted or given a budget, so this
//! module has its own validator, which the tests compare with the `jsonschema` crate.
//!
//! # Invariants
//!
//! - Each subschema is compiled once, however many references lead to it.
//! - Every loop over a schema or a value consumes steps from a [`StepBudget`].

mod compiler;
mod fingerprint;
mod pattern;
#[cfg(test)]
mod tests;
mod validator;

use std::cmp::Ordering;
use std::ops::RangeInclusive;

use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use serde_json::{Value, json};
use smol_str::SmolStr;
use toolgate_core::{Capability, Json, Kind};
use unicase::UniCase;

use self::pattern::Pattern;
pub(crate) use self::validator::{ValidationError, validate_value};
use crate::budget::{StepBudget, StepLimitExceeded};
use crate::json_index::{JsonIndex, JsonType};
use crate::number::Number;

/// A set of names that is searched by Unicode case folding. Of names that differ only by case, the
/// first is retained.
pub(crate) type CaseInsensitiveNames = HashSet<UniCase<SmolStr>>;

/// An index into [`ArgumentSchema::subschemas`].
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub(crate) struct SchemaId(usize);

impl SchemaId {
    pub(crate) const ROOT: Self = Self(0);
}

pub(crate) struct ArgumentSchema {
    /// The keywords of each subschema, with `unevaluated*` last.
    subschemas: Vec<Vec<Keyword>>,
    source: Json,
    memory_usage: usize,
}

struct Keyword {
    name: SmolStr,
    /// The offset of the keyword's value in [`ArgumentSchema::source`].
    offset: usize,
    constraint: Constraint,
}

/// The meaning of one keyword, or of several that depend on each other.
pub(crate) enum Constraint {
    /// The schema `false`.
    Never,
    Type(Vec<TypeName>),
    /// The sorted fingerprints of `enum` or `const`.
    Enum(Vec<u64>),
    Bound {
        limit: Number,
        /// Tests the result of comparing the value with `limit`.
        is_accepted: fn(Ordering) -> bool,
    },
    MultipleOf(Number),
    /// The number of characters, elements or members of a value of `json_type`.
    Size {
        json_type: JsonType,
        range: RangeInclusive<usize>,
    },
    Pattern(Pattern),
    UniqueItems,
    Items {
        prefix: Vec<SchemaId>,
        rest: Option<SchemaId>,
    },
    Contains {
        schema: SchemaId,
        range: RangeInclusive<usize>,
    },
    Required(Box<IndexSet<SmolStr, foldhash::fast::RandomState>>),
    Properties(Box<Properties>),
    PropertyNames(SchemaId),
    /// The subschemas that apply to an object that has the given key.
    Dependencies(HashMap<SmolStr, SchemaId>),
    /// `allOf` or `$ref`.
    AllOf(Vec<SchemaId>),
    AnyOf(Vec<SchemaId>),
    OneOf(Vec<SchemaId>),
    Not(SchemaId),
    If {
        condition: SchemaId,
        then_schema: Option<SchemaId>,
        else_schema: Option<SchemaId>,
    },
    Unevaluated {
        json_type: JsonType,
        schema: SchemaId,
    },
}

/// A value of the keyword `type`.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum TypeName {
    Json(JsonType),
    Integer,
}

/// `properties`, `patternProperties` and `additionalProperties`.
#[derive(Default)]
pub(crate) struct Properties {
    pub named: HashMap<SmolStr, SchemaId>,
    /// The keys of `named`.
    pub case_insensitive_names: CaseInsensitiveNames,
    patterns: Vec<(Pattern, SchemaId)>,
    additional: Option<SchemaId>,
}

impl ArgumentSchema {
    /// A tool without an `inputSchema` accepts any arguments. The error names the invalid keyword.
    pub(crate) fn from_capability(capability: &Capability) -> Result<Self, String> {
        let definition = capability.advertised();
        let schema = match capability.kind() {
            Kind::Prompt => build_prompt_schema(definition),
            Kind::Tool => {
                let members = definition.members(&[]).ok();
                members.and_then(|members| members.get_non_null("inputSchema").cloned())
            }
            _ => None,
        };
        compiler::compile_schema(&schema.unwrap_or(Json::EMPTY_OBJECT))
    }

    /// Returns an estimate of the retained bytes.
    pub(crate) fn memory_usage(&self) -> usize {
        self.memory_usage
    }

    /// Iterates over the constraints of the subschema `id` itself.
    pub(crate) fn iter_constraints(&self, id: SchemaId) -> impl Iterator<Item = &Constraint> {
        self.get_keywords(id).iter().map(|keyword| &keyword.constraint)
    }

    /// Returns the constraints of `schemas`, and of each subschema that could apply to the same
    /// value.
    pub(crate) fn expand_subschemas(
        &self,
        schemas: &[SchemaId],
        budget: &mut StepBudget,
    ) -> Result<Vec<&Constraint>, StepLimitExceeded> {
        budget.consume_steps(schemas.len())?;
        let mut constraints: Vec<_> =
            schemas.iter().flat_map(|id| self.iter_constraints(*id)).collect();
        let mut visited = HashSet::default();
        let mut next_index = 0;
        while let Some(constraint) = constraints.get(next_index) {
            let subschemas = constraint.list_in_place_subschemas();
            budget.consume_steps(1 + subschemas.len())?;
            for id in subschemas.into_iter().filter(|id| visited.insert(*id)) {
                constraints.extend(self.iter_constraints(id));
            }
            next_index += 1;
        }
        Ok(constraints)
    }

    fn get_keywords(&self, id: SchemaId) -> &[Keyword] {
        self.subschemas.get(id.0).map_or_default(Vec::as_slice)
    }
}

impl Constraint {
    pub(crate) fn as_properties(&self) -> Option<&Properties> {
        if let Self::Properties(properties) = self { Some(properties) } else { None }
    }

    /// Appends the subschemas that could apply to the member `name`.
    pub(crate) fn collect_member_schemas(&self, name: &str, schemas: &mut Vec<SchemaId>) {
        match self {
            Self::Properties(properties) => {
                schemas.extend(properties.named.get(name).or(properties.additional.as_ref()));
                schemas.extend(properties.patterns.iter().map(|(_, schema)| schema));
            }
            Self::Unevaluated { json_type: JsonType::Object, schema } => schemas.push(*schema),
            _ => {}
        }
    }

    /// Appends the subschemas that could apply to an element of an array.
    pub(crate) fn collect_item_schemas(&self, schemas: &mut Vec<SchemaId>) {
        match self {
            Self::Items { prefix, rest } => schemas.extend(prefix.iter().chain(rest)),
            Self::Contains { schema, .. }
            | Self::Unevaluated { json_type: JsonType::Array, schema } => schemas.push(*schema),
            _ => {}
        }
    }

    /// Lists the subschemas that apply to the same value as this constraint.
    fn list_in_place_subschemas(&self) -> Vec<SchemaId> {
        match self {
            Self::AllOf(schemas) | Self::AnyOf(schemas) | Self::OneOf(schemas) => schemas.clone(),
            Self::Not(schema) => vec![*schema],
            Self::If { condition, then_schema, else_schema } => {
                [Some(*condition), *then_schema, *else_schema].into_iter().flatten().collect()
            }
            Self::Dependencies(schemas) => schemas.values().copied().collect(),
            _ => Vec::new(),
        }
    }
}

/// Builds a schema from a prompt's `arguments`. MCP requires every prompt argument to be a string.
fn build_prompt_schema(prompt: &Json) -> Option<Json> {
    let index = JsonIndex::new(prompt)?;
    let properties: Value = match index.root().find_member("arguments") {
        Some(arguments) => arguments
            .children()
            .filter_map(|argument| Some((argument.find_member("name")?.to_str()?, true)))
            .collect(),
        None => json!({}),
    };
    let string_values = json!({ "additionalProperties": { "type": "string" } });
    Some(json!({ "properties": properties, "allOf": [string_values] }).into())
}
