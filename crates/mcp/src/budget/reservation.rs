//! The bytes reserved for one message, and the pool from which they are reserved.

use std::pin::pin;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, SemaphorePermit};
use tokio::time::timeout;

use super::{Account, BufferError, EXEMPT_BYTES, STALL_TIMEOUT, WAIT_TIMEOUT};

/// The size of the largest message that may use the shared bytes which large messages leave free.
const SMALL_MESSAGE_BYTES: usize = 64 << 10;
/// The limit on one account's messages that are already in memory while they wait.
pub(super) const MAX_ALLOCATED_WAITERS: usize = 16;

/// One direction of the budget.
#[derive(Debug)]
pub(super) struct Pool {
    usage: Mutex<PoolUsage>,
    bytes_released: Notify,
    overflow_slot: Semaphore,
}

impl Pool {
    pub(super) fn new() -> Self {
        Self {
            usage: Mutex::default(),
            bytes_released: Notify::new(),
            overflow_slot: Semaphore::new(1),
        }
    }

    #[cfg(test)]
    pub(super) fn is_unused(&self) -> bool {
        let usage = self.usage.lock();
        usage.byte_count == 0
            && usage.accounts.is_empty()
            && self.overflow_slot.available_permits() == 1
    }
}

/// The shared bytes in use. An account has an entry while any reservation refers to its queue.
#[derive(Debug, Default)]
struct PoolUsage {
    byte_count: usize,
    accounts: HashMap<u64, AccountUsage>,
}

#[derive(Debug, Default)]
struct AccountUsage {
    byte_count: usize,
    queue: Arc<WaitQueue>,
}

/// The waiting reservations of one account.
#[derive(Debug)]
struct WaitQueue {
    /// Held by the only reservation that waits on the pool. A release therefore wakes one task for
    /// each account, and accounts get the overflow slot in round-robin order.
    head: tokio::sync::Mutex<()>,
    allocated_waiters: Semaphore,
}

impl Default for WaitQueue {
    fn default() -> Self {
        Self {
            head: tokio::sync::Mutex::default(),
            allocated_waiters: Semaphore::new(MAX_ALLOCATED_WAITERS),
        }
    }
}

/// The part of the budget that is reserved for one message until this value is dropped.
#[derive(Debug)]
pub struct Reservation {
    account: Account,
    shared_byte_count: usize,
    overflow_permit: Option<SemaphorePermit<'static>>,
    /// `None` while the message is exempt.
    queue: Option<Arc<WaitQueue>>,
}

impl Reservation {
    /// Creates an empty reservation, without locking or allocating.
    pub fn new(account: Account) -> Self {
        Self { account, shared_byte_count: 0, overflow_permit: None, queue: None }
    }

    pub(crate) fn account(&self) -> Account {
        self.account
    }

    /// Returns whether the message has stayed within [`EXEMPT_BYTES`].
    pub(crate) fn is_exempt(&self) -> bool {
        self.queue.is_none()
    }

    /// Returns whether the message occupies its direction's only overflow slot.
    pub fn holds_overflow_slot(&self) -> bool {
        self.overflow_permit.is_some()
    }

    /// Grows the reservation to `byte_count`, which must not exceed `limits.message`.
    pub(crate) async fn grow_to(&mut self, byte_count: usize) -> Result<(), BufferError> {
        if self.try_grow_to(byte_count) {
            return Ok(());
        }
        Box::pin(self.wait_to_grow(byte_count)).await
    }

    /// Reserves `byte_count` for a message that is already in memory. Waiting does not prevent such
    /// messages from accumulating, so this method fails immediately if [`MAX_ALLOCATED_WAITERS`]
    /// messages are waiting.
    pub(crate) async fn cover_allocated(&mut self, byte_count: usize) -> Result<(), BufferError> {
        if self.try_grow_to(byte_count) {
            return Ok(());
        }
        let queue = self.queue.clone().unwrap_or_default();
        let _permit = queue.allocated_waiters.try_acquire().map_err(|_| self.build_error())?;
        self.wait_to_grow(byte_count).await
    }

