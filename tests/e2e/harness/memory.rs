//! The memory use of a child process, read from `/proc`.

use std::process::Child;

pub const MIB: usize = 1 << 20;

pub fn read_resident_bytes(process: &Child) -> usize {
    read_status_bytes(process, "VmRSS:")
}

pub fn read_peak_resident_bytes(process: &Child) -> usize {
    read_status_bytes(process, "VmHWM:")
}

fn read_status_bytes(process: &Child, field: &str) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    let value = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    let kibibytes: usize = value.trim_end_matches("kB").trim().parse().unwrap();
    kibibytes * 1024
}
