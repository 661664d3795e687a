//! Errors from creating the engine and from running a plugin.

use std::time::Duration;

use humantime::format_duration;
use wasmtime::Trap;

use crate::limits::{MAX_INSTANCES, MAX_INSTANCES_PER_CALLER, PERMIT_TIMEOUT, ResourceLimits};

/// The Wasmtime engine cannot be created on this machine.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct EngineError(pub(crate) String);

/// A failed call into a plugin. No variant holds text from the plugin, so each is safe to log.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
pub enum PluginError {
    /// The call did not return within this timeout.
    #[error("timed out after {}", format_duration(*.0))]
    TimedOut(Duration),
    /// The instance tried to grow beyond its memory limit.
    #[error("exceeded the memory limit of {limit_bytes} bytes")]
    OutOfMemory {
        /// The limit on the total size of the instance's memories and tables.
        limit_bytes: usize,
    },
    /// The plugin trapped, exited or violated the component ABI.
    #[error("crashed ({0})")]
    Trapped(String),
    /// No instance permit became available before the timeout.
    #[error(
        "timed out after {} waiting for a plugin instance \
         (limits: {MAX_INSTANCES} per process, {MAX_INSTANCES_PER_CALLER} per caller)",
        format_duration(PERMIT_TIMEOUT)
    )]
    Busy,
    /// The plugin's output violates the contract. The message must not quote that output.
    #[error("invalid output: {0}")]
    InvalidOutput(String),
}

impl PluginError {
    /// Classifies the `error` of a call that ran under `limits`.
    pub(crate) fn from_wasmtime(error: &wasmtime::Error, limits: ResourceLimits) -> Self {
        if let Some(plugin_error) = error.downcast_ref::<Self>() {
            return plugin_error.clone();
        }
        match error.downcast_ref() {
            Some(Trap::HostcallFuelExhausted) => Self::InvalidOutput(format!(
                "too large; the limit is {} bytes",
                limits.max_output_bytes
            )),
            Some(trap) => Self::Trapped(trap.to_string()),
            // The message of any other error can quote guest memory, and therefore the call's
            // arguments.
            None => Self::Trapped("exit, invalid call to an import, or undecodable output".into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn convert_error(error: impl Into<wasmtime::Error>) -> PluginError {
        PluginError::from_wasmtime(&error.into(), ResourceLimits::new(None, None, 0))
    }

    #[test]
    fn busy_error_names_timeout_and_limits() {
        assert_eq!(
            PluginError::Busy.to_string(),
            "timed out after 10s waiting for a plugin instance (limits: 64 per process, 8 per caller)"
        );
    }

    #[test]
    fn oversized_output_error_names_limit() {
        assert_eq!(
            convert_error(Trap::HostcallFuelExhausted).to_string(),
            "invalid output: too large; the limit is 4194304 bytes"
        );
    }

    #[test]
    fn conversion_preserves_memory_limit_error() {
        let error = PluginError::OutOfMemory { limit_bytes: 4096 };
        assert_eq!(convert_error(error.clone()), error);
    }

    #[test]
    fn conversion_omits_guest_text() {
        let error = convert_error(wasmtime::Error::msg("invalid string `secret`"));
        assert!(!error.to_string().contains("secret"), "{error}");
    }
}
