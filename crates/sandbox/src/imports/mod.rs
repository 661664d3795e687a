//! The interfaces that a plugin can import, one module for each.
//!
//! A module defines the per-instance state of its import, which `StoreData` embeds, and a function
//! that adds the import to the linker.

pub(crate) mod wasi;

use wasmtime::Engine;
use wasmtime::component::Linker;
use wasmtime_wasi::WasiView;

/// Creates a linker that defines every import.
pub(crate) fn create_linker<T: WasiView>(engine: &Engine) -> wasmtime::Result<Linker<T>> {
    let mut linker = Linker::new(engine);
    wasi::add_to_linker(&mut linker)?;
    Ok(linker)
}
