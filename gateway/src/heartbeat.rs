//! Detecting a worker thread that is blocked or has exited.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// The age of the last heartbeat at which a runtime is considered stalled.
pub(crate) const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(5);

/// The time of the last heartbeat of each monitored runtime.
#[derive(Debug, Default)]
pub(crate) struct Heartbeats(Mutex<Vec<Arc<Mutex<Instant>>>>);

impl Heartbeats {
    /// Spawns a task on `runtime` that records a heartbeat every `HEARTBEAT_INTERVAL`.
    pub(crate) fn monitor_runtime(&self, runtime: &Handle) {
        let last_heartbeat = Arc::new(Mutex::new(Instant::now()));
        self.0.lock().push(last_heartbeat.clone());
        runtime.spawn(async move {
            loop {
                *last_heartbeat.lock() = Instant::now();
                sleep(HEARTBEAT_INTERVAL).await;
            }
        });
    }

    pub(crate) fn count_stalled_runtimes(&self) -> usize {
        let heartbeats = self.0.lock();
        heartbeats.iter().filter(|time| time.lock().elapsed() > HEARTBEAT_TIMEOUT).count()
    }
}
