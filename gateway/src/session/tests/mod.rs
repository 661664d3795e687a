//! Tests of a whole session against a scripted server, in process and on a paused clock.

mod approval;
mod catalog_cache;
mod harness;
mod message_flow;
mod server_text;
mod skills;
mod tasks;
mod timeouts;
