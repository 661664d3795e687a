//! Parsing a definition, and mutating it while it is scanned.

use std::collections::HashMap;
use std::fmt::Display;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use smol_str::SmolStr;

use super::{Capability, Hints, HookEffects};
use crate::json::JsonValue;
use crate::{Digest, Finding, Json, JsonObject, Kind, Limits, PinScope, uri};

/// The members of a definition that Toolgate or a client acts on.
const DEFINITION_KEYS: &[&str] =
    &["name", "uri", "uriTemplate", "description", "inputSchema", "outputSchema", "annotations"];

/// A capability that is still being scanned. A finished [`Capability`] is immutable, so decisions
/// can be cached by its id.
#[derive(Debug)]
pub struct CapabilityBuilder(Capability);

impl CapabilityBuilder {
    /// Parses and hashes `definition`. A malformed definition gets an error finding.
    pub fn parse(server: &SmolStr, kind: Kind, definition: &Json, limits: &Limits) -> Self {
        let parsed = parse_definition(kind, definition, limits);
        let (name, hash) = match &parsed {
            Ok((name, tree)) => (name.clone(), tree.hash()),
            Err(_) => (recover_name(kind, definition), Digest::from_content(definition.text())),
        };
        let tool = parsed.as_ref().ok().filter(|_| kind == Kind::Tool).map(|(_, tree)| tree);
        Self(Capability {
            id: generate_id(),
            server: server.clone(),
            kind,
            name,
            advertised: definition.clone(),
            hash,
            schema_hash: tool.and_then(|tool| tool.get("inputSchema")).map(JsonValue::hash),
            hints: tool.map_or_default(read_hints),
            pin_scope: PinScope::Whole,
            normalized_uri: None,
            normalized: None,
            is_well_formed: parsed.is_ok(),
            is_dropped_by_default: false,
            is_listed: false,
            is_held: false,
            effects: HookEffects {
                findings: parsed.err().map_or_default(|finding| vec![*finding]),
                ..HookEffects::default()
            },
        })
    }

    /// Marks the definition as an entry of a server's list.
    #[must_use]
    pub fn into_listed(mut self) -> Self {
        self.0.is_listed = true;
        if self.0.kind == Kind::Resource {
            self.0.normalized_uri = uri::normalize(&self.0.name).ok().flatten().map(Into::into);
        }
        self
    }

    /// The accumulated edits, tags and findings.
    pub fn effects(&self) -> &HookEffects {
        &self.0.effects
    }

    /// Mutable access to the edits, tags and findings.
    pub fn effects_mut(&mut self) -> &mut HookEffects {
        &mut self.0.effects
    }

    /// Sets the part of the definition that a pin covers.
    pub fn set_pin_scope(&mut self, pin_scope: PinScope) {
        self.0.pin_scope = pin_scope;
    }

    /// Records whether a check that is enabled by default denies the definition.
    pub fn set_dropped_by_default(&mut self, is_dropped_by_default: bool) {
        self.0.is_dropped_by_default = is_dropped_by_default;
    }

    /// Hides the definition until it is approved. `reason` must remain the last finding.
    pub fn hold(&mut self, reason: Finding) {
        self.0.is_held = true;
        self.0.effects.findings.push(reason);
    }

    /// Finishes the capability.
    pub fn build(self) -> Capability {
        let mut capability = self.0;
        if let Some(name) = capability.normalized_uri.clone() {
            capability.normalized = Some(Arc::new(Capability {
                id: generate_id(),
                name,
                normalized_uri: None,
                normalized: None,
                ..capability.clone()
            }));
        }
        capability
    }
}

impl Deref for CapabilityBuilder {
    type Target = Capability;

    fn deref(&self) -> &Capability {
        &self.0
    }
}

impl From<Capability> for CapabilityBuilder {
    fn from(capability: Capability) -> Self {
        Self(Capability { id: generate_id(), ..capability })
    }
}

/// Parses `definition` into its name and tree.
///
/// # Errors
///
/// Returns an error finding if `definition` exceeds `limits`, has no name, or is ambiguous JSON.
pub fn parse_definition(
    kind: Kind,
    definition: &Json,
    limits: &Limits,
) -> Result<(SmolStr, JsonValue), Box<Finding>> {
    let malformed = |error: &dyn Display| Box::new(Finding::host_error("malformed", error));
    let size = definition.text().len();
    if size > limits.definition {
        let message = format!(
            "the definition is {size} bytes, and `limits.definition` allows {}",
            limits.definition
        );
        return Err(Box::new(Finding::host_error("too-large", message)));
    }
    let tree = definition.parse_tree(limits.depth).map_err(|error| malformed(&error))?;
    let Some(name_key) = kind.name_key() else {
        tree.as_str().ok_or_else(|| malformed(&"instructions must be a string"))?;
        return Ok((kind.as_str().into(), tree));
    };
    JsonObject::check_keys(tree.members().map(|(key, _)| key.as_str()), DEFINITION_KEYS)
        .map_err(|error| malformed(&error))?;
    match tree.get(name_key) {
        Some(JsonValue::String(name)) if !name.is_empty() => Ok((name.clone(), tree)),
        _ => Err(malformed(&format!("a {kind} must be an object with a string `{name_key}`"))),
    }
}

fn read_hints(tool: &JsonValue) -> Hints {
    let get_hint = |key| tool.get("annotations")?.get(key)?.as_bool();
    Hints {
        read_only: get_hint("readOnlyHint"),
        destructive: get_hint("destructiveHint"),
        idempotent: get_hint("idempotentHint"),
        open_world: get_hint("openWorldHint"),
    }
}

/// Reads the name of a malformed definition leniently, so that reports can show the name and calls
/// to it are denied.
fn recover_name(kind: Kind, definition: &Json) -> SmolStr {
    let Some(name_key) = kind.name_key() else { return kind.as_str().into() };
    let members = definition.to::<HashMap<String, Json>>();
    members.and_then(|members| members.get(name_key)?.to::<String>()).unwrap_or_default().into()
}

fn generate_id() -> u64 {
    static NEXT_ID: AtomicU64 = AtomicU64::new(0);
    NEXT_ID.fetch_add(1, Ordering::Relaxed)
}
