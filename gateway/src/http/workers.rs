//! One thread and one single-threaded runtime for each core.
//!
//! A connection, the session that it creates and that session's upstream connections all stay on
//! one thread, because waking another thread costs more than evaluating a call.

use std::num::NonZero;
use std::{io, thread};

use tokio::runtime::{Builder, Handle};
use tokio_util::sync::{CancellationToken, DropGuard};

/// Dropping the pool stops its threads and aborts their tasks.
pub(super) struct WorkerPool {
    runtimes: Vec<Handle>,
    next_index: usize,
    _shutdown: DropGuard,
}

impl WorkerPool {
    pub(super) fn start() -> io::Result<Self> {
        let shutdown = CancellationToken::new();
        // The guard is created before the threads, so that a failure stops the threads that have
        // already started.
        let shutdown_guard = shutdown.clone().drop_guard();
        let worker_count = thread::available_parallelism().map_or(1, NonZero::get);
        let runtimes =
            (0..worker_count).map(|_| start_worker(shutdown.clone())).collect::<Result<_, _>>()?;
        Ok(Self { runtimes, next_index: 0, _shutdown: shutdown_guard })
    }

    pub(super) fn runtimes(&self) -> &[Handle] {
        &self.runtimes
    }

    /// Spawns `task` on the next worker, in round-robin order.
    pub(super) fn spawn(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        if let Some(runtime) = self.runtimes.get(self.next_index) {
            runtime.spawn(task);
            self.next_index = (self.next_index + 1) % self.runtimes.len();
        }
    }
}

fn start_worker(shutdown: CancellationToken) -> io::Result<Handle> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    thread::Builder::new()
        .name("serve".into())
        .spawn(move || runtime.block_on(shutdown.cancelled()))?;
    Ok(handle)
}
