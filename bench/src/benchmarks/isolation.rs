//! The latency of calls to one server, while another server in the same `serve` receives hostile
//! traffic.

use std::future::pending;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use futures_util::future::try_join_all;
use http_body_util::BodyExt;
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::sleep;
use toolgate::{Json, JsonObject};

use crate::client::HttpClient;
use crate::environment::BenchEnvironment;
use crate::measure::{get_elapsed_micros, print_heading, print_time};
use crate::mock_server::{MockResults, ResponseFormat, start_server, start_server_with_handler};
use crate::proxies::{format_server_entry, start_toolgate};
use crate::workload::{CALL_PARAMS, create_parcel_tool};

const HOSTILE_PATH: &str = "/mcp/hostile";
const SCHEMA_DEPTH: usize = 28;
/// The connections for each kind of hostile traffic, and for the measured calls.
const CONNECTION_COUNT: usize = 8;
const UPLOAD_BYTES: usize = 60 << 20;
const RESULT_BYTES: usize = 20 << 20;
const HOSTILE_CALL_INTERVAL: Duration = Duration::from_millis(50);
/// Time for the uploads and the responses to stall. With the measurement, this stays under the 20
/// seconds after which `serve` disconnects them.
const WARM_UP_DURATION: Duration = Duration::from_secs(3);
const MEASUREMENT_DURATION: Duration = Duration::from_secs(10);

const POLICY: &str = r#"permit (principal, action, resource);
    forbid (principal, action, resource == Tool::"search")
    when { context.args has filter && context.args.filter == "all" };"#;
const SEARCH_PARAMS: &str = r#"{"name":"search","arguments":{"filter":{"code":"x"}}}"#;
const EXPORT_PARAMS: &str = r#"{"name":"export","arguments":{}}"#;

pub async fn run_benchmark() -> Result<()> {
    let server = start_server(ResponseFormat::Json, MockResults::new(500, 1)).await?;
    let hostile_server = start_hostile_server().await?;
    let manifest = format!(
        "{}[[server]]\nname = 'hostile'\nurl = 'http://{hostile_server}'\n",
        format_server_entry(server)
    );
    let proxy = start_toolgate(BenchEnvironment::new(&manifest)?.with_policy(POLICY)?, "serve")?;
    let address = proxy.address;

    print_heading("Latency of a `tools/call` at the 99th percentile");
    print_time("with no other traffic", measure_p99(address).await?);
    let hostile_traffic = try_join_all((0..CONNECTION_COUNT).map(async |_| {
        tokio::try_join!(
            call_nested_schema(address),
            stall_upload(address),
            stall_response(address)
        )
    }));
    let p99 = tokio::select! {
        result = hostile_traffic => {
            result?;
            bail!("the hostile traffic ended before the measurement")
        }
        p99 = measure_p99(address) => p99?,
    };
    print_time("with hostile schemas, uploads and responses on another server", p99);
    Ok(())
}

async fn start_hostile_server() -> Result<SocketAddr> {
    let mut schema = json!({ "type": "object", "properties": { "code": { "type": "string" } } });
    for _ in 0..SCHEMA_DEPTH {
        schema = json!({ "allOf": [schema], "unevaluatedProperties": false });
    }
    let search_schema = json!({ "type": "object", "properties": { "filter": schema } });
    let tools = [
        create_parcel_tool(7),
        json!({ "name": "search", "inputSchema": search_schema }).into(),
        json!({ "name": "export", "inputSchema": { "type": "object" } }).into(),
    ];
    let list = JsonObject::default().with("tools", Json::array(&tools)).into();
    let results = MockResults { list, ..MockResults::new(0, 1) };
    let large_result = MockResults::new(0, RESULT_BYTES).call;
    start_server_with_handler(ResponseFormat::Json, move |request| {
        let is_export = request.get("params").is_some_and(|params| params.text() == EXPORT_PARAMS);
        Some(if is_export { large_result.clone() } else { results.get_result(request) })
    })
    .await
}

/// Returns the 99th percentile in microseconds. Calls alternate between several connections, so
/// that they reach every worker thread.
async fn measure_p99(address: SocketAddr) -> Result<f64> {
    let mut clients = try_join_all([address; CONNECTION_COUNT].map(HttpClient::connect)).await?;
    sleep(WARM_UP_DURATION).await;
    let mut samples = Vec::new();
    let measurement_started_at = Instant::now();
    while measurement_started_at.elapsed() < MEASUREMENT_DURATION {
        for client in &mut clients {
            let started_at = Instant::now();
            client.complete_request("tools/call", CALL_PARAMS).await?;
            samples.push(get_elapsed_micros(started_at));
        }
    }
    samples.sort_by(f64::total_cmp);
    Ok(samples.get(samples.len() * 99 / 100).copied().unwrap_or(f64::NAN))
}

/// Calls the tool with the nested schema repeatedly. The calls may be served or denied.
async fn call_nested_schema(address: SocketAddr) -> Result<!> {
    let mut client = HttpClient::open_sessions(address, HOSTILE_PATH, [None]).await?;
    loop {
        let body = client.send_request("tools/call", SEARCH_PARAMS).await?;
        body.collect().await?;
        sleep(HOSTILE_CALL_INTERVAL).await;
    }
}

/// Sends all but the last byte of a request body.
async fn stall_upload(address: SocketAddr) -> Result<!> {
    let mut socket = TcpStream::connect(address).await?;
    let head = format!(
        "POST {HOSTILE_PATH} HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n\
         content-length: {}\r\n\r\n",
        UPLOAD_BYTES + 1
    );
    socket.write_all(head.as_bytes()).await?;
    let chunk = vec![b' '; 1 << 20];
    for _ in 0..UPLOAD_BYTES / chunk.len() {
        socket.write_all(&chunk).await?;
    }
    pending().await
}

/// Requests a large result, and never reads its body.
async fn stall_response(address: SocketAddr) -> Result<!> {
    let mut client = HttpClient::open_sessions(address, HOSTILE_PATH, [None]).await?;
    let _unread_body = client.send_request("tools/call", EXPORT_PARAMS).await?;
    pending().await
}
