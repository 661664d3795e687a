//! End-to-end tests, grouped by the interface that they drive. They form one binary so that the
//! library is linked once.
//!
//! Set `TOOLGATE_BIN` to test another build of the command.
#![allow(
    clippy::unwrap_used,
    clippy::indexing_slicing,
    clippy::panic,
    reason = "a panic is how a test fails"
)]

mod cli;
mod extmcp;
mod fuzz;
mod harness;
mod http;
mod library;
mod operations;
mod parity;
mod proxy;
mod stdio;
