//! Permits that bound the number of concurrent instances.

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::error::PluginError;
use crate::limits::{MAX_INSTANCES_PER_CALLER, PERMIT_TIMEOUT};
use crate::timeout::run_with_timeout;

/// One caller's quota of concurrent instances, which prevents that caller's slow calls from
/// blocking other callers.
#[derive(Debug)]
pub struct CallerQuota(Semaphore);

impl CallerQuota {
    /// Waits for a permit. Acquire it before instantiating a plugin, and hold it until the
    /// instance is dropped.
    ///
    /// # Errors
    ///
    /// Returns [`PluginError::Busy`] if no permit becomes available within 10 seconds.
    pub async fn acquire(&self) -> Result<SemaphorePermit<'_>, PluginError> {
        acquire_permit(&self.0).await
    }
}

impl Default for CallerQuota {
    fn default() -> Self {
        Self(Semaphore::new(MAX_INSTANCES_PER_CALLER))
    }
}

/// Waits up to [`PERMIT_TIMEOUT`] for a permit from `semaphore`.
pub(crate) async fn acquire_permit(
    semaphore: &Semaphore,
) -> Result<SemaphorePermit<'_>, PluginError> {
    match run_with_timeout(PERMIT_TIMEOUT, semaphore.acquire()).await {
        Some(Ok(permit)) => Ok(permit),
        Some(Err(_)) | None => Err(PluginError::Busy),
    }
}
