//! Wall-clock time and peak memory of `scan`, by catalog size.

use std::io::Read;
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::environment::BenchEnvironment;
use crate::measure::{
    compute_median, get_elapsed_micros, print_heading, print_megabytes, print_time,
};
use crate::mock_server::MockResults;
use crate::process::Process;

pub fn run_benchmark() -> Result<()> {
    print_heading("`scan --format json`, with a warm cache");
    let env = BenchEnvironment::new("")?;
    for tool_count in [10, 1_000, 10_000] {
        env.write_file("bank.json", MockResults::new(tool_count, 1).list)?;
        let mut samples = Vec::new();
        let mut peak_bytes = None;
        for _ in 0..9 {
            let started_at = Instant::now();
            let mut command = env.build_command(&["scan", "bank.json", "--format", "json"])?;
            let mut process = Process::spawn(command.stdout(Stdio::piped()))?;
            let mut report =
                process.child.stdout.take().context("stdout of `scan` is not piped")?;
            // A large report fills the pipe, so the process is still running when its peak memory
            // usage is read.
            report.read_exact(&mut [0])?;
            peak_bytes =
                process.stats().read_peak_resident_bytes().ok().filter(|_| tool_count >= 1_000);
            std::io::copy(&mut report, &mut std::io::sink())?;
            let status = process.child.wait()?;
            ensure!(status.success(), "`scan` of {tool_count} tools failed with {status}");
            samples.push(get_elapsed_micros(started_at));
        }
        print_time(&format!("{tool_count} tools"), compute_median(samples));
        if let Some(peak_bytes) = peak_bytes {
            print_megabytes("  Peak resident memory", peak_bytes);
        }
    }
    Ok(())
}
