//! `--format html`: a self-contained page without scripts or external resources.

use std::io::{self, Write};

use maud::{DOCTYPE, Markup, PreEscaped, html};
use toolgate::{Capability, Catalog, Escaped, Finding, Verdict};

use super::excerpt::Excerpt;
use super::{describe_verdict, is_shown_by_default, iter_capabilities};
use crate::style::format_count;

const CONTENT_SECURITY_POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'";
const VERDICTS: [Verdict; 4] = [Verdict::Deny, Verdict::Hold, Verdict::Modify, Verdict::Allow];

pub fn print_report(catalogs: &[Catalog]) -> io::Result<()> {
    let filter_by_verdict = |verdict| {
        iter_capabilities(catalogs).filter(move |capability| capability.verdict() == verdict)
    };
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(CONTENT_SECURITY_POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Toolgate scan" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { "Toolgate scan" }
                p { (format_count(iter_capabilities(catalogs).count(), "definition")) " from " (format_count(catalogs.len(), "server")) }
                nav {
                    @for verdict in VERDICTS {
                        a .(verdict) href={ "#" (verdict) } { b { (filter_by_verdict(verdict).count()) } " " (describe_verdict(verdict)) }
                    }
                }
                @for verdict in VERDICTS.into_iter().filter(|verdict| filter_by_verdict(*verdict).next().is_some()) {
                    section id=(verdict) {
                        h2 .(verdict) { (describe_verdict(verdict)) }
                        @for capability in filter_by_verdict(verdict) { (render_capability(capability)) }
                    }
                }
            }
        }
    };
    writeln!(io::stdout(), "{}", page.into_string())
}

fn render_capability(capability: &Capability) -> Markup {
    let findings = capability.findings();
    html! {
        details open[findings.iter().any(|finding| is_shown_by_default(capability, finding))] {
            summary {
                (capability.kind()) " " b { bdi { (Escaped(capability.name())) } }
                " of " bdi { (Escaped(capability.server())) }
                @for tag in capability.tags() { " " span.tag { (Escaped(tag)) } }
                @if !findings.is_empty() { " " small { (format_count(findings.len(), "finding")) } }
            }
            p { small { code { (capability.hash()) } } }
            @for finding in findings { (render_finding(capability, finding)) }
        }
    }
}

fn render_finding(capability: &Capability, finding: &Finding) -> Markup {
    html! {
        p {
            b .(finding.severity) { (finding.severity) } " " code { (finding.id()) } " "
            bdi { (Escaped(&finding.message)) }
            @if !finding.pointer.is_empty() { " at " code { (Escaped(&finding.pointer)) } }
        }
        @if let Some(Excerpt { before, passage, after }) = Excerpt::from_finding(capability, finding) {
            blockquote { (before) mark { (passage) } (after) }
        }
    }
}
