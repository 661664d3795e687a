//! Latency through `serve` and the baseline proxies, by list length and result size.

use anyhow::{Context, Result};

use crate::http_load::{measure_latencies, print_comparison};
use crate::measure::print_ratio;
use crate::mock_server::{MockResults, ResponseFormat, start_server};
use crate::proxies::start_proxies;
use crate::workload::CALL_PARAMS;

pub async fn run_benchmark() -> Result<()> {
    for tool_count in [10, 500, 1_000, 10_000] {
        let server = start_server(ResponseFormat::Json, MockResults::new(tool_count, 1)).await?;
        let proxies = start_proxies(server)?;
        let addresses = proxies.iter().map(|proxy| proxy.address);
        let latencies = measure_latencies(addresses, "tools/list", "{}").await?;
        print_comparison(&format!("An unchanged list of {tool_count} tools"), &proxies, &latencies);
    }
    for kilobytes in [1, 100, 1_000, 10_000] {
        let results = MockResults::new(10, kilobytes * 1000);
        let result_bytes = results.call.text().len() as f64;
        let mut proxies = start_proxies(start_server(ResponseFormat::Json, results).await?)?;
        // agentgateway limits a message to 2 MiB.
        proxies.truncate(if kilobytes > 2_000 { 2 } else { 3 });
        let toolgate = proxies.first().context("no proxy was started")?;
        let idle_bytes = toolgate.stats.reset_peak()?;
        let addresses = proxies.iter().map(|proxy| proxy.address);
        let latencies = measure_latencies(addresses, "tools/call", CALL_PARAMS).await?;
        print_comparison(&format!("A result of {kilobytes} KB"), &proxies, &latencies);
        if kilobytes == 10_000 {
            let growth_bytes = toolgate.stats.read_peak_resident_bytes()? - idle_bytes;
            print_ratio(
                "Toolgate's peak memory growth to the result's size",
                growth_bytes / result_bytes,
            );
        }
    }
    Ok(())
}
