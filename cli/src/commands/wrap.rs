//! `toolgate wrap`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use similar::{ChangeTag, TextDiff};
use toolgate::{Escaped, Manifest, Pins, SourceFile, State};
use toolgate_gateway::CommandHint;

use crate::atomic_write::replace_file;
use crate::exit_status::ExitStatus;
use crate::options::Options;
use crate::style::{self, BOLD, ERROR, SUCCESS, WARNING, paint};
use crate::wrap::{
    EditResult, Rename, ServerResult, WrapStatus, find_project_directory, unwrap_servers,
    wrap_servers,
};

const BACKUP_EXTENSION: &str = "before-toolgate";

#[derive(Args)]
#[command(after_help = "Example:\n  toolgate wrap ~/.cursor/mcp.json")]
pub struct Wrap {
    /// The configuration file of Claude Desktop, Claude Code, Cursor or VS Code.
    config: PathBuf,
    /// Remove Toolgate from each server's entry.
    #[arg(long)]
    undo: bool,
    /// Print the diff without writing the file.
    #[arg(long)]
    dry_run: bool,
}

impl Wrap {
    pub async fn execute(self, options: &Options) -> Result<ExitStatus> {
        // An invalid manifest would stop every wrapped server, and clients hide servers' stderr.
        options.load_manifest()?;
        let mut toolgate = options.build_command_hint()?;
        toolgate.program = std::env::current_exe()?.display().to_string();

        let original = SourceFile::read(&self.config)?;
        let result = if self.undo {
            unwrap_servers(original.text())
        } else {
            wrap_servers(original.text(), self.resolve_project()?.as_deref(), &toolgate)
        };
        let result = result.with_context(|| format!("cannot edit `{}`", original.name()))?;
        let mut output = style::stdout();
        write_diff(&mut output, original.text(), &result.text)?;
        for server in &result.servers {
            write_server_result(&mut output, server)?;
        }

        if result.text == original.text() || self.dry_run {
            writeln!(output, "Nothing was changed.")?;
        } else {
            for server in &result.servers {
                if let Some(rename) = &server.rename {
                    copy_pins(rename, &server.name).await.with_context(|| {
                        format!("cannot copy the pins of `{}`", Escaped(&rename.previous_name))
                    })?;
                }
            }
            let backup_path = self.config.with_added_extension(BACKUP_EXTENSION);
            self.save_config(&result, &backup_path)
                .with_context(|| format!("cannot write `{}`", original.name()))?;
            writeln!(
                output,
                "Restart the client to apply the change. The backup is {}",
                backup_path.display()
            )?;
        }
        output.flush()?;
        Ok(ExitStatus::Clean)
    }

    /// Returns the directory of the project that the configuration belongs to.
    fn resolve_project(&self) -> Result<Option<String>> {
        let config = std::path::absolute(&self.config)?;
        let (Some(directory), Some(file_name)) = (config.parent(), config.file_name()) else {
            return Ok(None);
        };
        // The file itself can be a link that several projects share.
        let config = directory.canonicalize()?.join(file_name);
        let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
        let project = find_project_directory(&config, home.as_deref());
        Ok(project.map(|project| project.display().to_string()))
    }

    /// Writes the edited configuration. An existing backup is overwritten only by a configuration
    /// with no wrapped server.
    fn save_config(&self, result: &EditResult, backup_path: &Path) -> Result<()> {
        let permissions = Some(self.config.metadata()?.permissions());
        if !result.had_wrapped_server() || !backup_path.exists() {
            replace_file(backup_path, &std::fs::read(&self.config)?, permissions.clone())?;
        }
        // If the file was not edited after wrapping, restore the backup's exact bytes.
        let matches_backup =
            self.undo && round_trip_backup(backup_path).is_some_and(|text| text == result.text);
        let contents =
            if matches_backup { std::fs::read(backup_path)? } else { result.text.as_str().into() };
        Ok(replace_file(&self.config, &contents, permissions)?)
    }
}

/// Copies a renamed server's pins to `name`, so that its next catalog is not trusted on first use.
async fn copy_pins(Rename { previous_name, store }: &Rename, name: &str) -> Result<()> {
    let manifest = match &store.manifest {
        Some(path) => Manifest::load(path)?,
        None => Manifest::default(),
    };
    let state = match &store.state_directory {
        Some(directory) => State::at(directory),
        None => State::per_user()?,
    };
    Ok(Pins::open(&manifest, &state).await?.copy_server(previous_name, name).await?)
}

/// Returns the backup's text after wrapping and unwrapping it, or `None` if the backup is invalid
/// or already has a wrapped server.
fn round_trip_backup(backup_path: &Path) -> Option<String> {
    let toolgate = CommandHint { program: "toolgate".into(), flags: Vec::new() };
    let wrapped = wrap_servers(SourceFile::read(backup_path).ok()?.text(), None, &toolgate).ok()?;
    if wrapped.had_wrapped_server() {
        return None;
    }
    Some(unwrap_servers(&wrapped.text).ok()?.text)
}

fn write_diff(output: &mut impl Write, old_text: &str, new_text: &str) -> io::Result<()> {
    for line in TextDiff::from_lines(old_text, new_text).iter_all_changes() {
        let marker = match line.tag() {
            ChangeTag::Delete => paint(ERROR, '-'),
            ChangeTag::Insert => paint(SUCCESS, '+'),
            ChangeTag::Equal => continue,
        };
        let text = line.value().trim_end().replace('\t', "  ");
        writeln!(output, "{marker} {}", Escaped(&text))?;
    }
    Ok(())
}

fn write_server_result(output: &mut impl Write, server: &ServerResult) -> io::Result<()> {
    let ServerResult { name, status, floating_package, .. } = server;
    let style = if let WrapStatus::Unprotected(_) = status { WARNING } else { SUCCESS };
    writeln!(output, "{}: {}", paint(BOLD, Escaped(name)), paint(style, status))?;
    if let Some(package) = floating_package {
        let help = "Any upgrade that changes a tool will be held, so specify an exact version.";
        writeln!(output, "  `{}` has a floating version. {help}", Escaped(package))?;
    }
    Ok(())
}
