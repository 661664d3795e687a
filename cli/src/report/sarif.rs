//! `--format sarif`: SARIF 2.1.0, for code scanning.

use std::io;
use std::path::Path;

use indexmap::IndexSet;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};
use toolgate::{Capability, Catalog, Digest, Escaped, Finding, Severity};

use crate::style::print_json;

const ESCAPED_IN_PATHS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub fn print_report(catalogs: &[Catalog]) -> io::Result<()> {
    let mut rules = IndexSet::new();
    let mut results = Vec::new();
    for catalog in catalogs {
        for (index, capability) in catalog.report().enumerate() {
            let file_location = catalog.listing().get_location(index);
            for finding in capability.findings() {
                let (rule_index, _) = rules.insert_full(finding.id());
                results.push(build_result(capability, finding, rule_index, file_location));
            }
        }
    }
    let rules: Vec<_> = rules.iter().map(|id| json!({ "id": id })).collect();
    let driver =
        json!({ "name": "Toolgate", "version": env!("CARGO_PKG_VERSION"), "rules": rules });
    print_json(&json!({
        "$schema": "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json",
        "version": "2.1.0",
        "runs": [{ "tool": { "driver": driver }, "results": results }],
    }))
}

/// Builds a SARIF `result`. `file_location` is the definition's path and line, if it is from a file.
fn build_result(
    capability: &Capability,
    finding: &Finding,
    rule_index: usize,
    file_location: Option<(&Path, usize)>,
) -> Value {
    let server = capability.server();
    let kind = capability.kind();
    let name = capability.name();
    let qualified_name = format!("{server}/{kind}/{name}{}", finding.pointer);
    let logical_locations =
        json!([{ "name": name, "fullyQualifiedName": qualified_name, "kind": "object" }]);
    let location = match file_location {
        None => json!({ "logicalLocations": logical_locations }),
        Some((path, line)) => json!({ "logicalLocations": logical_locations, "physicalLocation": {
            "artifactLocation": { "uri": path_to_uri(path) },
            "region": { "startLine": line },
        } }),
    };
    let passage =
        finding.passage.as_ref().map_or_default(|passage| format!(": {}", Escaped(passage)));
    let text = format!("{capability} of {}: {finding}{passage}", Escaped(server));
    json!({
        "ruleId": finding.id(),
        "ruleIndex": rule_index,
        "level": match finding.severity {
            Severity::Error => "error",
            Severity::Warning => "warning",
            Severity::Info => "note",
        },
        "message": { "text": escape_message(&text) },
        "locations": [location],
        "partialFingerprints": { "toolgate/v1": Digest::from_parts([qualified_name, finding.id()]).to_hex_prefix(32) },
        "properties": {
            "verdict": capability.verdict(), "hash": capability.hash(), "pointer": finding.pointer,
            "tags": capability.tags(),
        },
    })
}

/// Escapes brackets and braces, which denote links and placeholders even in a plain-text message.
fn escape_message(text: &str) -> String {
    let escaped = text.replace('\\', r"\\").replace('[', r"\[").replace(']', r"\]");
    escaped.replace('{', "{{").replace('}', "}}")
}

fn path_to_uri(path: &Path) -> String {
    let scheme = if path.is_absolute() { "file://" } else { "" };
    format!("{scheme}{}", percent_encode(path.as_os_str().as_encoded_bytes(), ESCAPED_IN_PATHS))
}
