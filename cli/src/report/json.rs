//! The output of `toolgate scan --format json`.

use std::io;

use serde::Serialize;
use toolgate::{Capability, Catalog, Digest, Finding, Kind, Verdict};

use crate::style::print_json;

#[derive(Serialize)]
struct Report<'a> {
    capabilities: Vec<CapabilityEntry<'a>>,
}

#[derive(Serialize)]
pub struct CapabilityEntry<'a> {
    server: &'a str,
    kind: Kind,
    name: &'a str,
    hash: Digest,
    #[serde(skip_serializing_if = "Option::is_none")]
    schema_hash: Option<Digest>,
    verdict: Verdict,
    tags: &'a [String],
    findings: &'a [Finding],
}

impl<'a> From<&'a Capability> for CapabilityEntry<'a> {
    fn from(capability: &'a Capability) -> Self {
        Self {
            server: capability.server(),
            kind: capability.kind(),
            name: capability.name(),
            hash: capability.hash(),
            schema_hash: capability.schema_hash(),
            verdict: capability.verdict(),
            tags: capability.tags(),
            findings: capability.findings(),
        }
    }
}

pub fn print_report(catalogs: &[Catalog]) -> io::Result<()> {
    print_json(&Report {
        capabilities: super::iter_capabilities(catalogs).map(CapabilityEntry::from).collect(),
    })
}
