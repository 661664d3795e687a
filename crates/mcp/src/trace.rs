//! W3C trace context, which is forwarded to the server unchanged.

use http::{HeaderMap, HeaderName, HeaderValue};

/// The name of the `traceparent` header, and of the equivalent member of `_meta`.
pub const TRACEPARENT: &str = "traceparent";
const TRACESTATE: &str = "tracestate";
/// The size up to which the specification requires `tracestate` to be propagated.
const MAX_HEADER_BYTES: usize = 512;

/// A request's `traceparent` header, followed by its `tracestate` headers.
#[derive(Clone, Debug, Default)]
pub struct TraceContext(Vec<(HeaderName, HeaderValue)>);

impl TraceContext {
    /// Copies the trace context from `headers`, omitting either header if it is over 512 bytes.
    pub fn from_headers(headers: &HeaderMap) -> Self {
        let traceparent = headers.get(TRACEPARENT).filter(|value| value.len() <= MAX_HEADER_BYTES);
        let Some(traceparent) = traceparent else { return Self::default() };
        let mut context = vec![(HeaderName::from_static(TRACEPARENT), traceparent.clone())];
        let tracestates = headers.get_all(TRACESTATE);
        if tracestates.iter().map(HeaderValue::len).sum::<usize>() <= MAX_HEADER_BYTES {
            for tracestate in tracestates {
                context.push((HeaderName::from_static(TRACESTATE), tracestate.clone()));
            }
        }
        Self(context)
    }

    /// Returns the value of `traceparent`, if it is present and ASCII.
    pub fn traceparent(&self) -> Option<&str> {
        let (_, value) = self.0.first()?;
        value.to_str().ok()
    }

    /// Returns the headers to add to an upstream request.
    pub fn headers(&self) -> impl Iterator<Item = (HeaderName, HeaderValue)> {
        self.0.iter().cloned()
    }
}
