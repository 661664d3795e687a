//! Benchmarks of Toolgate against baselines measured in the same run.
//!
//! `scripts/bench` installs the baselines. `TOOLGATE_BIN` selects the command to measure; the
//! benchmarks that call the library always measure the build that is linked here.

mod benchmarks;
mod client;
mod environment;
mod extism;
mod http_load;
mod measure;
mod mock_server;
mod process;
mod proxies;
mod workload;

use anyhow::{Result, bail};

use crate::benchmarks::{
    calls, default_plugins, extmcp, plugins, policy, pressure, register, run, scan, serve, sizes,
    soak,
};

const DEFAULT_BENCHMARKS: &str =
    "plugins pressure register policy vetting scan run serve calls sizes extmcp";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let selected = Vec::from_iter(std::env::args().skip(1)).join(" ");
    let names = if selected.is_empty() { DEFAULT_BENCHMARKS } else { &selected };
    for name in names.split(' ') {
        match name {
            "plugins" => plugins::run_benchmark().await?,
            "pressure" => pressure::run_benchmark().await?,
            "register" => register::run_benchmark().await?,
            "policy" => policy::run_benchmark().await?,
            "vetting" => default_plugins::run_benchmark().await?,
            "scan" => scan::run_benchmark()?,
            "run" => run::run_benchmark()?,
            "serve" => serve::run_benchmark().await?,
            "calls" => calls::run_benchmark().await?,
            "sizes" => sizes::run_benchmark().await?,
            "extmcp" => extmcp::run_benchmark().await?,
            "soak" => soak::run_benchmark().await?,
            mock_server::STDIO_ARGUMENT => mock_server::serve_stdio()?,
            _ => bail!("unknown benchmark `{name}`; use `soak`, or any of: {DEFAULT_BENCHMARKS}"),
        }
    }
    Ok(())
}
