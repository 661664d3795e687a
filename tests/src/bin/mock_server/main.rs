//! An MCP server that serves the catalog in a script file and logs every message it receives.
//!
//! `mock-server SCRIPT LOG [http]` rereads `SCRIPT` for each message, so a test can change
//! the catalog without a notification. Directives in a request's `_meta.mock` control the response.

mod handler;
mod http;

use std::fs::File;
use std::io::{BufRead, Write};
use std::thread;
use std::time::Duration;

use anyhow::{Result, bail};
use serde_json::json;
use toolgate::Json;

use crate::handler::read_script;

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [script_path, log, rest @ ..] = arguments.as_slice() else {
        bail!("usage: SCRIPT LOG [http]")
    };
    let log = File::options().create(true).append(true).open(log)?;
    if rest.is_empty() { serve_stdio(script_path, log) } else { http::serve_http(script_path, log) }
}

fn serve_stdio(script_path: &str, mut log: File) -> Result<()> {
    // `ignoresShutdown` starts a child process that ignores SIGTERM, and keeps the server running
    // after EOF.
    let ignores_shutdown = read_script(script_path)?.members(&[])?.get("ignoresShutdown").is_some();
    let mut pids = vec![std::process::id()];
    if ignores_shutdown {
        let child =
            std::process::Command::new("sh").args(["-c", "trap '' TERM; exec sleep 60"]).spawn()?;
        pids.push(child.id());
    }
    let variables: Vec<_> = std::env::vars().map(|(name, _)| name).collect();
    log.write_all(format!("{}\n", json!({ "pids": pids, "variables": variables })).as_bytes())?;

    for line in std::io::stdin().lock().lines() {
        let line = line?;
        log.write_all(format!("{line}\n").as_bytes())?;
        let script = read_script(script_path)?;
        let message = line.parse::<Json>()?.members(&[])?;
        if message.get("method").is_some() && message.get("id").is_some() {
            thread::spawn(move || {
                handler::handle_request(&message, &script, |line, _| println!("{line}"))
            });
        }
    }
    if ignores_shutdown {
        thread::sleep(Duration::from_secs(60));
    }
    Ok(())
}
