//! `toolgate plugin`.

mod build;
mod fixture;
mod scaffold;
mod test;

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::Subcommand;
use toolgate::manifest::Source;

use self::scaffold::Language;
use crate::exit_status::ExitStatus;
use crate::options::{Format, Options};
use crate::report::plugin_metadata;

#[derive(Subcommand)]
pub enum Command {
    /// Create a project that builds and passes its tests.
    #[command(after_help = "Example:\n  toolgate plugin new cap --lang python")]
    New {
        /// The directory to create, whose name becomes the plugin's name.
        #[arg(value_name = "DIR")]
        directory: PathBuf,
        /// The source language.
        #[arg(long = "lang", value_name = "LANG", value_enum, default_value_t)]
        language: Language,
    },
    /// Build DIR/plugin.wasm with the toolchain of the project's language.
    #[command(after_help = "Example:\n  toolgate plugin build cap")]
    Build {
        /// The project directory.
        #[arg(value_name = "DIR", default_value = ".")]
        directory: PathBuf,
    },
    /// Run fixtures in the plugin sandbox.
    #[command(after_help = "Example:\n  toolgate plugin test cap")]
    Test {
        /// A project directory, a `.wasm` file, `builtin:NAME` or `oci://...`.
        #[arg(default_value = ".")]
        plugin: String,
        /// Fixture files. The default is the JSON files in `fixtures`, next to the `.wasm` file.
        fixtures: Vec<PathBuf>,
    },
    /// Show a plugin's hooks, imports, settings and digest, and its manifest entry.
    #[command(after_help = "Example:\n  toolgate plugin inspect builtin:allowlist")]
    Inspect {
        /// A project directory, a `.wasm` file, `builtin:NAME` or `oci://...`.
        #[arg(default_value = ".")]
        plugin: String,
        /// The output format.
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Upload a plugin to an OCI registry, with Docker's credentials.
    #[command(
        after_help = "Example:\n  toolgate plugin push cap oci://registry.example.com/plugins/cap:0.1.0"
    )]
    Push {
        /// A project directory or a `.wasm` file.
        plugin: String,
        /// The destination, as `oci://HOST/REPOSITORY:TAG`.
        reference: String,
    },
}

impl Command {
    pub async fn execute(self, options: &Options) -> Result<ExitStatus> {
        let mut output = anstream::stdout();
        match self {
            Self::New { directory, language } => {
                scaffold::create_project(&directory, language)?;
                writeln!(
                    output,
                    "Created {0}. Next:\n  toolgate plugin build {0}\n  toolgate plugin test {0}",
                    directory.display()
                )?;
            }
            Self::Build { directory } => {
                writeln!(output, "Wrote {}", build::build_project(&directory)?.display())?;
            }
            Self::Test { plugin, fixtures } => {
                return test::run_fixtures(&resolve_source(plugin)?, fixtures, options).await;
            }
            Self::Inspect { plugin, format } => {
                let source = resolve_source(plugin)?;
                let metadata = toolgate::inspect_plugin(&source, &options.resolve_state()?).await?;
                plugin_metadata::print_metadata(&source, &metadata, format)?;
            }
            Self::Push { plugin, reference } => {
                let source = resolve_source(plugin)?;
                let Source::File(path) = &source else {
                    bail!(
                        "PLUGIN must be a project directory or a `.wasm` file; the `oci://` \
                         reference is the second argument"
                    )
                };
                let metadata = toolgate::inspect_plugin(&source, &options.resolve_state()?).await?;
                let remote_source =
                    toolgate::oci::push(&reference, std::fs::read(path)?, &metadata).await?;
                let entry = plugin_metadata::format_manifest_entry(&remote_source, &metadata);
                writeln!(output, "{entry}")?;
            }
        }
        Ok(ExitStatus::Clean)
    }
}

/// Parses the `PLUGIN` argument. A directory resolves to the component that `plugin build` writes.
fn resolve_source(plugin: String) -> Result<Source> {
    let path = match Source::try_from(plugin).map_err(anyhow::Error::msg)? {
        Source::File(directory) if directory.is_dir() => directory.join(build::WASM_FILE_NAME),
        Source::File(path) => path,
        source => return Ok(source),
    };
    path.canonicalize().map(Source::File).with_context(|| {
        format!("cannot find `{}`; create it with `toolgate plugin build`", path.display())
    })
}
