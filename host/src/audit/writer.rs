//! A buffered writer with a background thread, so that no other thread waits for the disk.
//!
//! # Invariants
//!
//! - Each appended record is either buffered and counted in `appended_count`, or counted in
//!   `dropped_count`. A `lost` record in the next batch reports the dropped ones.
//! - A failed batch is retried until it succeeds or the writer is dropped, so order is preserved.
//! - [`AuditWriter::append`] never waits. Producers get back-pressure from
//!   [`AuditWriter::wait_for_capacity`], so records are dropped only while the log is unhealthy, or
//!   if producers that cannot wait fill `MAX_BUFFERED_BYTES`.
//! - Every wait ends when a write fails, or when none has completed for `STALL_TIMEOUT`.
//!
//! # Locks
//!
//! `queue` is the only mutex. It is released during file I/O, which takes the file's own lock.

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::Notify;

use super::record::{Outcome, Phase, Record};
use super::rotating_file::RotatingFile;

/// The buffer size above which [`AuditWriter::wait_for_capacity`] waits.
const BACK_PRESSURE_BYTES: usize = 2 << 20;
/// The capacity of the buffer while the log is unhealthy.
const MAX_UNHEALTHY_BUFFERED_BYTES: usize = 8 << 20;
/// The capacity of the buffer. The batch that is being written can additionally reach the same
/// size.
const MAX_BUFFERED_BYTES: usize = 64 << 20;
/// The size of one write, so that a slow disk shows progress within a large batch.
const CHUNK_BYTES: usize = 64 << 10;
/// The delay before a write that has no waiter, so that one write can contain many records.
const BATCH_INTERVAL: Duration = Duration::from_millis(20);
const RETRY_DELAY: Duration = Duration::from_millis(500);
/// The time without a completed write after which the log is unhealthy.
const STALL_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct AuditWriter {
    state: Arc<WriterState>,
    /// Starts the thread at the first record.
    thread_start: Once,
}

struct WriterState {
    file: RotatingFile,
    queue: Mutex<Queue>,
    /// Whether the buffer has reached `BACK_PRESSURE_BYTES`. Set under `queue`, and read without it.
    is_congested: AtomicBool,
    /// Wakes the thread.
    write_requested: Condvar,
    /// Wakes the callers of [`AuditWriter::flush`] when a batch is written or a write fails.
    flush_progressed: Condvar,
    /// Wakes waiting tasks when the buffer is emptied, a batch is written or a write fails.
    write_progressed: Notify,
}

struct Queue {
    lines: Vec<u8>,
    appended_count: u64,
    written_count: u64,
    dropped_count: u64,
    /// The part of `dropped_count` that no `lost` record covers yet.
    unreported_drop_count: u64,
    failed_write_count: u64,
    /// The time of the last completed write, or of the first record after an idle period.
    progressed_at: Instant,
    /// Whether a waiter needs `lines` to be written without `BATCH_INTERVAL`.
    is_urgent: bool,
    is_failing: bool,
    is_closed: bool,
}

impl Queue {
    fn is_idle(&self) -> bool {
        self.written_count == self.appended_count
    }

    fn stall_deadline(&self) -> Instant {
        self.progressed_at + STALL_TIMEOUT
    }
}

impl AuditWriter {
    pub(super) fn new(file: RotatingFile) -> Self {
        let queue = Queue {
            lines: Vec::new(),
            appended_count: 0,
            written_count: 0,
            dropped_count: 0,
            unreported_drop_count: 0,
            failed_write_count: 0,
            progressed_at: Instant::now(),
            is_urgent: false,
            is_failing: false,
            is_closed: false,
        };
        let state = WriterState {
            file,
            queue: Mutex::new(queue),
            is_congested: AtomicBool::new(false),
            write_requested: Condvar::new(),
            flush_progressed: Condvar::new(),
            write_progressed: Notify::new(),
        };
        Self { state: Arc::new(state), thread_start: Once::new() }
    }

