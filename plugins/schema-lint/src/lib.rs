//! Denies tool schemas that are unsafe or unusable, and warns about lesser defects. Across a
//! catalog, denies a name that spoofs another.

mod confusables;
mod dialect;
mod graph;
mod headers;
mod limits;
mod metaschema;
mod parameters;
mod references;
mod report;
mod settings;
mod skeleton;
#[cfg(test)]
mod tests;

use toolgate_sdk::{Answer, Capability, Kind, Outcome, Plugin, Register, Review, Value};

use crate::dialect::Dialect;
use crate::graph::Graph;
use crate::parameters::INPUT_SCHEMA_POINTER;
use crate::report::Report;
use crate::settings::{Rule, Settings};

const OUTPUT_SCHEMA_POINTER: &str = "/outputSchema";

struct SchemaLint {
    settings: Settings,
}

impl Plugin for SchemaLint {
    type Settings = Settings;

    fn configure(settings: Settings) -> Result<Self, String> {
        Ok(Self { settings })
    }
}

impl Register for SchemaLint {
    fn register(&self, capability: &Capability) -> Answer {
        if capability.kind != Kind::Tool {
            return Answer::pass();
        }
        let mut report = Report::new(&self.settings);
        check_name(&capability.name, &mut report);

        match capability.definition.get("inputSchema") {
            Some(schema) => {
                let graph = self.check_schema(schema, INPUT_SCHEMA_POINTER, &mut report);
                parameters::check_parameters(schema, &mut report);
                headers::check_headers(&graph, &mut report);
            }
            None => {
                report.add_finding(Rule::NoSchema, "the tool has no `inputSchema`", String::new)
            }
        }
        // Some servers serialize an absent field as null.
        if let Some(schema) =
            capability.definition.get("outputSchema").filter(|schema| !schema.is_null())
        {
            self.check_schema(schema, OUTPUT_SCHEMA_POINTER, &mut report);
        }
        report.into()
    }
}

impl Review for SchemaLint {
    fn review(&self, capabilities: &[Capability]) -> Outcome {
        Outcome::Entries(confusables::check_names(capabilities, &self.settings))
    }
}

impl SchemaLint {
    /// Applies the rules that input and output schemas share.
    fn check_schema<'a>(
        &self,
        schema: &'a Value,
        pointer: &'a str,
        report: &mut Report,
    ) -> Graph<'a> {
        let dialect = Dialect::from_schema(schema);
        let mut graph = Graph::new(schema, pointer, dialect);
        if schema.is_object() {
            references::link_references(&mut graph, report);
            limits::check_limits(&graph, &self.settings, report);
            metaschema::check_validity(&graph, dialect, report);
        } else {
            report.add_finding(Rule::NotAnObject, "the schema is not a JSON object", || {
                pointer.into()
            });
        }
        graph
    }
}

fn check_name(name: &str, report: &mut Report) {
    let is_name_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte);
    if !(1..=128).contains(&name.len()) || !name.bytes().all(is_name_byte) {
        let message = "`name` should be 1 to 128 ASCII letters, digits, `_`, `.` or `-`";
        report.add_finding_with_passage(Rule::OddName, message, || "/name".into(), Some(name));
    }
}

toolgate_sdk::plugin!(SchemaLint: Register, Review);
