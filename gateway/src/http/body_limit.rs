//! The size limit, the byte budget and the read timeout of a request body.
//!
//! All apply when the body is read, so an unknown path or media type is reported first. That order,
//! and the JSON-RPC error body, rule out tower-http's `RequestBodyLimitLayer`.

use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use http_body_util::BodyExt;
use hyper::body::Body;
use tokio::time::timeout;
use toolgate::Caller;
use toolgate::manifest::Limits;
use toolgate_mcp::budget::{BufferError, BufferedText, Direction, EXEMPT_BYTES, MessageBuffer};

use super::response::HttpError;
use crate::session::create_account;

const BODY_READ_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Debug, Eq, PartialEq)]
pub(super) enum BodyError {
    Buffer(BufferError),
    /// The read timed out, or the connection failed.
    Incomplete,
}

impl From<BufferError> for BodyError {
    fn from(error: BufferError) -> Self {
        Self::Buffer(error)
    }
}

impl From<BodyError> for HttpError {
    fn from(error: BodyError) -> Self {
        let BodyError::Buffer(error) = error else {
            return Self::invalid_request(
                StatusCode::REQUEST_TIMEOUT,
                format_args!("the complete body was not received within {BODY_READ_TIMEOUT:?}"),
            );
        };
        let status = match error {
            BufferError::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            BufferError::Exhausted(_) => StatusCode::SERVICE_UNAVAILABLE,
            BufferError::Stalled => StatusCode::REQUEST_TIMEOUT,
        };
        Self::new(status, error.into())
    }
}

/// A request body that can be read only within its limits.
pub(super) struct LimitedBody<'a, B> {
    body: B,
    limits: &'a Limits,
}

impl<'a, B: Body<Data = Bytes> + Unpin> LimitedBody<'a, B> {
    pub(super) fn new(body: B, limits: &'a Limits) -> Self {
        Self { body, limits }
    }

    /// Reads the body into the budget of `caller` with `server`. An oversized `Content-Length`
    /// fails before any byte is read.
    pub(super) async fn read_to_end(
        self,
        caller: &Caller,
        server: &str,
    ) -> Result<BufferedText, BodyError> {
        let Self { body, limits } = self;
        if body.size_hint().lower() > limits.message as u64 {
            return Err(BufferError::TooLarge(limits.message).into());
        }
        let account = create_account(Direction::FromClient, caller, server, limits);
        let buffer = MessageBuffer::new(account, body.size_hint().exact());
        let result = timeout(BODY_READ_TIMEOUT, read_frames(body, buffer)).await;
        result.unwrap_or(Err(BodyError::Incomplete))
    }
}

async fn read_frames(
    mut body: impl Body<Data = Bytes> + Unpin,
    mut buffer: MessageBuffer,
) -> Result<BufferedText, BodyError> {
    let declared_length = body.size_hint().exact();
    loop {
        let chunk = match buffer.await_input(body.frame()).await? {
            Some(Ok(frame)) => frame.into_data().unwrap_or_default(),
            Some(Err(_)) => return Err(BodyError::Incomplete),
            None => return Ok(buffer.take_text()),
        };
        if chunk.len() <= EXEMPT_BYTES && declared_length == Some(chunk.len() as u64) {
            return Ok(BufferedText::from_exempt(chunk));
        }
        buffer.append(&chunk).await?;
    }
}

#[cfg(test)]
mod tests {
    use futures_util::{StreamExt, stream};
    use http_body_util::{Full, StreamBody};
    use hyper::body::Frame;

    use super::*;

    async fn read_body(
        body: impl Body<Data = Bytes> + Unpin,
        max_bytes: usize,
    ) -> Result<Bytes, BodyError> {
        let mut limits = Limits::default();
        limits.message = max_bytes;
        let text = LimitedBody::new(body, &limits).read_to_end(&Caller::named("a"), "bank").await?;
        Ok(text.as_bytes().clone())
    }

    #[tokio::test]
    async fn accepts_body_at_limit_and_rejects_one_more_byte() {
        let body = Full::new(Bytes::from("1234"));
        assert_eq!(read_body(body.clone(), 4).await, Ok("1234".into()));
        assert_eq!(read_body(body, 3).await, Err(BufferError::TooLarge(3).into()));
    }

    #[tokio::test]
    async fn rejects_oversized_body_of_unknown_length() {
        let frames = ["12", "34"].map(|chunk| Ok::<_, !>(Frame::data(Bytes::from(chunk))));
        let result = read_body(StreamBody::new(stream::iter(frames)), 3).await;
        assert_eq!(result, Err(BufferError::TooLarge(3).into()));
    }

    #[tokio::test(start_paused = true)]
    async fn stalled_body_times_out() {
        let body = StreamBody::new(stream::pending::<Result<Frame<Bytes>, !>>());
        assert_eq!(read_body(body, 3).await, Err(BodyError::Incomplete));
    }

    #[tokio::test(start_paused = true)]
    async fn stalled_body_with_reservation_has_shorter_timeout() {
        let frame = Ok::<_, !>(Frame::data(Bytes::from(vec![b' '; EXEMPT_BYTES + 1])));
        let body = StreamBody::new(stream::iter([frame]).chain(stream::pending()));
        assert_eq!(read_body(body, 1 << 20).await, Err(BufferError::Stalled.into()));
    }
}
