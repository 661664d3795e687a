//! The `[policy]` table of the manifest.

use std::path::PathBuf;

use serde::Deserialize;
use toolgate_core::{Glob, Mode, SourceFile};

/// The Cedar policy settings. Each overrides the setting of the same name in a ToolHive file.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(rename = "Policy"))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct PolicyConfig {
    /// Whether policy decisions are enforced or only recorded.
    pub mode: Mode,
    /// The paths of `.cedar` files.
    pub files: Vec<PathBuf>,
    /// A ToolHive `cedarv1` file, in JSON or YAML.
    pub toolhive: Option<PathBuf>,
    /// Policies that an embedder supplies as text.
    #[serde(skip)]
    pub sources: Vec<SourceFile>,
    /// A file of static entities, in Cedar's JSON format.
    pub entities: Option<PathBuf>,
    /// Globs of the meta-tools that bypass Cedar. Cedar evaluates their nested call instead.
    pub pass_through: Vec<Glob>,
    /// The claim that lists a caller's groups, by name or dotted path. The default is the first of
    /// `groups`, `roles` and `cognito:groups` that the caller has.
    pub group_claim_name: Option<String>,
    /// A claim that lists additional groups.
    pub role_claim_name: Option<String>,
    /// The entity type of a group. The default is `THVGroup`.
    pub group_entity_type: Option<String>,
    /// Claims that are exposed both as a string, `claim_NAME`, and as a set, `claimset_NAME`.
    pub multi_valued_claims: Vec<String>,
}
