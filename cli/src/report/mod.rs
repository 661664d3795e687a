//! Rendering of command output.

pub mod audit;
mod diff;
mod excerpt;
pub mod explanation;
pub mod html;
pub mod json;
pub mod pins;
pub mod plugin_metadata;
pub mod review;
pub mod sarif;
pub mod text;

use toolgate::{Capability, Catalog, Finding, Severity, Verdict};

fn iter_capabilities(catalogs: &[Catalog]) -> impl Iterator<Item = &Capability> {
    catalogs.iter().flat_map(Catalog::report)
}

fn describe_verdict(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Allow => "allowed",
        Verdict::Modify => "edited",
        Verdict::Hold => "held",
        Verdict::Deny => "denied",
    }
}

/// Returns `true` if `finding` is shown without `--verbose`: an error, the reason for a hold, or a
/// warning with a passage. Such a warning indicates suspicious content rather than a style issue.
fn is_shown_by_default(capability: &Capability, finding: &Finding) -> bool {
    finding.is_error()
        || (capability.verdict() == Verdict::Hold && finding.plugin == Finding::HOST)
        || (finding.severity == Severity::Warning && finding.passage.is_some())
}
