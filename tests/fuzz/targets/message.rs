//! Fuzzes the JSON-RPC envelope and the `Mcp-*` header encoding.
#![no_main]

use bytes::Bytes;
use toolgate_mcp::{Message, mcp_headers};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Ok(text) = str::from_utf8(input) {
        _ = mcp_headers::decode_value(text);
        let decoded = mcp_headers::decode_value(&mcp_headers::encode_value(text));
        assert_eq!(decoded.as_deref(), Some(text), "a header value changed in a round trip");
    }
    let Ok(message) = Message::parse(Bytes::copy_from_slice(input)) else { return };
    _ = message.cancelled_request_id();
    _ = message.subscription_id();
    _ = message.request_meta().to_params();
    _ = message.result(&["tools"]);
    if let Ok(params) = message.params(&["name", "_meta"]) {
        _ = mcp_headers::find_name(message.method(), params);
    }

    let line = message.to_line();
    assert!(!line.contains(&b'\n') && !line.contains(&b'\r'), "the line contains a line break");
    let forwarded = Message::parse(line.clone().into()).map(|message| message.to_line());
    assert_eq!(forwarded.ok(), Some(line), "the forwarded line parses to another message");
});
