//! Parses a crate into its modules, with the names that each defines, imports and references.
//!
//! Items under `#[cfg(test)]` are skipped. Macros are not expanded: their tokens are searched for
//! paths and type definitions. Declarations inside a function are attributed to the enclosing
//! module.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use proc_macro2::{Ident, TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, Expr, ExprLit, Item, ItemMod, Lit, Meta, Type, UseTree};

/// The segments of a path. An absolute path starts below the crate root, whose own path is empty.
pub type ItemPath = Vec<String>;

/// Returns the text of a file, or `None` if it cannot be read.
pub type ReadFile<'a> = &'a dyn Fn(&Path) -> Option<String>;

/// A path as written in the source.
#[derive(Clone)]
pub struct Reference {
    pub path: ItemPath,
    pub line: usize,
}

#[derive(Default)]
pub struct Module {
    pub file: PathBuf,
    /// The names of the items defined here, other than modules.
    pub definitions: BTreeSet<String>,
    /// The paths of `use` declarations, by the name that each binds.
    pub imports: BTreeMap<String, ItemPath>,
    pub glob_imports: Vec<ItemPath>,
    /// Every leaf of a `use` tree.
    pub use_references: Vec<Reference>,
    /// Every path outside a `use` declaration.
    pub inline_references: Vec<Reference>,
    /// The self type of each inherent `impl` block.
    pub inherent_impls: Vec<Reference>,
}

#[derive(Default)]
pub struct ModuleTree {
    pub modules: BTreeMap<ItemPath, Module>,
}

impl ModuleTree {
    /// Parses `root_file` and the files of all modules below it.
    pub fn parse(root_file: &Path, read_file: ReadFile) -> Result<Self> {
        let mut tree = Self::default();
        tree.add_file(&[], root_file, read_file)?;
        Ok(tree)
    }

    /// Parses a crate whose root is `lib.rs` from pairs of file name and text.
    #[cfg(test)]
    pub fn from_fixture(files: &[(&str, &str)]) -> Self {
        let files: BTreeMap<_, _> = files.iter().copied().collect();
        let read_file = |path: &Path| files.get(path.to_str()?).map(ToString::to_string);
        Self::parse(Path::new("lib.rs"), &read_file).unwrap()
    }

    fn add_file(&mut self, path: &[String], file: &Path, read_file: ReadFile) -> Result<()> {
        let text = read_file(file).with_context(|| format!("cannot read `{}`", file.display()))?;
        let syntax =
            syn::parse_file(&text).with_context(|| format!("cannot parse `{}`", file.display()))?;
        if is_test_only(&syntax.attrs) {
            return Ok(());
        }
        let child_directory = if path.is_empty() || file.ends_with("mod.rs") {
            file.with_file_name("")
        } else {
            file.with_extension("")
        };
        self.add_module(path, &syntax.items, file, &child_directory, read_file)
    }

    fn add_module(
        &mut self,
        path: &[String],
        items: &[Item],
        file: &Path,
        child_directory: &Path,
        read_file: ReadFile,
    ) -> Result<()> {
        let mut module = Module { file: file.to_owned(), ..Module::default() };
        for item in items {
            let Item::Mod(child) = item else {
                module.visit_item(item);
                continue;
            };
            if is_test_only(&child.attrs) {
                continue;
            }
            let name = child.ident.to_string();
            let directory = child_directory.join(name.trim_start_matches("r#"));
            let child_path = [path, &[name]].concat();
            if let Some((_, child_items)) = &child.content {
                self.add_module(&child_path, child_items, file, &directory, read_file)?;
                continue;
            }
            let child_file = match get_path_attribute(child) {
                Some(relative_path) => file.with_file_name(relative_path),
                None if read_file(&directory.join("mod.rs")).is_some() => directory.join("mod.rs"),
                None => directory.with_extension("rs"),
            };
            self.add_file(&child_path, &child_file, read_file)?;
        }
        self.modules.insert(path.to_vec(), module);
        Ok(())
    }
}

impl Module {
    fn add_use_tree(&mut self, prefix: &[String], tree: &UseTree) {
        match tree {
            UseTree::Path(node) => {
                self.add_use_tree(&[prefix, &[node.ident.to_string()]].concat(), &node.tree);
            }
            UseTree::Group(group) => {
                for subtree in &group.items {
                    self.add_use_tree(prefix, subtree);
                }
            }
            UseTree::Name(leaf) => self.add_import(prefix, &leaf.ident, None),
            UseTree::Rename(leaf) => self.add_import(prefix, &leaf.ident, Some(&leaf.rename)),
            UseTree::Glob(glob) => {
                let line = glob.star_token.span.start().line;
                self.use_references.push(Reference { path: prefix.to_vec(), line });
                self.glob_imports.push(prefix.to_vec());
            }
        }
    }

