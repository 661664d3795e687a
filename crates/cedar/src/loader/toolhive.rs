//! ToolHive's `cedarv1` configuration file.

use std::path::Path;

use serde::Deserialize;
use toolgate_core::{Diagnostic, SourceFile};

pub(super) struct ToolHiveFile {
    pub source: SourceFile,
    pub settings: ToolHiveSettings,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RawToolHiveFile {
    version: String,
    #[serde(rename = "type")]
    _format: Format,
    cedar: ToolHiveSettings,
}

#[derive(Deserialize)]
enum Format {
    #[serde(rename = "cedarv1")]
    CedarV1,
}

/// The `cedar` object of a ToolHive file.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ToolHiveSettings {
    pub policies: Vec<String>,
    pub entities_json: Option<String>,
    pub group_claim_name: Option<String>,
    pub role_claim_name: Option<String>,
    pub group_entity_type: Option<String>,
    pub multi_valued_claims: Option<Vec<String>>,
    primary_upstream_provider: Option<String>,
}

impl ToolHiveFile {
    /// Reads `path` as YAML if its extension is `yaml` or `yml`, and otherwise as JSON.
    pub(super) fn read(path: &Path) -> Result<Self, Diagnostic> {
        let source = SourceFile::read(path)?;
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let raw_file: RawToolHiveFile = if extension == "yaml" || extension == "yml" {
            serde_saphyr::from_str(source.text())
                .map_err(|error| convert_yaml_error(&error, &source))?
        } else {
            serde_json::from_str(source.text())
                .map_err(|error| Diagnostic::from_json(&error, &source))?
        };
        if raw_file.version.is_empty() {
            return Err(Diagnostic::new(format!("`version` is empty in `{}`", source.name()))
                .with_help("set `version` to \"1.0\""));
        }
        if raw_file.cedar.primary_upstream_provider.as_ref().is_some_and(|name| !name.is_empty()) {
            let message = format!(
                "`primary_upstream_provider` in `{}` is not supported: policies would read the \
                 caller's claims, not those of the upstream provider",
                source.name()
            );
            return Err(Diagnostic::new(message).with_help(
                "check that the policies are correct for the caller's claims, and remove the key",
            ));
        }
        Ok(Self { source, settings: raw_file.cedar })
    }

    /// Wraps `text`, a string from this file, as a source named `PATH (label)`, so that diagnostics
    /// can point into the unescaped string.
    pub(super) fn to_embedded_source(&self, label: &str, text: &str) -> SourceFile {
        SourceFile::new(&format!("{} ({label})", self.source.name()), text)
    }
}

fn convert_yaml_error(error: &serde_saphyr::Error, file: &SourceFile) -> Diagnostic {
    let message = error.without_snippet().to_string();
    let message = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    let offset = error.location().map_or_default(|location| {
        file.compute_offset(location.line() as usize, location.column() as usize)
    });
    Diagnostic::from_serde(message).with_span(file, offset..offset + 1)
}
