//! `[[route]]`: operator rules for selected definitions.

use std::fmt;

use serde::Deserialize;
use serde::de::{self, MapAccess, Visitor};
use toolgate_core::{Digest, Glob, Kind, PinScope};

use super::selector::{RawSelector, Selector};

/// Actions for the definitions that match a selector.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(with = "RawRoute"))]
#[serde(try_from = "RawRoute")]
#[non_exhaustive]
pub struct Route {
    /// The definitions that the route applies to.
    pub selector: Selector,
    /// The actions applied when a matching definition is registered.
    pub on_register: OnRegister,
}

/// The actions that a route applies when a matching definition is registered.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct OnRegister {
    /// Denies the definition.
    pub deny: bool,
    /// Tags added to the definition.
    pub tags: Vec<String>,
    /// Denies the definition unless it has this hash.
    pub require_hash: Option<Digest>,
    /// Denies the definition unless its `inputSchema` has this hash.
    pub require_schema_hash: Option<Digest>,
    /// Rules whose findings do not deny the definition.
    pub waive: Vec<Waiver>,
    /// The pin scope. If several routes set one, the strictest applies.
    pub pin: Option<PinScope>,
}

/// An exemption from one plugin rule, written as `"plugin/rule"`, or
/// `{ rule = "plugin/rule", hash = "sha256:..." }` to cover only that exact definition.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Waiver {
    /// The plugin's name.
    pub plugin: String,
    /// The rule's id.
    pub rule: String,
    /// The hash of the only definition that the waiver covers. `None` covers any definition.
    pub hash: Option<Digest>,
}

impl<'de> Deserialize<'de> for Waiver {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(WaiverVisitor)
    }
}

/// Deserializes both waiver forms. An untagged enum's error would not name the invalid key.
struct WaiverVisitor;

impl<'de> Visitor<'de> for WaiverVisitor {
    type Value = Waiver;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#""plugin/rule", or a table of `rule` and `hash`"#)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Waiver, E> {
        let unexpected = || E::invalid_value(de::Unexpected::Str(text), &self);
        let (plugin, rule) = text.split_once('/').ok_or_else(unexpected)?;
        Ok(Waiver { plugin: plugin.into(), rule: rule.into(), hash: None })
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Waiver, A::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct WaiverTable {
            rule: String,
            hash: Option<Digest>,
        }
        let WaiverTable { rule, hash } =
            WaiverTable::deserialize(de::value::MapAccessDeserializer::new(table))?;
        Ok(Waiver { hash, ..self.visit_str::<A::Error>(&rule)? })
    }
}

// The selector's keys are repeated here because serde's `deny_unknown_fields` does not support
// `flatten`.
/// A selector, and the actions for the definitions that match it.
#[derive(Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct RawRoute {
    server: Option<Glob>,
    tag: Option<Glob>,
    kind: Option<Kind>,
    tool: Option<Glob>,
    prompt: Option<Glob>,
    resource: Option<Glob>,
    on_register: OnRegister,
}

impl TryFrom<RawRoute> for Route {
    type Error = &'static str;

    fn try_from(raw: RawRoute) -> Result<Self, Self::Error> {
        let RawRoute { server, tag, kind, tool, prompt, resource, on_register } = raw;
        let selector = RawSelector { server, tag, kind, tool, prompt, resource }.try_into()?;
        Ok(Self { selector, on_register })
    }
}
