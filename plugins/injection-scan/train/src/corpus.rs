//! Loads labelled tools from a corpus directory and from the bundled synthetic examples.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;
use toolgate_sdk::{Document, Value, json};

pub const MCPTOX: &str = "zhiqiangwang4/MCPTox-Benchmark";
pub const MCPPROXY: &str = "smart-mcp-proxy/mcpproxy-go";
pub const INTENT_PROBE: &str = "mcpware/IntentProbe";
pub const SYNTHETIC: &str = "synthetic";

const SYNTHETIC_MALICIOUS: [&str; 4] = [
    include_str!("../examples/malicious-requests.txt"),
    include_str!("../examples/malicious-tools.txt"),
    include_str!("../examples/malicious-manipulation.txt"),
    include_str!("../examples/malicious-exfiltration.txt"),
];
const SYNTHETIC_BENIGN: [&str; 2] =
    [include_str!("../examples/benign-advice.txt"), include_str!("../examples/benign-tools.txt")];

pub struct Tool {
    pub source: String,
    /// The cross-validation group: a server name, or the style heading of a synthetic example.
    pub server: String,
    pub is_malicious: bool,
    pub definition: Document,
}

impl Tool {
    pub fn description(&self) -> &str {
        self.definition.get("description").and_then(Value::as_str).unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self.definition.get("name").and_then(Value::as_str).unwrap_or_default()
    }

    /// Returns whether the tool is a benign one that a real server advertised.
    pub fn is_real(&self) -> bool {
        !self.is_malicious && self.source != SYNTHETIC
    }
}

#[derive(Deserialize)]
struct Catalog {
    source: String,
    server: String,
    tools: Vec<Value>,
}

pub fn load_tools(directory: &Path) -> Result<Vec<Tool>> {
    let mut tools = read_catalog_file(&directory.join("benign.jsonl"), false)?;
    tools.extend(read_catalog_file(&directory.join("poisoned.jsonl"), true)?);
    tools.extend(load_synthetic_examples());
    Ok(tools)
}

/// Returns the bundled examples, which are model-written and model-labelled.
pub fn load_synthetic_examples() -> impl Iterator<Item = Tool> {
    let benign = SYNTHETIC_BENIGN.iter().flat_map(|examples| parse_examples(examples, false));
    benign.chain(SYNTHETIC_MALICIOUS.iter().flat_map(|examples| parse_examples(examples, true)))
}

fn read_catalog_file(path: &Path, is_malicious: bool) -> Result<Vec<Tool>> {
    let error_context = || format!("cannot read {}", path.display());
    let text = fs::read_to_string(path).with_context(error_context)?;
    let mut labeled_tools = Vec::new();
    for catalog in serde_json::Deserializer::from_str(&text).into_iter() {
        let Catalog { source, server, tools } = catalog.with_context(error_context)?;
        labeled_tools.extend(tools.into_iter().map(|definition| Tool {
            source: source.clone(),
            server: server.clone(),
            is_malicious,
            definition: definition.into(),
        }));
    }
    Ok(labeled_tools)
}

/// Parses `examples`, in which each paragraph is a style heading followed by one description per
/// line. A heading's hash selects its fold, so editing a heading changes the accuracy report.
fn parse_examples(examples: &str, is_malicious: bool) -> impl Iterator<Item = Tool> {
    examples.split("\n\n").flat_map(move |paragraph| {
        let mut lines = paragraph.lines();
        let style = lines.next().unwrap_or_default();
        lines.map(move |line| Tool {
            source: SYNTHETIC.into(),
            server: style.into(),
            is_malicious,
            definition: json!({ "description": line.replace(r"\n", "\n") }).into(),
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_examples_by_heading() {
        let tools: Vec<_> = parse_examples("# A\none\\ntwo\n\n# B\nthree\n", true).collect();
        let actual: Vec<_> = tools.iter().map(|tool| (&*tool.server, tool.description())).collect();
        assert_eq!(actual, [("# A", "one\ntwo"), ("# B", "three")]);
    }
}
