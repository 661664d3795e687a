//! The process-wide Wasmtime engine, its instance pool and its epoch thread.
//!
//! # Invariants
//!
//! - A process has one engine, because the pool reserves about a terabyte of address space.
//! - Every live instance holds one of [`MAX_INSTANCES`] permits, and the pool is sized for that
//!   many. The pool fails an allocation when it is full; the permit makes a call wait instead.
//! - The epoch advances while any permit is held. The epoch thread parks when idle, and is unparked
//!   after every acquisition. An unpark that precedes the park is not lost.
//! - An epoch only makes a guest yield to the async runtime. Timeouts are Tokio timers.
//!
//! # Lock order
//!
//! A caller's quota permit is acquired before a process permit, so a caller that is waiting for its
//! quota occupies no part of the pool.

use std::sync::{Arc, LazyLock};
use std::thread::{self, Thread};
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use toolgate_core::Diagnostic;
use wasmtime::component::{Component, Linker};
use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig};

use crate::error::{EngineError, PluginError};
use crate::limits::MAX_INSTANCES;
use crate::store_data::StoreData;
use crate::{imports, quota};

/// The interval at which a running guest yields its thread.
const EPOCH_INTERVAL: Duration = Duration::from_micros(250);
const IDLE_EPOCHS_BEFORE_PARK: u32 = 200;

// Sized for the components that the Python and JavaScript toolchains produce.
const MAX_MEMORIES_PER_COMPONENT: u32 = 4;
const MAX_TABLES_PER_COMPONENT: u32 = 8;
const MAX_CORE_INSTANCES_PER_COMPONENT: u32 = 64;

/// The engine and instance pool that all plugins in a process share.
pub struct Sandbox {
    engine: Engine,
    linker: Linker<StoreData>,
    instance_permits: Arc<Semaphore>,
    epoch_thread: Thread,
}

impl Sandbox {
    /// Returns the process's sandbox, creating it on the first call.
    ///
    /// # Errors
    ///
    /// Fails if Wasmtime does not support this machine or the epoch thread cannot be spawned. Every
    /// later call returns the same error.
    pub fn shared() -> Result<&'static Self, EngineError> {
        static SHARED: LazyLock<wasmtime::Result<Sandbox>> = LazyLock::new(Sandbox::new);
        SHARED.as_ref().map_err(|error| EngineError(format!("{error:#}")))
    }

    fn new() -> wasmtime::Result<Self> {
        let engine = Engine::new(&build_pooling_config())
            .or_else(|_| Engine::new(&build_on_demand_config()))?;
        let linker = imports::create_linker(&engine)?;
        let instance_permits = Arc::new(Semaphore::new(MAX_INSTANCES as usize));
        let join_handle = thread::Builder::new().name("toolgate-epoch".into()).spawn({
            let engine = engine.clone();
            let instance_permits = instance_permits.clone();
            move || run_epoch_loop(&engine, &instance_permits)
        })?;
        Ok(Self { engine, linker, instance_permits, epoch_thread: join_handle.thread().clone() })
    }

    pub(crate) fn engine(&self) -> &Engine {
        &self.engine
    }

    pub(crate) fn linker(&self) -> &Linker<StoreData> {
        &self.linker
    }

    /// Compiles `wasm` on the blocking thread pool.
    pub(crate) async fn compile_component(
        &'static self,
        wasm: impl AsRef<[u8]> + Send + 'static,
    ) -> Result<Component, Diagnostic> {
        let compile = move || Component::from_binary(&self.engine, wasm.as_ref());
        let result = tokio::task::spawn_blocking(compile).await.map_err(wasmtime::Error::from);
        result.flatten().map_err(|error| {
            Diagnostic::new(format!("the component cannot be compiled: {error:#}"))
        })
    }

    /// Waits for capacity in the pool, and unparks the epoch thread.
    pub(crate) async fn acquire_instance_permit(&self) -> Result<SemaphorePermit<'_>, PluginError> {
        let permit = quota::acquire_permit(&self.instance_permits).await?;
        self.epoch_thread.unpark();
        Ok(permit)
    }
}

fn run_epoch_loop(engine: &Engine, instance_permits: &Semaphore) {
    let mut idle_epochs = 0;
    loop {
        thread::sleep(EPOCH_INTERVAL);
        engine.increment_epoch();
        let is_idle = instance_permits.available_permits() == MAX_INSTANCES as usize;
        idle_epochs = if is_idle { idle_epochs + 1 } else { 0 };
        if idle_epochs == IDLE_EPOCHS_BEFORE_PARK {
            idle_epochs = 0;
            thread::park();
        }
    }
}

fn build_base_config() -> Config {
    let mut config = Config::new();
    config.epoch_interruption(true);
    // Guest backtraces are never reported.
    config.wasm_backtrace_max_frames(None).generate_address_map(false);
    config
}

fn build_pooling_config() -> Config {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(MAX_INSTANCES)
        .total_stacks(MAX_INSTANCES)
        .max_memories_per_component(MAX_MEMORIES_PER_COMPONENT)
        .total_memories(MAX_INSTANCES * MAX_MEMORIES_PER_COMPONENT)
        .max_tables_per_component(MAX_TABLES_PER_COMPONENT)
        .total_tables(MAX_INSTANCES * MAX_TABLES_PER_COMPONENT)
        .max_core_instances_per_component(MAX_CORE_INSTANCES_PER_COMPONENT)
        .total_core_instances(MAX_INSTANCES * MAX_CORE_INSTANCES_PER_COMPONENT)
        .table_elements(100_000)
        .table_keep_resident(64 << 10);
    // Resetting only the dirty pages is several times faster than unmapping the memory.
    if PoolingAllocationConfig::is_pagemap_scan_available() {
        pool.pagemap_scan(Enabled::Yes).linear_memory_keep_resident(1 << 20);
    }
    let mut config = build_base_config();
    config.allocation_strategy(pool);
    config
}

/// Builds the fallback for a process whose address space is limited, as by `ulimit -v`.
fn build_on_demand_config() -> Config {
    let mut config = build_base_config();
    config.memory_reservation(0).memory_reservation_for_growth(8 << 20).memory_guard_size(64 << 10);
    config
}
