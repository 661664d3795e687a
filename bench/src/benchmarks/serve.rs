//! Overhead of `serve`. The baselines are nginx without checks and agentgateway with 100 rules.

use anyhow::{Context, Result};

use crate::http_load::{Callers, measure_cpu, measure_latencies, print_comparison};
use crate::mock_server::{MockResults, ResponseFormat, start_server};
use crate::proxies::start_proxies;
use crate::workload::CALL_PARAMS;

pub async fn run_benchmark() -> Result<()> {
    let server = start_server(ResponseFormat::Json, MockResults::new(500, 1)).await?;
    let proxies = start_proxies(server)?;
    let cpu_times = measure_cpu(&proxies, Callers::Local).await?;
    print_comparison("CPU for a `tools/call` over HTTP, 16 connections", &proxies, &cpu_times);

    let addresses = proxies.iter().map(|proxy| proxy.address).chain([server]);
    let mut latencies = measure_latencies(addresses, "tools/call", CALL_PARAMS).await?;
    let direct_latency = latencies.pop().context("no latency for the direct connection")?;
    for latency in &mut latencies {
        *latency -= direct_latency;
    }
    let title = "Latency added to a `tools/call` at the median, 1 connection";
    print_comparison(title, &proxies, &latencies);
    Ok(())
}
