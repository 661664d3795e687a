//! Blocking on futures, and polling for the effects of other processes.

use std::time::{Duration, Instant};

/// The timeout for any single wait. It expires only in a failing test.
pub const TEST_TIMEOUT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Calls `poll` until it returns a value. Panics after [`TEST_TIMEOUT`].
#[track_caller]
pub fn wait_for_value<T>(mut poll: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + TEST_TIMEOUT;
    loop {
        if let Some(value) = poll() {
            return value;
        }
        assert!(Instant::now() < deadline, "the condition was not met within {TEST_TIMEOUT:?}");
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// Calls `condition` until it returns `true`. Panics after [`TEST_TIMEOUT`].
#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    wait_for_value(|| condition().then_some(()));
}

/// Runs `future` on a new runtime, for tests that cannot be async.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}
