//! `[[plugin]]`: a plugin's source, grants, limits and settings.

use std::fmt;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use toolgate_core::{Digest, Mode};

use super::Selector;

const DEFAULT_PRIORITY: i64 = 100;
/// Plugins with [`Grant::Modify`] run first by default, so that the others see the edited payload.
const DEFAULT_MODIFY_PRIORITY: i64 = 50;

/// The configuration of one plugin.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct PluginEntry {
    /// The location of the plugin's WebAssembly component.
    pub source: Source,
    /// The name used in findings and waivers. The default is the name that the plugin declares.
    pub name: Option<String>,
    /// The required digest of the `.wasm` file, verified before compilation.
    pub sha256: Option<Digest>,
    /// Runs the plugin. A default plugin is disabled only by an entry that sets this to false.
    #[serde(default = "is_enabled_by_default")]
    pub enabled: bool,
    /// The execution order, lowest first. The default is 100, or 50 with the grant `modify`.
    pub priority: Option<i64>,
    /// Permissions beyond returning findings and tags.
    #[serde(default)]
    pub grants: Vec<Grant>,
    /// The enforcement mode of the plugin's hook results.
    #[serde(default)]
    pub mode: Mode,
    /// The effect of a plugin failure.
    #[serde(default)]
    pub on_error: OnError,
    /// The timeout of one hook call. The default is 1 second, plus 1 second for each MiB of input.
    #[serde(default, with = "humantime_serde")]
    #[cfg_attr(feature = "schema", schemars(with = "toolgate_core::schema::Duration"))]
    pub timeout: Option<Duration>,
    /// The memory limit in bytes. The default is 64 MiB, plus 64 times the input size.
    #[serde(default, deserialize_with = "deserialize_optional_size")]
    #[cfg_attr(feature = "schema", schemars(with = "toolgate_core::schema::Size"))]
    pub memory: Option<usize>,
    /// The capabilities that the plugin evaluates. The default is all of them.
    #[serde(default)]
    pub applies_to: Selector,
    /// Settings passed to the plugin as JSON.
    #[serde(default)]
    pub settings: serde_json::Map<String, serde_json::Value>,
    /// The entry's byte range in the manifest file, for diagnostics.
    #[serde(skip)]
    pub(crate) span: Option<Range<usize>>,
}

impl PluginEntry {
    /// Creates an entry for `source`, with default values in all other fields.
    pub fn new(source: Source) -> Self {
        Self {
            source,
            name: None,
            sha256: None,
            enabled: is_enabled_by_default(),
            priority: None,
            grants: Vec::new(),
            mode: Mode::default(),
            on_error: OnError::default(),
            timeout: None,
            memory: None,
            applies_to: Selector::default(),
            settings: serde_json::Map::new(),
            span: None,
        }
    }

    pub(crate) fn is_granted(&self, grant: Grant) -> bool {
        self.grants.contains(&grant)
    }

    /// Returns `priority`, or the default for the entry's grants.
    pub(crate) fn effective_priority(&self) -> i64 {
        match self.priority {
            Some(priority) => priority,
            None if self.is_granted(Grant::Modify) => DEFAULT_MODIFY_PRIORITY,
            None => DEFAULT_PRIORITY,
        }
    }
}

fn is_enabled_by_default() -> bool {
    true
}

fn deserialize_optional_size<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<usize>, D::Error> {
    toolgate_core::deserialize_size(deserializer).map(Some)
}

/// The location of a plugin's WebAssembly component.
#[derive(Clone, Deserialize, Eq, PartialEq)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(with = "String"))]
#[serde(try_from = "String")]
#[non_exhaustive]
pub enum Source {
    /// `builtin:NAME`.
    Builtin(String),
    /// A `.wasm` file.
    File(PathBuf),
    /// `oci://HOST/REPOSITORY@sha256:...`, without the scheme. Requires the feature `oci`.
    Oci(String),
    /// The contents of a `.wasm` file.
    Bytes(Arc<[u8]>),
}

impl TryFrom<String> for Source {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match (text.strip_prefix("builtin:"), text.split_once("://")) {
            (Some(name), _) => Ok(Self::Builtin(name.into())),
            (None, Some(("oci", reference))) => Ok(Self::Oci(reference.into())),
            (None, Some(_)) => Err("expected `builtin:NAME`, `oci://...` or the path of a `.wasm`"),
            (None, None) => Ok(Self::File(text.into())),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Builtin(name) => write!(f, "builtin:{name}"),
            Self::File(path) => path.display().fmt(f),
            Self::Oci(reference) => write!(f, "oci://{reference}"),
            Self::Bytes(bytes) => write!(f, "{} bytes in memory", bytes.len()),
        }
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A permission that a plugin has only if its manifest entry lists it.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Grant {
    /// Edit definitions, arguments and results.
    Modify,
    /// Read the caller's claims.
    Identity,
}

/// The effect of a plugin failure.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum OnError {
    /// Denies the definition, call or result being evaluated.
    #[default]
    Deny,
    /// Skips the plugin, and adds the tag `unchecked:<plugin>`.
    Skip,
}
