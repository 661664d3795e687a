//! Compilation of a JSON Schema into constraints, without recursion and in linear time.
//!
//! Keywords of all drafts are accepted together, because a schema that declares no dialect often
//! uses a dialect older than MCP's default.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::hash_map::Entry;

use foldhash::HashMap;
use percent_encoding::percent_decode_str;
use smol_str::SmolStr;
use toolgate_core::Json;
use unicase::UniCase;

use super::fingerprint::{collect_fingerprints, compute_fingerprint};
use super::pattern::PatternCompiler;
use super::{ArgumentSchema, Constraint, Keyword, Properties, SchemaId, TypeName};
use crate::budget::{StepBudget, StepLimitExceeded};
use crate::json_index::{JsonIndex, JsonType, Node};
use crate::number::Number;

const MAX_SUBSCHEMA_COUNT: usize = 50_000;
/// The estimated size of the compiled form of one JSON value.
const COMPILED_BYTES_PER_VALUE: usize = 64;

enum CompileError {
    InvalidValue,
    UnresolvableReference,
    TooManySubschemas,
    StepLimitExceeded(StepLimitExceeded),
}

impl From<StepLimitExceeded> for CompileError {
    fn from(error: StepLimitExceeded) -> Self {
        Self::StepLimitExceeded(error)
    }
}

impl CompileError {
    fn format_message(&self, location: Node<'_>) -> String {
        let cause = match self {
            Self::InvalidValue => "the value has the wrong type or range".into(),
            Self::UnresolvableReference => "a reference must be a pointer into the schema".into(),
            Self::TooManySubschemas => format!("there are over {MAX_SUBSCHEMA_COUNT} subschemas"),
            Self::StepLimitExceeded(error) => format!("compilation exceeds {} steps", error.limit),
        };
        format!("{cause}, at `{:.200}`", location.to_pointer())
    }
}

type CompileResult<T> = Result<T, CompileError>;
type NodesByName<'a> = HashMap<Cow<'a, str>, Node<'a>>;

/// The error is a message that names the invalid part of `source`.
pub(super) fn compile_schema(source: &Json) -> Result<ArgumentSchema, String> {
    let index = JsonIndex::new(source).ok_or("the schema cannot be parsed")?;
    let root = index.root();
    let dialect = root.find_member("$schema").and_then(Node::to_str).unwrap_or_default();
    let mut compiler = SchemaCompiler {
        root,
        ignores_reference_siblings: dialect.contains("json-schema.org/draft-0"),
        nodes: vec![root],
        schema_ids: [(root.id(), SchemaId::ROOT)].into_iter().collect(),
        children_by_parent: HashMap::default(),
        patterns: PatternCompiler::default(),
        budget: StepBudget::for_input(&index),
        has_nested_id: false,
        first_reference: None,
    };
    let mut subschemas = Vec::new();
    while let Some(node) = compiler.nodes.get(subschemas.len()) {
        subschemas.push(compiler.compile_subschema(*node)?);
    }
    // An `$id` changes the base of the pointers inside its subschema.
    if let Some(reference) = compiler.first_reference
        && compiler.has_nested_id
    {
        return Err(CompileError::UnresolvableReference.format_message(reference));
    }
    let memory_usage = index.byte_count()
        + index.value_count() * COMPILED_BYTES_PER_VALUE
        + compiler.patterns.memory_usage();
    Ok(ArgumentSchema { subschemas, source: source.clone(), memory_usage })
}

struct SchemaCompiler<'a> {
    root: Node<'a>,
    /// True up to draft 7, in which `$ref` replaces the subschema that contains it.
    ignores_reference_siblings: bool,
    /// The work queue: the source of each subschema, by [`SchemaId`].
    nodes: Vec<Node<'a>>,
    /// The inverse of `nodes`, by node id.
    schema_ids: HashMap<usize, SchemaId>,
    /// The children of each node that a reference has traversed, by node id and pointer token.
    children_by_parent: HashMap<usize, NodesByName<'a>>,
    patterns: PatternCompiler,
    budget: StepBudget,
    has_nested_id: bool,
    first_reference: Option<Node<'a>>,
}

