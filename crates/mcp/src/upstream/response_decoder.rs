//! Incremental decoding of the messages in an HTTP response, which is either SSE or JSON.

use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::Response;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use sse_core::{SseDecoder, SseEvent};

use crate::budget::{Account, BufferError, BufferedText, EXEMPT_BYTES, MessageBuffer, Reservation};
use crate::media_type::{EVENT_STREAM, has_content_type};
use crate::message::{Message, ParseError};

const MIN_RECONNECT_DELAY: Duration = Duration::from_millis(50);
const DEFAULT_RECONNECT_DELAY: Duration = Duration::from_secs(1);
pub(super) const MAX_RECONNECT_DELAY: Duration = Duration::from_secs(30);

/// The last `id` and `retry` fields of an SSE stream, with which it can be resumed.
#[derive(Clone, Default)]
pub(super) struct ResumeState {
    pub last_event_id: Option<Arc<str>>,
    retry: Option<Duration>,
}

impl ResumeState {
    pub(super) fn reconnect_delay(&self) -> Duration {
        let delay = self.retry.unwrap_or(DEFAULT_RECONNECT_DELAY);
        delay.clamp(MIN_RECONNECT_DELAY, MAX_RECONNECT_DELAY)
    }
}

pub(super) struct ResponseDecoder<B = Incoming> {
    /// `None` after the end of the body or an error.
    body: Option<B>,
    /// The part of the last frame that has not been decoded.
    unread: Bytes,
    /// `None` after an error from which decoding cannot continue.
    framing: Option<Framing>,
    pub resume_state: ResumeState,
    /// Whether a message was rejected before its end.
    pub has_exceeded_limit: bool,
}

enum Framing {
    Sse(Box<SseFraming>),
    Json(JsonFraming),
}

/// A decoded message, or the reason that no message was decoded.
enum Decoded {
    Message(Result<Message, ParseError>),
    /// An event exceeds `limits.message`. Decoding continues with the next event.
    OversizedEvent(BufferError),
    NeedsInput,
}

impl<B: Body<Data = Bytes> + Unpin> ResponseDecoder<B> {
    pub(super) fn new(response: Response<B>, account: Account, resume_state: ResumeState) -> Self {
        let framing = if has_content_type(response.headers(), EVENT_STREAM) {
            Framing::Sse(Box::new(SseFraming::new(account)))
        } else {
            let buffer = MessageBuffer::new(account, response.body().size_hint().exact());
            Framing::Json(JsonFraming { buffer, is_line_delimited: true })
        };
        Self {
            body: Some(response.into_body()),
            unread: Bytes::new(),
            framing: Some(framing),
            resume_state,
            has_exceeded_limit: false,
        }
    }

    /// Returns the next message, or `None` after the end of the body or a connection error.
    pub(super) async fn next_message(&mut self) -> Option<Result<Message, ParseError>> {
        tokio::task::coop::consume_budget().await;
        let error = match self.read_message().await {
            Ok(Decoded::Message(message)) => return Some(message),
            Ok(Decoded::NeedsInput) => return None,
            Ok(Decoded::OversizedEvent(error)) => error,
            Err(error) => {
                self.body = None;
                self.framing = None;
                error
            }
        };
        self.has_exceeded_limit = true;
        Some(Err(ParseError::from_buffer_error(&[], error)))
    }

    /// Returns [`Decoded::NeedsInput`] only after the end of the body.
    async fn read_message(&mut self) -> Result<Decoded, BufferError> {
        while let Some(framing) = &mut self.framing {
            let decoded = match framing {
                Framing::Sse(sse) => sse.decode(&mut self.unread, &mut self.resume_state).await?,
                Framing::Json(json) if self.body.is_none() => json.finish(),
                Framing::Json(json) => json.decode(&mut self.unread).await?,
            };
            if !matches!(decoded, Decoded::NeedsInput) {
                return Ok(decoded);
            }
            let Some(body) = &mut self.body else { break };
            let frame = match framing {
                Framing::Sse(sse) => sse.reservation.await_input(body.frame()).await?,
                Framing::Json(json) => json.buffer.await_input(body.frame()).await?,
            };
            match frame {
                Some(Ok(frame)) => self.unread = frame.into_data().unwrap_or_default(),
                Some(Err(_)) | None => self.body = None,
            }
        }
        self.framing = None;
        Ok(Decoded::NeedsInput)
    }
}

/// `SseDecoder` owns its buffers, so the reservation tracks their size with a lag of at most one
/// frame.
struct SseFraming {
    decoder: SseDecoder,
    /// The bytes that `decoder` has consumed since the end of the last event.
    pending_byte_count: usize,
    reservation: Reservation,
}

impl SseFraming {
    fn new(account: Account) -> Self {
        let limit = NonZero::new(account.max_message_bytes()).unwrap_or(NonZero::<usize>::MIN);
        let decoder = SseDecoder::with_limit(limit);
        Self { decoder, pending_byte_count: 0, reservation: Reservation::new(account) }
    }

