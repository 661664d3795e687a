//! Tests that run on every combination of client and server transport.

mod approvals;
mod bypass;
mod forwarding;
mod hook_selection;
mod pins;
mod server_messages;
mod stateless;
mod visibility;
