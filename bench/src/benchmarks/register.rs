//! Scanning and pinning of an initial catalog, by number of tools.

use std::time::Instant;

use anyhow::{Result, ensure};
use toolgate::{Kind, Listing, State, Verdict};
use toolgate_tests::{create_host_builder, get_cache_directory};

use crate::measure::{compute_median, get_elapsed_micros, print_heading, print_ratio, print_time};
use crate::workload::create_parcel_tool;

pub async fn run_benchmark() -> Result<()> {
    print_heading("Scanning and pinning new tools on disk, with the default plugins");
    let mut small_samples = Vec::new();
    let mut large_samples = Vec::new();
    for _ in 0..9 {
        small_samples.push(measure_registration(1_000).await?);
        large_samples.push(measure_registration(10_000).await?);
    }
    let small_micros = compute_median(small_samples);
    let large_micros = compute_median(large_samples);
    print_time("1,000 tools", small_micros);
    print_time("10,000 tools", large_micros);
    print_ratio("Ten times the tools cost", large_micros / small_micros);
    Ok(())
}

async fn measure_registration(tool_count: usize) -> Result<f64> {
    let state_directory = tempfile::tempdir()?;
    let state = State::at(state_directory.path()).with_cache(get_cache_directory());
    let host = create_host_builder("")?.state(state).build().await?;
    // Create the store before the measurement starts.
    host.register(Listing::new("other").without(Kind::Tool)).await?;
    let listing = Listing::new("depot").with(Kind::Tool, (0..tool_count).map(create_parcel_tool));

    let started_at = Instant::now();
    let catalog = host.register(listing).await?;
    let micros = get_elapsed_micros(started_at);
    let is_all_allowed = catalog.report().all(|tool| tool.verdict() == Verdict::Allow);
    ensure!(is_all_allowed, "expected the verdict `allow` for all {tool_count} tools");
    Ok(micros)
}
