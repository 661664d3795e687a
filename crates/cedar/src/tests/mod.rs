//! Tests of [`CedarAdmission`] through its public interface.

mod arguments;
mod claims;
mod decisions;
mod lint;
mod toolhive;

use serde_json::{Value, json};
use toolgate_core::{
    Admission, Caller, Capability, CapabilityBuilder, Decision, Diagnostic, Effect, Kind, Limits,
    SourceFile,
};

use crate::{CedarAdmission, PolicyConfig};

const PERMIT_ALL: &str = "permit (principal, action, resource);";

fn create_config(policy: &str) -> PolicyConfig {
    PolicyConfig { sources: vec![SourceFile::new("policy.cedar", policy)], ..Default::default() }
}

fn load_policy(policy: &str) -> CedarAdmission {
    CedarAdmission::load(&create_config(policy)).unwrap()
}

/// Loads a ToolHive file whose `cedar` object is `settings`.
fn load_toolhive_file(settings: Value) -> Result<CedarAdmission, Diagnostic> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let content = json!({ "version": "1.0", "type": "cedarv1", "cedar": settings });
    std::fs::write(&file, content.to_string()).unwrap();
    CedarAdmission::load(&PolicyConfig { toolhive: Some(file.path().into()), ..Default::default() })
}

/// Formats a policy set that permits every request for which `condition` is false.
fn format_forbid(condition: &str) -> String {
    format!("{PERMIT_ALL} forbid (principal, action, resource) when {{ {condition} }};")
}

/// Creates a capability named `pay` on the server `bank`, with the other members of `definition`.
fn create_capability(kind: Kind, mut definition: Value) -> Capability {
    definition["name"] = "pay".into();
    let builder =
        CapabilityBuilder::parse(&"bank".into(), kind, &definition.into(), &Limits::default());
    Capability::clone(&builder)
}

fn create_tool(definition: Value) -> Capability {
    create_capability(Kind::Tool, definition)
}

fn create_caller(mut claims: Value) -> Caller {
    claims["sub"] = "ana".into();
    Caller::from_claims(claims).unwrap()
}

fn decide_call(admission: &CedarAdmission, capability: &Capability, arguments: &str) -> Decision {
    admission.allow(&Caller::named("ana"), capability, &arguments.parse().unwrap())
}

fn decide_for_claims(admission: &CedarAdmission, claims: Value) -> Effect {
    admission.allow(&create_caller(claims), &create_tool(json!({})), &json!({}).into()).effect()
}
