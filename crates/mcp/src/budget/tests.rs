use std::pin::pin;

use futures_util::future::join_all;
use futures_util::{FutureExt, poll};
use tokio::time::Instant;

use super::reservation::MAX_ALLOCATED_WAITERS;
use super::*;
use crate::message::Message;

const MIB: usize = 1 << 20;
const MESSAGE_BYTES: usize = 4 * MIB;
const BUDGET_BYTES: usize = 32 * MIB;

fn create_pool() -> &'static Pool {
    Box::leak(Box::new(Pool::new()))
}

fn create_account(pool: &'static Pool, owner: impl Hash) -> Account {
    let mut limits = Limits::default();
    limits.message = MESSAGE_BYTES;
    limits.buffer = BUDGET_BYTES;
    Account::in_pool(pool, owner, &limits)
}

/// Returns `None` if the reservation would have to wait.
fn reserve_now(account: Account, byte_count: usize) -> Option<Reservation> {
    let mut reservation = Reservation::new(account);
    tokio::task::unconstrained(reservation.grow_to(byte_count)).now_or_never()?.ok()?;
    Some(reservation)
}

fn fill_share(account: Account, byte_count: usize) -> Vec<Reservation> {
    std::iter::from_fn(|| reserve_now(account, byte_count)).collect()
}

#[tokio::test(start_paused = true)]
async fn full_share_leaves_room_for_largest_message_of_other_owner() {
    let pool = create_pool();
    let held = fill_share(create_account(pool, "alice"), MIB);
    assert_eq!(held.len(), 6);
    assert!(reserve_now(create_account(pool, "bob"), MESSAGE_BYTES).is_some());
    drop(held);
    assert!(pool.is_unused());
}

#[tokio::test(start_paused = true)]
async fn large_messages_of_many_owners_leave_room_for_small_message() {
    let pool = create_pool();
    let held: Vec<_> =
        (0..100).flat_map(|owner| fill_share(create_account(pool, owner), MIB)).collect();
    assert!(held.len() * MIB <= BUDGET_BYTES / 2);
    assert!(reserve_now(create_account(pool, "bob"), MIB).is_none());
    assert!(reserve_now(create_account(pool, "bob"), 64 << 10).is_some());
}

#[tokio::test(start_paused = true)]
async fn full_direction_does_not_block_other_direction() {
    let limits = Limits::default();
    let _requests = fill_share(Account::new(Direction::FromClient, "alice", &limits), MIB);
    assert!(reserve_now(Account::new(Direction::FromServer, "alice", &limits), MIB).is_some());
}

#[tokio::test(start_paused = true)]
async fn waiting_reservation_grows_after_release() {
    let account = create_account(create_pool(), "alice");
    let mut held = fill_share(account, MIB);
    let mut reservation = Reservation::new(account);
    let mut growth = pin!(reservation.grow_to(MIB));
    assert!(poll!(&mut growth).is_pending());
    held.remove(0);
    assert_eq!(growth.await, Ok(()));
}

#[tokio::test(start_paused = true)]
async fn wait_times_out_and_leaves_no_state() {
    let pool = create_pool();
    let account = create_account(pool, "alice");
    let held = fill_share(account, MIB);
    let started_at = Instant::now();
    let result = Reservation::new(account).grow_to(MIB).await;
    assert_eq!(result, Err(BufferError::Exhausted(BUDGET_BYTES)));
    assert_eq!(started_at.elapsed(), WAIT_TIMEOUT);
    drop(held);
    assert!(pool.is_unused());
}

#[tokio::test(start_paused = true)]
async fn interleaved_messages_of_maximum_size_all_complete() {
    let pool = create_pool();
    let read_message = async |owner| {
        let mut reservation = Reservation::new(create_account(pool, owner % 3));
        for byte_count in (MIB..=MESSAGE_BYTES).step_by(MIB) {
            reservation.grow_to(byte_count).await?;
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Ok::<_, BufferError>(())
    };
    assert!(join_all((0..40).map(read_message)).await.iter().all(Result::is_ok));
    assert!(pool.is_unused());
}

#[tokio::test(start_paused = true)]
async fn allocated_message_fails_at_once_when_too_many_wait() {
    let account = create_account(create_pool(), "alice");
    let _held = fill_share(account, MIB);
    let started_at = Instant::now();
    let measure_wait = async |_| {
        assert!(Reservation::new(account).cover_allocated(MIB).await.is_err());
        started_at.elapsed()
    };
    let waits = join_all((0..=MAX_ALLOCATED_WAITERS).map(measure_wait)).await;
    assert_eq!(waits.iter().filter(|wait| wait.is_zero()).count(), 1);
}

#[tokio::test(start_paused = true)]
async fn declared_length_and_exempt_bytes_reserve_nothing() {
    let pool = create_pool();
    let mut buffer = MessageBuffer::new(create_account(pool, "alice"), Some(MESSAGE_BYTES as u64));
    buffer.append(&[b' '; EXEMPT_BYTES]).await.unwrap();
    assert!(pool.is_unused());
    buffer.append(b" ").await.unwrap();
    assert!(!pool.is_unused());
    assert_eq!(buffer.await_input(std::future::pending::<()>()).await, Err(BufferError::Stalled));
}

#[tokio::test(start_paused = true)]
async fn retained_value_does_not_hold_budget() {
    let pool = create_pool();
    let text = format!(r#"{{"jsonrpc":"2.0","id":1,"result":"{}"}}"#, "x".repeat(MIB));
    let mut buffer = MessageBuffer::new(create_account(pool, "alice"), None);
    buffer.append(text.as_bytes()).await.unwrap();
    let message = Message::from_buffered(buffer.take_text()).unwrap();
    let _retained_reply = message.reply();
    let output = message.attach_reservation(message.to_line().into());
    drop(message);
    assert!(!pool.is_unused());
    drop(output);
    assert!(pool.is_unused());
}
