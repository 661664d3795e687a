//! Allows and denies capabilities by name.

mod rule;
#[cfg(test)]
mod tests;

use schemars::JsonSchema;
use serde::Deserialize;
use toolgate_sdk::{Answer, Capability, Plugin, Register};

use crate::rule::{Rule, RuleSettings};

/// The names to allow and deny. `deny` takes precedence over `allow`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Settings {
    /// Globs for the tools, prompts, resources and templates to allow, on every server.
    allow: Option<Vec<String>>,
    /// Globs for the names to deny, on every server.
    deny: Option<Vec<String>>,
    /// Lists that apply only to some servers or to one kind.
    #[serde(default)]
    rules: Vec<RuleSettings>,
}

struct Allowlist {
    rules: Vec<Rule>,
}

impl Plugin for Allowlist {
    type Settings = Settings;

    fn configure(Settings { allow, deny, rules: scoped }: Settings) -> Result<Self, String> {
        let mut rules = Vec::new();
        if allow.is_some() || deny.is_some() || scoped.is_empty() {
            rules.push(Rule::new(RuleSettings { server: None, kind: None, allow, deny })?);
        }
        for (index, rule) in scoped.into_iter().enumerate() {
            rules.push(Rule::new(rule).map_err(|error| format!("rules[{index}]: {error}"))?);
        }
        Ok(Self { rules })
    }
}

impl Register for Allowlist {
    fn register(&self, capability: &Capability) -> Answer {
        let name = &capability.name;
        let rules = || self.rules.iter().filter(|rule| rule.applies_to(capability));

        if let Some(glob) = rules().find_map(|rule| rule.deny.find_first_match(name)) {
            return Answer::deny("denied", format!("the name matches the `deny` pattern `{glob}`"));
        }
        let mut allow_lists = rules().filter_map(|rule| rule.allow.as_ref()).peekable();
        if allow_lists.peek().is_none() || allow_lists.any(|list| list.is_match(name)) {
            Answer::pass()
        } else {
            Answer::deny("not-allowed", "the name matches no `allow` pattern")
        }
    }
}

toolgate_sdk::plugin!(Allowlist: Register);
