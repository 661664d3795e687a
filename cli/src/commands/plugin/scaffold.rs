//! `toolgate plugin new`: creates a project from the example plugin in the selected language.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use include_dir::{Dir, include_dir};

static TEMPLATES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/templates");
/// The plugin name in the templates, which is replaced with the new project's name.
const EXAMPLE_NAME: &str = "amount-cap";
const MAX_NAME_CHARS: usize = 48;

/// The source language of a plugin.
#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Language {
    #[default]
    Rust,
    Python,
    #[value(alias = "javascript")]
    Js,
}

struct ProjectFile {
    /// The path in [`TEMPLATES`].
    template: PathBuf,
    /// The path relative to the project directory.
    destination: PathBuf,
}

impl ProjectFile {
    fn new(template: impl Into<PathBuf>, destination: impl Into<PathBuf>) -> Self {
        Self { template: template.into(), destination: destination.into() }
    }
}

/// Writes a new project to `directory`, which must be empty or absent.
pub fn create_project(directory: &Path, language: Language) -> Result<()> {
    let is_empty_or_absent =
        directory.read_dir().map_or(!directory.exists(), |mut entries| entries.next().is_none());
    ensure!(is_empty_or_absent, "`{}` is not empty; specify a new directory", directory.display());
    let name = derive_plugin_name(directory)?;
    for ProjectFile { template, destination } in list_project_files(language) {
        let text = TEMPLATES.get_file(&template).and_then(|file| file.contents_utf8());
        let text = text.with_context(|| {
            format!("the template `{}` is missing from this build", template.display())
        })?;
        let text = if destination.starts_with("sdk") {
            text.into()
        } else {
            text.replace(EXAMPLE_NAME, &name)
        };
        let path = directory.join(destination);
        fs::create_dir_all(path.parent().unwrap_or(directory))
            .and_then(|()| fs::write(&path, text))
            .with_context(|| format!("cannot write `{}`", path.display()))?;
    }
    Ok(())
}

/// Converts the last component of `directory` to a valid package name.
fn derive_plugin_name(directory: &Path) -> Result<String> {
    let directory = std::path::absolute(directory)?;
    let directory_name = directory.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let name: String = directory_name
        .chars()
        .map(|character| if character.is_ascii_alphanumeric() { character } else { '-' })
        .take(MAX_NAME_CHARS)
        .collect();
    let is_valid = name.starts_with(|character: char| character.is_ascii_alphabetic())
        && !name.starts_with("toolgate");
    Ok(if is_valid { name } else { format!("plugin-{name}") })
}

fn list_project_files(language: Language) -> Vec<ProjectFile> {
    let mut files = match language {
        Language::Rust => vec![
            ProjectFile::new("Cargo.toml.in", "Cargo.toml"),
            ProjectFile::new("lib.rs", "src/lib.rs"),
            ProjectFile::new("sdk.toml.in", "sdk/Cargo.toml"),
            ProjectFile::new("plugin.wit", "sdk/wit/plugin.wit"),
        ],
        Language::Python => vec![
            ProjectFile::new("app.py", "app.py"),
            ProjectFile::new("requirements.txt", "requirements.txt"),
            ProjectFile::new("plugin.wit", "wit/plugin.wit"),
            ProjectFile::new("world.wit", "wit/world.wit"),
        ],
        Language::Js => vec![
            ProjectFile::new("plugin.js", "plugin.js"),
            ProjectFile::new("package.json.in", "package.json"),
            ProjectFile::new("plugin.wit", "wit/plugin.wit"),
            ProjectFile::new("world.wit", "wit/world.wit"),
        ],
    };
    files.push(ProjectFile::new("fixtures.json", "fixtures/amounts.json"));
    files.push(ProjectFile::new("gitignore", ".gitignore"));
    if let Language::Rust = language
        && let Some(sdk_directory) = TEMPLATES.get_dir("sdk")
    {
        collect_sdk_sources(sdk_directory, &mut files);
    }
    files
}

/// Appends the files under `directory`, mapping each template `sdk/PATH` to `sdk/src/PATH`.
fn collect_sdk_sources(directory: &Dir<'_>, files: &mut Vec<ProjectFile>) {
    for file in directory.files() {
        let relative_path: PathBuf = file.path().iter().skip(1).collect();
        files.push(ProjectFile::new(file.path(), Path::new("sdk/src").join(relative_path)));
    }
    for subdirectory in directory.dirs() {
        collect_sdk_sources(subdirectory, files);
    }
}
