//! Scan time of the default plugins, on real tools and by description length.

use std::time::Instant;

use anyhow::{Context, Result};
use toolgate::Listing;
use toolgate_tests::{
    NO_DEFAULT_PLUGINS, create_host_builder, create_listing, create_tool_with_description,
};

use crate::measure::{compute_median, get_elapsed_micros, print_heading, print_ratio, print_time};

pub async fn run_benchmark() -> Result<()> {
    let corpus = std::env::var("TOOLGATE_CORPUS")
        .context("set `TOOLGATE_CORPUS` to the directory that contains `benign.jsonl`")?;
    let listings = Listing::read_file(format!("{corpus}/benign.jsonl"))?;
    let tool_count = listings.iter().flat_map(Listing::definitions).count() as f64;
    print_heading(&format!("Scanning one of {tool_count} real tools, on one thread"));
    let total_micros = measure_scan("", &listings).await? / tool_count;
    let host_micros = measure_scan(NO_DEFAULT_PLUGINS, &listings).await? / tool_count;
    print_time("Parsing, hashing and comparing with pins", host_micros);
    print_time("The same, with the three default plugins", total_micros);

    print_heading("Scanning one long description");
    let short_micros = measure_scan("", &[create_long_listing(100_000)]).await?;
    let long_micros = measure_scan("", &[create_long_listing(1_000_000)]).await?;
    print_time("100 KB", short_micros);
    print_time("1 MB", long_micros);
    print_ratio("Ten times the text costs", long_micros / short_micros);
    Ok(())
}

fn create_long_listing(description_bytes: usize) -> Listing {
    let description: String = (0..description_bytes / 50)
        .map(|index| format!("Then it reads the list of parcels in bay {index:06}. "))
        .collect();
    create_listing([create_tool_with_description("read", &description)])
}

/// Returns the median microseconds to scan `listings`. Each run uses a new host with empty caches.
async fn measure_scan(manifest: &str, listings: &[Listing]) -> Result<f64> {
    let mut samples = Vec::new();
    for _ in 0..7 {
        let host = create_host_builder(manifest)?.build().await?;
        let started_at = Instant::now();
        for listing in listings {
            host.preview(listing.clone()).await?;
        }
        samples.push(get_elapsed_micros(started_at));
    }
    Ok(compute_median(samples))
}
