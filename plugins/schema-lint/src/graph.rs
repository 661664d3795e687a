//! The graph of a schema's subschemas, with an edge where one applies another. Data keywords such
//! as `default` are excluded.

use std::collections::HashMap;

use foldhash::fast::FixedState;
use toolgate_sdk::{Pointer, Value};

use crate::dialect::Dialect;

/// An index into [`Graph::nodes`].
pub type NodeId = usize;

pub struct Graph<'a> {
    /// Each subschema precedes its children, so the root is at index 0.
    nodes: Vec<Node<'a>>,
    ids: HashMap<*const Value, NodeId, FixedState>,
    /// The JSON pointer of the root within the definition.
    root_pointer: &'a str,
    dialect: Dialect,
}

pub struct Node<'a> {
    pub schema: &'a Value,
    /// `None` for the root.
    pub parent: Option<NodeId>,
    pub path: Path<'a>,
    /// The nesting depth, which is 1 for the root.
    pub depth: usize,
    /// The node that `#` resolves to: the nearest enclosing subschema with an `$id`, or the root.
    pub resource: NodeId,
    pub edges: Vec<(Target, NodeId)>,
}

/// The location of a subschema relative to its parent.
pub enum Path<'a> {
    Keyword(&'a str),
    Element(&'a str, usize),
    Member(&'a str, &'a str),
    /// A location that is a schema only because a reference points to it.
    Pointer(String),
}

/// The instance value that a keyword applies its subschemas to.
#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    SameValue,
    InnerValue,
}

enum KeywordShape {
    /// One schema, or an array of schemas.
    Schemas,
    NamedSchemas,
}

/// Returns the shape and target of the keyword `name`. Covers every draft, because a client may
/// ignore the dialect that a schema declares.
fn classify_keyword(name: &str) -> Option<(KeywordShape, Option<Target>)> {
    Some(match name {
        "allOf" | "anyOf" | "oneOf" | "not" | "if" | "then" | "else" => {
            (KeywordShape::Schemas, Some(Target::SameValue))
        }
        "items"
        | "prefixItems"
        | "additionalItems"
        | "unevaluatedItems"
        | "contains"
        | "additionalProperties"
        | "unevaluatedProperties"
        | "propertyNames"
        | "contentSchema" => (KeywordShape::Schemas, Some(Target::InnerValue)),
        "dependencies" | "dependentSchemas" => {
            (KeywordShape::NamedSchemas, Some(Target::SameValue))
        }
        "properties" | "patternProperties" => {
            (KeywordShape::NamedSchemas, Some(Target::InnerValue))
        }
        "$defs" | "definitions" => (KeywordShape::NamedSchemas, None),
        _ => return None,
    })
}

impl<'a> Graph<'a> {
    pub fn new(root: &'a Value, root_pointer: &'a str, dialect: Dialect) -> Self {
        let mut graph = Self { nodes: Vec::new(), ids: HashMap::default(), root_pointer, dialect };
        graph.add_schema(root, None, Path::Pointer(String::new()));
        graph
    }

    pub fn nodes(&self) -> &[Node<'a>] {
        &self.nodes
    }

    /// Adds `schema` and its subschemas if they are not present, and returns its id. Returns `None`
    /// if `schema` is not an object.
    pub fn add_schema(
        &mut self,
        schema: &'a Value,
        parent: Option<NodeId>,
        path: Path<'a>,
    ) -> Option<NodeId> {
        let keywords = schema.as_object()?;
        let id = *self.ids.entry(schema).or_insert(self.nodes.len());
        if id < self.nodes.len() {
            return Some(id);
        }
        let outer = parent.and_then(|parent| self.nodes.get(parent));
        let depth = outer.map_or(1, |outer| outer.depth + 1);
        let inherits_resource = |_: &&Node| !self.dialect.is_resource_root(schema);
        let resource = outer.filter(inherits_resource).map_or(id, |outer| outer.resource);
        self.nodes.push(Node { schema, parent, path, depth, resource, edges: Vec::new() });

        for (name, value) in keywords {
            let Some((shape, target)) = classify_keyword(name) else { continue };
            let mut add_child = |child, path| {
                let child_id = self.add_schema(child, Some(id), path);
                if let Some(child_id) = child_id
                    && let Some(target) = target
                {
                    self.add_edge(id, target, child_id);
                }
            };
            match (shape, value) {
                (_, Value::Array(elements)) => {
                    for (index, child) in elements.iter().enumerate() {
                        add_child(child, Path::Element(name, index));
                    }
                }
                (KeywordShape::NamedSchemas, Value::Object(members)) => {
                    for (key, child) in members {
                        add_child(child, Path::Member(name, key));
                    }
                }
                _ => add_child(value, Path::Keyword(name)),
            }
        }
        Some(id)
    }

    pub fn add_edge(&mut self, from: NodeId, target: Target, to: NodeId) {
        if let Some(node) = self.nodes.get_mut(from) {
            node.edges.push((target, to));
        }
    }

    /// Returns node `id` and its ancestors, innermost first, excluding the root.
    pub fn iter_ancestors(&self, id: NodeId) -> impl Iterator<Item = &Node<'a>> {
        std::iter::successors(self.nodes.get(id), |node| self.nodes.get(node.parent?))
            .filter(|node| node.parent.is_some())
    }

    /// Returns the JSON pointer of node `id` within the definition.
    pub fn build_pointer(&self, id: NodeId) -> String {
        let segments: Vec<_> = self.iter_ancestors(id).map(|node| node.path.to_pointer()).collect();
        segments.iter().rfold(self.root_pointer.to_owned(), |pointer, segment| pointer + segment)
    }

    pub fn build_keyword_pointer(&self, id: NodeId, keyword: &str) -> String {
        self.build_pointer(id) + &Path::Keyword(keyword).to_pointer()
    }
}

impl Path<'_> {
    pub fn to_pointer(&self) -> String {
        let join = |segments: &[&str]| {
            let mut pointer = Pointer::default();
            segments.iter().for_each(|segment| pointer.push(segment));
            pointer.as_str().to_owned()
        };
        match self {
            Self::Keyword(keyword) => join(&[keyword]),
            Self::Element(keyword, index) => join(&[keyword, &index.to_string()]),
            Self::Member(keyword, name) => join(&[keyword, name]),
            Self::Pointer(pointer) => pointer.clone(),
        }
    }
}
