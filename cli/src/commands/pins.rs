//! `toolgate pins`.

use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use toolgate::pins::{Pin, PinFilter, PinState, ReviewError};
use toolgate::{Catalog, Digest, Escaped, Host, Kind, Listing, Manifest, Pins, Verdict};

use super::catalog_args::CatalogArgs;
use crate::exit_status::ExitStatus;
use crate::options::{Format, Options};
use crate::report::pins::PinList;
use crate::report::review::ServerReview;
use crate::style::{self, SUCCESS, paint};
use crate::{atomic_write, report};

#[derive(Subcommand)]
pub enum Command {
    /// List approved, held and revoked definitions.
    #[command(after_help = "Example:\n  toolgate pins list files")]
    List {
        /// Only this server.
        server: Option<String>,
        /// The output format.
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Show the changes in held definitions, and the dropped definitions.
    #[command(after_help = "Example:\n  toolgate pins diff files")]
    Diff {
        /// Only this server.
        server: Option<String>,
        /// Only definitions of this name.
        name: Option<String>,
        /// The output format.
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Approve one held definition, or all of a server's.
    #[command(after_help = "Example:\n  toolgate pins approve files read_file")]
    Approve(PinFilterArgs),
    /// Revoke the approval of one definition, or all of a server's.
    #[command(after_help = "Example:\n  toolgate pins revoke files read_file")]
    Revoke(PinFilterArgs),
    /// Read a catalog and pin or hold it, as `run` would.
    #[command(after_help = "Example:\n  toolgate pins record --name files tools.json")]
    Record(CatalogArgs),
    /// Write the approved definitions to a lockfile.
    #[command(after_help = "Example:\n  toolgate pins lock --output toolgate.lock")]
    Lock {
        /// The servers to update. The default is those in the enforced lockfile, or else all.
        #[arg(value_name = "SERVER")]
        servers: Vec<String>,
        /// The file to write. The default is the manifest's `pins.lock`, or `toolgate.lock`.
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
}

#[derive(Args)]
pub struct PinFilterArgs {
    /// The server's name.
    server: String,
    /// A tool's or prompt's name, a template's URI, or `instructions`. The default is all.
    name: Option<String>,
    /// tool, prompt, resource_template or instructions.
    #[arg(long)]
    kind: Option<Kind>,
    /// The hash of one version, or the hash that `pins diff` printed for a whole review.
    #[arg(long)]
    hash: Option<Digest>,
}

impl PinFilterArgs {
    fn to_filter(&self) -> PinFilter<'_> {
        PinFilter { name: self.name.as_deref(), kind: self.kind, hash: self.hash }
    }
}

impl Command {
    pub async fn execute(self, options: &Options) -> Result<ExitStatus> {
        let manifest = options.load_manifest()?;
        match self {
            Self::List { server, format } => {
                let pins = open_pins(&manifest, options).await?;
                let mut lists = Vec::new();
                for server in select_servers(&pins, server).await? {
                    lists.push(PinList { pins: pins.list(&server).await?, server });
                }
                report::pins::print_lists(&lists, format)?;
            }
            Self::Diff { server, name, format } => {
                let pins = open_pins(&manifest, options).await?;
                let reviews = collect_reviews(&pins, server, name.as_deref()).await?;
                report::review::print_reviews(&reviews, name.as_deref(), format, options)?;
                return Ok(ExitStatus::from_is_clean(reviews.is_empty()));
            }
            Self::Approve(args) => {
                let pins = open_pins(&manifest, options).await?;
                let approved = pins.approve(&args.server, args.to_filter()).await?;
                print_changed_pins(&args.server, &approved, &manifest, options)?;
            }
            Self::Revoke(args) => {
                let pins = open_pins(&manifest, options).await?;
                let revoked = pins.revoke(&args.server, args.to_filter()).await?;
                print_changed_pins(&args.server, &revoked, &manifest, options)?;
            }
            Self::Record(sources) => return record_catalogs(sources, manifest, options).await,
            Self::Lock { servers, output } => {
                write_lockfile(servers, output, manifest, options).await?;
            }
        }
        Ok(ExitStatus::Clean)
    }
}

/// Unsets `pins.lock` if the file does not exist, because a manifest names a new lockfile before
/// `pins lock` first writes it.
fn ignore_missing_lockfile(mut manifest: Manifest) -> Manifest {
    manifest.pins.lock.take_if(|path| !path.exists());
    manifest
}

async fn open_pins(manifest: &Manifest, options: &Options) -> Result<Pins> {
    Ok(Pins::open(&ignore_missing_lockfile(manifest.clone()), &options.resolve_state()?).await?)
}

/// Returns `server`, or all recorded servers if it is `None`.
async fn select_servers(pins: &Pins, server: Option<String>) -> Result<Vec<String>> {
    match server {
        Some(server) => Ok(vec![server]),
        None => Ok(pins.list_servers().await?),
    }
}

/// Returns the reviews that are not empty after filtering by `server` and `name`.
async fn collect_reviews(
    pins: &Pins,
    server: Option<String>,
    name: Option<&str>,
) -> Result<Vec<ServerReview>> {
    let matches_name = |candidate: &str| name.is_none_or(|name| name == candidate);
    let mut reviews = Vec::new();
    for server in select_servers(pins, server).await? {
        let mut review = pins.review(&server).await?;
        review.held.retain(|change| matches_name(&change.held.name));
        review.dropped.retain(|dropped| matches_name(&dropped.name));
        review.unlocked.retain(|pin| matches_name(&pin.name));
        if !review.is_empty() {
            reviews.push(ServerReview { server, review });
        }
    }
    Ok(reviews)
}

fn print_changed_pins(
    server: &str,
    changed: &[Pin],
    manifest: &Manifest,
    options: &Options,
) -> Result<()> {
    let mut out = style::stdout();
    for pin in changed {
        writeln!(out, "{} {}", paint(SUCCESS, pin.state), pin.kind.display_named(&pin.name))?;
    }
    if changed.is_empty() {
        writeln!(out, "Nothing is held.")?;
    } else if manifest.pins.lock.is_some() {
        report::review::write_lock_hint(&mut out, server, options)?;
    }
    Ok(out.flush()?)
}

async fn record_catalogs(
    sources: CatalogArgs,
    manifest: Manifest,
    options: &Options,
) -> Result<ExitStatus> {
    let is_live_server = sources.is_live_server();
    let listings = sources.read_listings(&manifest.limits).await?;
    let builder = Host::builder().manifest(ignore_missing_lockfile(manifest));
    let host = builder.state(options.resolve_state()?).build().await?;
    let mut catalogs = Vec::new();
    if is_live_server {
        catalogs = record_live_listings(&host, listings).await?;
    } else {
        for listing in listings {
            catalogs.push(host.register(listing).await?);
        }
    }
    report::text::print_report(&catalogs, report::text::Verbosity::Normal)?;
    Ok(ExitStatus::from_catalogs(&catalogs))
}

/// Records the `listings` that one server returned to different clients. If a name in the first is
/// trusted on first use, so are its versions in the others.
async fn record_live_listings(host: &Host, listings: Vec<Listing>) -> Result<Vec<Catalog>> {
    let mut listings = listings.into_iter();
    let Some(first_listing) = listings.next() else { return Ok(Vec::new()) };
    let server = first_listing.server().to_owned();
    let previous_pins = list_pins_or_empty(host.pins(), &server).await?;
    let first_catalog = host.register(first_listing).await?;
    // A review shows only the latest held version of a name, so other versions would replace these
    // held versions.
    if first_catalog.report().any(|capability| capability.verdict() == Verdict::Hold) {
        return Ok(vec![first_catalog]);
    }
    let previous_names: HashSet<_> =
        previous_pins.iter().map(|pin| (pin.kind, &pin.name)).collect();
    let current_pins = list_pins_or_empty(host.pins(), &server).await?;
    let trusted_pins = current_pins.iter().filter(|pin| {
        pin.state == PinState::Approved && !previous_names.contains(&(pin.kind, &pin.name))
    });
    let trusted_names: HashSet<_> = trusted_pins.map(|pin| (pin.kind, pin.name.as_str())).collect();

    let mut catalogs = vec![first_catalog];
    for listing in listings {
        let catalog = host.register(listing).await?;
        for capability in catalog.report() {
            if capability.verdict() == Verdict::Hold
                && trusted_names.contains(&(capability.kind(), capability.name()))
            {
                let filter = PinFilter {
                    name: Some(capability.name()),
                    kind: Some(capability.kind()),
                    hash: Some(capability.hash()),
                };
                host.pins().approve(&server, filter).await?;
            }
        }
        catalogs.push(host.refresh(&catalog).await?.unwrap_or(catalog));
    }
    Ok(catalogs)
}

async fn list_pins_or_empty(pins: &Pins, server: &str) -> Result<Vec<Pin>, ReviewError> {
    match pins.list(server).await {
        Err(ReviewError::NoSuchServer(_)) => Ok(Vec::new()),
        result => result,
    }
}

async fn write_lockfile(
    mut servers: Vec<String>,
    output: Option<PathBuf>,
    mut manifest: Manifest,
    options: &Options,
) -> Result<()> {
    let is_enforced = manifest.pins.lock.as_deref().is_some_and(Path::exists);
    let path = output.or(manifest.pins.lock.take()).unwrap_or("toolgate.lock".into());
    manifest.pins.lock = Some(path.clone());
    let pins = open_pins(&manifest, options).await?;
    // The store can also contain the servers of other manifests, which must not be added to an
    // enforced lockfile.
    if servers.is_empty() {
        servers = if is_enforced { pins.locked_servers() } else { pins.list_servers().await? };
    }
    let text = pins.render_lockfile(&servers).await?;
    atomic_write::replace_file(&path, text.as_bytes(), None)
        .with_context(|| format!("cannot write `{}`", path.display()))?;

    let mut out = style::stdout();
    for server in &servers {
        for pin in pins.review(server).await?.unlocked {
            let capability = pin.kind.display_named(&pin.name);
            writeln!(out, "{} {capability} of {}", paint(SUCCESS, "added"), Escaped(server))?;
        }
    }
    writeln!(out, "Wrote {}", path.display())?;
    Ok(out.flush()?)
}
