//! CPU and latency measurements of HTTP proxies.
//!
//! Each round measures every proxy, so that background noise affects all proxies equally.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::try_join_all;

use crate::client::HttpClient;
use crate::measure::{compute_median, get_elapsed_micros, print_heading, print_ratio, print_time};
use crate::process::ProcessStats;
use crate::proxies::Proxy;
use crate::workload::{CALL_PARAMS, STATELESS_CALL_PARAMS};

const CONNECTION_COUNT: usize = 16;
const ROUND_COUNT: usize = 15;
const CPU_ROUND_DURATION: Duration = Duration::from_millis(200);
const LATENCY_ROUND_DURATION: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
pub enum Callers<'a> {
    /// The local user, with one session for each connection.
    Local,
    /// The local user, with protocol version 2026-07-28.
    Stateless,
    /// One session for each token, distributed across the connections.
    Tokens(&'a [String]),
}

impl Callers<'_> {
    async fn connect_client(self, proxy: &Proxy, connection_index: usize) -> Result<HttpClient> {
        match self {
            Self::Local => HttpClient::connect(proxy.address).await,
            Self::Stateless => HttpClient::connect_stateless(proxy.address).await,
            Self::Tokens(tokens) => {
                let repeated = tokens.iter().cycle().take(tokens.len().max(CONNECTION_COUNT));
                let assigned = repeated.skip(connection_index).step_by(CONNECTION_COUNT);
                HttpClient::open_sessions(proxy.address, "/mcp/bank", assigned.cloned().map(Some))
                    .await
            }
        }
    }
}

/// The CPU measurement of one proxy.
struct CpuMeasurement {
    stats: ProcessStats,
    initial_cpu_micros: f64,
    clients: Vec<HttpClient>,
    call_count: f64,
}

/// Returns each proxy's CPU time for one `tools/call`, in microseconds.
pub async fn measure_cpu(proxies: &[Proxy], callers: Callers<'_>) -> Result<Vec<f64>> {
    let params = match callers {
        Callers::Stateless => STATELESS_CALL_PARAMS,
        Callers::Local | Callers::Tokens(_) => CALL_PARAMS,
    };
    let mut measurements = Vec::new();
    for proxy in proxies {
        let connections = (0..CONNECTION_COUNT).map(|index| callers.connect_client(proxy, index));
        let clients = try_join_all(connections).await?;
        measurements.push(CpuMeasurement {
            stats: proxy.stats,
            initial_cpu_micros: proxy.stats.read_cpu_micros()?,
            clients,
            call_count: 0.0,
        });
    }
    for _ in 0..ROUND_COUNT {
        for measurement in &mut measurements {
            measurement.call_count += generate_load(&mut measurement.clients, params).await?;
        }
    }
    let compute_cost = |measurement: &CpuMeasurement| {
        let cpu_micros = measurement.stats.read_cpu_micros()? - measurement.initial_cpu_micros;
        Ok(cpu_micros / measurement.call_count)
    };
    measurements.iter().map(compute_cost).collect()
}

/// Sends calls on all `clients` for `CPU_ROUND_DURATION`, and returns the number of calls.
async fn generate_load(clients: &mut [HttpClient], params: &str) -> Result<f64> {
    let started_at = Instant::now();
    let call_counts = clients.iter_mut().map(async |client| {
        let mut call_count = 0.0;
        while started_at.elapsed() < CPU_ROUND_DURATION {
            client.complete_request("tools/call", params).await?;
            call_count += 1.0;
        }
        anyhow::Ok(call_count)
    });
    Ok(try_join_all(call_counts).await?.iter().sum())
}

/// Returns the median latency of a request to each of `addresses`, in microseconds.
pub async fn measure_latencies(
    addresses: impl Iterator<Item = SocketAddr>,
    method: &str,
    params: &str,
) -> Result<Vec<f64>> {
    let mut clients = try_join_all(addresses.map(HttpClient::connect)).await?;
    let mut samples_by_client = vec![Vec::new(); clients.len()];
    for _ in 0..ROUND_COUNT {
        for (client, samples) in clients.iter_mut().zip(&mut samples_by_client) {
            let round_started_at = Instant::now();
            while round_started_at.elapsed() < LATENCY_ROUND_DURATION {
                let started_at = Instant::now();
                client.complete_request(method, params).await?;
                samples.push(get_elapsed_micros(started_at));
            }
        }
    }
    Ok(samples_by_client.into_iter().map(compute_median).collect())
}

/// Prints `times`, which has one element for each of `proxies`. The first proxy is Toolgate.
pub fn print_comparison(title: &str, proxies: &[Proxy], times: &[f64]) {
    print_heading(title);
    for (proxy, time) in proxies.iter().zip(times) {
        print_time(proxy.name, *time);
    }
    let toolgate_time = times.first().unwrap_or(&f64::NAN);
    for (baseline, baseline_time) in proxies.iter().zip(times).skip(1) {
        print_ratio(&format!("Toolgate's to {}'s", baseline.name), toolgate_time / baseline_time);
    }
}
