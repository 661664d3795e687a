//! The two media types of Streamable HTTP.

use http::HeaderMap;
use http::header::{ACCEPT, CONTENT_TYPE};

/// The media type of a single message.
pub const JSON: &str = "application/json";
/// The media type of a stream of server-sent events.
pub const EVENT_STREAM: &str = "text/event-stream";

/// Returns whether `Content-Type` is `media_type`, ignoring case and parameters.
pub fn has_content_type(headers: &HeaderMap, media_type: &str) -> bool {
    let value = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    value.is_some_and(|value| matches_media_type(value, media_type))
}

/// Returns whether `Accept` lists [`EVENT_STREAM`] or `*/*`.
pub fn accepts_event_stream(headers: &HeaderMap) -> bool {
    let values = headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok());
    values
        .flat_map(|value| value.split(','))
        .any(|range| matches_media_type(range, EVENT_STREAM) || matches_media_type(range, "*/*"))
}

fn matches_media_type(value: &str, media_type: &str) -> bool {
    value.split(';').next().unwrap_or_default().trim().eq_ignore_ascii_case(media_type)
}
