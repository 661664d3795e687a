//! The types of the plugin contract, `wit/plugin.wit`.
//!
//! Output types are generated. Input types are declared here so that they can borrow their
//! strings, and are type-checked against each plugin when it is compiled.

use wasmtime::component::{ComponentType, Lower};

pub use self::generated::exports::toolgate::plugin::catalog::Outcome;
pub use self::generated::exports::toolgate::plugin::lifecycle::Description;
pub use self::generated::toolgate::plugin::types::{
    Answer, Edit, Finding, Kind, Severity, Verdict,
};

#[expect(missing_docs, reason = "`bindgen!` documents only the items that the WIT file documents")]
mod generated {
    wasmtime::component::bindgen!({ path: "wit", world: "plugin" });
}

/// One definition from a server.
#[derive(Clone, Copy, ComponentType, Lower)]
#[component(record)]
pub struct Capability<'a> {
    /// The configured name of the server.
    pub server: &'a str,
    /// The kind of definition.
    pub kind: Kind,
    /// The definition's `name`, `uri` or `uriTemplate`, or `instructions`.
    pub name: &'a str,
    /// The definition as JSON, with the edits of earlier plugins.
    pub definition: &'a str,
    /// The tags from routes and earlier plugins.
    pub tags: &'a [String],
}

/// A tool call, prompt request or resource read.
#[derive(Clone, Copy, ComponentType, Lower)]
#[component(record)]
pub struct Call<'a> {
    /// The target of the call.
    pub capability: Capability<'a>,
    /// The arguments as a JSON object, with the edits of earlier plugins.
    pub arguments: &'a str,
    /// The caller's claims as a JSON object, or `None` without the `identity` grant.
    pub claims: Option<&'a str>,
}

/// The server's response to a [`Call`].
#[derive(Clone, Copy, ComponentType, Lower)]
#[component(variant)]
pub enum Reply<'a> {
    /// The JSON-RPC `result`, as JSON.
    #[component(name = "success")]
    Success(&'a str),
    /// The JSON-RPC `error`, as JSON.
    #[component(name = "failure")]
    Failure(&'a str),
}

/// A message from a server that is not the response to a [`Call`].
#[derive(Clone, Copy, ComponentType, Lower)]
#[component(record)]
pub struct Message<'a> {
    /// The configured name of the server.
    pub server: &'a str,
    /// The MCP method.
    pub method: &'a str,
    /// The message's content as JSON, with the edits of earlier plugins.
    pub params: &'a str,
    /// The recipient's claims as a JSON object, or `None` without the `identity` grant.
    pub claims: Option<&'a str>,
}
