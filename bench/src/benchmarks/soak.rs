//! A ten-minute soak test of `serve`, with changing catalogs, crashing servers and stalled clients.
//!
//! The test fails on an incorrect verdict, a missing response, or growth in memory or descriptors.

use std::cell::Cell;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use futures_util::future::try_join_all;
use http_body_util::BodyExt;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use toolgate::{Json, JsonObject};
use toolgate_tests::{create_tool, create_tool_with_description};

use crate::client::HttpClient;
use crate::environment::BenchEnvironment;
use crate::measure::{compute_median, print_heading};
use crate::mock_server::{MockResults, ResponseFormat, STDIO_ARGUMENT, start_server_with_handler};
use crate::proxies::{Proxy, format_server_entry, start_toolgate};
use crate::workload::INVOKE_PLUGIN;

const CONNECTION_COUNT: u64 = 256;
const DURATION_SECONDS: u64 = 600;
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(30);

const STABLE_TOOL: &str = "find_parcels_7";
const CHANGING_TOOL: &str = "changing";

const FORBIDDEN: i64 = 403;
const INVALID_PARAMS: i64 = -32602;
const INTERNAL_ERROR: i64 = -32603;

pub async fn run_benchmark() -> Result<()> {
    print_heading("A soak of `serve`, with 256 connections");
    let started_at = Instant::now();
    let default_results = MockResults::new(0, 1);
    let server = start_server_with_handler(ResponseFormat::Json, move |request| {
        handle_request(request, started_at.elapsed().as_secs(), &default_results)
    })
    .await?;
    let http_entry = format_server_entry(server);
    let program = std::env::current_exe()?;
    let stdio_entry =
        format!("[[server]]\nname = 'crashing'\ncommand = [{program:?}, '{STDIO_ARGUMENT}']");
    let manifest = format!("serve.idle = '30s'{http_entry}{stdio_entry}\n{INVOKE_PLUGIN}");
    let proxy = start_toolgate(BenchEnvironment::new(&manifest)?, "serve")?;

    let response_count = Cell::new(0);
    let clients =
        (0..CONNECTION_COUNT).map(|index| run_client(index, proxy.address, &response_count));
    tokio::select! {
        failure = try_join_all(clients) => failure.map(drop),
        result = monitor_resources(&proxy, &response_count) => result,
    }
}

/// From second 10, `CHANGING_TOOL` changes every second, and one of 20 extra tools is listed.
fn handle_request(
    request: &JsonObject,
    second: u64,
    default_results: &MockResults,
) -> Option<Json> {
    let version = second.saturating_sub(9);
    let params = request.get("params").and_then(Json::to::<Value>).unwrap_or_default();
    if request.get("method")?.text() == r#""tools/list""# {
        let description = format!("Version {version}.");
        let mut tools = vec![
            create_tool(STABLE_TOOL),
            create_tool_with_description(CHANGING_TOOL, &description),
        ];
        if version > 0 {
            tools.push(create_tool(&format!("added_{}", version % 20)));
        }
        Some(json!({ "tools": tools }).into())
    } else if let Some(nonce) = params.pointer("/arguments/nonce") {
        (nonce != "disconnect").then(|| json!({ "nonce": nonce }).into())
    } else if params.pointer("/arguments/large").is_some() {
        Some(Json::string(&"x".repeat(4_000_000)))
    } else {
        Some(default_results.get_result(request))
    }
}

/// Clients 0 to 7 never read their responses, and clients 8 to 11 crash a stdio server.
async fn run_client(index: u64, address: SocketAddr, response_count: &Cell<u64>) -> Result<()> {
    let mut rng = Rng::with_seed(index);
    loop {
        match index {
            0..8 => {
                let mut client = HttpClient::connect(address).await?;
                let params = json!({ "name": STABLE_TOOL, "arguments": { "large": true } });
                let _unread_body = client.send_request("tools/call", &params.to_string()).await?;
                sleep(Duration::from_millis(rng.u64(..20_000))).await;
            }
            8..12 => {
                let client =
                    &mut HttpClient::open_sessions(address, "/mcp/crashing", [None]).await?;
                expect_error(client, STABLE_TOOL, json!({ "die": true }), INTERNAL_ERROR).await?;
                sleep(Duration::from_millis(rng.u64(..2_000))).await;
            }
            _ => run_session(address, &mut rng, response_count).await?,
        }
    }
}

