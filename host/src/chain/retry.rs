//! Limits on the time that failing hooks can add to a scan.

use std::time::Duration;

use tokio::time::Instant;

const MIN_RETRY_DELAY: Duration = Duration::from_secs(5);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(300);

/// The total duration of a plugin's failed calls after which a pass stops calling it.
const FAILURE_BUDGET: Duration = Duration::from_secs(10);
/// Replaces [`FAILURE_BUDGET`] for retries, which delay calls of the server's other tools.
const RETRY_FAILURE_BUDGET: Duration = Duration::from_millis(500);
/// The total duration of a plugin's slow, successful calls after which a pass stops calling it.
const SLOW_CALL_BUDGET: Duration = Duration::from_secs(60);
/// Faster calls are not counted against the budget, so that a catalog never exhausts a budget by
/// its size alone.
const SLOW_CALL_THRESHOLD: Duration = Duration::from_millis(100);

/// The exponential backoff of an input on which a plugin failed.
#[derive(Clone, Copy)]
pub(super) struct Backoff {
    pub failure_count: u32,
    retry_at: Instant,
}

impl Backoff {
    /// Starts the delay that follows `previous_count` + 1 failures.
    pub(super) fn after_failure(previous_count: u32) -> Self {
        let delay = MIN_RETRY_DELAY.saturating_mul(2_u32.saturating_pow(previous_count));
        Self {
            failure_count: previous_count.saturating_add(1),
            retry_at: Instant::now() + delay.min(MAX_RETRY_DELAY),
        }
    }

    /// Starts the minimum delay, for an input that was skipped because a budget was exhausted.
    pub(super) fn after_skip(failure_count: u32) -> Self {
        Self { failure_count, retry_at: Instant::now() + MIN_RETRY_DELAY }
    }

    pub(super) fn has_expired(self) -> bool {
        Instant::now() >= self.retry_at
    }
}

/// Whether an earlier pass failed on, or skipped, a definition of the same name.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub(super) enum Attempt {
    First,
    Retry { failure_count: u32 },
}

impl Attempt {
    pub(super) fn failure_count(self) -> u32 {
        match self {
            Self::First => 0,
            Self::Retry { failure_count } => failure_count,
        }
    }
}

/// The time that one plugin has used in one pass. A call that has started is never interrupted.
#[derive(Default)]
pub(super) struct TimeBudget {
    failed_duration: Duration,
    slow_duration: Duration,
}

impl TimeBudget {
    pub(super) fn record_failure(&mut self, duration: Duration) {
        self.failed_duration += duration;
    }

    pub(super) fn record_success(&mut self, duration: Duration) {
        if duration >= SLOW_CALL_THRESHOLD {
            self.slow_duration += duration;
        }
    }

    /// Returns the budget that is exhausted for `attempt`, or `None` if the call may start.
    pub(super) fn find_exhausted(&self, attempt: Attempt) -> Option<Duration> {
        let failure_budget = match attempt {
            Attempt::First => FAILURE_BUDGET,
            Attempt::Retry { .. } => RETRY_FAILURE_BUDGET,
        };
        if self.failed_duration >= failure_budget {
            return Some(failure_budget);
        }
        (self.slow_duration >= SLOW_CALL_BUDGET).then_some(SLOW_CALL_BUDGET)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn retry_delay_doubles_up_to_maximum() {
        for (previous_count, expected_seconds) in [(0, 5), (1, 10), (6, 300), (u32::MAX, 300)] {
            let backoff = Backoff::after_failure(previous_count);
            tokio::time::advance(Duration::from_secs(expected_seconds - 1)).await;
            assert!(!backoff.has_expired(), "{previous_count}");
            tokio::time::advance(Duration::from_secs(1)).await;
            assert!(backoff.has_expired(), "{previous_count}");
        }
    }

    #[test]
    fn failures_exhaust_retry_budget_first() {
        let retry = Attempt::Retry { failure_count: 1 };
        let mut budget = TimeBudget::default();
        budget.record_failure(Duration::from_secs(1));
        assert_eq!(budget.find_exhausted(retry), Some(RETRY_FAILURE_BUDGET));
        assert_eq!(budget.find_exhausted(Attempt::First), None);
        budget.record_failure(Duration::from_secs(9));
        assert_eq!(budget.find_exhausted(Attempt::First), Some(FAILURE_BUDGET));
    }

    #[test]
    fn only_slow_successful_calls_use_budget() {
        let mut budget = TimeBudget::default();
        (0..10_000).for_each(|_| budget.record_success(Duration::from_millis(50)));
        assert_eq!(budget.find_exhausted(Attempt::First), None);
        (0..100).for_each(|_| budget.record_success(Duration::from_millis(900)));
        assert_eq!(budget.find_exhausted(Attempt::First), Some(SLOW_CALL_BUDGET));
    }
}