    fn add_import(&mut self, prefix: &[String], leaf: &Ident, alias: Option<&Ident>) {
        let mut path = prefix.to_vec();
        if leaf != "self" {
            path.push(leaf.to_string());
        }
        if let Some(name) = alias.map(Ident::to_string).or_else(|| path.last().cloned()) {
            self.imports.insert(name, path.clone());
        }
        self.use_references.push(Reference { path, line: leaf.span().start().line });
    }

    /// Records the paths and the type definitions in the arguments of a macro or attribute.
    fn scan_tokens(&mut self, tokens: TokenStream) {
        let mut preceding_text = String::new();
        let mut references: Vec<Reference> = Vec::new();
        for token in tokens {
            match &token {
                TokenTree::Group(group) => self.scan_tokens(group.stream()),
                TokenTree::Ident(ident) => match (preceding_text.as_str(), references.last_mut()) {
                    (".", _) => {}
                    ("struct" | "enum", _) => _ = self.definitions.insert(ident.to_string()),
                    ("::", Some(reference)) => reference.path.push(ident.to_string()),
                    _ => references.push(Reference {
                        path: vec![ident.to_string()],
                        line: ident.span().start().line,
                    }),
                },
                TokenTree::Punct(_) | TokenTree::Literal(_) => {}
            }
            preceding_text = match token {
                TokenTree::Punct(punct) if punct.as_char() == ':' && preceding_text == ":" => {
                    "::".to_owned()
                }
                _ => token.to_string(),
            };
        }
        self.inline_references.append(&mut references);
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        let (attributes, name) = match item {
            Item::Const(item) => (&item.attrs, Some(&item.ident)),
            Item::Enum(item) => (&item.attrs, Some(&item.ident)),
            Item::Fn(item) => (&item.attrs, Some(&item.sig.ident)),
            Item::Impl(item) => (&item.attrs, None),
            Item::Macro(item) => (&item.attrs, item.ident.as_ref()),
            Item::Static(item) => (&item.attrs, Some(&item.ident)),
            Item::Struct(item) => (&item.attrs, Some(&item.ident)),
            Item::Trait(item) => (&item.attrs, Some(&item.ident)),
            Item::Type(item) => (&item.attrs, Some(&item.ident)),
            Item::Union(item) => (&item.attrs, Some(&item.ident)),
            Item::Use(item) => (&item.attrs, None),
            _ => return,
        };
        if !is_test_only(attributes) {
            self.definitions.extend(name.map(Ident::to_string));
            visit::visit_item(self, item);
        }
    }

    fn visit_impl_item_fn(&mut self, method: &syn::ImplItemFn) {
        if !is_test_only(&method.attrs) {
            visit::visit_impl_item_fn(self, method);
        }
    }

    fn visit_item_impl(&mut self, block: &syn::ItemImpl) {
        if let (None, Type::Path(self_type)) = (&block.trait_, &*block.self_ty) {
            self.inherent_impls.push(to_reference(&self_type.path));
        }
        visit::visit_item_impl(self, block);
    }

    fn visit_item_use(&mut self, declaration: &syn::ItemUse) {
        if declaration.leading_colon.is_none() {
            self.add_use_tree(&[], &declaration.tree);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.leading_colon.is_none() {
            self.inline_references.push(to_reference(path));
        }
        visit::visit_path(self, path);
    }

    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        self.scan_tokens(tokens.clone());
    }

    // The path in `pub(in path)` is not a dependency.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

fn to_reference(path: &syn::Path) -> Reference {
    Reference {
        path: path.segments.iter().map(|segment| segment.ident.to_string()).collect(),
        line: path.segments.first().map_or(0, |segment| segment.ident.span().start().line),
    }
}

/// Returns `true` for `#[cfg(test)]` and `#[cfg(all(test, ...))]`.
fn is_test_only(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| match &attribute.meta {
        Meta::List(list) if list.path.is_ident("cfg") => {
            let predicate = list.tokens.to_string().replace(' ', "");
            predicate == "test" || predicate.starts_with("all(test,")
        }
        _ => false,
    })
}

fn get_path_attribute(module: &ItemMod) -> Option<String> {
    let attribute = module.attrs.iter().find(|attribute| attribute.path().is_ident("path"))?;
    match &attribute.meta.require_name_value().ok()?.value {
        Expr::Lit(ExprLit { lit: Lit::Str(path), .. }) => Some(path.value()),
        _ => None,
    }
}
