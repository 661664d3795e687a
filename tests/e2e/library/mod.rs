//! Tests of the library API, with plugins in the real sandbox.

mod approvals;
mod builtins;
mod catalog;
mod contract;
mod hook_chain;
mod isolation;
mod pins;
mod policy;
mod released_example;
mod server_text;
mod tracing_spans;
