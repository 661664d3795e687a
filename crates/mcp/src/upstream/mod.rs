//! The transports to a server: a child process on stdio, or Streamable HTTP.

mod child;
mod command;
mod connection_pool;
mod endpoint;
mod http;
mod process_groups;
mod response_decoder;

use std::io;
use std::process::ExitStatus;
use std::sync::Arc;

use tokio::sync::mpsc;
use tokio::time::Instant;
use toolgate_core::{Diagnostic, Digest};

pub use self::command::Command;
pub use self::endpoint::{Endpoint, TransportError};
pub use self::process_groups::kill_server_processes;
use crate::budget::Account;
use crate::message::{Message, ParseError};
use crate::rpc_error::RpcError;

/// The connection configuration of a server. Can contain credentials, so it does not implement
/// `Debug`.
#[derive(Clone)]
pub enum Upstream {
    /// A stdio server, which is spawned for each session.
    Command(Command),
    /// A Streamable HTTP server.
    Endpoint(Box<Endpoint>),
}

/// A failure to configure, start or use a server.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum UpstreamError {
    /// The server's process could not be spawned.
    #[error("cannot start `{program}`: {source}; give its full path, and each argument separately")]
    Spawn {
        /// The program's file name, without its arguments.
        program: String,
        /// The operating system's error.
        source: io::Error,
    },
    /// The command, the URL or a header is invalid.
    #[error("{0}")]
    InvalidConfig(String),
    /// A credential cannot be read.
    #[error(transparent)]
    Secret(#[from] Diagnostic),
    /// The server's process failed while the client was connected.
    #[error("the server stopped ({0}); its own messages, if any, are above")]
    Exited(ExitStatus),
    /// The server responded with 404 to a request that had its session id.
    #[error("the server has ended the session; connect again")]
    SessionEnded,
    /// Initialization or a list request failed.
    #[error("cannot read the server's catalog: {0}")]
    Catalog(RpcError),
}

/// The reason for stopping a transport, which determines how long a child process has to exit.
#[derive(Clone, Copy, Debug)]
pub enum StopReason {
    /// The client closed its input at this time.
    ClientClosed(Instant),
    /// Any other reason, such as a signal or the end of an HTTP session.
    Requested,
}

/// The receiver of a server's messages.
pub trait MessageHandler: Send + Sync {
    /// Handles one message. The message's source stream is not read until this method completes.
    fn handle_message(
        self: &Arc<Self>,
        message: Result<Message, ParseError>,
    ) -> impl Future<Output = ()> + Send;
}

impl Upstream {
    /// Returns the name of a server that the operator has not named: its program or host, and a
    /// digest of its command line or URL.
    pub fn default_name(&self) -> String {
        match self {
            Self::Command(command) => format_name(&command.program_name(), command.digest()),
            Self::Endpoint(endpoint) => {
                let uri = endpoint.uri();
                format_name(uri.host().unwrap_or_default(), Digest::from_content(uri.to_string()))
            }
        }
    }

    /// Sends `outbound` to the server and passes its messages to `handler`, until the server
    /// disconnects or `stop` completes. Then ends the process or the HTTP session. The server's
    /// messages are buffered in `account`.
    ///
    /// # Errors
    ///
    /// Fails if the server cannot be started, exits with a failure, or ends the HTTP session.
    pub async fn run_transport(
        &self,
        handler: &Arc<impl MessageHandler>,
        outbound: mpsc::Receiver<Message>,
        account: Account,
        stop: impl Future<Output = StopReason>,
    ) -> Result<(), UpstreamError> {
        match self {
            Self::Command(command) => {
                child::run_transport(command, handler, outbound, account, stop).await
            }
            Self::Endpoint(endpoint) => {
                http::run_transport(endpoint, handler, outbound, account, stop).await
            }
        }
    }
}

impl From<Endpoint> for Upstream {
    fn from(endpoint: Endpoint) -> Self {
        Self::Endpoint(Box::new(endpoint))
    }
}

fn format_name(label: &str, digest: Digest) -> String {
    format!("{label}-{}", digest.to_hex_prefix(12))
}
