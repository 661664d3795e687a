//! A running `toolgate serve` or `toolgate extmcp`.

use std::process::Child;

use rustix::process::{Pid, Signal, kill_process};

use super::http::HttpClient;
use super::wait::wait_until;

pub struct ServerProcess {
    pub process: Child,
    pub http_client: HttpClient,
    /// A client of the admin listener's `/metrics`.
    pub admin_client: HttpClient,
}

impl ServerProcess {
    /// Returns the sum of the samples whose lines contain all of `parts`.
    pub fn read_metric(&self, parts: &[&str]) -> f64 {
        let report = self.admin_client.send("GET", "").into_text();
        let lines = report.lines().filter(|line| parts.iter().all(|part| line.contains(part)));
        lines.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()
    }

    /// Sends SIGHUP, and waits until the reload has succeeded or failed.
    pub fn reload(&self) {
        let count_reloads = || self.read_metric(&["toolgate_reloads_total"]);
        let previous_count = count_reloads();
        kill_process(Pid::from_child(&self.process), Signal::HUP).unwrap();
        wait_until(|| count_reloads() > previous_count);
    }

    /// Sends SIGTERM, and returns the exit status.
    pub fn stop(&mut self) -> Option<i32> {
        if self.process.try_wait().unwrap().is_none() {
            kill_process(Pid::from_child(&self.process), Signal::TERM).unwrap();
        }
        self.process.wait().unwrap().code()
    }
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        self.stop();
    }
}
