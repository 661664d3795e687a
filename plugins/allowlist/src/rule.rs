//! An allow list and a deny list, scoped by server and kind.

use globset::{Glob, GlobBuilder, GlobSet};
use schemars::JsonSchema;
use serde::Deserialize;
use toolgate_sdk::{Capability, Kind};

/// Lists that apply only to some servers or to one kind.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RuleSettings {
    /// A glob for the server names that the rule applies to. The default is every server.
    pub server: Option<String>,
    /// The kind that the rule applies to. The default is every kind except `instructions`.
    pub kind: Option<Kind>,
    /// Globs for the names to allow. An empty list allows nothing.
    pub allow: Option<Vec<String>>,
    /// Globs for the names to deny.
    pub deny: Option<Vec<String>>,
}

pub struct Rule {
    server: Option<GlobList>,
    kind: Option<Kind>,
    pub allow: Option<GlobList>,
    pub deny: GlobList,
}

impl Rule {
    pub fn new(RuleSettings { server, kind, allow, deny }: RuleSettings) -> Result<Self, String> {
        if allow.is_none() && deny.is_none() {
            return Err("expected an `allow` or a `deny` list".into());
        }
        if server.as_ref().is_some_and(|glob| glob.starts_with('/')) {
            return Err("`server` never includes a project's path; select a project with `applies_to.server`".into());
        }
        Ok(Self {
            server: server.map(|glob| GlobList::new(vec![glob])).transpose()?,
            kind,
            allow: allow.map(GlobList::new).transpose()?,
            deny: GlobList::new(deny.unwrap_or_default())?,
        })
    }

    pub fn applies_to(&self, capability: &Capability) -> bool {
        // `instructions` must be named explicitly, so that an allow list of tools does not deny
        // them.
        let kind_matches = match self.kind {
            Some(kind) => capability.kind == kind,
            None => capability.kind != Kind::Instructions,
        };
        kind_matches && self.server.as_ref().is_none_or(|glob| glob.is_match(&capability.server))
    }
}

pub struct GlobList {
    patterns: Vec<String>,
    set: GlobSet,
}

impl GlobList {
    fn new(patterns: Vec<String>) -> Result<Self, String> {
        let parse = |pattern: &String| GlobBuilder::new(pattern).backslash_escape(true).build();
        let globs: Result<Vec<Glob>, _> = patterns.iter().map(parse).collect();
        let set = globs.and_then(GlobSet::new).map_err(|error| error.to_string())?;
        Ok(Self { patterns, set })
    }

    pub fn is_match(&self, name: &str) -> bool {
        self.set.is_match(name)
    }

    pub fn find_first_match(&self, name: &str) -> Option<&str> {
        self.patterns.get(*self.set.matches(name).first()?).map(String::as_str)
    }
}