async fn run_session(address: SocketAddr, rng: &mut Rng, response_count: &Cell<u64>) -> Result<()> {
    let client = &mut HttpClient::connect(address).await?;
    for _ in 0..rng.usize(..400) {
        let nonce = json!(rng.u32(..));
        match rng.u8(..100) {
            0 => {
                expect_error(client, STABLE_TOOL, json!({ "nonce": "disconnect" }), INTERNAL_ERROR)
                    .await?
            }
            1..5 => expect_error(client, STABLE_TOOL, json!({ "forbidden": 1 }), FORBIDDEN).await?,
            5..10 => expect_error(client, STABLE_TOOL, json!({ "amount": 900 }), FORBIDDEN).await?,
            10..15 => {
                let held_tool = format!("added_{}", rng.u8(..20));
                expect_error(client, &held_tool, json!({}), INVALID_PARAMS).await?;
            }
            15..20 => check_tool_list(client).await?,
            _ => {
                let params = json!({ "name": STABLE_TOOL, "arguments": { "nonce": nonce } });
                let response = fetch_response(client, "tools/call", &params).await?;
                ensure!(
                    response.get("error").is_none()
                        && response.pointer("/result/nonce") == Some(&nonce),
                    "expected a result with nonce {nonce}, got {response}"
                );
            }
        }
        response_count.set(response_count.get() + 1);
    }
    Ok(())
}

async fn check_tool_list(client: &mut HttpClient) -> Result<()> {
    let list = fetch_response(client, "tools/list", &json!({})).await?.to_string();
    let is_held = !list.contains(CHANGING_TOOL);
    ensure!(
        list.contains(STABLE_TOOL)
            && !list.contains("added")
            && (is_held || list.contains("Version 0.")),
        "expected `{STABLE_TOOL}` and no unpinned definition, got {list}"
    );
    if is_held {
        expect_error(client, CHANGING_TOOL, json!({}), INVALID_PARAMS).await?;
    }
    Ok(())
}

async fn expect_error(
    client: &mut HttpClient,
    tool: &str,
    arguments: Value,
    expected_code: i64,
) -> Result<()> {
    let params = json!({ "name": tool, "arguments": arguments });
    let response = fetch_response(client, "tools/call", &params).await?;
    let code = response.pointer("/error/code").and_then(Value::as_i64);
    ensure!(
        code == Some(expected_code),
        "expected error {expected_code} for {params}, got {response}"
    );
    Ok(())
}

async fn fetch_response(client: &mut HttpClient, method: &str, params: &Value) -> Result<Value> {
    let exchange = async {
        anyhow::Ok(client.send_request(method, &params.to_string()).await?.collect().await?)
    };
    let body = timeout(RESPONSE_TIMEOUT, exchange)
        .await
        .with_context(|| format!("no response to `{method}` within {RESPONSE_TIMEOUT:?}"))??
        .to_bytes();
    let last_line = str::from_utf8(&body)?.trim_end().lines().last();
    let message = last_line.with_context(|| format!("empty response to `{method}`"))?;
    Ok(message.trim_start_matches("data: ").parse()?)
}

/// Samples memory and descriptors every second, and reloads the proxy every 10 seconds.
async fn monitor_resources(proxy: &Proxy, response_count: &Cell<u64>) -> Result<()> {
    let pid = Pid::from_raw(proxy.stats.pid.cast_signed()).context("the proxy's pid is 0")?;
    let mut memory_samples = Vec::new();
    let mut descriptor_samples = Vec::new();
    for second in 1..=DURATION_SECONDS {
        sleep(Duration::from_secs(1)).await;
        let megabytes = proxy.stats.read_resident_bytes()? / 1e6;
        let descriptor_count = proxy.stats.count_descriptors()?;
        memory_samples.push(megabytes);
        descriptor_samples.push(descriptor_count as f64);
        if second % 10 == 0 {
            kill_process(pid, Signal::HUP)?;
        }
        if second % 60 == 0 {
            let count = response_count.get();
            println!(
                "  {second:3} s: {count:9} responses, {megabytes:.0} MB, {descriptor_count} descriptors"
            );
        }
    }
    check_growth("MB resident", &memory_samples)?;
    check_growth("descriptors", &descriptor_samples)
}

/// Compares the median of minutes 9 and 10 with that of minutes 3 and 4.
fn check_growth(unit: &str, samples: &[f64]) -> Result<()> {
    let compute_window_median =
        |start| compute_median(samples.iter().skip(start).take(120).copied().collect());
    let initial_median = compute_window_median(120);
    let final_median = compute_window_median(480);
    println!("  {initial_median:.0} {unit} after warm-up, and {final_median:.0} at the end");
    ensure!(
        final_median < initial_median * 1.1,
        "{unit} grew from {initial_median:.0} to {final_median:.0}; the limit is 10%"
    );
    Ok(())
}
