//! The workspace's packages, as `cargo metadata` reports them.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Workspace {
    #[serde(rename = "workspace_root")]
    pub root: PathBuf,
    pub packages: Vec<Package>,
}

#[derive(Deserialize)]
pub struct Package {
    pub name: String,
    pub manifest_path: PathBuf,
    pub dependencies: Vec<Dependency>,
    pub targets: Vec<Target>,
}

#[derive(Deserialize)]
pub struct Dependency {
    pub name: String,
    /// `dev`, `build`, or `None` for a normal dependency.
    pub kind: Option<String>,
    /// The directory of a path dependency.
    pub path: Option<PathBuf>,
}

#[derive(Deserialize)]
pub struct Target {
    pub src_path: PathBuf,
}

impl Workspace {
    /// Loads the workspace that contains `directory`.
    pub fn load(directory: &Path) -> Result<Self> {
        let output = Command::new("cargo")
            .args(["metadata", "--format-version", "1", "--no-deps", "--offline"])
            .current_dir(directory)
            .stderr(Stdio::inherit())
            .output()
            .with_context(|| format!("cannot run `cargo` in `{}`", directory.display()))?;
        ensure!(output.status.success(), "`cargo metadata` failed with {}", output.status);
        Ok(serde_json::from_slice(&output.stdout)?)
    }
}
