//! Arguments that select catalogs, from files or from a running server.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::{ArgGroup, Args};
use tokio::signal::unix::{SignalKind, signal};
use toolgate::Listing;
use toolgate::manifest::Limits;
use toolgate_gateway::read_catalog;

use super::upstream_args::{NamedUpstream, UpstreamArgs};
use crate::signals::listen_for_shutdown;

#[derive(Args)]
#[command(group = ArgGroup::new("source").required(true))]
pub struct CatalogArgs {
    /// Catalog files: a `tools/list` result or response, an array of tools, or JSON Lines of those.
    #[arg(value_name = "FILE", group = "source")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    upstream: UpstreamArgs,
}

impl CatalogArgs {
    pub async fn read_listings(self, limits: &Limits) -> Result<Vec<Listing>> {
        if !self.files.is_empty() {
            return read_catalog_files(&self.files, self.upstream.name.as_deref());
        }
        let NamedUpstream { name, upstream } = self.upstream.resolve()?;
        let mut hangup = signal(SignalKind::hangup())?;
        tokio::select! {
            _ = hangup.recv() => bail!("interrupted"),
            listing = read_catalog(&upstream, &name, limits) => Ok(vec![listing?]),
            () = listen_for_shutdown()? => bail!("interrupted"),
        }
    }
}

/// Reads the catalogs in `files`, and renames each to `server` if given.
pub fn read_catalog_files(files: &[PathBuf], server: Option<&str>) -> Result<Vec<Listing>> {
    let mut listings = Vec::new();
    for path in files {
        listings.extend(Listing::read_file(path)?.into_iter().map(|listing| match server {
            Some(name) => listing.with_server(name),
            None => listing,
        }));
    }
    Ok(listings)
}
