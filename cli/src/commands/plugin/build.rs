//! `toolgate plugin build`: runs the toolchain of the project's language.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

/// The name of the component that a build writes to the project directory.
pub const WASM_FILE_NAME: &str = "plugin.wasm";

const RUST_TARGET: &str = "wasm32-wasip2";

/// A program that a build runs.
struct BuildTool {
    name: &'static str,
    /// The project subdirectory that is searched before `PATH`.
    local_directory: Option<&'static str>,
    install_hint: &'static str,
}

const RUSTC: BuildTool =
    BuildTool { name: "rustc", local_directory: None, install_hint: "install Rust with rustup" };
const CARGO: BuildTool = BuildTool { name: "cargo", ..RUSTC };
const COMPONENTIZE_PY: BuildTool = BuildTool {
    name: "componentize-py",
    local_directory: Some(".venv/bin"),
    install_hint: "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt",
};
const JCO: BuildTool = BuildTool {
    name: "jco",
    local_directory: Some("node_modules/.bin"),
    install_hint: "npm install",
};

impl BuildTool {
    /// Runs the program in `project_directory` with stderr inherited, and returns its stdout.
    fn run(&self, project_directory: &Path, arguments: &[&str]) -> Result<String> {
        let name = self.name;
        let output = Command::new(self.find_executable(project_directory)?)
            .args(arguments)
            .current_dir(project_directory)
            .stderr(Stdio::inherit())
            .output()
            .with_context(|| format!("cannot run `{name}`"))?;
        ensure!(
            output.status.success(),
            "`{name}` failed ({}); see its output above",
            output.status
        );
        Ok(String::from_utf8_lossy(&output.stdout).into())
    }

    fn find_executable(&self, project_directory: &Path) -> Result<PathBuf> {
        let Self { name, local_directory, install_hint } = self;
        local_directory
            .map(|directory| project_directory.join(directory).join(name))
            .filter(|path| path.exists())
            .or_else(|| which::which(name).ok())
            .with_context(|| {
                let directory = project_directory.display();
                format!("`{name}` is not installed; in `{directory}`: {install_hint}")
            })
    }
}

/// Builds the project in `directory`, and returns the path of its component.
pub fn build_project(directory: &Path) -> Result<PathBuf> {
    let directory = &std::path::absolute(directory)?;
    let wasm_path = directory.join(WASM_FILE_NAME);
    if directory.join("Cargo.toml").exists() {
        std::fs::copy(build_rust_project(directory)?, &wasm_path)?;
    } else if directory.join("app.py").exists() {
        let world = ["-d", "wit", "-w", "hooks"].as_slice();
        let subcommand = ["componentize", "-p", ".", "app", "-o", WASM_FILE_NAME].as_slice();
        COMPONENTIZE_PY.run(directory, &[world, subcommand].concat())?;
    } else if directory.join("plugin.js").exists() {
        let subcommand = ["componentize", "plugin.js", "-w", "wit", "-n", "hooks"].as_slice();
        let output = ["-o", WASM_FILE_NAME].as_slice();
        let backend = ["--backend", "qjs", "--backend-qjs-disable-async"].as_slice();
        JCO.run(directory, &[subcommand, output, backend].concat())?;
    } else {
        bail!(
            "`{}` has no `Cargo.toml`, `app.py` or `plugin.js`; create a project with \
             `toolgate plugin new`",
            directory.display()
        );
    }
    Ok(wasm_path)
}

/// Runs `cargo build`, and returns the path of the last `.wasm` artifact that it reports.
fn build_rust_project(directory: &Path) -> Result<PathBuf> {
    #[derive(Deserialize)]
    struct Artifact {
        filenames: Vec<PathBuf>,
    }

    let library_directory =
        RUSTC.run(directory, &["--print", "target-libdir", "--target", RUST_TARGET])?;
    ensure!(
        Path::new(library_directory.trim()).exists(),
        "the Rust target `{RUST_TARGET}` is not installed; run `rustup target add {RUST_TARGET}`"
    );

    let format = "--message-format=json-render-diagnostics";
    let messages =
        CARGO.run(directory, &["build", "--release", "--target", RUST_TARGET, format])?;
    messages
        .lines()
        .filter_map(|line| serde_json::from_str::<Artifact>(line).ok())
        .flat_map(|artifact| artifact.filenames)
        .rfind(|path| path.extension().is_some_and(|extension| extension == "wasm"))
        .context(r#"cargo built no `.wasm` file; add `crate-type = ["cdylib"]` under `[lib]`"#)
}
