//! A plugin test case: the input of one hook, and the expected result.

use std::fmt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use toolgate::{
    Call, Caller, Capability, Catalog, DenialReason, Finding, Hook, Host, Json, Kind, Listing,
    Plugin, Refusal, Reply, SourceFile,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fixture {
    pub name: String,
    #[serde(default)]
    pub settings: Map<String, Value>,
    kind: Option<Kind>,
    definition: Option<Json>,
    /// Other definitions in the same catalog, for the review hook.
    #[serde(default, rename = "neighbours")]
    other_definitions: Vec<Json>,
    claims: Option<Json>,
    arguments: Option<Json>,
    reply: Option<Json>,
    message: Option<ServerMessage>,
    #[serde(rename = "verdict")]
    expected_verdict: Verdict,
    #[serde(default, rename = "rules")]
    expected_rules: Vec<String>,
    #[serde(default, rename = "tags")]
    expected_tags: Vec<String>,
    #[serde(rename = "edited")]
    expected_payload: Option<Json>,
}

/// The input of the server-message hook.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ServerMessage {
    method: String,
    params: Json,
}

#[derive(Clone, Copy, Deserialize, Eq, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    /// `scan` reports this verdict as `allow`.
    #[serde(alias = "allow")]
    Continue,
    Modify,
    Deny,
}

/// The output of the hook under test.
pub struct FixtureResult {
    pub elapsed: Duration,
    findings: Vec<Finding>,
    tags: Vec<String>,
    /// The definition, arguments, reply or message, if the hook changed it.
    edited_payload: Option<Json>,
}

impl Fixture {
    /// Reads a file that contains one fixture or an array of fixtures.
    pub fn read_file(path: &Path) -> Result<Vec<Self>> {
        let file = SourceFile::read(path)?;
        let fixtures = if file.text().trim_start().starts_with('[') {
            serde_json::from_str(file.text())
        } else {
            serde_json::from_str(file.text()).map(|fixture| vec![fixture])
        };
        fixtures.with_context(|| format!("`{}` is not a valid fixture file", file.name()))
    }

    /// Runs the hook that the fixture's fields select. `index` must be unique among the fixtures
    /// that share `host`.
    pub async fn run(&self, host: &Host, index: usize) -> Result<FixtureResult> {
        let hooks = self.select_hooks();
        ensure!(
            host.plugins().iter().flat_map(Plugin::hooks).any(|hook| hooks.contains(&hook)),
            "the plugin has no {} hook",
            Vec::from_iter(hooks.iter().map(Hook::to_string)).join(" or ")
        );

        // Scan results are cached by server, so a unique name makes the hooks run for each fixture.
        let server = format!("fixture-{index}");
        if let Some(message) = &self.message {
            return self.run_server_message_hook(host, &server, message).await;
        }
        let listing = self.build_listing(&server);
        let started_at = Instant::now();
        let catalog = host.preview(listing).await?;
        let capability = catalog.report().next().context("the catalog has no definition")?;
        if self.arguments.is_some() || self.reply.is_some() {
            return self.run_invoke_hook(host, &catalog, capability).await;
        }
        Ok(FixtureResult {
            elapsed: started_at.elapsed(),
            findings: capability.findings().into(),
            tags: capability.tags().into(),
            edited_payload: clone_if_changed(capability.advertised(), capability.definition()),
        })
    }

