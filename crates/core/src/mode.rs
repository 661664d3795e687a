//! Enforcement mode and pin scope.

use serde::Deserialize;

/// The enforcement mode.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Decisions are enforced.
    #[default]
    Enforce,
    /// Decisions are recorded but not enforced. A plugin denies, edits and tags nothing, even when
    /// it fails.
    Monitor,
}

/// The part of a definition that its pin covers, ordered from strictest to least strict.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Ord, PartialEq, PartialOrd)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(rename = "Pinning"))]
#[serde(rename_all = "snake_case")]
pub enum PinScope {
    /// The entire definition.
    #[default]
    Whole,
    /// The definition without its descriptions and titles, which plugins still scan.
    Structure,
    /// The definition is not pinned.
    None,
}
