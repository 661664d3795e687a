//! One definition and its scan result.

mod builder;
mod hook_effects;

use std::fmt;
use std::sync::Arc;

use smol_str::SmolStr;

pub use self::builder::{CapabilityBuilder, parse_definition};
pub use self::hook_effects::HookEffects;
use crate::{Digest, Finding, Json, Kind, PinScope, Verdict};

/// The behaviour hints that a tool declares. `None` is a hint that the tool omits.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
#[non_exhaustive]
pub struct Hints {
    /// `readOnlyHint`. MCP's default is false.
    pub read_only: Option<bool>,
    /// `destructiveHint`. MCP's default is true.
    pub destructive: Option<bool>,
    /// `idempotentHint`. MCP's default is false.
    pub idempotent: Option<bool>,
    /// `openWorldHint`. MCP's default is true.
    pub open_world: Option<bool>,
}

/// One tool, prompt, resource, resource template or set of instructions, with its scan result.
#[derive(Clone, Debug)]
pub struct Capability {
    id: u64,
    server: SmolStr,
    kind: Kind,
    name: SmolStr,
    advertised: Json,
    hash: Digest,
    schema_hash: Option<Digest>,
    hints: Hints,
    effects: HookEffects,
    pin_scope: PinScope,
    /// Set for a listed resource whose URI is not in normal form.
    normalized_uri: Option<SmolStr>,
    /// A copy named by `normalized_uri`.
    normalized: Option<Arc<Self>>,
    is_well_formed: bool,
    is_dropped_by_default: bool,
    is_listed: bool,
    /// When true, the last finding is the reason.
    is_held: bool,
}

impl Capability {
    /// The operator's name for the server.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// The names by which policies and routes select the server: [`server`](Self::server), and
    /// `NAME` if that is `PROJECT_PATH/NAME`.
    #[doc(hidden)]
    pub fn server_names(&self) -> impl Iterator<Item = &str> {
        crate::server_name::iter_names(self.server())
    }

    /// The kind of definition.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The definition's `name`, `uri` or `uriTemplate`, or `instructions`. Empty if the definition
    /// has no such value.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The definition to show a client, including plugins' edits.
    pub fn definition(&self) -> &Json {
        self.effects.edited.as_ref().unwrap_or(&self.advertised)
    }

    /// The definition as the server sent it.
    pub fn advertised(&self) -> &Json {
        &self.advertised
    }

    /// The hash of [`advertised`](Self::advertised).
    pub fn hash(&self) -> Digest {
        self.hash
    }

    /// The hash of a tool's advertised `inputSchema`.
    pub fn schema_hash(&self) -> Option<Digest> {
        self.schema_hash
    }

    /// A tool's advertised hints.
    pub fn hints(&self) -> Hints {
        self.hints
    }

    /// The tags from routes and plugins, sorted.
    pub fn tags(&self) -> &[String] {
        &self.effects.tags
    }

    /// The findings from routes, plugins and pins.
    pub fn findings(&self) -> &[Finding] {
        &self.effects.findings
    }

    /// The combined result of scanning and pins. Policy is evaluated later, for each caller.
    pub fn verdict(&self) -> Verdict {
        if self.denial().is_some() {
            Verdict::Deny
        } else if self.is_held {
            Verdict::Hold
        } else if self.effects.edited.is_some() {
            Verdict::Modify
        } else {
            Verdict::Allow
        }
    }

    /// The first error finding, if the definition is denied.
    pub fn denial(&self) -> Option<&Finding> {
        self.effects.denial()
    }

    /// The finding that explains why the definition is held, if it is held.
    pub fn hold_reason(&self) -> Option<&Finding> {
        self.effects.findings.last().filter(|_| self.is_held)
    }

    /// Whether a check that is enabled by default, not by the operator, denies the definition.
    pub fn is_dropped_by_default(&self) -> bool {
        self.is_dropped_by_default
    }

    /// Whether the server lists the definition. An unlisted URI that a caller reads is not listed.
    pub fn is_listed(&self) -> bool {
        self.is_listed
    }

    /// An identifier that only clones of this capability share, for use as a cache key.
    #[doc(hidden)]
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The kind and name, which identify a capability within a catalog.
    #[doc(hidden)]
    pub fn key(&self) -> (Kind, &str) {
        (self.kind, &self.name)
    }

    /// The part of the definition that a pin covers.
    #[doc(hidden)]
    pub fn pin_scope(&self) -> PinScope {
        self.pin_scope
    }

    /// Whether the definition was parsed successfully. Plugins never receive a malformed
    /// definition.
    #[doc(hidden)]
    pub fn is_well_formed(&self) -> bool {
        self.is_well_formed
    }

    /// The name, followed by the normal form of a listed URI that is not in normal form.
    #[doc(hidden)]
    pub fn equivalent_names(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.name()).chain(self.normalized_uri.as_deref())
    }

    /// This capability under each of its [`equivalent_names`](Self::equivalent_names).
    #[doc(hidden)]
    pub fn equivalent_forms(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(self.normalized.as_deref())
    }
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kind.display_named(&self.name).fmt(f)
    }
}
