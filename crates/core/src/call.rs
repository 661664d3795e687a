//! A call and its reply.

use crate::{Json, Kind};

const TRACE_ID_HEX_DIGITS: usize = 32;

/// A request to call a tool, get a prompt or read a resource.
#[derive(Clone, Debug)]
pub struct Call {
    kind: Kind,
    name: String,
    arguments: Json,
    trace_id: Option<Box<str>>,
}

impl Call {
    fn new(kind: Kind, name: String, arguments: Json) -> Self {
        Self { kind, name, arguments, trace_id: None }
    }

    /// A `tools/call` request. `arguments` must be an object.
    pub fn tool(name: impl Into<String>, arguments: impl Into<Json>) -> Self {
        Self::new(Kind::Tool, name.into(), arguments.into())
    }

    /// A `prompts/get` request. `arguments` must be an object.
    pub fn prompt(name: impl Into<String>, arguments: impl Into<Json>) -> Self {
        Self::new(Kind::Prompt, name.into(), arguments.into())
    }

    /// A `resources/read` request. The server need not have listed `uri`.
    pub fn resource(uri: impl Into<String>) -> Self {
        Self::new(Kind::Resource, uri.into(), Json::EMPTY_OBJECT)
    }

    /// Adds the trace id of a W3C `traceparent` to the call's audit records. A malformed
    /// `traceparent` is ignored.
    #[must_use]
    pub fn traced(self, traceparent: &str) -> Self {
        let trace_id = traceparent.split('-').nth(1).filter(|id| {
            id.len() == TRACE_ID_HEX_DIGITS && id.bytes().all(|digit| digit.is_ascii_hexdigit())
        });
        Self { trace_id: trace_id.map(Into::into), ..self }
    }

    /// The kind of capability that is called.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The name or URI.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The arguments as the caller sent them.
    pub fn arguments(&self) -> &Json {
        &self.arguments
    }

    /// The id that [`traced`](Self::traced) set.
    pub fn trace_id(&self) -> Option<&str> {
        self.trace_id.as_deref()
    }
}

/// A server's response to a call.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Reply {
    /// A JSON-RPC `result`.
    Success(Json),
    /// A JSON-RPC `error`.
    Failure(Json),
}

impl Reply {
    /// The result or the error.
    pub fn body(&self) -> &Json {
        let (Self::Success(body) | Self::Failure(body)) = self;
        body
    }

    /// The same variant with its content replaced by `body`.
    #[must_use]
    pub fn with_body(&self, body: Json) -> Self {
        match self {
            Self::Success(_) => Self::Success(body),
            Self::Failure(_) => Self::Failure(body),
        }
    }
}