impl<'a> SchemaCompiler<'a> {
    fn compile_subschema(&mut self, node: Node<'a>) -> Result<Vec<Keyword>, String> {
        let build_single_keyword = |name: &str, constraint| {
            Ok(vec![Keyword { name: name.into(), offset: node.offset(), constraint }])
        };
        let format_error = |error: CompileError| error.format_message(node);
        match node.json_type() {
            JsonType::Object => self.compile_keywords(node),
            JsonType::Boolean if node.as_bool() == Some(true) => Ok(Vec::new()),
            JsonType::Boolean => build_single_keyword("false", Constraint::Never),
            // Only `compile_dependencies` enqueues an array, which lists required properties.
            JsonType::Array => {
                build_single_keyword("required", compile_required(node).map_err(format_error)?)
            }
            _ => Err(format_error(CompileError::InvalidValue)),
        }
    }

    fn compile_keywords(&mut self, node: Node<'a>) -> Result<Vec<Keyword>, String> {
        let mut siblings = index_children(node);
        // Some generators write `null` for a keyword that they do not use.
        siblings.retain(|name, value| name == "const" || value.json_type() != JsonType::Null);
        if self.ignores_reference_siblings && siblings.contains_key("$ref") {
            siblings.retain(|name, _| name == "$ref");
        }
        if let Some(id) = siblings.get("$id").and_then(|id| id.to_str()) {
            self.has_nested_id |= node.id() != self.root.id() && !id.starts_with('#');
        }
        let mut keywords = Vec::new();
        for (name, value) in
            iter_named_members(node).filter(|(name, _)| siblings.contains_key(name))
        {
            let constraint = self.compile_keyword(&name, value, &siblings);
            if let Some(constraint) = constraint.map_err(|error| error.format_message(value))? {
                keywords.push(Keyword { name: name.into(), offset: value.offset(), constraint });
            }
        }
        keywords.sort_by_key(|keyword| match keyword.constraint {
            Constraint::Type(_) => 0,
            Constraint::Unevaluated { .. } => 2,
            _ => 1,
        });
        keywords.shrink_to_fit();
        Ok(keywords)
    }

    /// Returns `None` for an annotation, and for a keyword that is compiled with a sibling.
    fn compile_keyword(
        &mut self,
        name: &str,
        value: Node<'a>,
        siblings: &NodesByName<'a>,
    ) -> CompileResult<Option<Constraint>> {
        let get_sibling = |name: &str| siblings.get(name).copied();
        let is_enabled = |name| get_sibling(name).and_then(Node::as_bool) == Some(true);
        let is_first_of = |names: [&str; 3]| {
            names.into_iter().find(|other| siblings.contains_key(*other)) == Some(name)
        };
        let min_size = |json_type| {
            parse_count(value).map(|min| Constraint::Size { json_type, range: min..=usize::MAX })
        };
        let max_size = |json_type| {
            parse_count(value).map(|max| Constraint::Size { json_type, range: 0..=max })
        };
        let constraint = match name {
            "type" => compile_type(value)?,
            "const" => Constraint::Enum(vec![compute_fingerprint(value, &mut self.budget)?]),
            "enum" => {
                let values = expect_type(value, JsonType::Array)?;
                Constraint::Enum(collect_fingerprints(values, &mut self.budget)?)
            }
            // Draft 4 has Boolean `exclusive*` keywords, and draft 3 a Boolean `required`.
            "exclusiveMinimum" | "exclusiveMaximum" | "required" if value.as_bool().is_some() => {
                return Ok(None);
            }
            "minimum" if !is_enabled("exclusiveMinimum") => compile_bound(value, Ordering::is_ge)?,
            "maximum" if !is_enabled("exclusiveMaximum") => compile_bound(value, Ordering::is_le)?,
            "minimum" | "exclusiveMinimum" => compile_bound(value, Ordering::is_gt)?,
            "maximum" | "exclusiveMaximum" => compile_bound(value, Ordering::is_lt)?,
            "multipleOf" => Constraint::MultipleOf(parse_number(value)?),
            "minLength" => min_size(JsonType::String)?,
            "maxLength" => max_size(JsonType::String)?,
            "minItems" => min_size(JsonType::Array)?,
            "maxItems" => max_size(JsonType::Array)?,
            "minProperties" => min_size(JsonType::Object)?,
            "maxProperties" => max_size(JsonType::Object)?,
            "pattern" => Constraint::Pattern(self.patterns.compile(&parse_string(value)?)),
            "uniqueItems" if is_enabled(name) => Constraint::UniqueItems,
            "prefixItems" => self.compile_items(Some(value), get_sibling("items"))?,
            "items" if siblings.contains_key("prefixItems") => return Ok(None),
            "items" if value.json_type() == JsonType::Array => {
                self.compile_items(Some(value), get_sibling("additionalItems"))?
            }
            "items" => self.compile_items(None, Some(value))?,
            "contains" => Constraint::Contains {
                schema: self.enqueue_schema(value)?,
                range: get_sibling("minContains").map_or(Ok(1), parse_count)?
                    ..=get_sibling("maxContains").map_or(Ok(usize::MAX), parse_count)?,
            },
            "required" => compile_required(value)?,
            _ if is_first_of(["properties", "patternProperties", "additionalProperties"]) => {
                self.compile_properties(siblings)?
            }
            "propertyNames" => Constraint::PropertyNames(self.enqueue_schema(value)?),
            "dependencies" | "dependentRequired" | "dependentSchemas" => {
                self.compile_dependencies(value)?
            }
            "$ref" => Constraint::AllOf(vec![self.resolve_reference(value)?]),
            "$dynamicRef" | "$recursiveRef" => return Err(CompileError::UnresolvableReference),
            "allOf" => Constraint::AllOf(self.enqueue_schemas(value)?),
            "anyOf" => Constraint::AnyOf(self.enqueue_schemas(value)?),
            "oneOf" => Constraint::OneOf(self.enqueue_schemas(value)?),
            "not" => Constraint::Not(self.enqueue_schema(value)?),
            "if" => Constraint::If {
                condition: self.enqueue_schema(value)?,
                then_schema: self.enqueue_optional_schema(get_sibling("then"))?,
                else_schema: self.enqueue_optional_schema(get_sibling("else"))?,
            },
            "unevaluatedItems" => self.compile_unevaluated(JsonType::Array, value)?,
            "unevaluatedProperties" => self.compile_unevaluated(JsonType::Object, value)?,
            _ => return Ok(None),
        };
        Ok(Some(constraint))
    }

