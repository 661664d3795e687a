//! An MCP proxy that enforces a [`toolgate::Host`]'s decisions.
//!
//! The crate has three layers:
//!
//! - The private `enforce` module implements each MCP step once, as a function of its params or
//!   result.
//! - A [`Session`] applies those steps to one client's traffic. It receives messages through its
//!   methods and sends them through channels, and owns no socket or process.
//! - The front ends own the transports. [`stdio`] and [`http`] connect a session to a client and an
//!   [`Upstream`]. [`extmcp`] calls `enforce` directly, for a gateway that forwards messages itself.
//!
//! Every front end reads the current host from a [`ReloadableHost`].
#![recursion_limit = "256"]

pub mod admin;
mod blocking;
mod catalog_client;
mod command_hint;
mod enforce;
mod error;
pub mod extmcp;
pub mod http;
mod listener;
mod metrics;
mod pin_poller;
mod reload;
mod server_context;
mod session;
pub mod stdio;
mod upstream;

pub use catalog_client::read_catalog;
pub use command_hint::CommandHint;
pub use error::StartError;
pub use reload::ReloadableHost;
pub use server_context::ServerContext;
pub use session::{OutboundChannels, Session};
pub use toolgate_mcp::{Command, Endpoint, Message, ParseError, RpcError, Upstream, UpstreamError};
pub use upstream::build_upstream;
