//! CPU time for a `tools/call` through `serve` and nginx, under different configurations.

use std::net::SocketAddr;

use anyhow::Result;
use serde_json::json;
use toolgate_tests::tokens::{AUTH_CONFIG, SigningKey, create_claims};

use crate::environment::BenchEnvironment;
use crate::http_load::{Callers, measure_cpu, print_comparison};
use crate::measure::print_megabytes;
use crate::mock_server::{MockResults, ResponseFormat, start_server};
use crate::proxies::{format_server_entry, start_nginx, start_toolgate};
use crate::workload::INVOKE_PLUGIN;

const UNCONDITIONAL_POLICY: &str = "permit (principal, action, resource);";
const NUMERIC_POLICY: &str = r#"permit (principal, action, resource)
    unless { context.args has limit && context.args.limit.greaterThan(decimal("100.0")) };"#;

pub async fn run_benchmark() -> Result<()> {
    let server = start_server(ResponseFormat::Json, MockResults::new(500, 1)).await?;
    let sse_server = start_server(ResponseFormat::EventStream, MockResults::new(500, 1)).await?;
    let server_entry = format_server_entry(server);

    let env = BenchEnvironment::new(&server_entry)?.with_policy(UNCONDITIONAL_POLICY)?;
    compare_with_nginx("no policy reads an argument", env, server, Callers::Local).await?;

    let env = BenchEnvironment::new(&server_entry)?.with_policy(NUMERIC_POLICY)?;
    compare_with_nginx("a policy compares a number", env, server, Callers::Local).await?;

    let env = BenchEnvironment::new(&format_server_entry(sse_server))?;
    compare_with_nginx("the server responds with a stream", env, sse_server, Callers::Local)
        .await?;

    let env = BenchEnvironment::new(&server_entry)?;
    compare_with_nginx("the client is stateless", env, server, Callers::Stateless).await?;

    let env = BenchEnvironment::new(&format!("{server_entry}{INVOKE_PLUGIN}"))?;
    compare_with_nginx("there is an invoke plugin", env, server, Callers::Local).await?;

    for caller_count in [1, 1_000, 10_000] {
        compare_authenticated_calls(server, caller_count).await?;
    }
    Ok(())
}

async fn compare_with_nginx(
    condition: &str,
    env: BenchEnvironment,
    server: SocketAddr,
    callers: Callers<'_>,
) -> Result<()> {
    let proxies = [start_toolgate(env, "serve")?, start_nginx(server)?];
    let times = measure_cpu(&proxies, callers).await?;
    print_comparison(&format!("CPU for a `tools/call` when {condition}"), &proxies, &times);
    Ok(())
}

async fn compare_authenticated_calls(server: SocketAddr, caller_count: usize) -> Result<()> {
    let key = SigningKey::generate("bench");
    let env = BenchEnvironment::new(&format!("{AUTH_CONFIG}{}", format_server_entry(server)))?;
    env.write_file("keys.json", key.to_jwks())?;
    let create_token = |index| key.sign(&create_claims(json!({ "sub": format!("user-{index}") })));
    let tokens = Vec::from_iter((0..caller_count).map(create_token));

    let proxies = [start_toolgate(env, "serve")?, start_nginx(server)?];
    let times = measure_cpu(&proxies, Callers::Tokens(&tokens)).await?;
    let title =
        format!("CPU for a `tools/call`, callers with a JWT and a session each: {caller_count}");
    print_comparison(&title, &proxies, &times);
    print_megabytes("Toolgate's resident memory", proxies[0].stats.read_resident_bytes()?);
    Ok(())
}
