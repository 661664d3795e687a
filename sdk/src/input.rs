//! The input types of hooks. The constructors are intended for tests.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Document;

/// The kind of a capability.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, JsonSchema, Ord, PartialEq, PartialOrd)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A tool.
    Tool,
    /// A prompt.
    Prompt,
    /// A resource.
    Resource,
    /// A resource template.
    ResourceTemplate,
    /// The server's instructions, whose definition is a JSON string.
    Instructions,
}

/// A tool, prompt, resource, resource template or instructions that a server advertises.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Capability {
    /// The operator's name for the server.
    pub server: String,
    /// The kind of the capability.
    pub kind: Kind,
    /// The definition's `name`, `uri` or `uriTemplate`, or the literal `instructions`.
    pub name: String,
    /// The definition, with the edits of earlier plugins applied.
    pub definition: Document,
    /// The tags that routes and earlier plugins have added.
    pub tags: Vec<String>,
}

impl Capability {
    /// Creates a capability on a server named `test`, taking its name from `definition`.
    pub fn new(kind: Kind, definition: Value) -> Self {
        let name = match kind {
            Kind::Tool | Kind::Prompt => definition.get("name").and_then(Value::as_str),
            Kind::Resource => definition.get("uri").and_then(Value::as_str),
            Kind::ResourceTemplate => definition.get("uriTemplate").and_then(Value::as_str),
            Kind::Instructions => Some("instructions"),
        };
        Self {
            server: "test".into(),
            kind,
            name: name.unwrap_or_default().into(),
            definition: definition.into(),
            tags: Vec::new(),
        }
    }

    /// Creates a tool on a server named `test`.
    pub fn tool(definition: Value) -> Self {
        Self::new(Kind::Tool, definition)
    }

    /// Returns whether `tags` contains `tag`.
    pub fn has_tag(&self, tag: &str) -> bool {
        self.tags.iter().any(|existing| existing == tag)
    }
}

/// A tool call, a prompt get or a resource read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Call {
    /// The target of the call.
    pub capability: Capability,
    /// The arguments object, with the edits of earlier plugins applied. Empty for a resource read.
    pub arguments: Document,
    /// The caller's claims, if the plugin is granted `identity`.
    pub claims: Option<Document>,
}

impl Call {
    /// Creates a call to `capability`, with no claims.
    pub fn new(capability: Capability, arguments: Value) -> Self {
        Self { capability, arguments: arguments.into(), claims: None }
    }

    /// Creates a call to a tool whose definition contains only `name`.
    pub fn tool(name: &str, arguments: Value) -> Self {
        Self::new(Capability::tool(json!({ "name": name })), arguments)
    }
}

/// The server's response to a call.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reply {
    /// The JSON-RPC `result` or `error`.
    pub body: Document,
    /// `true` if `body` is a JSON-RPC `error`.
    pub failed: bool,
}

impl Reply {
    /// Creates a reply from a JSON-RPC `result`.
    pub fn success(result: Value) -> Self {
        Self { body: result.into(), failed: false }
    }

    /// Creates a reply from a JSON-RPC `error`.
    pub fn failure(error: Value) -> Self {
        Self { body: error.into(), failed: true }
    }
}

/// A request or notification from a server, or its response to a request that is not a call.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Message {
    /// The operator's name for the server.
    pub server: String,
    /// The MCP method, such as `sampling/createMessage` or `notifications/message`.
    pub method: String,
    /// The `params`, or the body of a response, with the edits of earlier plugins applied.
    pub params: Document,
    /// The recipient's claims, if the plugin is granted `identity`.
    pub claims: Option<Document>,
}

impl Message {
    /// Creates a message from a server named `test`, with no claims.
    pub fn new(method: &str, params: Value) -> Self {
        Self { server: "test".into(), method: method.into(), params: params.into(), claims: None }
    }
}