    pub(super) fn file(&self) -> &RotatingFile {
        &self.state.file
    }

    pub(super) fn append(&self, record: &Record<'_>) {
        self.thread_start.call_once(|| self.spawn_thread());
        let line = record.to_line();
        let mut queue = self.state.queue.lock();
        if queue.lines.len() > MAX_BUFFERED_BYTES {
            self.state.report_failure(&mut queue, &"records arrive faster than they are written");
        }
        if queue.lines.len() > MAX_UNHEALTHY_BUFFERED_BYTES && !self.state.check_health(&mut queue)
        {
            queue.dropped_count += 1;
            queue.unreported_drop_count += 1;
            if queue.unreported_drop_count == 1 {
                tracing::error!(
                    "dropping audit records, because the write buffer is full at {} MiB; a `lost` \
                     record will give the count",
                    queue.lines.len() >> 20
                );
            }
            return;
        }
        if queue.is_idle() {
            queue.progressed_at = Instant::now();
            self.state.write_requested.notify_one();
        }
        queue.appended_count += 1;
        queue.lines.extend_from_slice(line.as_bytes());
        if queue.lines.len() >= BACK_PRESSURE_BYTES {
            self.state.is_congested.store(true, Ordering::Relaxed);
        }
    }

    fn spawn_thread(&self) {
        let state = self.state.clone();
        let builder = std::thread::Builder::new().name("toolgate-audit".into());
        if let Err(error) = builder.spawn(move || state.write_batches()) {
            self.state.report_failure(&mut self.state.queue.lock(), &error);
        }
    }

    /// Waits until the buffer is below `BACK_PRESSURE_BYTES`, or the log is unhealthy.
    pub(super) async fn wait_for_capacity(&self) {
        if self.state.is_congested.load(Ordering::Relaxed) {
            // Boxed, so that the future of a call stays small.
            Box::pin(self.state.wait_until(|queue| queue.lines.len() < BACK_PRESSURE_BYTES)).await;
        }
    }

    /// Waits until every record appended so far is in the file. Returns `false` if the log is or
    /// becomes unhealthy first, or if `dropped_count` exceeds `earlier_drop_count`.
    pub(super) async fn wait_until_written(&self, earlier_drop_count: u64) -> bool {
        let target_count = {
            let queue = self.state.queue.lock();
            if queue.dropped_count > earlier_drop_count {
                return false;
            }
            queue.appended_count
        };
        self.state.wait_until(|queue| queue.written_count >= target_count).await
    }

    /// Blocks until every record appended so far is in the file, a write fails, or the disk stalls.
    pub(super) fn flush(&self) {
        let mut queue = self.state.queue.lock();
        let target_count = queue.appended_count;
        let failed_write_count = queue.failed_write_count;
        while queue.written_count < target_count {
            let deadline = queue.stall_deadline();
            if queue.failed_write_count > failed_write_count || deadline <= Instant::now() {
                tracing::error!(
                    "{} audit records have not been written to `{}`",
                    queue.appended_count - queue.written_count + queue.unreported_drop_count,
                    self.state.file.path.display()
                );
                return;
            }
            self.state.request_write(&mut queue);
            self.state.flush_progressed.wait_until(&mut queue, deadline);
        }
    }

    pub(super) fn is_healthy(&self) -> bool {
        self.state.check_health(&mut self.state.queue.lock())
    }

    pub(super) fn dropped_count(&self) -> u64 {
        self.state.queue.lock().dropped_count
    }
}

impl Drop for AuditWriter {
    fn drop(&mut self) {
        self.flush();
        self.state.queue.lock().is_closed = true;
        self.state.write_requested.notify_one();
    }
}

