//! `limits.buffer`, the write timeout, fair shares of `max_sessions`, and forced shutdown.

use std::fs;
use std::io::{self, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use toolgate_tests::tokens::{AUTH_CONFIG, SigningKey, create_claims};

use crate::harness::*;

const SMALL_BUDGET: &str = "limits = { message = '4MiB', buffer = '16MiB' }";
/// A write that blocks for this duration is considered to be under back-pressure.
const BLOCKED_WRITE_TIMEOUT: Duration = Duration::from_secs(2);

/// Creates a request whose padding the mock server echoes.
fn create_padded_ping(id: usize, byte_count: usize) -> Value {
    let params = json!({ "padding": "x".repeat(byte_count) });
    json!({ "jsonrpc": "2.0", "id": id, "method": "ping", "params": params })
}

fn count_sockets(process: &Child) -> usize {
    let descriptors = fs::read_dir(format!("/proc/{}/fd", process.id())).unwrap();
    let targets = descriptors.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
    targets.filter(|target| target.to_string_lossy().starts_with("socket:")).count()
}

/// Asserts that `run` stops reading requests to `server_command` while its output is unread.
#[track_caller]
fn assert_run_applies_back_pressure(server_command: &[&str]) {
    const REQUEST_COUNT: usize = 200;
    const REQUEST_BYTES: usize = MIB / 2;
    let env = create_pay_environment(&format!("{SMALL_BUDGET}\n{NO_DEFAULT_PLUGINS}"));
    let mut command = env.build_command(&[&["run", "--"], server_command].concat());
    let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut stdin = process.stdin.take().unwrap();
    let (written_sender, written_receiver) = mpsc::channel();
    std::thread::spawn(move || {
        for id in 0..REQUEST_COUNT {
            let line = format!("{}\n", create_padded_ping(id, REQUEST_BYTES));
            if stdin.write_all(line.as_bytes()).is_err() || written_sender.send(()).is_err() {
                return;
            }
        }
    });
    written_receiver.recv().unwrap();
    let written_count =
        std::iter::from_fn(|| written_receiver.recv_timeout(BLOCKED_WRITE_TIMEOUT).ok()).count();
    kill_process(Pid::from_child(&process), Signal::TERM).unwrap();
    assert_eq!(process.wait().unwrap().code(), Some(0));
    assert!(written_count * REQUEST_BYTES < 20 * MIB, "`run` read {written_count} requests");
}

#[test]
fn run_bounds_output_for_stalled_client() {
    assert_run_applies_back_pressure(&MOCK_COMMAND);
}

#[test]
fn run_bounds_input_for_stalled_server() {
    assert_run_applies_back_pressure(&["sleep", "60"]);
}

#[test]
fn stalled_uploads_are_bounded_and_do_not_block_small_call() {
    let env = create_pay_environment(&format!("{SMALL_BUDGET}\n{NO_DEFAULT_PLUGINS}"));
    let server = env.start_serve("");
    let mut client = Client::connect_http(&server.http_client);
    assert_eq!(client.get_call_error_code("pay"), None);
    let initial_peak = read_peak_resident_bytes(&server.process);

    let head = format!(
        "POST /mcp/bank HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n\
         Content-Length: {}\r\n\r\n",
        4 * MIB
    );
    let incomplete_request = head + &" ".repeat(4 * MIB - 1);
    let start_upload = || {
        let mut socket = TcpStream::connect(&server.http_client.address).unwrap();
        socket.set_write_timeout(Some(BLOCKED_WRITE_TIMEOUT)).unwrap();
        // Back-pressure makes the write time out.
        _ = socket.write_all(incomplete_request.as_bytes());
        socket
    };
    let _sockets: Vec<_> = std::thread::scope(|scope| {
        let uploads: Vec<_> = (0..32).map(|_| scope.spawn(start_upload)).collect();
        uploads.into_iter().map(|upload| upload.join().unwrap()).collect()
    });
    assert_eq!(client.get_call_error_code("pay"), None);
    let growth = read_peak_resident_bytes(&server.process).saturating_sub(initial_peak);
    assert!(growth < 40 * MIB, "peak memory grew by {growth} bytes");
}

#[test]
fn unread_response_closes_connection() {
    const RESPONSE_BYTES: usize = 12 * MIB;
    let env = create_pay_environment(NO_DEFAULT_PLUGINS);
    let server = env.start_serve("");
    let client = Client::connect_http(&server.http_client);
    let request = create_padded_ping(100, RESPONSE_BYTES).to_string();
    let http_client = client.http_client().with_header("Accept", "application/json");
    let mut socket = http_client.open_request("POST", &request);
    socket.peek(&mut [0]).unwrap();

    let initial_count = count_sockets(&server.process);
    wait_until(|| count_sockets(&server.process) < initial_count);
    let received = io::copy(&mut socket, &mut io::sink());
    assert!(!received.is_ok_and(|byte_count| byte_count > RESPONSE_BYTES as u64));
}

#[test]
fn one_caller_cannot_keep_all_sessions() {
    let key = SigningKey::generate("a");
    let env = TestEnvironment::with_policy(AUTH_CONFIG, "permit (principal, action, resource);");
    env.write_file("keys.json", key.to_jwks().to_string());
    env.set_mock_script(json!({ "tools": [create_tool("pay")] }));
    let server = env.start_serve("max_sessions = 3");
    let authenticate = |subject: &str| {
        let token = key.sign(&create_claims(json!({ "sub": subject })));
        server.http_client.with_header("Authorization", &format!("Bearer {token}"))
    };
    let alice = authenticate("alice");
    let _sessions = [&alice; 3].map(Client::connect_http);
    let initialize = json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize" });
    assert_eq!(alice.post(&initialize).status, 503);

    let mut bob = Client::connect_http(&authenticate("bob"));
    assert_eq!(bob.get_call_error_code("pay"), None);
    assert_eq!(alice.post(&initialize).status, 503);
}

#[test]
fn second_signal_ends_drain_and_kills_server() {
    let env = TestEnvironment::new("[serve]\ndrain = '1h'");
    env.set_mock_script(json!({ "tools": [], "ignoresShutdown": true }));
    let mut server = env.start_serve("");
    let client = Client::connect_http(&server.http_client);
    let params = json!({ "_meta": { "mock": { "silent": true } } });
    let request = json!({ "jsonrpc": "2.0", "id": 100, "method": "ping", "params": params });
    let _socket = client.http_client().open_request("POST", &request.to_string());
    wait_until(|| !env.read_received_messages("ping").is_empty());

    kill_process(Pid::from_child(&server.process), Signal::TERM).unwrap();
    wait_until(|| server.admin_client.with_path("/readyz").send("GET", "").status == 503);
    assert_eq!(server.stop(), Some(2));

    let startup_record: Value =
        env.read_file("received.jsonl").lines().next().unwrap().parse().unwrap();
    for pid in startup_record["pids"].as_array().unwrap() {
        // The command line of a zombie is empty.
        let read_command_line = || fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        wait_until(|| read_command_line().is_empty());
    }
}
