//! Capability kinds and their MCP keys.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::escape::Escaped;

/// The kind of a capability.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A tool.
    Tool,
    /// A prompt.
    Prompt,
    /// A resource.
    Resource,
    /// A resource template.
    ResourceTemplate,
    /// A server's instructions, whose definition is a JSON string.
    Instructions,
}

impl Kind {
    /// All kinds, in declaration order.
    pub const ALL: [Self; 5] =
        [Self::Tool, Self::Prompt, Self::Resource, Self::ResourceTemplate, Self::Instructions];

    /// Returns the name used in manifests, reports and stores.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Tool => "tool",
            Self::Prompt => "prompt",
            Self::Resource => "resource",
            Self::ResourceTemplate => "resource_template",
            Self::Instructions => "instructions",
        }
    }

    /// Returns the key of the MCP result member that contains definitions of this kind.
    pub const fn result_key(self) -> &'static str {
        match self {
            Self::Tool => "tools",
            Self::Prompt => "prompts",
            Self::Resource => "resources",
            Self::ResourceTemplate => "resourceTemplates",
            Self::Instructions => "instructions",
        }
    }

    /// Displays the kind and `name` for a message, with `name` escaped and limited to 200 characters.
    pub fn display_named(self, name: &str) -> impl fmt::Display {
        fmt::from_fn(move |f| match self {
            Self::Instructions => f.write_str("instructions"),
            kind => write!(f, "{kind} `{:.200}`", Escaped(name)),
        })
    }

    /// Returns the key of the member that identifies a definition, or `None` for instructions.
    pub const fn name_key(self) -> Option<&'static str> {
        match self {
            Self::Tool | Self::Prompt => Some("name"),
            Self::Resource => Some("uri"),
            Self::ResourceTemplate => Some("uriTemplate"),
            Self::Instructions => None,
        }
    }
}

impl FromStr for Kind {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(text))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
