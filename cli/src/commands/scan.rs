//! `toolgate scan`.

use std::num::NonZero;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use futures_util::{StreamExt, TryStreamExt, stream};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use toolgate::{Catalog, Escaped, Listing};

use super::catalog_args::CatalogArgs;
use crate::exit_status::ExitStatus;
use crate::options::Options;
use crate::report;
use crate::report::text::Verbosity;

const MAX_CONCURRENT_SCANS: usize = 32;

#[derive(Args)]
#[command(
    after_help = "Examples:\n  toolgate scan tools.json\n  toolgate scan -- npx @modelcontextprotocol/server-memory"
)]
pub struct Scan {
    /// The output format.
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Show every finding in full, not only those that deny or hold.
    #[arg(long, short)]
    verbose: bool,
    #[command(flatten)]
    catalogs: CatalogArgs,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Sarif,
    Html,
}

impl Scan {
    pub async fn execute(self, options: &Options) -> Result<ExitStatus> {
        let catalogs = scan_catalogs(self.catalogs, options).await?;
        match self.format {
            Format::Text if self.verbose => {
                report::text::print_report(&catalogs, Verbosity::Verbose)?
            }
            Format::Text => report::text::print_report(&catalogs, Verbosity::Normal)?,
            Format::Json => report::json::print_report(&catalogs)?,
            Format::Sarif => report::sarif::print_report(&catalogs)?,
            Format::Html => report::html::print_report(&catalogs)?,
        }
        Ok(ExitStatus::from_catalogs(&catalogs))
    }
}

async fn scan_catalogs(catalog_args: CatalogArgs, options: &Options) -> Result<Vec<Catalog>> {
    // The progress bar is drawn only on a terminal, and is cleared on drop.
    let progress = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
    progress.enable_steady_tick(Duration::from_millis(100));
    progress.set_message("Reading catalogs");
    let listings = catalog_args.read_listings(&options.load_manifest()?.limits).await?;
    progress.set_message("Loading plugins");
    let host = options.build_host().await?;
    progress.set_length(listings.iter().flat_map(Listing::definitions).count() as u64);
    progress.set_style(ProgressStyle::with_template("{spinner} Scanning {bar:30} {pos}/{len}")?);

    let tasks = listings.into_iter().map(|listing| {
        let host = host.clone();
        let server = Escaped(listing.server()).to_string();
        let task = tokio::spawn(async move { host.preview(listing).await });
        async move { task.await?.with_context(|| format!("cannot scan the catalog of `{server}`")) }
    });
    let core_count = std::thread::available_parallelism().map_or(1, NonZero::get);
    let catalogs = stream::iter(tasks).buffered((2 * core_count).min(MAX_CONCURRENT_SCANS));
    catalogs.inspect_ok(|catalog| progress.inc(catalog.report().len() as u64)).try_collect().await
}
