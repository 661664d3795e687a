//! Finds types whose inherent `impl` blocks are in more than one file.

use std::collections::BTreeMap;
use std::path::Path;

use crate::module_tree::{ItemPath, ModuleTree};
use crate::resolver::resolve_path;

/// Returns a message for each such type, with the location of the first block in each file.
pub fn find_split_impls(tree: &ModuleTree) -> Vec<String> {
    let mut locations_by_type: BTreeMap<ItemPath, BTreeMap<&Path, usize>> = BTreeMap::new();
    for (scope, module) in &tree.modules {
        for self_type in &module.inherent_impls {
            if let Some(definition) = resolve_path(tree, scope, &self_type.path).definition {
                let locations = locations_by_type.entry(definition).or_default();
                locations.entry(&module.file).or_insert(self_type.line);
            }
        }
    }
    locations_by_type.retain(|_, locations| locations.len() > 1);

    let mut messages = Vec::new();
    for (definition, locations) in locations_by_type {
        let mut lines =
            vec![format!("`impl {}` spans {} files", definition.join("::"), locations.len())];
        lines.extend(locations.iter().map(|(file, line)| format!("  {}:{line}", file.display())));
        messages.push(lines.join("\n"));
    }
    messages
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check_module_b(b_source: &str) -> Vec<String> {
        find_split_impls(&ModuleTree::from_fixture(&[
            ("lib.rs", "mod a; mod b; pub use a::Host;"),
            ("a.rs", "pub struct Host;\nimpl Host {}\nimpl Host {}"),
            ("b.rs", b_source),
        ]))
    }

    #[test]
    fn reports_impl_in_second_file() {
        for b_source in ["use crate::Host as Alias; impl Alias {}", "impl<T> super::a::Host<T> {}"]
        {
            assert_eq!(
                check_module_b(b_source),
                ["`impl a::Host` spans 2 files\n  a.rs:2\n  b.rs:1"]
            );
        }
    }

    #[test]
    fn ignores_trait_impls_test_impls_and_distinct_types() {
        for b_source in [
            "impl Clone for crate::Host {}",
            "#[cfg(test)] impl crate::Host {}",
            "struct Host; impl Host {}",
        ] {
            assert!(check_module_b(b_source).is_empty(), "{b_source}");
        }
    }
}
