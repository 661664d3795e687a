//! `[proxy]`, `[serve]`, `[auth]` and `[extmcp]`: forwarding, listeners and authentication.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use toolgate_core::Glob;

/// Settings for forwarding requests to an upstream server.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(rename = "Proxy"))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ProxyConfig {
    /// Non-MCP methods that are forwarded without evaluation. All others are rejected.
    pub allow_methods: Vec<Glob>,
    /// Tools that can be called although the server does not list them. They are authorized by
    /// name only, and have no pin.
    pub allow_unlisted_tools: Vec<Glob>,
    /// The time to wait for a response or progress notification from the server. The default is
    /// 5 minutes.
    #[serde(with = "humantime_serde")]
    #[cfg_attr(feature = "schema", schemars(with = "toolgate_core::schema::Duration"))]
    pub timeout: Duration,
}

impl Default for ProxyConfig {
    fn default() -> Self {
        Self {
            allow_methods: Vec::new(),
            allow_unlisted_tools: Vec::new(),
            timeout: Duration::from_secs(300),
        }
    }
}

/// Settings for the HTTP listener and sessions of `serve`.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(rename = "Serve"))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ServeConfig {
    /// The URL that clients use, without `/mcp`, if it differs from the listen address.
    pub public_url: Option<String>,
    /// Additional accepted values of the `Host` header.
    pub allowed_hosts: Vec<Glob>,
    /// Additional accepted values of the `Origin` header.
    pub allowed_origins: Vec<Glob>,
    /// The timeout of a session with no open request or stream. The default is 30 minutes.
    #[serde(with = "humantime_serde")]
    #[cfg_attr(feature = "schema", schemars(with = "toolgate_core::schema::Duration"))]
    pub idle: Duration,
    /// The time that open requests have to finish after SIGTERM. The default is 20 seconds.
    #[serde(with = "humantime_serde")]
    #[cfg_attr(feature = "schema", schemars(with = "toolgate_core::schema::Duration"))]
    pub drain: Duration,
}

impl Default for ServeConfig {
    fn default() -> Self {
        Self {
            public_url: None,
            allowed_hosts: Vec::new(),
            allowed_origins: Vec::new(),
            idle: Duration::from_secs(30 * 60),
            drain: Duration::from_secs(20),
        }
    }
}

/// Settings for validating bearer tokens in `serve`.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(rename = "Auth"))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct AuthConfig {
    /// The required value of the `iss` claim.
    pub issuer: String,
    /// The value that the `aud` claim must contain.
    pub audience: String,
    /// A JWKS file. If absent, the keys are fetched by OpenID Connect discovery at `issuer`.
    pub jwks: Option<PathBuf>,
    /// The accepted signature algorithms. The default is all asymmetric algorithms.
    pub algorithms: Option<Vec<String>>,
}

/// Settings for the gRPC service that `extmcp` provides to agentgateway.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(rename = "ExtMcp"))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ExtMcpConfig {
    /// Expects a server prefix on names even with a single server, to match agentgateway's
    /// `prefixMode: always`.
    pub always_prefixed: bool,
    /// Mutual TLS. If absent, `extmcp` listens only on loopback or a Unix socket.
    pub tls: Option<MutualTls>,
}

/// PEM files for mutual TLS.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct MutualTls {
    /// Toolgate's certificate, followed by any intermediate certificates.
    pub cert: PathBuf,
    /// The private key of `cert`.
    pub key: PathBuf,
    /// The certificate authority that must have issued a client's certificate.
    pub client_ca: PathBuf,
}
