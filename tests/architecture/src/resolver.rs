//! Resolves a path through imports, re-exports and globs. Types and values share one namespace.

use crate::module_tree::{ItemPath, ModuleTree};

pub struct Resolution {
    /// The absolute path of the item, or `None` for a local variable or another crate's item.
    pub definition: Option<ItemPath>,
    /// The absolute path of each module and item that resolution visited, in order.
    pub visited: Vec<ItemPath>,
}

/// Resolves `path` as written in the module `scope`.
pub fn resolve_path(tree: &ModuleTree, scope: &[String], path: &[String]) -> Resolution {
    let mut resolver = Resolver { tree, visited: Vec::new(), active_lookups: Vec::new() };
    let definition = resolver.resolve_segments(scope, path);
    Resolution { definition, visited: resolver.visited }
}

struct Resolver<'a> {
    tree: &'a ModuleTree,
    visited: Vec<ItemPath>,
    /// The names being looked up, which stop the recursion of `use name::name` and mutual globs.
    active_lookups: Vec<ItemPath>,
}

impl Resolver<'_> {
    fn resolve_segments(&mut self, scope: &[String], path: &[String]) -> Option<ItemPath> {
        let mut current = scope.to_vec();
        for segment in path {
            match segment.as_str() {
                "crate" => current.clear(),
                "super" => _ = current.pop(),
                "self" => {}
                // The remaining segments name an associated item or a variant.
                _ if !self.tree.modules.contains_key(&current) => break,
                name => current = self.look_up_name(&current, name)?,
            }
            self.visited.push(current.clone());
        }
        Some(current)
    }

    fn look_up_name(&mut self, scope: &[String], name: &str) -> Option<ItemPath> {
        let module = self.tree.modules.get(scope)?;
        let local_path = [scope, &[name.to_owned()]].concat();
        if module.definitions.contains(name) || self.tree.modules.contains_key(&local_path) {
            return Some(local_path);
        }
        if self.active_lookups.contains(&local_path) {
            return None;
        }
        self.active_lookups.push(local_path.clone());
        let definition = match module.imports.get(name) {
            // The import represents a definition in another crate.
            Some(import) => self.resolve_segments(scope, import).or(Some(local_path)),
            None => module.glob_imports.iter().find_map(|glob| self.search_glob(scope, glob, name)),
        };
        self.active_lookups.pop();
        definition
    }

    fn search_glob(&mut self, scope: &[String], glob: &[String], name: &str) -> Option<ItemPath> {
        let visited_count = self.visited.len();
        let source = self.resolve_segments(scope, glob);
        let definition = source.and_then(|source| self.look_up_name(&source, name));
        if definition.is_none() {
            self.visited.truncate(visited_count);
        }
        definition
    }
}
