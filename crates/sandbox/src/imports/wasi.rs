//! WASI 0.2 with clocks and random numbers only: no files, sockets, environment or arguments.

use wasmtime::component::{Linker, ResourceTable};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use crate::limits::MAX_HANDLES;

/// The maximum size of one request for random bytes.
const MAX_RANDOM_BYTES: u64 = 64 << 10;

pub(super) fn add_to_linker<T: WasiView>(linker: &mut Linker<T>) -> wasmtime::Result<()> {
    wasmtime_wasi::p2::add_to_linker_async(linker)
}

/// The WASI state of one instance.
pub(crate) struct WasiState {
    context: WasiCtx,
    resources: ResourceTable,
}

impl WasiState {
    pub(crate) fn has_open_handles(&self) -> bool {
        !self.resources.is_empty()
    }

    pub(crate) fn as_view(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.context, table: &mut self.resources }
    }
}

impl Default for WasiState {
    fn default() -> Self {
        let context = WasiCtx::builder()
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .max_random_size(MAX_RANDOM_BYTES)
            .build();
        let mut resources = ResourceTable::new();
        resources.set_max_capacity(MAX_HANDLES);
        Self { context, resources }
    }
}
