//! The startup time, latency and memory that `run` adds to a stdio server.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdout, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::environment::BenchEnvironment;
use crate::measure::{
    compute_median, get_elapsed_micros, print_heading, print_megabytes, print_time,
};
use crate::mock_server::STDIO_ARGUMENT;
use crate::process::Process;
use crate::workload::{CALL_PARAMS, INITIALIZE_PARAMS, format_request};

const STARTUP_RUN_COUNT: usize = 15;

struct StdioClient {
    server: Process,
    stdout: BufReader<ChildStdout>,
}

impl StdioClient {
    /// Spawns `command`, and waits for its response to `initialize`.
    fn connect(command: &mut Command) -> Result<Self> {
        let mut server = Process::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()))?;
        let stdout = server.child.stdout.take().context("the server's stdout is not piped")?;
        let mut client = Self { server, stdout: BufReader::with_capacity(1 << 16, stdout) };
        client.complete_request("initialize", INITIALIZE_PARAMS)?;
        Ok(client)
    }

    fn complete_request(&mut self, method: &str, params: &str) -> Result<()> {
        let line = format_request(1, method, params) + "\n";
        let mut stdin =
            self.server.child.stdin.as_ref().context("the server's stdin is not piped")?;
        stdin.write_all(line.as_bytes())?;
        let mut response = String::new();
        self.stdout.read_line(&mut response)?;
        ensure!(response.contains(r#""result":"#), "`{method}` failed: {response}");
        Ok(())
    }
}

/// If `PYTHON_PLUGIN` names a `.wasm` file, startup is also measured with that plugin.
pub fn run_benchmark() -> Result<()> {
    let program = std::env::current_exe()?;
    let mut server_command = Command::new(&program);
    server_command.arg(STDIO_ARGUMENT);
    let connect_through_proxy = |env: &BenchEnvironment| {
        let arguments = ["run", "--", &program.to_string_lossy(), STDIO_ARGUMENT];
        StdioClient::connect(&mut env.build_command(&arguments)?)
    };

    print_heading("Added by `run`, with a warm cache and 500 tools");
    let baseline_micros =
        measure_median(STARTUP_RUN_COUNT, || StdioClient::connect(&mut server_command))?;
    let measure_startup = |manifest: &str| {
        let env = BenchEnvironment::new(manifest)?;
        anyhow::Ok(
            measure_median(STARTUP_RUN_COUNT, || connect_through_proxy(&env))? - baseline_micros,
        )
    };
    print_time("To a start", measure_startup("")?);
    if let Ok(path) = std::env::var("PYTHON_PLUGIN") {
        let micros = measure_startup(&format!("[[plugin]]\nsource = {path:?}"))?;
        print_time("To a start, with a Python plugin", micros);
    }

    let env = BenchEnvironment::new("")?;
    connect_through_proxy(&env)?.complete_request("tools/list", "{}")?;
    let mut direct_client = StdioClient::connect(&mut server_command)?;
    let mut proxied_client = connect_through_proxy(&env)?;
    for (label, method, params, run_count) in [
        ("To a call", "tools/call", CALL_PARAMS, 20_000),
        ("To an unchanged list", "tools/list", "{}", 500),
    ] {
        let measure_request = |client: &mut StdioClient| {
            measure_median(run_count, || client.complete_request(method, params))
        };
        print_time(
            label,
            measure_request(&mut proxied_client)? - measure_request(&mut direct_client)?,
        );
    }
    print_megabytes("Resident when idle", proxied_client.server.stats().read_resident_bytes()?);
    Ok(())
}

/// Returns the median microseconds of `operation`, excluding the drop of its output.
fn measure_median<T>(run_count: usize, mut operation: impl FnMut() -> Result<T>) -> Result<f64> {
    let mut samples = Vec::new();
    for _ in 0..run_count {
        let started_at = Instant::now();
        let _output = operation()?;
        samples.push(get_elapsed_micros(started_at));
    }
    Ok(compute_median(samples))
}
