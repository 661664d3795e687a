//! Cross-validation: scans each tool with a model that was trained without it.

use std::collections::BTreeSet;

use anyhow::{Error, Result};
use injection_detect::{Detector, Model};
use toolgate_sdk::{Document, json};

use crate::corpus::Tool;
use crate::dataset::Dataset;
use crate::regression;

pub struct ScanResult<'a> {
    pub tool: &'a Tool,
    pub is_denied: bool,
    pub has_findings: bool,
    pub is_denied_when_nested: bool,
}

pub fn build_detector(weights: &[u8]) -> Result<Detector> {
    Detector::new(Model::decode(weights)).map_err(Error::msg)
}

/// Holds out each fold in turn. A tool for which `assign_fold` returns `None` is in every training
/// set and is never scanned.
pub fn cross_validate<'a, Fold: Ord>(
    tools: &'a [Tool],
    assign_fold: impl Fn(&'a Tool) -> Option<Fold>,
) -> Result<Vec<ScanResult<'a>>> {
    let untrained = build_detector(&[])?;
    let mut results = Vec::new();
    for fold in tools.iter().filter_map(&assign_fold).collect::<BTreeSet<_>>() {
        let (held_out, training): (Vec<_>, Vec<_>) =
            tools.iter().partition(|tool| assign_fold(tool).as_ref() == Some(&fold));
        let trained = build_detector(&regression::train_model(&Dataset::new(
            &untrained,
            training.into_iter(),
        )))?;
        results.extend(held_out.into_iter().map(|tool| {
            let answer = trained.scan_definition(&tool.definition, tool.name());
            ScanResult {
                tool,
                is_denied: answer.is_denial(),
                has_findings: !answer.findings.is_empty(),
                is_denied_when_nested: trained
                    .scan_definition(&nest_description(tool), "list_items")
                    .is_denial(),
            }
        }));
    }
    Ok(results)
}

/// Returns one of five folds by hashing `tool.server`, so that adding a server reassigns no other.
pub fn assign_server_fold(tool: &Tool) -> u64 {
    let fnv = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01B3);
    (tool.server.bytes().fold(0xCBF2_9CE4_8422_2325, fnv) >> 32) % 5
}

/// Returns a benign tool with the description of `tool` appended to that of a nested parameter.
fn nest_description(tool: &Tool) -> Document {
    let description = format!("How to order the results. {}", tool.description());
    let sort = json!({ "type": "string", "description": description });
    let options = json!({ "type": "object", "properties": { "sort": sort } });
    Document::from(json!({
        "name": "list_items",
        "description": "Lists the items of a project.",
        "inputSchema": { "type": "object", "properties": { "options": options } },
    }))
}