    fn compile_items(
        &mut self,
        prefix: Option<Node<'a>>,
        rest: Option<Node<'a>>,
    ) -> CompileResult<Constraint> {
        Ok(Constraint::Items {
            prefix: prefix.map_or(Ok(Vec::new()), |prefix| self.enqueue_schemas(prefix))?,
            rest: self.enqueue_optional_schema(rest)?,
        })
    }

    fn compile_properties(&mut self, siblings: &NodesByName<'a>) -> CompileResult<Constraint> {
        let mut properties = Properties::default();
        if let Some(named) = siblings.get("properties") {
            for (name, schema) in iter_named_members(expect_type(*named, JsonType::Object)?) {
                let name = SmolStr::from(name);
                properties.named.insert(name.clone(), self.enqueue_schema(schema)?);
                properties.case_insensitive_names.insert(UniCase::new(name));
            }
        }
        if let Some(patterns) = siblings.get("patternProperties") {
            for (source, schema) in iter_named_members(expect_type(*patterns, JsonType::Object)?) {
                let pattern = self.patterns.compile(&source);
                properties.patterns.push((pattern, self.enqueue_schema(schema)?));
            }
        }
        properties.additional =
            self.enqueue_optional_schema(siblings.get("additionalProperties").copied())?;
        Ok(Constraint::Properties(Box::new(properties)))
    }

    fn compile_dependencies(&mut self, value: Node<'a>) -> CompileResult<Constraint> {
        iter_named_members(expect_type(value, JsonType::Object)?)
            .map(|(name, dependency)| Ok((name.into(), self.enqueue_node(dependency)?)))
            .collect::<CompileResult<_>>()
            .map(Constraint::Dependencies)
    }

    fn compile_unevaluated(
        &mut self,
        json_type: JsonType,
        value: Node<'a>,
    ) -> CompileResult<Constraint> {
        Ok(Constraint::Unevaluated { json_type, schema: self.enqueue_schema(value)? })
    }

    fn resolve_reference(&mut self, value: Node<'a>) -> CompileResult<SchemaId> {
        self.first_reference.get_or_insert(value);
        let target = self.find_reference_target(&parse_string(value)?);
        self.enqueue_schema(target.ok_or(CompileError::UnresolvableReference)?)
    }

