//! The error type for starting a front end and for reloading its configuration.

use std::error::Error;
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use toolgate::LoadError;
use toolgate_mcp::UpstreamError;

use crate::listener::BindError;

/// A failure to start a front end, or to apply a reloaded manifest.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// The manifest, a plugin or the policy failed to load.
    #[error(transparent)]
    Load(#[from] LoadError),
    /// A reload found the manifest empty, as it is while being rewritten.
    #[error("the manifest is now empty; add a comment to it if that is intended")]
    EmptyManifest,
    /// A reload found that a file named in the manifest is empty.
    #[error("`{0}` is now empty; add a comment to it if that is intended")]
    EmptyFile(PathBuf),
    /// The manifest has no `[[server]]` entry.
    #[error("there is nothing to serve; add a `[[server]]` to the manifest")]
    NoServers,
    /// The address is not a loopback address, and the manifest lacks the named table, which
    /// configures authentication.
    #[error("will not listen on {0} without `{1}`; add that table, or listen on 127.0.0.1")]
    UnauthenticatedListener(SocketAddr, &'static str),
    /// The `[[server]]` entry with this name is invalid.
    #[error("server `{0}`: {1}")]
    Server(String, UpstreamError),
    /// The `[auth]` table is invalid, or the issuer's keys failed to load.
    #[error("`[auth]`: {0}")]
    Auth(Box<dyn Error + Send + Sync>),
    /// `serve.public_url` lacks a scheme or a host.
    #[error("`serve.public_url` must be an absolute URL, such as `https://tools.example.com`")]
    InvalidPublicUrl,
    /// Another setting of a front end is invalid.
    #[error("{0}")]
    Settings(String),
    /// The operating system failed to create a thread, a runtime or a signal handler.
    #[error("cannot start: {0}")]
    System(io::Error),
    /// The listening address cannot be bound.
    #[error(transparent)]
    Bind(#[from] BindError),
}
