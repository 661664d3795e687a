//! Selection of capabilities by server, tag and name.

use serde::Deserialize;
use toolgate_core::{Capability, Glob, Kind, server_name};

/// Selects the capabilities that match every field that is set.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(with = "RawSelector"))]
#[serde(try_from = "RawSelector")]
#[non_exhaustive]
pub struct Selector {
    /// A pattern for the server's name.
    pub server: Option<Glob>,
    /// A pattern that one of the capability's tags must match.
    pub tag: Option<Glob>,
    /// The capability's kind. [`Kind::Resource`] also matches resource templates.
    pub kind: Option<Kind>,
    /// A pattern for the capability's name.
    pub name: Option<Glob>,
}

impl Selector {
    /// Returns `true` if `capability` matches. `tags` is used in place of the capability's tags,
    /// because a call's hooks can add more.
    pub(crate) fn matches(&self, capability: &Capability, tags: &[String]) -> bool {
        let matches_kind = |kind| match kind {
            Kind::Resource => matches!(capability.kind(), Kind::Resource | Kind::ResourceTemplate),
            _ => capability.kind() == kind,
        };
        self.kind.is_none_or(matches_kind)
            && self
                .name
                .as_ref()
                .is_none_or(|glob| capability.equivalent_names().any(|name| glob.matches(name)))
            && self.matches_server(capability.server())
            && self.tag.as_ref().is_none_or(|glob| tags.iter().any(|tag| glob.matches(tag)))
    }

    /// Returns `true` if there is no server pattern, or if it matches either name of `server`.
    pub(crate) fn matches_server(&self, server: &str) -> bool {
        self.server
            .as_ref()
            .is_none_or(|glob| server_name::iter_names(server).any(|name| glob.matches(name)))
    }
}

#[derive(Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(super) struct RawSelector {
    pub server: Option<Glob>,
    pub tag: Option<Glob>,
    pub kind: Option<Kind>,
    pub tool: Option<Glob>,
    pub prompt: Option<Glob>,
    pub resource: Option<Glob>,
}

impl TryFrom<RawSelector> for Selector {
    type Error = &'static str;

    fn try_from(raw: RawSelector) -> Result<Self, Self::Error> {
        let (kind, name) = match (raw.kind, raw.tool, raw.prompt, raw.resource) {
            (kind, None, None, None) => (kind, None),
            (None, name, None, None) => (Some(Kind::Tool), name),
            (None, None, name, None) => (Some(Kind::Prompt), name),
            (None, None, None, name) => (Some(Kind::Resource), name),
            _ => {
                return Err(
                    "a selector accepts only one of `tool`, `prompt`, `resource` and `kind`",
                );
            }
        };
        Ok(Self { server: raw.server, tag: raw.tag, kind, name })
    }
}
