//! The allowed dependencies of each package. Development dependencies are exempt.

use std::path::Path;

use crate::metadata::{Dependency, Workspace};

/// A directory prefix that matches every package.
const ANY_DIRECTORY: &str = "";

/// The packages under one directory.
struct Layer {
    directory: &'static str,
    /// The directories of the workspace packages that this layer may depend on.
    allowed: &'static [&'static str],
}

const LAYERS: &[Layer] = &[
    Layer { directory: "sdk", allowed: &[] },
    Layer { directory: "plugins", allowed: &["sdk", "plugins"] },
    Layer { directory: "crates/core", allowed: &[] },
    Layer { directory: "crates/cedar", allowed: &["crates/core"] },
    Layer { directory: "crates/sandbox", allowed: &["crates/core"] },
    Layer { directory: "crates/mcp", allowed: &["crates/core"] },
    Layer { directory: "host", allowed: &["crates/core", "crates/cedar", "crates/sandbox"] },
    Layer { directory: "gateway", allowed: &["host", "crates/mcp"] },
    Layer { directory: "cli", allowed: &["crates", "host", "gateway"] },
    Layer { directory: "examples", allowed: &["sdk", "host"] },
    Layer { directory: "tests", allowed: &[ANY_DIRECTORY] },
    Layer { directory: "bench", allowed: &[ANY_DIRECTORY] },
];

/// Name prefixes of the runtime, engine and database crates that `crates/core` must not use.
const FORBIDDEN_IN_CORE: &[&str] = &["cedar-", "deadpool", "rusqlite", "tokio", "wasmtime"];

/// Returns a message for each forbidden dependency, and for each package outside [`LAYERS`].
pub fn find_forbidden_dependencies(workspace: &Workspace) -> Vec<String> {
    let mut messages = Vec::new();
    for package in &workspace.packages {
        let contains_package = |layer: &&Layer| {
            package.manifest_path.starts_with(workspace.root.join(layer.directory))
        };
        let Some(layer) = LAYERS.iter().find(contains_package) else {
            messages.push(format!("`{}` has no layer; add it to `LAYERS`", package.name));
            continue;
        };
        for dependency in &package.dependencies {
            if !is_allowed(layer, dependency, &workspace.root) {
                messages
                    .push(format!("`{}` must not depend on `{}`", package.name, dependency.name));
            }
        }
    }
    messages
}

fn is_allowed(layer: &Layer, dependency: &Dependency, workspace_root: &Path) -> bool {
    if dependency.kind.as_deref() == Some("dev") {
        return true;
    }
    if let Some(path) = &dependency.path {
        return layer.allowed.iter().any(|allowed| path.starts_with(workspace_root.join(allowed)));
    }
    match layer.directory {
        "crates/core" => {
            !FORBIDDEN_IN_CORE.iter().any(|prefix| dependency.name.starts_with(prefix))
        }
        "crates/cedar" => true,
        _ => dependency.name != "cedar-policy-core",
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn check_package(directory: &str, dependency: Value) -> Vec<String> {
        let workspace = json!({ "workspace_root": "/repo", "packages": [{
            "name": "example",
            "manifest_path": format!("/repo/{directory}/Cargo.toml"),
            "dependencies": [dependency],
            "targets": [],
        }] });
        find_forbidden_dependencies(&serde_json::from_value(workspace).unwrap())
    }

    #[test]
    fn allows_workspace_dependency_only_in_listed_layers() {
        let mcp = json!({ "name": "mcp", "path": "/repo/crates/mcp" });
        assert!(check_package("gateway", mcp.clone()).is_empty());
        assert!(check_package("bench", mcp.clone()).is_empty());
        assert_eq!(check_package("host", mcp), ["`example` must not depend on `mcp`"]);
    }

    #[test]
    fn restricts_third_party_dependencies() {
        assert_eq!(check_package("crates/core", json!({ "name": "tokio" })).len(), 1);
        assert_eq!(check_package("host", json!({ "name": "cedar-policy-core" })).len(), 1);
        assert!(check_package("crates/cedar", json!({ "name": "cedar-policy-core" })).is_empty());
    }

    #[test]
    fn exempts_development_dependencies() {
        assert!(check_package("crates/core", json!({ "name": "tokio", "kind": "dev" })).is_empty());
    }

    #[test]
    fn rejects_package_without_layer() {
        let messages = check_package("crates/unlisted", json!({ "name": "serde" }));
        assert_eq!(messages, ["`example` has no layer; add it to `LAYERS`"]);
    }
}
