//! Tests of `toolgate run`, whose client uses stdio.

mod approvals;
mod catalog_cache;
mod forwarding;
mod limits;
mod pins;
mod process_lifecycle;
mod tasks;
mod timeouts;
mod upstream_connections;
