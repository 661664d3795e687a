//! The command line and environment of a stdio server.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use toolgate_core::{Digest, Secret};

use super::UpstreamError;

/// The program and arguments of a stdio server.
#[derive(Clone)]
pub struct Command {
    program: OsString,
    arguments: Vec<OsString>,
    /// With `None`, the process inherits Toolgate's working directory and all its environment
    /// variables.
    environment: Option<ProcessEnvironment>,
}

#[derive(Clone)]
struct ProcessEnvironment {
    working_directory: PathBuf,
    variables: BTreeMap<String, Secret>,
    inherited_names: Vec<String>,
}

impl Command {
    /// Splits `argv` into a program and its arguments. Returns `None` if `argv` is empty.
    pub fn new(argv: impl IntoIterator<Item = impl Into<OsString>>) -> Option<Self> {
        let mut argv = argv.into_iter().map(Into::into);
        Some(Self { program: argv.next()?, arguments: argv.collect(), environment: None })
    }

    /// Creates a command whose environment holds only `variables` and `inherited_names`.
    ///
    /// # Errors
    ///
    /// Fails if `argv` is empty, the program is not found, or a secret cannot be read.
    pub fn with_environment(
        argv: &[String],
        working_directory: &Path,
        variables: &BTreeMap<String, Secret>,
        inherited_names: &[String],
    ) -> Result<Self, UpstreamError> {
        let mut command = Self::new(argv).ok_or_else(|| {
            UpstreamError::InvalidConfig("`command` is empty; it must name a program".into())
        })?;
        let working_directory = std::path::absolute(working_directory)
            .map_err(|error| command.build_spawn_error(error))?;
        // Resolved here with Toolgate's `PATH`, which the process might not inherit.
        let program_path =
            which::which_in(&command.program, std::env::var_os("PATH"), &working_directory)
                .map_err(|error| command.build_spawn_error(io::Error::other(error)))?;
        command.program = program_path.into();
        command.environment = Some(ProcessEnvironment {
            working_directory,
            variables: variables.clone(),
            inherited_names: inherited_names.into(),
        });
        // An unreadable secret is reported at startup, and not by the first session.
        command.to_process_command()?;
        Ok(command)
    }

    pub(super) fn digest(&self) -> Digest {
        let argv = [&self.program].into_iter().chain(&self.arguments);
        Digest::from_parts(argv.map(|argument| argument.as_encoded_bytes()))
    }

    /// Reads each secret again, so that a new process gets a rotated credential.
    pub(super) fn to_process_command(&self) -> Result<tokio::process::Command, UpstreamError> {
        let mut command = tokio::process::Command::new(&self.program);
        command.args(&self.arguments);
        if let Some(environment) = &self.environment {
            command.current_dir(&environment.working_directory).env_clear();
            for name in &environment.inherited_names {
                if let Some(value) = std::env::var_os(name) {
                    command.env(name, value);
                }
            }
            for (name, secret) in &environment.variables {
                command.env(name, secret.read()?);
            }
        }
        Ok(command)
    }

    pub(super) fn build_spawn_error(&self, source: io::Error) -> UpstreamError {
        UpstreamError::Spawn { program: self.program_name(), source }
    }

    /// Returns the file name of `program`. A nonexistent path is truncated at its first space,
    /// because it may be a whole command line with credentials in it.
    pub(super) fn program_name(&self) -> String {
        let program = self.program.to_string_lossy();
        let path = if Path::new(&self.program).exists() {
            &program
        } else {
            program.split(' ').next().unwrap_or_default()
        };
        Path::new(path).file_name().unwrap_or_default().display().to_string()
    }
}
