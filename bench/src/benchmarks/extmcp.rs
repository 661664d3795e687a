//! Round-trip time of one `extmcp` check.

use anyhow::{Result, ensure};
use serde_json::json;
use tokio::net::TcpStream;
use toolgate_tests::extmcp::{CheckInput, ExtMcpClient};

use crate::environment::BenchEnvironment;
use crate::measure::{measure_micros, print_heading, print_time};
use crate::mock_server::MockResults;
use crate::proxies::{Proxy, start_toolgate};
use crate::workload::{CALL_PARAMS, INVOKE_PLUGIN};

const REQUEST_RPC: &str = "CheckRequest";
const RESPONSE_RPC: &str = "CheckResponse";

pub async fn run_benchmark() -> Result<()> {
    print_heading("Round trip of an `extmcp` check over loopback");
    for tool_count in [10, 500, 1_000, 10_000] {
        let micros = measure_list(&start_extmcp("")?, tool_count).await?;
        print_time(&format!("An unchanged list of {tool_count} tools"), micros);
    }

    // Calls need a registered catalog.
    let proxy = start_extmcp("")?;
    measure_list(&proxy, 500).await?;
    let plugin_proxy = start_extmcp(INVOKE_PLUGIN)?;
    measure_list(&plugin_proxy, 500).await?;

    for (label, proxy, checks) in [
        ("A ping, which is not evaluated", &proxy, vec![create_check(0, "ping", "{}")]),
        ("A call", &proxy, create_calls(1)),
        ("A call, from one of 10,000 callers", &proxy, create_calls(10_000)),
        ("A call, with an invoke plugin", &plugin_proxy, create_calls(1)),
    ] {
        print_time(label, measure_checks(proxy, REQUEST_RPC, &checks).await?);
    }
    for kilobytes in [1, 1_000, 10_000] {
        let check = create_check(0, "tools/call", MockResults::new(0, kilobytes * 1000).call);
        let micros = measure_checks(&proxy, RESPONSE_RPC, &[check]).await?;
        print_time(&format!("A result of {kilobytes} KB"), micros);
    }
    Ok(())
}

fn start_extmcp(manifest: &str) -> Result<Proxy> {
    start_toolgate(BenchEnvironment::new(manifest)?, "extmcp")
}

fn create_check(caller_index: usize, method: &str, body: impl ToString) -> CheckInput {
    let metadata = json!({ "claims": { "sub": format!("user-{caller_index}") } });
    CheckInput::new(&["bank"], method, &metadata, body)
}

fn create_calls(caller_count: usize) -> Vec<CheckInput> {
    (0..caller_count).map(|index| create_check(index, "tools/call", CALL_PARAMS)).collect()
}

async fn measure_list(proxy: &Proxy, tool_count: usize) -> Result<f64> {
    let check = create_check(0, "tools/list", MockResults::new(tool_count, 1).list);
    measure_checks(proxy, RESPONSE_RPC, &[check]).await
}

/// Sends each of `checks` once as a warm-up, then times them in round-robin order.
async fn measure_checks(proxy: &Proxy, rpc: &str, checks: &[CheckInput]) -> Result<f64> {
    let socket = TcpStream::connect(proxy.address).await?;
    socket.set_nodelay(true)?;
    let mut client = ExtMcpClient::connect(socket).await?;
    let mut inputs = checks.iter().cycle();
    let mut send_next_check = async || {
        let result =
            client.send_check(rpc, inputs.next().unwrap_or(&CheckInput::default())).await?;
        ensure!(result.pass.is_some(), "`{rpc}` did not return `pass`: {:?}", result.error);
        Ok(())
    };
    for _ in checks {
        send_next_check().await?;
    }
    measure_micros(send_next_check).await
}
