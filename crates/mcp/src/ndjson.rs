//! Newline-delimited JSON, the framing of the stdio transport.

use std::io;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;

use crate::budget::{Account, BufferError, MessageBuffer};
use crate::message::{Message, ParseError};

const BUFFER_BYTES: usize = 64 << 10;
/// The number of bytes retained from each end of a rejected line. These bytes are searched for the
/// message id.
const RETAINED_END_BYTES: usize = 256;

/// Reads one message from each non-blank line.
pub struct MessageReader<R> {
    reader: BufReader<R>,
    account: Account,
    /// Whether the input is in the middle of a line whose error has been reported.
    is_in_rejected_line: bool,
}

impl<R: AsyncRead + Unpin> MessageReader<R> {
    /// Creates a reader that skips, and reports as an error, a line that `account` cannot buffer.
    pub fn new(reader: R, account: Account) -> Self {
        let reader = BufReader::with_capacity(BUFFER_BYTES, reader);
        Self { reader, account, is_in_rejected_line: false }
    }

    /// Returns the next message, or `None` after EOF or an I/O error.
    pub async fn next_message(&mut self) -> Option<Result<Message, ParseError>> {
        if self.is_in_rejected_line {
            self.skip_line(&mut Vec::new()).await;
        }
        loop {
            // Buffered lines need no I/O, so without this call the task would never yield between
            // lines.
            tokio::task::coop::consume_budget().await;
            let mut line = MessageBuffer::new(self.account, None);
            let terminator = match self.read_line(&mut line).await {
                Ok(terminator) => terminator,
                Err(error) => return Some(Err(self.reject_line(line, error).await)),
            };
            if !line.as_bytes().trim_ascii().is_empty() {
                return Some(Message::from_buffered(line.take_text()));
            }
            if terminator == Terminator::EndOfInput {
                return None;
            }
        }
    }

    /// Appends the rest of the current line to `line`, without its newline.
    async fn read_line(&mut self, line: &mut MessageBuffer) -> Result<Terminator, BufferError> {
        loop {
            let Ok(input @ [_, ..]) = line.await_input(self.reader.fill_buf()).await? else {
                return Ok(Terminator::EndOfInput);
            };
            let (chunk, has_newline) = split_at_newline(input);
            line.append(chunk).await?;
            let byte_count = chunk.len() + usize::from(has_newline);
            self.reader.consume(byte_count);
            if has_newline {
                return Ok(Terminator::Newline);
            }
        }
    }

    /// Releases `line`, and returns its error: immediately if the id is at the start of the line,
    /// and otherwise after skipping to the end of the line, which may contain the id.
    async fn reject_line(&mut self, line: MessageBuffer, error: BufferError) -> ParseError {
        let mut excerpt = Vec::new();
        extend_excerpt(&mut excerpt, line.as_bytes());
        drop(line);
        self.is_in_rejected_line = true;
        if let Some(head) = excerpt.get(..RETAINED_END_BYTES) {
            // The suffix prevents the end of `head` from matching as the end of the message.
            let parse_error = ParseError::from_buffer_error(&[head, b"..."].concat(), error);
            if parse_error.id.is_some() {
                return parse_error;
            }
        }
        self.skip_line(&mut excerpt).await;
        ParseError::from_buffer_error(&excerpt, error)
    }

    /// Discards the rest of the current line, except for the bytes that `excerpt` retains.
    async fn skip_line(&mut self, excerpt: &mut Vec<u8>) {
        while self.is_in_rejected_line
            && let Ok(input @ [_, ..]) = self.reader.fill_buf().await
        {
            let (chunk, has_newline) = split_at_newline(input);
            extend_excerpt(excerpt, chunk);
            let byte_count = chunk.len() + usize::from(has_newline);
            self.reader.consume(byte_count);
            self.is_in_rejected_line = !has_newline;
        }
    }
}

#[derive(Eq, PartialEq)]
enum Terminator {
    Newline,
    EndOfInput,
}

/// Returns the bytes of `input` before its first newline, and whether `input` contains a newline.
fn split_at_newline(input: &[u8]) -> (&[u8], bool) {
    match memchr::memchr(b'\n', input) {
        Some(index) => (input.split_at(index).0, true),
        None => (input, false),
    }
}

/// Appends `chunk` to `excerpt`, retaining only [`RETAINED_END_BYTES`] at each end.
fn extend_excerpt(excerpt: &mut Vec<u8>, chunk: &[u8]) {
    let (head, rest) = chunk.split_at(chunk.len().min(RETAINED_END_BYTES));
    excerpt.extend_from_slice(head);
    excerpt.extend_from_slice(rest.split_at(rest.len().saturating_sub(RETAINED_END_BYTES)).1);
    if excerpt.len() > 2 * RETAINED_END_BYTES {
        excerpt.drain(RETAINED_END_BYTES..excerpt.len() - RETAINED_END_BYTES);
    }
}

/// Writes messages from `queue` until it is empty, and either it is closed or `stop` is complete.
///
/// # Errors
///
/// Returns the first error from `writer`.
pub async fn write_messages(
    queue: &mut mpsc::Receiver<Message>,
    mut writer: impl AsyncWrite + Unpin,
    stop: impl Future<Output = ()>,
) -> io::Result<()> {
    let mut stop = std::pin::pin!(stop);
    loop {
        let message = tokio::select! {
            biased;
            message = queue.recv() => message,
            () = &mut stop => None,
        };
        let Some(message) = message else { return Ok(()) };
        let mut line = message.to_line();
        line.push(b'\n');
        writer.write_all(&line).await?;
        writer.flush().await?;
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, repeat};
    use toolgate_core::Limits;

    use super::*;
    use crate::budget::Direction;
    use crate::method::Method;

    const MAX_MESSAGE_BYTES: usize = 100_000;

    fn create_reader<R: AsyncRead + Unpin>(input: R) -> MessageReader<R> {
        let mut limits = Limits::default();
        limits.message = MAX_MESSAGE_BYTES;
        MessageReader::new(input, Account::new(Direction::FromServer, "ndjson", &limits))
    }

    #[tokio::test]
    async fn rejects_endless_line_at_limit() {
        let head: &[u8] = br#"{"jsonrpc":"2.0","id":7,"result":""#;
        let mut reader = create_reader(head.chain(repeat(b'x')));
        let error = reader.next_message().await.unwrap().unwrap_err();
        assert_eq!(error.id.unwrap().text(), "7");
    }

    #[tokio::test]
    async fn continues_after_oversized_line_with_id_at_either_end() {
        let padding = "x".repeat(3 * MAX_MESSAGE_BYTES);
        for line in [
            format!(r#"{{"id":7,"result":"{padding}"}}"#),
            format!(r#"{{"result":["{padding}"],"id":7}}"#),
        ] {
            let input = format!("{line}\n\r\n{}", r#"{"jsonrpc":"2.0","method":"ping"}"#);
            let mut reader = create_reader(input.as_bytes());
            assert_eq!(reader.next_message().await.unwrap().unwrap_err().id.unwrap().text(), "7");
            assert_eq!(reader.next_message().await.unwrap().unwrap().method(), &Method::Ping);
            assert!(reader.next_message().await.is_none());
        }
    }
}
