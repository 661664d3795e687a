//! Converting a manifest's `[[server]]` entry to an [`Upstream`].

use toolgate::manifest::{Server, Transport};
use toolgate_mcp::{Command, Endpoint, Upstream, UpstreamError};

/// Builds the upstream of a `[[server]]` entry. Blocks while it reads credential files and the
/// system's root certificates.
///
/// # Errors
///
/// Fails if the URL or a header is invalid, the program is not found, or a credential is unreadable.
pub fn build_upstream(server: &Server) -> Result<Upstream, UpstreamError> {
    match &server.transport {
        Transport::Http { url, headers } => Endpoint::new(url, headers.clone()).map(Upstream::from),
        Transport::Stdio { command, working_directory: directory, env, inherit_env } => {
            Command::with_environment(command, directory, env, inherit_env).map(Upstream::Command)
        }
    }
}