    fn select_hooks(&self) -> &'static [Hook] {
        match (&self.reply, &self.arguments) {
            _ if self.message.is_some() => &[Hook::ServerMessage],
            (Some(_), _) => &[Hook::After],
            (None, Some(_)) => &[Hook::Before],
            (None, None) => &[Hook::Register, Hook::Review],
        }
    }

    fn build_listing(&self, server: &str) -> Listing {
        let definition = self.definition.clone().unwrap_or_else(|| {
            let schema = json!({ "type": "object" });
            json!({ "name": "example", "description": "An example.", "inputSchema": schema }).into()
        });
        let definitions = std::iter::once(definition).chain(self.other_definitions.clone());
        Listing::new(server).with(self.kind.unwrap_or(Kind::Tool), definitions)
    }

    fn create_caller(&self) -> Result<Caller> {
        Ok(match &self.claims {
            Some(claims) => Caller::from_claims(claims.clone())?,
            None => Caller::named("tester"),
        })
    }

    async fn run_server_message_hook(
        &self,
        host: &Host,
        server: &str,
        message: &ServerMessage,
    ) -> Result<FixtureResult> {
        ensure!(
            self.arguments.is_none() && self.reply.is_none() && self.definition.is_none(),
            "`message` cannot be combined with `arguments`, `reply` or `definition`"
        );
        let ServerMessage { method, params } = message;
        let caller = self.create_caller()?;
        let started_at = Instant::now();
        let filtered = host.filter_server_message(server, &caller, method, params.clone()).await;
        let elapsed = started_at.elapsed();
        let edited_payload =
            filtered.as_ref().ok().and_then(|filtered| clone_if_changed(params, filtered));
        let findings = match filtered {
            Ok(_) => Vec::new(),
            Err(refusal) => vec![extract_hook_finding(refusal)?],
        };
        Ok(FixtureResult { elapsed, findings, tags: Vec::new(), edited_payload })
    }

    /// Runs the before hook, and the after hook if the fixture has a `reply`. The result describes
    /// the last hook that ran.
    async fn run_invoke_hook(
        &self,
        host: &Host,
        catalog: &Catalog,
        capability: &Capability,
    ) -> Result<FixtureResult> {
        let arguments = self.arguments.clone().unwrap_or(Json::EMPTY_OBJECT);
        let call = match capability.kind() {
            Kind::Tool => Call::tool(capability.name(), arguments.clone()),
            Kind::Prompt => Call::prompt(capability.name(), arguments.clone()),
            _ => Call::resource(capability.name()),
        };
        let caller = self.create_caller()?;

        let mut findings = Vec::new();
        let mut edited_payload = None;
        let mut started_at = Instant::now();
        match (host.before(catalog, &caller, &call).await, &self.reply) {
            (Ok(permit), None) => {
                findings.extend_from_slice(permit.findings());
                edited_payload = clone_if_changed(&arguments, permit.arguments());
            }
            (Err(refusal), None) => findings.push(extract_hook_finding(refusal)?),
            (Ok(permit), Some(reply)) => {
                started_at = Instant::now();
                match host.after(&permit, Reply::Success(reply.clone())).await {
                    Ok(final_reply) => edited_payload = clone_if_changed(reply, final_reply.body()),
                    Err(refusal) => findings.push(extract_hook_finding(refusal)?),
                }
            }
            (Err(refusal), Some(_)) => {
                bail!("the call was denied before the after hook ran: {}", refusal.reason())
            }
        }
        let elapsed = started_at.elapsed();
        Ok(FixtureResult { elapsed, findings, tags: capability.tags().into(), edited_payload })
    }

    /// Describes the first difference between `result` and the fixture's expectations. A plugin
    /// failure is always a mismatch, even if the expected verdict is `deny`.
    pub fn find_mismatch(&self, result: &FixtureResult) -> Option<String> {
        let FixtureResult { findings, tags, edited_payload, .. } = result;
        if let Some(failure) =
            findings.iter().find(|finding| finding.is_failure() || finding.plugin == Finding::HOST)
        {
            return Some(failure.to_string());
        }
        let denial = findings.iter().find(|finding| finding.is_error());
        let verdict = match (denial, edited_payload) {
            (Some(_), _) => Verdict::Deny,
            (None, Some(_)) => Verdict::Modify,
            (None, None) => Verdict::Continue,
        };
        if verdict != self.expected_verdict {
            let cause = denial.map_or_default(|finding| format!(" by {finding}"));
            return Some(format!("expected {}, and got {verdict}{cause}", self.expected_verdict));
        }
        let has_finding = |rule: &str| findings.iter().any(|finding| finding.rule == rule);
        if let Some(rule) = self.expected_rules.iter().find(|rule| !has_finding(rule)) {
            return Some(format!("no finding has the expected rule `{rule}`"));
        }
        if let Some(tag) = self.expected_tags.iter().find(|tag| !tags.contains(tag)) {
            return Some(format!("the definition is not tagged `{tag}`"));
        }
        let expected = self.expected_payload.as_ref()?;
        let actual = edited_payload.as_ref()?;
        (expected.value_hash() != actual.value_hash())
            .then(|| format!("the payload differs from `edited`: it was edited to {actual}"))
    }
}

fn clone_if_changed(original: &Json, current: &Json) -> Option<Json> {
    (original != current).then(|| current.clone())
}

/// Returns the finding with which a hook denied the call, or an error for any other `refusal`.
fn extract_hook_finding(refusal: Refusal) -> Result<Finding> {
    match refusal {
        Refusal::Denied(DenialReason::Hook(_, finding)) => Ok(*finding),
        _ => bail!("the call was denied before the hook ran: {}", refusal.reason()),
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Continue => "continue",
            Self::Modify => "modify",
            Self::Deny => "deny",
        })
    }
}
