//! `toolgate explain`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use toolgate::{Call, Caller, Effect, Escaped, Json, Listing, SourceFile};

use super::local_user::get_local_caller;
use crate::exit_status::ExitStatus;
use crate::options::{Format, Options};
use crate::report;

#[derive(Args)]
#[command(after_help = r#"Example:
  toolgate explain --manifest toolgate.toml --server bank --catalog tools.json \
    --tool refund --arguments '{"amount": 900}'"#)]
pub struct Explain {
    /// The server's name in pins, routes and policy. The default is the name in the catalog.
    #[arg(long, alias = "name")]
    server: Option<String>,
    /// The catalog file, in any format that `scan` accepts.
    #[arg(long, value_name = "FILE")]
    catalog: PathBuf,
    /// A file with the caller's claims as a JSON object. The default is the local user.
    #[arg(long, value_name = "FILE")]
    claims: Option<PathBuf>,
    #[command(flatten)]
    call: CallArgs,
    /// The call's arguments, as a JSON object.
    #[arg(long, value_name = "JSON", default_value = "{}")]
    arguments: Json,
    /// The output format.
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
struct CallArgs {
    /// The tool to call.
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// The prompt to get.
    #[arg(long, value_name = "NAME")]
    prompt: Option<String>,
    /// The resource to read.
    #[arg(long, value_name = "URI")]
    resource: Option<String>,
}

impl Explain {
    pub async fn execute(self, options: &Options) -> Result<ExitStatus> {
        ensure!(self.arguments.is_object(), "`--arguments` must be a JSON object");
        let call = match self.call {
            CallArgs { tool: Some(name), .. } => Call::tool(name, self.arguments),
            CallArgs { prompt: Some(name), .. } => Call::prompt(name, self.arguments),
            CallArgs { resource, .. } => Call::resource(resource.unwrap_or_default()),
        };
        let caller = match &self.claims {
            Some(path) => read_caller(path)?,
            None => get_local_caller(),
        };
        let listing = read_listing(&self.catalog, self.server.as_deref())?;

        let host = options.build_host().await?;
        let catalog = host.preview(listing).await?;
        let explanation = host.explain(&catalog, &caller, &call).await;
        report::explanation::print_explanation(&call, &explanation, self.format)?;
        Ok(ExitStatus::from_is_clean(explanation.effect == Effect::Allow))
    }
}

fn read_caller(path: &Path) -> Result<Caller> {
    let caller = SourceFile::read(path)?.text().parse::<Json>().and_then(|claims| {
        if claims.is_null() { Ok(Caller::anonymous()) } else { Caller::from_claims(claims) }
    });
    caller.with_context(|| {
        format!(
            "`{}` must contain a JSON object of claims, such as {{\"sub\": \"me\"}}",
            path.display()
        )
    })
}

/// Reads the only catalog in `path`, or the one for `server`, and renames it to `server` if given.
fn read_listing(path: &Path, server: Option<&str>) -> Result<Listing> {
    let mut listings = Listing::read_file(path)?;
    if listings.len() > 1 {
        listings.retain(|listing| Some(listing.server()) == server);
    }
    let Ok([listing]) = <[_; 1]>::try_from(listings) else {
        let path = path.display().to_string();
        bail!("`{}` contains several catalogs; `--server` must match exactly one", Escaped(&path));
    };
    Ok(match server {
        Some(name) => listing.with_server(name),
        None => listing,
    })
}
