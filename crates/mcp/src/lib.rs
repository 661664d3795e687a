//! The MCP wire protocol: JSON-RPC messages, pagination, and stdio and HTTP clients. Contains no
//! policy.

pub mod budget;
pub mod mcp_headers;
pub mod media_type;
pub mod message;
pub mod method;
pub mod ndjson;
pub mod pagination;
pub mod peer;
pub mod request_meta;
pub mod rpc_error;
pub mod trace;
pub mod upstream;

pub use message::{Message, ParseError, RequestId};
pub use method::Method;
pub use rpc_error::RpcError;
pub use upstream::{Command, Endpoint, Upstream, UpstreamError};
