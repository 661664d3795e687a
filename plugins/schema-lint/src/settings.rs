//! The rules, their default severities, and the plugin's settings.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use toolgate_sdk::Severity;

macro_rules! define_rules {
    ($($rule:ident: $id:literal, $severity:ident;)+) => {
        #[derive(Clone, Copy, Deserialize, Eq, JsonSchema, Ord, PartialEq, PartialOrd)]
        pub enum Rule { $(#[serde(rename = $id)] $rule),+ }

        impl Rule {
            pub const COUNT: usize = [$($id),+].len();

            pub fn id(self) -> &'static str {
                match self { $(Self::$rule => $id),+ }
            }

            fn default_severity(self) -> Severity {
                match self { $(Self::$rule => Severity::$severity),+ }
            }
        }
    };
}

define_rules! {
    NotAnObject: "not-an-object", Error;
    RootType: "root-type", Error;
    RemoteRef: "remote-ref", Error;
    RefLoop: "ref-loop", Error;
    BadHeader: "bad-header", Error;
    TooDeep: "too-deep", Error;
    TooLarge: "too-large", Error;
    LookalikeName: "lookalike-name", Error;
    // These are warnings because benign servers violate each of them.
    NoSchema: "no-schema", Warning;
    NoRootType: "no-root-type", Warning;
    InvalidSchema: "invalid-schema", Warning;
    UnknownDialect: "unknown-dialect", Warning;
    DanglingRef: "dangling-ref", Warning;
    UntypedParameter: "untyped-parameter", Warning;
    UndescribedParameter: "undescribed-parameter", Warning;
    UnconstrainedParameter: "unconstrained-parameter", Warning;
    OddName: "odd-name", Warning;
    SimilarName: "similar-name", Warning;
}

/// Severities and size limits for tool schemas.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The base severities.
    preset: Preset,
    /// Severities by rule, which override `preset`.
    severity: BTreeMap<Rule, Level>,
    /// The maximum nesting depth of subschemas. The default is 32.
    pub max_depth: usize,
    /// The maximum number of subschemas with every `$ref` expanded. The default is 50,000.
    pub max_subschemas: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            preset: Preset::Default,
            severity: BTreeMap::new(),
            max_depth: 32,
            max_subschemas: 50_000,
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Preset {
    /// Denies only unsafe or unusable schemas.
    Default,
    /// Makes every rule an error.
    Strict,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Level {
    Error,
    Warning,
    Info,
    Off,
}

impl Settings {
    /// Returns the effective severity of `rule`, or `None` if the rule is off.
    pub fn get_severity(&self, rule: Rule) -> Option<Severity> {
        match (self.severity.get(&rule), &self.preset) {
            (Some(Level::Error), _) | (None, Preset::Strict) => Some(Severity::Error),
            (Some(Level::Warning), _) => Some(Severity::Warning),
            (Some(Level::Info), _) => Some(Severity::Info),
            (Some(Level::Off), _) => None,
            (None, Preset::Default) => Some(rule.default_severity()),
        }
    }
}