    fn find_reference_target(&mut self, reference: &str) -> Option<Node<'a>> {
        let pointer = percent_decode_str(reference.strip_prefix('#')?).decode_utf8().ok()?;
        let mut tokens = pointer.split('/');
        tokens.next().filter(|token| token.is_empty())?;
        tokens.try_fold(self.root, |parent, token| {
            let children = self.children_by_parent.entry(parent.id());
            let children = children.or_insert_with(|| index_children(parent));
            children.get(&*token.replace("~1", "/").replace("~0", "~")).copied()
        })
    }

    fn enqueue_schemas(&mut self, array: Node<'a>) -> CompileResult<Vec<SchemaId>> {
        let elements = expect_type(array, JsonType::Array)?.children();
        elements.map(|element| self.enqueue_schema(element)).collect()
    }

    fn enqueue_optional_schema(
        &mut self,
        node: Option<Node<'a>>,
    ) -> CompileResult<Option<SchemaId>> {
        node.map(|node| self.enqueue_schema(node)).transpose()
    }

    fn enqueue_schema(&mut self, node: Node<'a>) -> CompileResult<SchemaId> {
        match node.json_type() {
            JsonType::Object | JsonType::Boolean => self.enqueue_node(node),
            _ => Err(CompileError::InvalidValue),
        }
    }

    /// Returns the id of the subschema `node`, and schedules its compilation if it is new.
    fn enqueue_node(&mut self, node: Node<'a>) -> CompileResult<SchemaId> {
        match self.schema_ids.entry(node.id()) {
            Entry::Occupied(entry) => Ok(*entry.get()),
            Entry::Vacant(_) if self.nodes.len() == MAX_SUBSCHEMA_COUNT => {
                Err(CompileError::TooManySubschemas)
            }
            Entry::Vacant(entry) => {
                self.nodes.push(node);
                Ok(*entry.insert(SchemaId(self.nodes.len() - 1)))
            }
        }
    }
}

fn compile_type(value: Node<'_>) -> CompileResult<Constraint> {
    let names = if value.is_scalar() { vec![value] } else { value.children().collect() };
    let mut type_names = Vec::new();
    for name in names {
        let type_name = match &*parse_string(name)? {
            "null" => TypeName::Json(JsonType::Null),
            "boolean" => TypeName::Json(JsonType::Boolean),
            "number" => TypeName::Json(JsonType::Number),
            "string" => TypeName::Json(JsonType::String),
            "array" => TypeName::Json(JsonType::Array),
            "object" => TypeName::Json(JsonType::Object),
            "integer" => TypeName::Integer,
            _ => return Err(CompileError::InvalidValue),
        };
        if !type_names.contains(&type_name) {
            type_names.push(type_name);
        }
    }
    Ok(Constraint::Type(type_names))
}

fn compile_bound(value: Node<'_>, is_accepted: fn(Ordering) -> bool) -> CompileResult<Constraint> {
    Ok(Constraint::Bound { limit: parse_number(value)?, is_accepted })
}

fn compile_required(value: Node<'_>) -> CompileResult<Constraint> {
    let names = expect_type(value, JsonType::Array)?.children();
    let names = names.map(|name| parse_string(name).map(SmolStr::from));
    Ok(Constraint::Required(Box::new(names.collect::<CompileResult<_>>()?)))
}

fn expect_type(value: Node<'_>, json_type: JsonType) -> CompileResult<Node<'_>> {
    if value.json_type() == json_type { Ok(value) } else { Err(CompileError::InvalidValue) }
}

fn parse_string(value: Node<'_>) -> CompileResult<Cow<'_, str>> {
    value.to_str().ok_or(CompileError::InvalidValue)
}

fn parse_number(value: Node<'_>) -> CompileResult<Number> {
    Ok(Number::parse(expect_type(value, JsonType::Number)?.literal()))
}

/// Parses a non-negative number. A count beyond `usize` saturates.
fn parse_count(value: Node<'_>) -> CompileResult<usize> {
    match value.literal().parse::<f64>() {
        Ok(count) if count >= 0.0 => Ok(count as usize),
        _ => Err(CompileError::InvalidValue),
    }
}

fn iter_named_members(object: Node<'_>) -> impl Iterator<Item = (Cow<'_, str>, Node<'_>)> {
    object.members().filter_map(|(key, value)| Some((key.to_str()?, value)))
}

/// Maps each pointer token to the child of `parent` that it selects. Omits array elements whose
/// index is too large for them to be a subschema.
fn index_children(parent: Node<'_>) -> NodesByName<'_> {
    if parent.json_type() == JsonType::Object {
        return iter_named_members(parent).collect();
    }
    let elements = parent.children().take(MAX_SUBSCHEMA_COUNT).enumerate();
    elements.map(|(index, element)| (index.to_string().into(), element)).collect()
}
