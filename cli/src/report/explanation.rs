//! The output of `toolgate explain`.

use std::io::{self, Write};

use serde::Serialize;
use toolgate::audit::Outcome;
use toolgate::{Call, Decision, DenialReason, Effect, Escaped, Explanation, Finding, Json};

use super::{json, text};
use crate::options::Format;
use crate::style::{self, BOLD, ERROR, SUCCESS, WARNING, paint, print_json};

#[derive(Serialize)]
struct Report<'a> {
    listed: bool,
    decision: Effect,
    /// The component that made the decision.
    #[serde(rename = "by")]
    decision_source: &'static str,
    reason: String,
    policies: Vec<&'a str>,
    /// The detail that the caller receives with a denial.
    message: Option<String>,
    /// Cedar's error message for a policy that failed to evaluate.
    error: Option<&'a str>,
    finding: Option<&'a Finding>,
    /// The decision that monitor mode did not enforce.
    #[serde(rename = "would")]
    monitored_decision: Option<String>,
    hook_findings: &'a [Finding],
    arguments: Option<&'a Json>,
    capability: Option<json::CapabilityEntry<'a>>,
}

impl<'a> Report<'a> {
    fn new(explanation: &'a Explanation) -> Self {
        let cause = &explanation.reason;
        let decision =
            if let DenialReason::Policy(decision) = cause { Some(decision) } else { None };
        let message = match cause {
            DenialReason::InvalidArguments(error) => Some(error.to_string()),
            DenialReason::Hook(_, finding) => Some(finding.message.clone()),
            _ => decision.and_then(Decision::reason).map(String::from),
        };
        Self {
            listed: explanation.is_listed,
            decision: explanation.effect,
            decision_source: cause.decision_source().as_str(),
            reason: cause.to_string(),
            policies: decision
                .map_or_default(|decision| decision.policies().iter().map(|id| &**id).collect()),
            message,
            error: decision.and_then(Decision::detail),
            finding: cause.finding(),
            monitored_decision: explanation
                .monitored_denial
                .as_ref()
                .map(|cause| format!("{}: {cause}", Outcome::from(cause).as_str())),
            hook_findings: &explanation.findings,
            arguments: explanation.arguments.as_ref(),
            capability: explanation.capability.as_deref().map(Into::into),
        }
    }
}

pub fn print_explanation(call: &Call, explanation: &Explanation, format: Format) -> io::Result<()> {
    let report = Report::new(explanation);
    if let Format::Json = format {
        return print_json(&report);
    }
    let mut output = style::stdout();
    let decision = match report.decision {
        Effect::Allow => paint(SUCCESS, "allowed"),
        Effect::Approval => paint(WARNING, "needs approval"),
        Effect::Deny => paint(ERROR, "denied"),
    };
    let target = call.kind().display_named(call.name());
    let visibility = if report.listed { "listed" } else { "not listed" };
    writeln!(output, "{}: {visibility}, {decision}", paint(BOLD, target))?;
    let capability = explanation.capability.as_deref();
    let tags =
        capability.map(|capability| capability.tags().join(" ")).filter(|tags| !tags.is_empty());
    for (label, value) in [
        (report.decision_source, Some(report.reason.as_str())),
        ("message", report.message.as_deref()),
        ("error", report.error),
        ("would", report.monitored_decision.as_deref()),
        ("tags", tags.as_deref()),
        ("arguments", report.arguments.map(Json::text)),
    ] {
        if let Some(value) = value {
            writeln!(output, "  {label:9}  {}", Escaped(value))?;
        }
    }
    if let Some(capability) = capability {
        for finding in capability.findings().iter().chain(report.hook_findings) {
            text::write_finding(&mut output, capability, finding)?;
        }
    }
    output.flush()
}
