//! `[[server]]`: an upstream server of `serve`.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::Deserialize;
use toolgate_core::Secret;

const DEFAULT_MAX_HTTP_SESSIONS: usize = 10_000;
const DEFAULT_MAX_STDIO_SESSIONS: usize = 64;

/// An upstream MCP server.
#[derive(Clone, Deserialize, Eq, PartialEq)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(with = "RawServer"))]
#[serde(try_from = "RawServer")]
#[non_exhaustive]
pub struct Server {
    /// The name that identifies the server in pins, routes and policy.
    pub name: String,
    /// The transport that connects to the server.
    pub transport: Transport,
    /// The maximum number of sessions. The default is 10,000 for HTTP and 64 for stdio.
    pub max_sessions: usize,
}

/// The transport that connects to an upstream server.
#[derive(Clone, Eq, PartialEq)]
pub enum Transport {
    /// Streamable HTTP.
    Http {
        /// The URL of the MCP endpoint.
        url: String,
        /// Headers sent with every request.
        headers: BTreeMap<String, Secret>,
    },
    /// Standard input and output, with one child process for each session.
    Stdio {
        /// The program and its arguments.
        command: Vec<String>,
        /// The working directory of the process, which is the manifest's directory.
        working_directory: PathBuf,
        /// Environment variables set for the process.
        env: BTreeMap<String, Secret>,
        /// Names of the variables copied from Toolgate's environment, if they are set there.
        inherit_env: Vec<String>,
    },
}

impl Server {
    pub(super) fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let (secrets, working_directory) = match &mut self.transport {
            Transport::Http { headers, .. } => (headers, None),
            Transport::Stdio { env, working_directory, .. } => (env, Some(working_directory)),
        };
        secrets.values_mut().filter_map(Secret::path_mut).chain(working_directory)
    }
}

/// Omits the transport, because a command line or URL can contain a credential.
impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("name", &self.name).finish_non_exhaustive()
    }
}

#[derive(Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct RawServer {
    name: String,
    url: Option<String>,
    headers: Option<BTreeMap<String, Secret>>,
    command: Option<Vec<String>>,
    env: Option<BTreeMap<String, Secret>>,
    inherit_env: Option<Vec<String>>,
    max_sessions: Option<usize>,
}

impl TryFrom<RawServer> for Server {
    type Error = &'static str;

    fn try_from(raw: RawServer) -> Result<Self, Self::Error> {
        let RawServer { name, url, headers, command, env, inherit_env, max_sessions } = raw;
        let is_url_safe = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte);
        if name.is_empty() || !name.bytes().all(is_url_safe) {
            return Err(
                "`server.name` is a URL path segment: use one or more letters, digits and `-_.~`",
            );
        }
        let transport = match (url, command) {
            (Some(url), None) if env.is_none() && inherit_env.is_none() => {
                Transport::Http { url, headers: headers.unwrap_or_default() }
            }
            (None, Some(command)) if headers.is_none() && !command.is_empty() => Transport::Stdio {
                command,
                working_directory: ".".into(),
                env: env.unwrap_or_default(),
                inherit_env: inherit_env.unwrap_or_default(),
            },
            _ => {
                return Err(
                    "a server needs either `url` (with optional `headers`) or a non-empty \
                            `command` (with optional `env` and `inherit_env`)",
                );
            }
        };
        let default_max_sessions = match transport {
            Transport::Http { .. } => DEFAULT_MAX_HTTP_SESSIONS,
            Transport::Stdio { .. } => DEFAULT_MAX_STDIO_SESSIONS,
        };
        Ok(Self { name, transport, max_sessions: max_sessions.unwrap_or(default_max_sessions) })
    }
}
