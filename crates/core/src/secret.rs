//! Credentials in the manifest.

use std::fmt;
use std::path::PathBuf;

use serde::Deserialize;

use crate::diagnostic::{Diagnostic, SourceFile};

/// A credential: a literal, or a reference to an environment variable or file.
#[derive(Clone, Deserialize, Eq, PartialEq)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = "expected a string, or a table of `env` or `file` and an optional `prefix`")]
pub enum Secret {
    /// A literal value.
    Plain(String),
    /// The value of a variable in Toolgate's environment.
    Env {
        /// The variable's name.
        env: String,
        /// Text prepended to the value, such as `Bearer `.
        #[serde(default)]
        prefix: String,
    },
    /// The contents of a file, without leading and trailing whitespace.
    File {
        /// The file's path.
        file: PathBuf,
        /// Text prepended to the contents.
        #[serde(default)]
        prefix: String,
    },
}

impl Secret {
    /// Reads the current value. Nothing is cached.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be read as text, or the variable is unset or not UTF-8.
    pub fn read(&self) -> Result<String, Diagnostic> {
        Ok(match self {
            Self::Plain(value) => value.clone(),
            Self::File { file, prefix } => {
                format!("{prefix}{}", SourceFile::read(file)?.text().trim())
            }
            Self::Env { env, prefix } => {
                let value = std::env::var(env).map_err(|_| describe_unset_variable(env))?;
                format!("{prefix}{value}")
            }
        })
    }

    /// Returns the path of a [`Secret::File`], for resolving it against the manifest's directory.
    #[doc(hidden)]
    pub fn path_mut(&mut self) -> Option<&mut PathBuf> {
        if let Self::File { file, .. } = self { Some(file) } else { None }
    }
}

fn describe_unset_variable(name: &str) -> Diagnostic {
    // An unconventional `name` may be the credential itself, given by mistake, so it is omitted.
    let is_conventional =
        name.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_');
    let message = if is_conventional {
        format!("the environment variable `{name}` is not set")
    } else {
        "the specified environment variable is not set".into()
    };
    Diagnostic::new(message)
        .with_help("specify the name of a variable in Toolgate's environment, not its value")
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}
