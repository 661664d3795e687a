//! Startup and shutdown of the server process.

use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::harness::*;

fn assert_processes_exited(env: &TestEnvironment) {
    let startup_record: Value =
        serde_json::from_str(env.read_file("received.jsonl").lines().next().unwrap()).unwrap();
    for pid in startup_record["pids"].as_array().unwrap() {
        let is_running = || {
            let state = std::process::Command::new("ps")
                .args(["-o", "stat=", "-p", &pid.to_string()])
                .output();
            !matches!(state.unwrap().stdout.trim_ascii().first(), None | Some(b'Z'))
        };
        let deadline = Instant::now() + Duration::from_secs(5);
        while is_running() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(50));
        }
        assert!(!is_running(), "process {pid} is still running");
    }
}

#[test]
fn eof_or_signal_kills_unresponsive_server_and_its_children() {
    for signal in [None, Some(Signal::TERM), Some(Signal::INT)] {
        let env = TestEnvironment::new("");
        env.set_mock_script(json!({ "tools": [create_tool("pay")], "ignoresShutdown": true }));
        let mut client = env.connect_client();
        let pending_id =
            client.send_request("ping", json!({ "_meta": { "mock": { "silent": true } } }));
        client.list_tool_names();
        if let Some(signal) = signal {
            kill_process(Pid::from_child(client.process()), signal).unwrap();
        } else {
            client.process().stdin.take();
        }
        assert_eq!(client.wait_for_response(&pending_id)["error"]["code"], -32603);
        assert_eq!(client.close(), Some(0));
        assert_processes_exited(&env);
    }
}

#[test]
fn server_exit_fails_pending_requests_and_command() {
    let env = TestEnvironment::new("");
    env.set_mock_script(json!({ "tools": [], "ignoresShutdown": true }));
    let mut client = env.connect_client();
    let response = client.request("ping", json!({ "_meta": { "mock": { "exit": 3 } } }));
    assert_eq!(response["error"]["message"], "Toolgate: the server has disconnected");
    assert_eq!(client.close(), Some(2));
    assert_contains_all(&env.read_file("stderr.txt"), &["the server stopped (exit status: 3)"]);
    assert_processes_exited(&env);
}

#[test]
fn spawn_error_names_program_without_arguments() {
    for command in
        [&["no-such-server", "--token", "s3cret"][..], &["no-such-server --token=a/s3cret"]]
    {
        let output = TestEnvironment::new("")
            .run_command(&[&["run", "--"], command].concat())
            .expect_status(2);
        assert_contains_all(&output.stderr, &["cannot start `no-such-server`"]);
        assert!(!output.stderr.contains("s3cret"));
    }
}

#[test]
fn shutdown_allows_grace_period_and_kills_server_that_ignores_stdin() {
    let env = TestEnvironment::new(NO_DEFAULT_PLUGINS);
    let start_proxy = |script| {
        Client::spawn_stdio(
            env.build_command(&["run", "--", "sh", "-c", script]),
            env.resolve_path("log"),
        )
    };
    start_proxy("cat; sleep 1; echo saved > notes").close();
    assert_eq!(env.read_file("notes"), "saved\n");

    let mut client = start_proxy("sleep 60; echo woke > notes");
    let params = json!({ "message": "x".repeat(1000) });
    for _ in 0..150 {
        client.send(
            json!({ "jsonrpc": "2.0", "method": "notifications/progress", "params": params }),
        );
    }
    client.close();
    assert_eq!(env.read_file("notes"), "saved\n");
}
