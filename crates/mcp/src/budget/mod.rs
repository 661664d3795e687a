//! The byte budget for the process's buffered messages, `limits.buffer`.
//!
//! A transport reads each message into a [`MessageBuffer`], which grows a [`Reservation`] before it
//! allocates. While a reservation cannot grow, the transport does not read, so its peer blocks.
//!
//! # Invariants
//!
//! - Each [`Direction`] has half of the budget, so requests cannot starve their responses.
//! - A direction consists of shared bytes and one overflow slot, which holds one message of up to
//!   `limits.message`. Incomplete messages that fill the shared bytes finish through that slot, one
//!   at a time, so they cannot deadlock.
//! - An [`Account`] with several messages holds at most as many shared bytes as remain free. Large
//!   messages also leave an eighth of the shared bytes to small ones.
//! - Reservations follow the bytes received. A declared length reserves nothing.
//! - A message of up to [`EXEMPT_BYTES`] needs no reservation and takes no lock. The limits on
//!   connections, open requests and queue lengths bound those messages.
//! - A reservation belongs to the [`Message`](crate::Message) and not to its bytes, so a value that
//!   outlives its message, such as a cached list, does not hold the budget.
//! - Every wait has a timeout.
//!
//! # Lock order
//!
//! `WaitQueue::head`, then `Pool::usage`. The latter is never held across an `await`.

mod buffer;
mod reservation;
#[cfg(test)]
mod tests;

use std::hash::{BuildHasher, Hash};
use std::sync::LazyLock;
use std::time::Duration;

use foldhash::quality::FixedState;
use toolgate_core::Limits;

pub use self::buffer::{BufferedText, MessageBuffer};
use self::reservation::Pool;
pub use self::reservation::Reservation;
use crate::rpc_error::{INVALID_REQUEST, RpcError};

/// The size of the largest message that needs no reservation.
pub const EXEMPT_BYTES: usize = 8 << 10;
/// The maximum duration for which a peer may neither send nor accept the next bytes of a message.
pub const STALL_TIMEOUT: Duration = Duration::from_secs(20);
/// The timeout for growing a reservation. Exceeds [`STALL_TIMEOUT`], after which a stalled peer's
/// bytes are released.
const WAIT_TIMEOUT: Duration = Duration::from_secs(30);

/// The sender of the messages that an [`Account`] covers.
#[derive(Clone, Copy, Debug)]
pub enum Direction {
    /// Messages from clients.
    FromClient,
    /// Messages from servers, and responses that the gateway generates.
    FromServer,
}

/// The reason that a message cannot be buffered.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
pub enum BufferError {
    /// The message exceeds this value of `limits.message`.
    #[error("the message is over {0} bytes, the limit `limits.message`")]
    TooLarge(usize),
    /// The account's share of this value of `limits.buffer` stayed in use.
    #[error("other messages fill this caller's share of `limits.buffer` ({0} bytes); retry later")]
    Exhausted(usize),
    /// The peer stopped sending in the middle of the message.
    #[error("the message is incomplete, and no more of it arrived within {STALL_TIMEOUT:?}")]
    Stalled,
}

impl From<BufferError> for RpcError {
    fn from(error: BufferError) -> Self {
        match error {
            BufferError::Exhausted(_) => Self::internal(error),
            BufferError::TooLarge(_) | BufferError::Stalled => {
                Self::new(INVALID_REQUEST, error.to_string())
            }
        }
    }
}

/// One owner's access to one direction of the budget, subject to the limits in effect when the
/// account was created.
#[derive(Clone, Copy, Debug)]
pub struct Account {
    pool: &'static Pool,
    owner_hash: u64,
    max_message_bytes: usize,
    budget_bytes: usize,
}

impl Account {
    /// Creates an account. Accounts with an equal `direction` and `owner` have one share.
    pub fn new(direction: Direction, owner: impl Hash, limits: &Limits) -> Self {
        static CLIENT_POOL: LazyLock<Pool> = LazyLock::new(Pool::new);
        static SERVER_POOL: LazyLock<Pool> = LazyLock::new(Pool::new);
        let pool = match direction {
            Direction::FromClient => &CLIENT_POOL,
            Direction::FromServer => &SERVER_POOL,
        };
        Self::in_pool(pool, owner, limits)
    }

    fn in_pool(pool: &'static Pool, owner: impl Hash, limits: &Limits) -> Self {
        Self {
            pool,
            owner_hash: FixedState::default().hash_one(owner),
            max_message_bytes: limits.message,
            budget_bytes: limits.buffer.max(limits.message.saturating_mul(4)),
        }
    }

    /// Returns `limits.message`.
    pub fn max_message_bytes(&self) -> usize {
        self.max_message_bytes
    }

    /// Returns the size of the direction without its overflow slot.
    fn shared_bytes(&self) -> usize {
        (self.budget_bytes / 2).saturating_sub(self.max_message_bytes)
    }
}
