//! Limits the work that a schema can cause in a validator.

use crate::graph::{Graph, NodeId, Target};
use crate::report::Report;
use crate::settings::{Rule, Settings};

/// Maximum length of a chain of subschemas through references. Validators recurse along such a
/// chain, and so does [`Expansion`].
const MAX_CHAIN_LENGTH: usize = 512;

pub fn check_limits(graph: &Graph<'_>, settings: &Settings, report: &mut Report) {
    let Settings { max_depth, max_subschemas, .. } = *settings;

    // The first measurement stops at recursive references, which could hide exponential growth. The
    // second omits the edges that make recursion legal, so it is exact and any cycle in it is
    // infinite.
    let all_edges = Expansion::measure_graph(graph, |_| true);
    let same_value_edges = Expansion::measure_graph(graph, |target| target == Target::SameValue);
    let largest = all_edges.largest.max(same_value_edges.largest);

    if let Some(id) = same_value_edges.cycle {
        let message = "the references form a cycle, so validation would not terminate";
        report.add_finding(Rule::RefLoop, message, || graph.build_pointer(id));
    }
    if let Some(id) = graph.nodes().iter().position(|node| node.depth > max_depth) {
        let message = format!("the subschema nesting depth exceeds `max_depth` ({max_depth})");
        report.add_finding(Rule::TooDeep, &message, || graph.build_pointer(id));
    } else if largest.chain_length > MAX_CHAIN_LENGTH {
        let message =
            format!("a chain of references exceeds the limit of {MAX_CHAIN_LENGTH} subschemas");
        report.add_finding(Rule::TooDeep, &message, || graph.build_pointer(0));
    }
    if largest.subschema_count.max(graph.nodes().len()) > max_subschemas {
        let message =
            format!("the expanded subschema count exceeds `max_subschemas` ({max_subschemas})");
        report.add_finding(Rule::TooLarge, &message, || graph.build_pointer(0));
    }
}

/// The size of a subschema with its references expanded.
#[derive(Clone, Copy, Default)]
struct ExpandedSize {
    subschema_count: usize,
    chain_length: usize,
}

impl ExpandedSize {
    fn max(self, other: Self) -> Self {
        Self {
            subschema_count: self.subschema_count.max(other.subschema_count),
            chain_length: self.chain_length.max(other.chain_length),
        }
    }
}

#[derive(Clone, Copy)]
enum VisitState {
    Pending,
    InProgress,
    Done(ExpandedSize),
}

/// A depth-first search that measures each subschema once.
struct Expansion<'a> {
    graph: &'a Graph<'a>,
    follows_edge: fn(Target) -> bool,
    visits: Vec<VisitState>,
    largest: ExpandedSize,
    /// A subschema that is part of a cycle.
    cycle: Option<NodeId>,
}

impl<'a> Expansion<'a> {
    fn measure_graph(graph: &'a Graph<'a>, follows_edge: fn(Target) -> bool) -> Self {
        let visits = vec![VisitState::Pending; graph.nodes().len()];
        let mut search =
            Self { graph, follows_edge, visits, largest: ExpandedSize::default(), cycle: None };
        for id in 0..graph.nodes().len() {
            search.largest = search.visit_node(id, 0).max(search.largest);
        }
        search
    }

    #[expect(clippy::indexing_slicing, reason = "every id comes from the graph")]
    fn visit_node(&mut self, id: NodeId, depth: usize) -> ExpandedSize {
        let mut expanded = ExpandedSize { subschema_count: 1, chain_length: 1 };
        match self.visits[id] {
            VisitState::Done(cached) => return cached,
            VisitState::InProgress => self.cycle = Some(id),
            // The path to this node already exceeds the limit.
            VisitState::Pending if depth > MAX_CHAIN_LENGTH => {}
            VisitState::Pending => {
                self.visits[id] = VisitState::InProgress;
                for &(target, next) in &self.graph.nodes()[id].edges {
                    if (self.follows_edge)(target) {
                        let inner = self.visit_node(next, depth + 1);
                        expanded.subschema_count =
                            expanded.subschema_count.saturating_add(inner.subschema_count);
                        expanded.chain_length = expanded.chain_length.max(inner.chain_length + 1);
                    }
                }
                self.visits[id] = VisitState::Done(expanded);
            }
        }
        expanded
    }
}