    /// Awaits `read`, within [`STALL_TIMEOUT`] unless the message is exempt.
    pub(crate) async fn await_input<T>(
        &self,
        read: impl Future<Output = T>,
    ) -> Result<T, BufferError> {
        if self.is_exempt() {
            return Ok(read.await);
        }
        timeout(STALL_TIMEOUT, read).await.map_err(|_| BufferError::Stalled)
    }

    /// Shrinks the reservation to the final `byte_count`. Returns `None` for an exempt message.
    pub(crate) fn finish(mut self, byte_count: usize) -> Option<Arc<Self>> {
        if byte_count <= EXEMPT_BYTES {
            return None;
        }
        self.shrink_to(byte_count);
        Some(Arc::new(self))
    }

    fn try_grow_to(&mut self, byte_count: usize) -> bool {
        if byte_count <= EXEMPT_BYTES.max(self.shared_byte_count) || self.holds_overflow_slot() {
            return true;
        }
        let shared_bytes = self.account.shared_bytes();
        let headroom = if byte_count > SMALL_MESSAGE_BYTES { shared_bytes / 8 } else { 0 };
        let increase = byte_count - self.shared_byte_count;

        let usage = &mut *self.account.pool.usage.lock();
        let account_usage = usage.accounts.entry(self.account.owner_hash).or_default();
        self.queue.get_or_insert_with(|| account_usage.queue.clone());
        let Some(remaining) = shared_bytes.checked_sub(usage.byte_count + increase + headroom)
        else {
            return false;
        };
        let is_only_message = account_usage.byte_count == self.shared_byte_count;
        if !is_only_message && account_usage.byte_count + increase > remaining {
            return false;
        }
        usage.byte_count += increase;
        account_usage.byte_count += increase;
        self.shared_byte_count = byte_count;
        true
    }

    async fn wait_to_grow(&mut self, byte_count: usize) -> Result<(), BufferError> {
        let pool = self.account.pool;
        let queue = self.queue.clone().unwrap_or_default();
        let wait = async {
            let _head = queue.head.lock().await;
            let mut overflow_slot = pin!(pool.overflow_slot.acquire());
            loop {
                // Created before the reservation attempt, so that a release between the attempt and
                // the wait is not missed.
                let bytes_released = pool.bytes_released.notified();
                if self.try_grow_to(byte_count) {
                    return;
                }
                tokio::select! {
                    () = bytes_released => {}
                    permit = &mut overflow_slot => {
                        self.overflow_permit = permit.ok();
                        return self.shrink_to(0);
                    }
                }
            }
        };
        timeout(WAIT_TIMEOUT, wait).await.map_err(|_| self.build_error())
    }

    fn shrink_to(&mut self, byte_count: usize) {
        let decrease = self.shared_byte_count.saturating_sub(byte_count);
        if decrease == 0 {
            return;
        }
        self.shared_byte_count = byte_count;
        let mut usage = self.account.pool.usage.lock();
        usage.byte_count -= decrease;
        if let Some(account_usage) = usage.accounts.get_mut(&self.account.owner_hash) {
            account_usage.byte_count -= decrease;
        }
        drop(usage);
        self.account.pool.bytes_released.notify_waiters();
    }

    fn build_error(&self) -> BufferError {
        BufferError::Exhausted(self.account.budget_bytes)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let Some(queue) = self.queue.take() else { return };
        self.shrink_to(0);
        let mut usage = self.account.pool.usage.lock();
        // The entry holds the other reference. The reference count changes under the lock, so that
        // one of two concurrent drops detects that it is the last drop.
        if Arc::strong_count(&queue) == 2 {
            usage.accounts.remove(&self.account.owner_hash);
        }
        drop(queue);
    }
}
