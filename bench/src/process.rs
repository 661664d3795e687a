//! Child processes, and their resource usage from Linux's `/proc`.

use std::fs;
use std::process::{Child, Command};

use anyhow::{Context, Result};

const MICROS_PER_CLOCK_TICK: f64 = 10_000.0;

/// A child process that is killed on drop.
pub struct Process {
    pub child: Child,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let child =
            command.spawn().with_context(|| format!("cannot start {:?}", command.get_program()))?;
        Ok(Self { child })
    }

    pub fn stats(&self) -> ProcessStats {
        ProcessStats { pid: self.child.id() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

#[derive(Clone, Copy)]
pub struct ProcessStats {
    pub pid: u32,
}

impl ProcessStats {
    /// Returns the sum of user and system time.
    pub fn read_cpu_micros(self) -> Result<f64> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.pid))?;
        let ticks = stat.split(' ').skip(13).take(2).map(str::parse::<f64>);
        Ok(ticks.sum::<Result<f64, _>>()? * MICROS_PER_CLOCK_TICK)
    }

    pub fn read_resident_bytes(self) -> Result<f64> {
        self.read_memory_field("VmRSS:")
    }

    pub fn read_peak_resident_bytes(self) -> Result<f64> {
        self.read_memory_field("VmHWM:")
    }

    /// Resets the peak resident size to the current resident size, and returns that size in bytes.
    pub fn reset_peak(self) -> Result<f64> {
        fs::write(format!("/proc/{}/clear_refs", self.pid), "5")?;
        self.read_resident_bytes()
    }

    pub fn count_descriptors(self) -> Result<usize> {
        Ok(fs::read_dir(format!("/proc/{}/fd", self.pid))?.count())
    }

    fn read_memory_field(self, key: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid))?;
        let kibibytes = status
            .split_once(key)
            .and_then(|(_, rest)| rest.split_whitespace().next())
            .with_context(|| {
                format!("process {} has exited: its status has no `{key}`", self.pid)
            })?;
        Ok(kibibytes.parse::<f64>()? * 1024.0)
    }
}
