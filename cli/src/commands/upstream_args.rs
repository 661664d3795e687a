//! Arguments that select an upstream server.

use std::collections::BTreeMap;
use std::ffi::OsString;

use anyhow::{Context, Result};
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use toolgate::manifest::Secret;
use toolgate_gateway::{Command, Endpoint, Upstream};

#[derive(Args)]
pub struct UpstreamArgs {
    /// The server's name in pins, routes and policy. The default is derived from its command or URL.
    #[arg(long, alias = "server", value_name = "SERVER", value_parser = NonEmptyStringValueParser::new())]
    pub name: Option<String>,
    /// The URL of a Streamable HTTP server.
    #[arg(long, group = "source")]
    url: Option<String>,
    /// Send the token in this environment variable as `Authorization: Bearer`.
    #[arg(long, value_name = "VARIABLE", requires = "url")]
    bearer: Option<String>,
    /// Send a header whose value is in an environment variable.
    #[arg(long, value_name = "NAME=VARIABLE", requires = "url")]
    header: Vec<String>,
    /// A stdio server's program and arguments.
    #[arg(last = true, group = "source")]
    command: Vec<OsString>,
}

/// An upstream server, and its name in pins, routes and policy.
pub struct NamedUpstream {
    pub name: String,
    pub upstream: Upstream,
}

impl UpstreamArgs {
    pub fn resolve(&self) -> Result<NamedUpstream> {
        let upstream = match &self.url {
            Some(url) => Endpoint::new(url, self.parse_headers()?)?.into(),
            None => Upstream::Command(
                Command::new(&self.command).context("expected the server's command after `--`")?,
            ),
        };
        let name = self.name.clone().unwrap_or_else(|| upstream.default_name());
        Ok(NamedUpstream { name, upstream })
    }

    fn parse_headers(&self) -> Result<BTreeMap<String, Secret>> {
        let mut headers = BTreeMap::new();
        if let Some(variable) = &self.bearer {
            let token = Secret::Env { env: variable.clone(), prefix: "Bearer ".into() };
            headers.insert("Authorization".into(), token);
        }
        for header in &self.header {
            let (name, variable) =
                header.split_once('=').context("`--header` must have the form `NAME=VARIABLE`")?;
            headers
                .insert(name.into(), Secret::Env { env: variable.into(), prefix: String::new() });
        }
        Ok(headers)
    }
}
