//! The audit records for the messages that the session itself rejects.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use toolgate::{Caller, Host};

const WINDOW: Duration = Duration::from_secs(60);
/// Beyond this count in one [`WINDOW`], a rejection is recorded only if the count is a power of two.
const UNTHROTTLED_COUNT: u64 = 16;

#[derive(Default)]
pub(super) struct RejectionLog(Mutex<Option<Window>>);

struct Window {
    started_at: Instant,
    rejection_count: u64,
}

impl RejectionLog {
    /// Records a rejection for `reason`, at an exponentially decreasing rate during a flood.
    pub(super) fn record_rejection(
        &self,
        host: &Host,
        server: &str,
        caller: &Caller,
        reason: &str,
    ) {
        let reason = match self.increment_count() {
            ..=UNTHROTTLED_COUNT => reason.to_owned(),
            count if count.is_power_of_two() => {
                format!("{reason} ({count} rejections in this session within {WINDOW:?})")
            }
            _ => return,
        };
        host.record_rejection(server, Some(caller), &reason);
    }

    fn increment_count(&self) -> u64 {
        let mut window = self.0.lock();
        window.take_if(|window| window.started_at.elapsed() >= WINDOW);
        let window =
            window.get_or_insert_with(|| Window { started_at: Instant::now(), rejection_count: 0 });
        window.rejection_count += 1;
        window.rejection_count
    }
}
