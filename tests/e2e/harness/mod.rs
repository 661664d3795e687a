//! Clients, servers and fixtures that drive the library and the command as their users do.

pub mod approval;
mod client;
mod command;
mod environment;
mod extmcp_client;
mod fixtures;
mod http;
mod library;
mod memory;
mod postgres;
mod probe;
mod raw_guest;
mod server_process;
mod wait;

pub use client::{Client, add_mcp_headers, add_stateless_meta};
pub use command::run_shell;
pub use environment::{
    MOCK_ARGS, MOCK_COMMAND, MOCK_PROGRAM, TestEnvironment, Transport, for_each_transport_pair,
};
pub use extmcp_client::ExtMcpHarness;
pub use fixtures::*;
pub use http::{HttpClient, HttpResponse};
pub use library::*;
pub use memory::{MIB, read_peak_resident_bytes, read_resident_bytes};
pub use postgres::Postgres;
pub use probe::format_probe_manifest;
use proptest::test_runner::{Config as ProptestConfig, RngSeed};
pub use raw_guest::build_raw_guest;
pub use server_process::ServerProcess;
pub use toolgate_tests::{
    NO_DEFAULT_PLUGINS, create_listing, create_tool, create_tool_with_description,
};
pub use wait::{block_on, wait_for_value, wait_until};

/// Creates a proptest configuration that generates the same `case_count` cases on every run.
pub fn create_seeded_config(case_count: u32) -> ProptestConfig {
    ProptestConfig {
        cases: case_count,
        rng_seed: RngSeed::Fixed(20_270_104),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

#[track_caller]
pub fn assert_contains_all(text: &str, expected_parts: &[&str]) {
    for part in expected_parts {
        assert!(text.contains(part), "expected `{part}` in:\n{text}");
    }
}