impl WriterState {
    /// Waits until `predicate` holds. Returns `false` if the log is or becomes unhealthy first.
    async fn wait_until(&self, predicate: impl Fn(&Queue) -> bool) -> bool {
        loop {
            // Created before the check, so that no notification is missed.
            let progressed = self.write_progressed.notified();
            let deadline = {
                let mut queue = self.queue.lock();
                if predicate(&queue) {
                    return true;
                }
                if !self.check_health(&mut queue) {
                    return false;
                }
                self.request_write(&mut queue);
                queue.stall_deadline()
            };
            let remaining_time = deadline.saturating_duration_since(Instant::now());
            _ = tokio::time::timeout(remaining_time, progressed).await;
        }
    }

    fn request_write(&self, queue: &mut Queue) {
        queue.is_urgent = true;
        self.write_requested.notify_one();
    }

    /// Runs on the background thread until the queue is closed.
    fn write_batches(&self) {
        let mut queue = self.queue.lock();
        let mut batch = Vec::new();
        loop {
            self.write_requested
                .wait_while(&mut queue, |queue| queue.is_idle() && !queue.is_closed);
            if queue.is_closed {
                return;
            }
            self.write_requested.wait_while_for(
                &mut queue,
                |queue| !queue.is_urgent,
                BATCH_INTERVAL,
            );
            queue.is_urgent = false;
            std::mem::swap(&mut batch, &mut queue.lines);
            self.is_congested.store(false, Ordering::Relaxed);
            self.write_progressed.notify_waiters();
            if let drop_count @ 1.. = std::mem::take(&mut queue.unreported_drop_count) {
                let mut record = Record::new(Phase::Lost, "", Outcome::Deny);
                record.count = Some(drop_count);
                batch.extend_from_slice(record.to_line().as_bytes());
            }

            let appended_count = queue.appended_count;
            self.write_batch(&mut queue, &batch);
            queue.written_count = appended_count;
            self.notify_waiters();
            batch.clear();
            batch.shrink_to(BACK_PRESSURE_BYTES);
        }
    }

    /// Writes `batch` in chunks of complete lines, and retries until done or `queue` is closed.
    fn write_batch(&self, queue: &mut MutexGuard<'_, Queue>, mut batch: &[u8]) {
        while !batch.is_empty() {
            let (mut chunk, remainder) = split_chunk(batch);
            while let Err(error) = MutexGuard::unlocked(queue, || self.file.append(&mut chunk)) {
                queue.failed_write_count += 1;
                self.report_failure(queue, &error);
                self.notify_waiters();
                self.write_requested.wait_for(queue, RETRY_DELAY);
                if queue.is_closed {
                    return;
                }
            }
            queue.progressed_at = Instant::now();
            if queue.is_failing && queue.lines.len() < MAX_UNHEALTHY_BUFFERED_BYTES {
                queue.is_failing = false;
                tracing::info!("writes to the audit log have resumed");
            }
            batch = remainder;
        }
    }

    fn notify_waiters(&self) {
        self.flush_progressed.notify_all();
        self.write_progressed.notify_waiters();
    }

    /// Returns whether the log is healthy, after marking it as unhealthy if the disk has stalled.
    fn check_health(&self, queue: &mut Queue) -> bool {
        if !queue.is_idle() && queue.stall_deadline() <= Instant::now() {
            self.report_failure(queue, &format_args!("no write completed in {STALL_TIMEOUT:?}"));
        }
        !queue.is_failing
    }

    /// Marks the log as unhealthy, and logs `cause` if it was healthy.
    fn report_failure(&self, queue: &mut Queue, cause: &dyn Display) {
        if !std::mem::replace(&mut queue.is_failing, true) {
            tracing::error!(
                "cannot write the audit log `{}`: {cause}; buffering records in memory",
                self.file.path.display()
            );
        }
    }
}

/// Splits `lines` after the first line break that follows `CHUNK_BYTES`.
fn split_chunk(lines: &[u8]) -> (&[u8], &[u8]) {
    let line_break = lines.get(CHUNK_BYTES..).and_then(|tail| memchr::memchr(b'\n', tail));
    lines.split_at(line_break.map_or(lines.len(), |offset| CHUNK_BYTES + offset + 1))
}
