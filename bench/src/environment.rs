//! A temporary working directory for the command under measurement.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;
use toolgate_tests::{get_cache_directory, get_wasm_directory};

use crate::workload::create_policies;

const DEFAULT_POLICY: &str = r#"permit (principal, action, resource)
    unless { resource.tags.contains("risk:high") || context.args has forbidden };"#;

/// A directory with a manifest that enables the default plugins and 100 policies.
pub struct BenchEnvironment {
    directory: TempDir,
}

impl BenchEnvironment {
    /// Appends `extra_manifest` to the manifest.
    pub fn new(extra_manifest: &str) -> Result<Self> {
        let env = Self { directory: TempDir::new()? }.with_policy(DEFAULT_POLICY)?;
        let manifest = format!("policy.files = ['policy.cedar']\n{extra_manifest}");
        env.write_file("toolgate.toml", manifest)?;
        fs::copy(get_wasm_directory().join("amount-cap.wasm"), env.path().join("amount-cap.wasm"))?;
        if get_cache_directory().exists() {
            std::os::unix::fs::symlink(get_cache_directory(), env.path().join("cache"))?;
        }
        Ok(env)
    }

    /// Replaces the only one of the 100 policies that is in scope for a call.
    pub fn with_policy(self, policy: &str) -> Result<Self> {
        self.write_file("policy.cedar", create_policies(99) + policy)?;
        Ok(self)
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    pub fn write_file(&self, name: &str, text: impl ToString) -> Result<()> {
        Ok(fs::write(self.path().join(name), text.to_string())?)
    }

    /// Builds a `toolgate` command that logs to the file `stderr` in this directory.
    pub fn build_command(&self, arguments: &[&str]) -> Result<Command> {
        let mut command = Command::new(find_toolgate_binary()?);
        command.current_dir(self.path()).args(["--manifest", "toolgate.toml", "--state-dir", "."]);
        command.args(arguments).stderr(fs::File::create(self.path().join("stderr"))?);
        Ok(command)
    }
}

/// Returns `TOOLGATE_BIN`, or else the `toolgate` in this executable's directory.
fn find_toolgate_binary() -> Result<PathBuf> {
    Ok(match std::env::var_os("TOOLGATE_BIN") {
        Some(path) => std::path::absolute(path)?,
        None => std::env::current_exe()?.with_file_name("toolgate"),
    })
}
