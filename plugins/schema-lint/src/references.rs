//! Resolves references, and reports remote and dangling ones.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use toolgate_sdk::Value;

use crate::graph::{Graph, NodeId, Path, Target};
use crate::report::Report;
use crate::settings::Rule;

const REFERENCE_KEYWORDS: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];

/// Maps a resource and an anchor name to the subschema that declares the anchor.
type Anchors<'a> = BTreeMap<(NodeId, &'a str), NodeId>;

/// The result of resolving a reference.
enum Resolution {
    Subschema(NodeId),
    /// The schema `true` or `false`, which has no node.
    BooleanSchema,
    Remote,
    Dangling,
}

/// Adds an edge to `graph` for each reference. A reference into data makes that data a schema, so
/// this can also add nodes.
pub fn link_references(graph: &mut Graph<'_>, report: &mut Report) {
    let anchors = OnceCell::new();
    let mut id = 0;
    while let Some(node) = graph.nodes().get(id) {
        let schema = node.schema;
        let resource = node.resource;
        for keyword in REFERENCE_KEYWORDS {
            let Some(reference) = schema.get(keyword).and_then(Value::as_str) else { continue };
            let anchors = anchors.get_or_init(|| find_anchors(graph));
            let (rule, message) = match resolve_reference(graph, anchors, resource, reference) {
                Resolution::Subschema(target_id) => {
                    graph.add_edge(id, Target::SameValue, target_id);
                    continue;
                }
                Resolution::BooleanSchema => continue,
                Resolution::Remote => (Rule::RemoteRef, "the reference points outside the schema"),
                Resolution::Dangling => {
                    (Rule::DanglingRef, "the reference does not resolve to a schema")
                }
            };
            let pointer = || graph.build_keyword_pointer(id, keyword);
            report.add_finding_with_passage(rule, message, pointer, Some(reference));
        }
        id += 1;
    }
}

/// Resolves `reference` against `resource`, adding its target to `graph` if necessary.
fn resolve_reference(
    graph: &mut Graph<'_>,
    anchors: &Anchors<'_>,
    resource: NodeId,
    reference: &str,
) -> Resolution {
    // A URI is remote even if it equals an `$id` in this schema: some clients still fetch it.
    let (uri, fragment) = reference.split_once('#').unwrap_or((reference, ""));
    if !uri.is_empty() {
        return Resolution::Remote;
    }
    let fragment = percent_decode_str(fragment).decode_utf8_lossy();
    if !fragment.is_empty() && !fragment.starts_with('/') {
        return anchors
            .get(&(resource, &fragment))
            .map_or(Resolution::Dangling, |&id| Resolution::Subschema(id));
    }
    match graph.nodes().get(resource).and_then(|root| root.schema.pointer(&fragment)) {
        Some(Value::Bool(_)) => Resolution::BooleanSchema,
        Some(target) => graph
            .add_schema(target, Some(resource), Path::Pointer(fragment.into_owned()))
            .map_or(Resolution::Dangling, Resolution::Subschema),
        None => Resolution::Dangling,
    }
}

fn find_anchors<'a>(graph: &Graph<'a>) -> Anchors<'a> {
    let mut anchors = Anchors::new();
    for (id, node) in graph.nodes().iter().enumerate() {
        let get_string = |keyword| node.schema.get(keyword).and_then(Value::as_str);
        let draft_7_anchor = get_string("$id").and_then(|id| id.strip_prefix('#'));
        for name in [get_string("$anchor"), get_string("$dynamicAnchor"), draft_7_anchor]
            .into_iter()
            .flatten()
        {
            anchors.insert((node.resource, name), id);
        }
    }
    anchors
}
