//! Finds cycles among a crate's top-level modules.
//!
//! The items defined in the crate root form one more node, [`ROOT_NODE`]. A `use` in the root is
//! not an edge: a reference through it depends on the module that the `use` names.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::module_tree::{ModuleTree, Reference};
use crate::resolver::resolve_path;

const ROOT_NODE: &str = "crate";

/// The first line in each file that creates an edge.
type Locations<'a> = BTreeMap<&'a Path, usize>;

/// The edges of a crate, by source node and then by target node.
type Graph<'a> = BTreeMap<&'a str, BTreeMap<&'a str, Locations<'a>>>;

/// Returns a message for each strongly connected component, which lists its edges' locations.
pub fn find_cycles(tree: &ModuleTree) -> Vec<String> {
    let graph = build_graph(tree);
    let mut components = BTreeSet::new();
    for node in graph.keys() {
        let mut component = find_reachable_nodes(&graph, node);
        component.retain(|other| find_reachable_nodes(&graph, other).contains(node));
        if !component.is_empty() {
            components.insert(component);
        }
    }
    components.iter().map(|component| format_cycle(&graph, component)).collect()
}

fn build_graph(tree: &ModuleTree) -> Graph<'_> {
    let mut graph = Graph::new();
    for (scope, module) in &tree.modules {
        let source = scope.first().map_or(ROOT_NODE, String::as_str);
        let mut references = Vec::from_iter(&module.inline_references);
        // A single identifier with the name of a child module is a variable.
        references.retain(|Reference { path, .. }| {
            path.len() > 1 || !tree.modules.contains_key(&[scope.as_slice(), path].concat())
        });
        if !scope.is_empty() {
            references.extend(&module.use_references);
        }
        for reference in references {
            let visited = resolve_path(tree, scope, &reference.path).visited;
            let mut nodes = visited.iter().filter_map(|path| find_node(tree, path));
            if let Some(target) = nodes.find(|node| *node != source) {
                let locations = graph.entry(source).or_default().entry(target).or_default();
                let first_line = locations.entry(&module.file).or_insert(reference.line);
                *first_line = reference.line.min(*first_line);
            }
        }
    }
    graph
}

/// Returns the node that owns the absolute `path`. The root's imports belong to no node.
fn find_node<'a>(tree: &'a ModuleTree, path: &[String]) -> Option<&'a str> {
    match tree.modules.get_key_value(path.get(..1)?) {
        Some((module_path, _)) => module_path.first().map(String::as_str),
        None => {
            let root = tree.modules.get(&Vec::new())?;
            root.definitions.contains(path.first()?).then_some(ROOT_NODE)
        }
    }
}

/// Returns the nodes that are one or more edges away from `start`.
fn find_reachable_nodes<'a>(graph: &Graph<'a>, start: &'a str) -> BTreeSet<&'a str> {
    let mut reachable = BTreeSet::new();
    let mut pending = vec![start];
    while let Some(node) = pending.pop() {
        if let Some(edges) = graph.get(node) {
            pending.extend(edges.keys().filter(|target| reachable.insert(**target)));
        }
    }
    reachable
}

fn format_cycle(graph: &Graph, component: &BTreeSet<&str>) -> String {
    let names = Vec::from_iter(component.iter().copied()).join(", ");
    let mut lines = vec![format!("cycle among {} modules: {names}", component.len())];
    for (source, edges) in graph.iter().filter(|(source, _)| component.contains(*source)) {
        for (target, locations) in edges.iter().filter(|(target, _)| component.contains(*target)) {
            let locations =
                locations.iter().map(|(file, line)| format!("{}:{line}", file.display()));
            lines.push(format!("  {source} -> {target}: {}", Vec::from_iter(locations).join(", ")));
        }
    }
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROOT: &str = "mod a; mod b; pub use a::{A, A as Alias}; pub use b::*; pub use other::C;";

    /// Checks a crate in which `a` depends on `b`, and `b.rs` contains `b_source`.
    fn check_module_b(b_source: &str) -> Vec<String> {
        find_cycles(&ModuleTree::from_fixture(&[
            ("lib.rs", ROOT),
            ("a/mod.rs", "pub struct A;\nmod inner;"),
            ("a/inner.rs", "\nuse crate::B;"),
            ("b.rs", &format!("pub struct B;\n{b_source}")),
        ]))
    }

    #[test]
    fn reports_edges_of_every_reference_form() {
        for b_source in [
            "use crate::a::A;",
            "use crate::{A, B as Other};",
            "use crate::Alias;",
            "use crate::{a::{self, inner::*}};",
            "use super::a::A;",
            "use super::*; fn run(_: A) {}",
            "mod nested { use super::super::A; }",
            "fn run() { crate::A::new(); }",
            "fn run() { use crate::A; }",
            "fn run() -> Vec<crate::a::A> {}",
            "fn run() { println!(\"{}\", crate::a::VALUE); }",
            "#[arg(default = crate::a::VALUE)] struct Flags;",
            "#[cfg(not(test))] use crate::A;",
        ] {
            let expected = "cycle among 2 modules: a, b\n  a -> b: a/inner.rs:2\n  b -> a: b.rs:2";
            assert_eq!(check_module_b(b_source), [expected], "{b_source}");
        }
    }

    #[test]
    fn ignores_docs_tests_and_other_crates() {
        for b_source in [
            "/// See [`crate::A`].\nfn run() {}",
            "#[cfg(test)] mod tests { use crate::A; }",
            "#[cfg(test)] mod tests;",
            "#[cfg(all(test, unix))] use crate::A;",
            "use crate::C;",
            "use anyhow::anyhow; use other::a::A;",
            "mod a { pub struct A; } use a::A;",
            "mod nested { use super::B; }",
        ] {
            assert!(check_module_b(b_source).is_empty(), "{b_source}");
        }
    }

    #[test]
    fn treats_root_items_as_module() {
        let check_root = |root| {
            find_cycles(&ModuleTree::from_fixture(&[
                ("lib.rs", root),
                ("a.rs", "use crate::Root;"),
            ]))
        };
        assert!(
            check_root("mod a; pub use a::A; struct Root; fn run(a: u8) -> u8 { a }").is_empty()
        );
        assert_eq!(
            check_root("mod a; use a::A;\nstruct Root(A);"),
            ["cycle among 2 modules: a, crate\n  a -> crate: a.rs:1\n  crate -> a: lib.rs:2"]
        );
    }

    #[test]
    fn reports_disjoint_cycles_separately() {
        let root = "mod a { use crate::b; } mod b { use crate::c; } mod c { use crate::{a, d}; }
            mod d { use crate::e; } mod e { use crate::d; } mod f { use crate::a; }";
        let cycles = find_cycles(&ModuleTree::from_fixture(&[("lib.rs", root)]));
        let headings = Vec::from_iter(cycles.iter().filter_map(|cycle| cycle.lines().next()));
        assert_eq!(headings, ["cycle among 3 modules: a, b, c", "cycle among 2 modules: d, e"]);
    }
}
