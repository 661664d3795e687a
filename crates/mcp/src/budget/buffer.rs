//! The buffer of a message that is being read.

use std::sync::Arc;

use bytes::Bytes;

use super::{Account, BufferError, EXEMPT_BYTES, Reservation};

/// A buffer that checks `limits.message` and the budget before each allocation.
#[derive(Debug)]
pub struct MessageBuffer {
    bytes: Vec<u8>,
    reservation: Reservation,
    /// The capacity at which doubling stops.
    max_capacity: usize,
}

impl MessageBuffer {
    /// Creates an empty buffer. `declared_length` only prevents excess capacity.
    pub fn new(account: Account, declared_length: Option<u64>) -> Self {
        let declared_length = declared_length.and_then(|length| usize::try_from(length).ok());
        Self {
            bytes: Vec::new(),
            reservation: Reservation::new(account),
            max_capacity: declared_length.unwrap_or(usize::MAX).min(account.max_message_bytes()),
        }
    }

    /// Returns the bytes appended so far.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Appends `chunk`, after waiting for the budget if necessary.
    ///
    /// # Errors
    ///
    /// Fails, and appends nothing, if the message exceeds `limits.message` or the wait times out.
    pub async fn append(&mut self, chunk: &[u8]) -> Result<(), BufferError> {
        let length = self.bytes.len() + chunk.len();
        let max_message_bytes = self.reservation.account().max_message_bytes();
        if length > max_message_bytes {
            return Err(BufferError::TooLarge(max_message_bytes));
        }
        if length > self.bytes.capacity() {
            let mut capacity = (2 * self.bytes.capacity()).min(self.max_capacity).max(length);
            if length <= EXEMPT_BYTES {
                capacity = capacity.min(EXEMPT_BYTES);
            }
            self.reservation.grow_to(capacity).await?;
            self.bytes.reserve_exact(capacity - self.bytes.len());
        }
        self.bytes.extend_from_slice(chunk);
        Ok(())
    }

    /// Awaits `read`, which yields the message's next bytes.
    ///
    /// # Errors
    ///
    /// Fails if the buffer holds part of the budget, and `read` stalls.
    pub fn await_input<T>(
        &self,
        read: impl Future<Output = T>,
    ) -> impl Future<Output = Result<T, BufferError>> {
        self.reservation.await_input(read)
    }

    /// Takes the contents, which leaves the buffer empty and without a reservation.
    pub fn take_text(&mut self) -> BufferedText {
        let account = self.reservation.account();
        let reservation = std::mem::replace(&mut self.reservation, Reservation::new(account));
        BufferedText::new(std::mem::take(&mut self.bytes), reservation)
    }
}

/// The complete text of a message, with its reservation.
#[derive(Debug)]
pub struct BufferedText {
    pub(crate) bytes: Bytes,
    pub(crate) reservation: Option<Arc<Reservation>>,
}

impl BufferedText {
    pub(crate) fn new(mut bytes: Vec<u8>, reservation: Reservation) -> Self {
        if !reservation.is_exempt() {
            bytes.shrink_to_fit();
        }
        Self { reservation: reservation.finish(bytes.len()), bytes: bytes.into() }
    }

    /// Wraps `bytes` without copying them. Their length must be at most [`EXEMPT_BYTES`].
    pub fn from_exempt(bytes: Bytes) -> Self {
        Self { bytes, reservation: None }
    }

    /// Returns the text.
    pub fn as_bytes(&self) -> &Bytes {
        &self.bytes
    }
}