    async fn decode(
        &mut self,
        input: &mut Bytes,
        resume_state: &mut ResumeState,
    ) -> Result<Decoded, BufferError> {
        let max_message_bytes = self.reservation.account().max_message_bytes();
        while !input.is_empty() {
            let input_length = input.len();
            let ends_event = input.ends_with(b"\n\n") || input.ends_with(b"\n\r\n");
            let event = self.decoder.next(input);
            self.pending_byte_count += input_length - input.len();
            if let Some(id) = self.decoder.last_event_id() {
                resume_state.last_event_id = Some(id.clone());
            }
            match event {
                Some(Ok(SseEvent::Retry(millis))) => {
                    resume_state.retry = Some(Duration::from_millis(millis.into()));
                }
                Some(Ok(SseEvent::Message(event))) => {
                    let mut reservation = self.end_event();
                    if event.event == "message" && !event.data.trim().is_empty() {
                        reservation.grow_to(event.data.len().min(max_message_bytes)).await?;
                        let text = BufferedText::new(event.data.into(), reservation);
                        return Ok(Decoded::Message(Message::from_buffered(text)));
                    }
                }
                Some(Err(_)) => {
                    self.end_event();
                    return Ok(Decoded::OversizedEvent(BufferError::TooLarge(max_message_bytes)));
                }
                // An event without data, such as a keep-alive comment.
                None if ends_event => _ = self.end_event(),
                None => {}
            }
        }
        self.reservation.grow_to(self.pending_byte_count.min(max_message_bytes)).await?;
        Ok(Decoded::NeedsInput)
    }

    /// Returns the reservation of the event that has ended.
    fn end_event(&mut self) -> Reservation {
        if std::mem::take(&mut self.pending_byte_count) > EXEMPT_BYTES {
            // The decoder retains the capacity allocated for its largest event, and a clone does
            // not.
            self.decoder = self.decoder.clone();
        }
        let account = self.reservation.account();
        std::mem::replace(&mut self.reservation, Reservation::new(account))
    }
}

/// One JSON message. Some servers send several messages, one per line, so each line is parsed on
/// arrival until a parse fails, which clears `is_line_delimited`.
struct JsonFraming {
    buffer: MessageBuffer,
    is_line_delimited: bool,
}

impl JsonFraming {
    async fn decode(&mut self, input: &mut Bytes) -> Result<Decoded, BufferError> {
        while self.is_line_delimited
            && let Some(newline_index) = memchr::memchr(b'\n', input)
        {
            self.buffer.append(&input.split_to(newline_index + 1)).await?;
            let line = self.buffer.take_text();
            if line.as_bytes().trim_ascii().is_empty() {
                continue;
            }
            let bytes = line.as_bytes().clone();
            if let Ok(message) = Message::from_buffered(line) {
                return Ok(Decoded::Message(Ok(message)));
            }
            self.is_line_delimited = false;
            self.buffer.append(&bytes).await?;
        }
        self.buffer.append(&std::mem::take(input)).await?;
        Ok(Decoded::NeedsInput)
    }

    /// Parses the text that remains at the end of the body.
    fn finish(&mut self) -> Decoded {
        if self.buffer.as_bytes().trim_ascii().is_empty() {
            return Decoded::NeedsInput;
        }
        Decoded::Message(Message::from_buffered(self.buffer.take_text()))
    }
}

#[cfg(test)]
mod tests {
    use futures_util::stream::{self, BoxStream, StreamExt};
    use http::header::CONTENT_TYPE;
    use http_body_util::StreamBody;
    use hyper::body::Frame;
    use toolgate_core::Limits;

    use super::*;
    use crate::budget::Direction;
    use crate::media_type::JSON;

    type TestBody = StreamBody<BoxStream<'static, Result<Frame<Bytes>, !>>>;

    fn create_decoder(
        content_type: &str,
        chunks: BoxStream<'static, Bytes>,
    ) -> ResponseDecoder<TestBody> {
        let mut limits = Limits::default();
        limits.message = 100_000;
        let body = StreamBody::new(StreamExt::boxed(chunks.map(|chunk| Ok(Frame::data(chunk)))));
        let response = Response::builder().header(CONTENT_TYPE, content_type).body(body).unwrap();
        let account = Account::new(Direction::FromServer, "decoder", &limits);
        ResponseDecoder::new(response, account, ResumeState::default())
    }

    #[tokio::test]
    async fn large_message_holds_reservation_in_every_framing() {
        let text = format!(r#"{{"jsonrpc":"2.0","id":1,"result":"{}"}}"#, "x".repeat(50_000));
        for (content_type, body, expected_count) in [
            (JSON, text.clone(), 1),
            (JSON, text.replace(',', ",\n"), 1),
            (JSON, format!("{text}\n\n{text}\n"), 2),
            (EVENT_STREAM, format!("data: {text}\n\n:\n\ndata: {text}\r\n\r\n"), 2),
        ] {
            let chunks: Vec<_> = body.as_bytes().chunks(999).map(Bytes::copy_from_slice).collect();
            let mut decoder = create_decoder(content_type, stream::iter(chunks).boxed());
            for _ in 0..expected_count {
                let message = decoder.next_message().await.unwrap().unwrap();
                assert!(message.context().reservation.is_some());
            }
            assert!(decoder.next_message().await.is_none());
        }
    }

    #[tokio::test]
    async fn rejects_endless_message_at_limit() {
        for content_type in [JSON, EVENT_STREAM] {
            let chunks = stream::repeat(Bytes::from("data: ".repeat(100)));
            let mut decoder = create_decoder(content_type, chunks.boxed());
            let error = decoder.next_message().await.unwrap().unwrap_err().error;
            assert!(error.to_string().contains("`limits.message`"));
            assert!(decoder.has_exceeded_limit);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn stalled_message_times_out_and_idle_stream_does_not() {
        for (chunk, is_stalled) in [("data: x", true), (": keep-alive\n\n", false)] {
            let chunks = stream::repeat(Bytes::from(chunk)).take(5_000).chain(stream::pending());
            let mut decoder = create_decoder(EVENT_STREAM, chunks.boxed());
            let result =
                tokio::time::timeout(Duration::from_secs(60), decoder.next_message()).await;
            assert_eq!(result.is_ok(), is_stalled, "{chunk}");
        }
    }
}
