//! The host's data for one instance: the state of each import, and memory accounting.

use wasmtime::ResourceLimiter;
use wasmtime_wasi::{WasiCtxView, WasiView};

use crate::error::PluginError;
use crate::imports::wasi::WasiState;

#[derive(Default)]
pub(crate) struct StoreData {
    /// Created on first use, since most calls never use WASI.
    wasi: Option<Box<WasiState>>,
    /// The total size of all memories and tables. Wasmtime's built-in limits apply to each memory
    /// and table separately.
    allocated_bytes: usize,
    max_memory_bytes: usize,
}

impl StoreData {
    pub(crate) fn has_open_handles(&self) -> bool {
        self.wasi.as_deref().is_some_and(WasiState::has_open_handles)
    }

    /// Raises the memory limit to at least `max_memory_bytes`. Linear memory never shrinks, so a
    /// call with a small input retains the limit of an earlier call with a large input.
    pub(crate) fn raise_memory_limit(&mut self, max_memory_bytes: usize) {
        self.max_memory_bytes = self.max_memory_bytes.max(max_memory_bytes);
    }

    /// Adds `bytes` to the total, and traps if that exceeds the limit.
    fn record_allocation(&mut self, bytes: usize) -> wasmtime::Result<()> {
        self.allocated_bytes = self.allocated_bytes.saturating_add(bytes);
        if self.allocated_bytes > self.max_memory_bytes {
            return Err(PluginError::OutOfMemory { limit_bytes: self.max_memory_bytes }.into());
        }
        Ok(())
    }
}

impl WasiView for StoreData {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        self.wasi.get_or_insert_default().as_view()
    }
}

impl ResourceLimiter for StoreData {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        _maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.record_allocation(desired.saturating_sub(current))?;
        Ok(true)
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        _maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.record_allocation(desired.saturating_sub(current).saturating_mul(size_of::<usize>()))?;
        Ok(true)
    }
}
