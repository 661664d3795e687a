//! A timeout that excludes the time during which the process does not run.

use std::pin::pin;
use std::time::Duration;

/// A stall of any length consumes at most one of this many intervals.
const INTERVAL_COUNT: u32 = 10;

/// Runs `future` until it completes, or returns `None` once it has consumed `timeout`.
///
/// `timeout` is divided into intervals, each of which starts when the runtime detects the end of
/// the previous interval. A stopped process, a suspended machine or a blocked thread therefore does
/// not expire the timeout, while a future that computes or sleeps does.
pub(crate) async fn run_with_timeout<F: Future>(timeout: Duration, future: F) -> Option<F::Output> {
    let mut future = pin!(future);
    for _ in 0..INTERVAL_COUNT {
        if let Ok(output) = tokio::time::timeout(timeout / INTERVAL_COUNT, &mut future).await {
            return Some(output);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use tokio::time::{Instant, advance, sleep};

    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(1);

    #[tokio::test(start_paused = true)]
    async fn stall_longer_than_timeout_does_not_expire_it() {
        let call = async {
            advance(TIMEOUT * 60).await;
            sleep(TIMEOUT / 2).await;
        };
        assert_eq!(run_with_timeout(TIMEOUT, call).await, Some(()));
    }

    #[tokio::test(start_paused = true)]
    async fn sleeping_future_expires_at_timeout() {
        let started_at = Instant::now();
        assert_eq!(run_with_timeout(TIMEOUT, sleep(TIMEOUT * 2)).await, None);
        assert_eq!(started_at.elapsed(), TIMEOUT);
    }
}
