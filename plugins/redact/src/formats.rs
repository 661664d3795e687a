//! Finds credentials by their format.

use regex::bytes::{Regex, RegexBuilder};

use crate::placeholders::is_placeholder;
use crate::secret::Secret;

/// Each alternative matches or fails within a bounded distance. An alternative with unbounded
/// lookahead would be retried after every match of another, in quadratic time, so each such format
/// has its own pattern.
const VENDOR_TOKEN: &str = r"
      gh[pousr]_[[:alnum:]]{30,} | github_pat_\w{22,}               # GitHub
    | gl(?:pat|dt|rt|ptt)-[\w-]{20,}(?:\.[[:alnum:]]{2}\.[[:alnum:]]{9})? # GitLab
    | \b(?:AKIA|ASIA)[A-Z0-9]{16}\b                                 # AWS
    | \bAIza[\w-]{35} | ya29\.[\w-]{20}[\w.-]*[\w-] | GOCSPX-[\w-]{24,} # Google
    | (?:xox[abeoprs]|xapp)-\d[[:alnum:]-]{8,}                      # Slack
    | hooks\.slack\.com/services/T[\w/]{20,}
    | discord(?:app)?\.com/api/webhooks/\d{15,22}/[\w-]{40,}        # Discord
    | [sr]k_(?:live|test)_[[:alnum:]]{16,} | whsec_[[:alnum:]+/]{24,}=* # Stripe
    | \bsk-(?:proj|svcacct|admin|ant|or-v1)-[\w-]{20,}              # OpenAI, Anthropic, OpenRouter
    | \bsk-[[:alnum:]]{20,}
    | \b(?:hf_|gsk_|xai-|pplx-|r8_)[[:alnum:]]{30,}                 # Other model hosts
    | npm_[[:alnum:]]{36,} | pypi-AgE[\w-]{40,} | dckr_pat_[\w-]{24,} # Registries
    | \bSG\.[\w-]{22}\.[\w-]{43}                                    # SendGrid
    | \bSK[0-9a-f]{32}\b                                            # Twilio
    | shp(?:at|ca|pa|ss)_[[:xdigit:]]{32}                           # Shopify
    | do[opr]_v1_[0-9a-f]{64}                                       # DigitalOcean
    | \bdapi[0-9a-f]{32}                                            # Databricks
    | \bhv[sb]\.[\w-]{24,}                                          # Vault
    | \b(?:lin_api|ntn|sbp)_[[:alnum:]]{40,}                        # Linear, Notion, Supabase
    | ATATT3[\w=-]{40,}                                             # Atlassian
    | \d{8,10}:AA[\w-]{33}                                          # Telegram
    | AGE-SECRET-KEY-1[A-Z0-9]{58}
";

/// Matches a PEM key through its `END` line, allowing line prefixes, or a truncated key.
const PRIVATE_KEY: &str = r#"
    -----BEGIN[A-Z0-9\ ]{1,20}PRIVATE\ KEY(?:\ BLOCK)?-----
    (?: (?:-?[^"-])* [[:alnum:]+/]{16} (?:-?[^"-])* -----END[A-Z0-9\ ]{1,40}-----
      | (?:\s*(?:Proc-Type|DEK-Info):\ [\w,-]+)* (?:\s*[[:alnum:]+/=]{16,})+ )
"#;

const BUILT_IN: [(&str, &str); 5] = [
    ("vendor-token", VENDOR_TOKEN),
    ("private-key", PRIVATE_KEY),
    ("jwt", r"eyJ[\w-]{8,} \. (?: e[wy3][\w-]+ \. [\w-]* | [\w-]* (?:\.[\w-]{8,}){3} )"),
    ("authorization", r"\b[Bb]earer\ (?<secret> [\w.~+/-]{12,} \d [\w.~+/-]* [\w~+/-] =* )"),
    ("url-password", r#":// [^\s/?:"'\\\[]* : (?<secret> [^\s/?"\\]+ ) @"#),
];

pub struct Format {
    rule: &'static str,
    pattern: Regex,
    has_secret_group: bool,
}

impl Format {
    pub fn compile_built_in() -> Result<Vec<Self>, String> {
        BUILT_IN.iter().map(|(rule, pattern)| Self::new(rule, &format!("(?x){pattern}"))).collect()
    }

    pub fn compile_custom(pattern: &str) -> Result<Self, String> {
        let format = Self::new("custom", pattern)?;
        if format.pattern.is_match(b"") {
            return Err(
                "the pattern matches the empty string; require at least one character".into()
            );
        }
        Ok(format)
    }

    fn new(rule: &'static str, pattern: &str) -> Result<Self, String> {
        let pattern = compile_regex(pattern)?;
        let has_secret_group = pattern.capture_names().any(|name| name == Some("secret"));
        Ok(Self { rule, pattern, has_secret_group })
    }

    pub fn find_secrets(&self, text: &[u8], secrets: &mut Vec<Secret>) {
        let to_secret = |matched: regex::bytes::Match<'_>| {
            (!matched.is_empty()).then(|| Secret { rule: self.rule, span: matched.range() })
        };
        if !self.has_secret_group {
            secrets.extend(self.pattern.find_iter(text).filter_map(to_secret));
        } else if self.pattern.is_match(text) {
            let groups =
                self.pattern.captures_iter(text).filter_map(|captures| captures.name("secret"));
            secrets.extend(
                groups.filter(|group| !is_placeholder(group.as_bytes())).filter_map(to_secret),
            );
        }
    }
}

/// Compiles `pattern` with ASCII-only classes, which keeps matching on the DFA engine for any
/// input.
pub fn compile_regex(pattern: &str) -> Result<Regex, String> {
    RegexBuilder::new(pattern).unicode(false).build().map_err(|error| error.to_string())
}
