//! Fixtures for the unit tests of the HTTP front end.

use std::path::Path;

use http::{HeaderMap, HeaderName};
use serde_json::Value;
use toolgate::{Manifest, SourceFile};
use toolgate_mcp::Message;

pub(super) fn parse_manifest(text: &str) -> Manifest {
    Manifest::parse(SourceFile::new("toolgate.toml", text), Path::new(".")).unwrap()
}

/// Builds a header map that keeps repeated names.
pub(super) fn create_headers(entries: &[(&'static str, &str)]) -> HeaderMap {
    entries
        .iter()
        .map(|(name, value)| (HeaderName::from_static(name), value.parse().unwrap()))
        .collect()
}

/// Builds a message from `envelope`, adding the `jsonrpc` member.
pub(super) fn create_message(mut envelope: Value) -> Message {
    envelope["jsonrpc"] = "2.0".into();
    Message::parse(envelope.to_string().into()).unwrap()
}
