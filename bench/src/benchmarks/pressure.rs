//! The effect of trapping and non-terminating plugins on memory, and on other callers' latency.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use toolgate::{Call, Caller};
use toolgate_tests::{create_host_builder, create_listing, create_tool};

use crate::measure::{get_elapsed_micros, print_heading, print_megabytes, print_time};
use crate::process::ProcessStats;

const MANIFEST: &str = "[[plugin]]\nsource = 'probe.wasm'\ntimeout = '20ms'\n\
    settings.before = [{ when = 'TRAP', fault = 'trap' }, { when = 'SPIN', fault = 'spin' }]";
const CALL_INTERVAL: Duration = Duration::from_millis(2);
const SAMPLE_COUNT: usize = 2000;

pub async fn run_benchmark() -> Result<()> {
    let host = create_host_builder(MANIFEST)?.build().await?;
    let catalog = host.register(create_listing([create_tool("pay")])).await?;
    let create_call = |note| Call::tool("pay", json!({ "note": note }));
    let benign_call = create_call("");
    let trapping_call = create_call("TRAP");
    let looping_call = create_call("SPIN");
    let caller = Caller::named("teller");

    print_heading("Resident memory over 100,000 calls, of which 1% trap or time out");
    for number in 1..=100_000 {
        let (call, expected) = match number % 200 {
            0 => (&trapping_call, false),
            100 => (&looping_call, false),
            _ => (&benign_call, true),
        };
        let is_allowed = host.before(&catalog, &caller, call).await.is_ok();
        ensure!(
            is_allowed == expected,
            "call {number}: allowed is {is_allowed}, expected {expected}"
        );
        if [10_000, 100_000].contains(&number) {
            let resident_bytes = ProcessStats { pid: std::process::id() }.read_resident_bytes()?;
            print_megabytes(&format!("After {number} calls"), resident_bytes);
        }
    }

    print_heading("A call on a thread where another caller's plugin loops forever");
    let looping_task = tokio::spawn({
        let host = host.clone();
        let catalog = catalog.clone();
        let other_caller = Caller::named("spinner");
        async move { while host.before(&catalog, &other_caller, &looping_call).await.is_err() {} }
    });
    let mut latencies = Vec::new();
    for _ in 0..SAMPLE_COUNT {
        // Latency starts at `scheduled_at`, so that it includes the wait for the thread.
        let scheduled_at = Instant::now() + CALL_INTERVAL;
        tokio::time::sleep_until(scheduled_at.into()).await;
        drop(host.before(&catalog, &caller, &benign_call).await?);
        latencies.push(get_elapsed_micros(scheduled_at));
    }
    looping_task.abort();
    latencies.sort_by(f64::total_cmp);
    let percentile = latencies.get(SAMPLE_COUNT * 99 / 100).context("no latency samples")?;
    print_time("99th percentile, including up to 1 ms of timer granularity", *percentile);
    Ok(())
}
