//! `toolgate check`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use toolgate::manifest::Mode;
use toolgate::{Escaped, Host};

use super::catalog_args::read_catalog_files;
use crate::exit_status::ExitStatus;
use crate::options::Options;
use crate::style::{self, SUCCESS, WARNING, format_count, paint};

#[derive(Args)]
#[command(after_help = "Example:\n  toolgate check --manifest toolgate.toml --catalog tools.json")]
pub struct Check {
    /// Catalog files to check the policy against, for unknown names and type errors.
    #[arg(long, value_name = "FILE", num_args = 1..)]
    catalog: Vec<PathBuf>,
    /// The name of the catalogs' server in the policy.
    #[arg(long, alias = "name", requires = "catalog")]
    server: Option<String>,
    /// Exit with status 1 if there is a warning.
    #[arg(long)]
    strict: bool,
}

impl Check {
    pub async fn execute(self, options: &Options) -> Result<ExitStatus> {
        let host = options.build_host().await?;
        toolgate_gateway::http::check_auth(host.manifest()).await?;
        toolgate_gateway::extmcp::check_tls(host.manifest())?;
        let mut catalogs = Vec::new();
        for listing in read_catalog_files(&self.catalog, self.server.as_deref())? {
            catalogs.push(host.preview(listing).await?);
        }
        // An upstream error is only a warning: manifests are often checked without credentials.
        let upstream_errors = host.manifest().servers.iter().filter_map(|server| {
            toolgate_gateway::build_upstream(server)
                .err()
                .map(|error| format!("server `{}`: {error}", server.name))
        });
        let lints = host.lint(&catalogs);
        let warnings = Vec::from_iter(lints.iter().map(ToString::to_string).chain(upstream_errors));
        // This error is not reported as a warning, because a warning would fail `--strict` on a
        // machine that does not run the proxy.
        if let Err(error) = host.audit().check_writable(host.manifest()).await {
            tracing::warn!("a proxy would not start here: {}", Escaped(error.message()));
        }

        let mut output = style::stdout();
        write_summary(&host, &mut output)?;
        for warning in &warnings {
            writeln!(output, "\n{} {warning}", paint(WARNING, "warning:"))?;
        }
        match warnings.len() {
            0 => writeln!(output, "{}", paint(SUCCESS, "The configuration is valid."))?,
            warning_count => writeln!(
                output,
                "\nThe configuration is valid, with {}.",
                format_count(warning_count, "warning")
            )?,
        }
        output.flush()?;
        Ok(ExitStatus::from_is_clean(warnings.is_empty() || !self.strict))
    }
}

fn write_summary(host: &Host, output: &mut impl Write) -> std::io::Result<()> {
    writeln!(
        output,
        "Plugins, in execution order:{}",
        if host.plugins().is_empty() { " none" } else { "" }
    )?;
    let name_width =
        host.plugins().iter().map(|plugin| plugin.name().len()).max().unwrap_or_default();
    for plugin in host.plugins() {
        let hooks = plugin.hooks().map(|hook| hook.to_string()).collect::<Vec<_>>().join(", ");
        let mode_suffix = format_mode_suffix(plugin.entry().mode);
        writeln!(
            output,
            "  {:name_width$}  {}  {hooks}{mode_suffix}",
            plugin.name(),
            Escaped(plugin.version())
        )?;
    }
    writeln!(output, "Routes: {}", host.manifest().routes.len())?;
    match &host.manifest().policy {
        Some(policy) => writeln!(output, "Policy: Cedar{}", format_mode_suffix(policy.mode))?,
        None => {
            writeln!(output, "Policy: none, so every capability that passes the scan is allowed")?
        }
    }
    if host.is_monitoring() {
        writeln!(output, "Mode: monitor, so decisions are recorded but not enforced")?;
    }
    writeln!(output, "Configuration: {}", host.digest())
}

fn format_mode_suffix(mode: Mode) -> &'static str {
    if mode == Mode::Monitor { " (monitor)" } else { "" }
}
