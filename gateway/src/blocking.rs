//! Running file reads and parsing outside the threads that handle traffic.

use std::future::pending;
use std::panic::resume_unwind;

/// Runs `operation` on Tokio's blocking pool, and propagates its panic.
pub(crate) async fn run_blocking<T: Send + 'static>(
    operation: impl FnOnce() -> T + Send + 'static,
) -> T {
    match tokio::task::spawn_blocking(operation).await {
        Ok(output) => output,
        Err(error) if error.is_panic() => resume_unwind(error.into_panic()),
        // Only runtime shutdown cancels a blocking task, and that drops this future too.
        Err(_) => pending().await,
    }
}
