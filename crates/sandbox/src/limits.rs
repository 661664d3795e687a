//! Limits on one call into a plugin, and on the number of concurrent instances.

use std::time::Duration;

/// The maximum number of live instances in a process. Further calls wait for a permit.
pub(crate) const MAX_INSTANCES: u32 = 64;
pub(crate) const MAX_INSTANCES_PER_CALLER: usize = 8;
/// Applies separately to the wait for a caller's permit and to the wait for a process permit.
pub(crate) const PERMIT_TIMEOUT: Duration = Duration::from_secs(10);
/// The maximum number of resource handles that one instance can hold.
pub(crate) const MAX_HANDLES: usize = 1024;

/// The resources that one call into a plugin may use.
#[derive(Clone, Copy, Debug)]
pub struct ResourceLimits {
    pub(crate) timeout: Duration,
    pub(crate) max_memory_bytes: usize,
    pub(crate) max_output_bytes: usize,
}

impl ResourceLimits {
    /// Returns the limits for a call whose input is `input_bytes` long.
    ///
    /// The defaults scale with the input, so that a call does not fail for its size alone:
    ///
    /// | Limit | Base | Added per input byte |
    /// |---|---|---|
    /// | `timeout`, if `None` | 1 s | 1 µs |
    /// | `max_memory_bytes`, if `None` | 64 MiB | 64 bytes |
    /// | Output size | 4 MiB | 8 bytes |
    pub fn new(
        timeout: Option<Duration>,
        max_memory_bytes: Option<usize>,
        input_bytes: usize,
    ) -> Self {
        Self {
            timeout: timeout.unwrap_or(Duration::from_micros(1_000_000 + input_bytes as u64)),
            max_memory_bytes: max_memory_bytes
                .unwrap_or(input_bytes.saturating_mul(64).saturating_add(64 << 20)),
            max_output_bytes: input_bytes.saturating_mul(8).saturating_add(4 << 20),
        }
    }
}
