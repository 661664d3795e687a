//! Checks the structure of a Cargo workspace: dependencies between crates, cycles among each
//! crate's top-level modules, and inherent `impl` blocks that span files.
//!
//! Usage: `toolgate-architecture [WORKSPACE_DIRECTORY]`. The exit status is 1 for a violation.

mod cycles;
mod dependencies;
mod impls;
mod metadata;
mod module_tree;
mod resolver;

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::metadata::Workspace;
use crate::module_tree::ModuleTree;

fn main() -> Result<ExitCode> {
    let directory = PathBuf::from(std::env::args_os().nth(1).unwrap_or_else(|| ".".into()));
    let violations = find_violations(&Workspace::load(&directory)?)?;
    for violation in &violations {
        println!("{violation}\n");
    }
    println!("architecture violations: {}", violations.len());
    Ok(if violations.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn find_violations(workspace: &Workspace) -> Result<Vec<String>> {
    let mut violations = dependencies::find_forbidden_dependencies(workspace);
    let targets = workspace.packages.iter().flat_map(|package| &package.targets);
    let root_files: BTreeSet<_> = targets.map(|target| &target.src_path).collect();
    for root_file in root_files {
        let root_file = root_file.strip_prefix(&workspace.root)?;
        let tree = ModuleTree::parse(root_file, &|path| {
            fs::read_to_string(workspace.root.join(path)).ok()
        })?;
        for message in [cycles::find_cycles(&tree), impls::find_split_impls(&tree)].concat() {
            violations.push(format!("{}: {message}", root_file.display()));
        }
    }
    Ok(violations)
}
