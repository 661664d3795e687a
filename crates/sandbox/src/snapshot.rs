//! Pre-initialization: `configure` runs once, and Wizer writes the resulting state into a new
//! component, from which every instance starts.

use std::sync::Arc;

use toolgate_core::Diagnostic;
use toolgate_core::escape::truncate_utf8;
use wasmtime::component::{Component, Lift, WasmList};
use wasmtime_wizer::{ComponentInstanceState, Wizer};

use crate::component::{LinkedComponent, diagnose_contract_violation};
use crate::engine::Sandbox;
use crate::instance::{ConfigureOutcome, Instance};
use crate::limits::ResourceLimits;

/// The length to which an error message from `configure` is truncated.
const MAX_SETTINGS_ERROR_BYTES: usize = 1000;

/// The machine code of a plugin whose settings have been validated.
pub(crate) struct CompiledComponent {
    pub component: Component,
    /// Whether the initial state is already configured. If not, each instance must be configured.
    pub is_snapshot: bool,
}

/// Compiles a snapshot of `wasm` configured with `settings`, or `wasm` itself if its state cannot
/// be snapshotted. In both cases, fails if the plugin rejects `settings`.
pub(crate) async fn compile_with_settings(
    sandbox: &'static Sandbox,
    wasm: Arc<[u8]>,
    settings: &str,
    limits: ResourceLimits,
) -> Result<CompiledComponent, Diagnostic> {
    if let Some(snapshot) = create_snapshot(sandbox, &wasm, settings, limits).await? {
        let component = sandbox.compile_component(snapshot).await?;
        return Ok(CompiledComponent { component, is_snapshot: true });
    }
    let component = sandbox.compile_component(wasm).await?;
    instantiate_and_configure(&LinkedComponent::new(sandbox, &component)?, settings, limits)
        .await?;
    Ok(CompiledComponent { component, is_snapshot: false })
}

/// Returns the snapshot as WebAssembly, or `None` if the plugin's state cannot be captured.
async fn create_snapshot(
    sandbox: &'static Sandbox,
    wasm: &[u8],
    settings: &str,
    limits: ResourceLimits,
) -> Result<Option<Vec<u8>>, Diagnostic> {
    let wizer = Wizer::new();
    let Ok((context, instrumented_wasm)) = wizer.instrument_component(wasm) else {
        return Ok(None);
    };
    let component =
        LinkedComponent::new(sandbox, &sandbox.compile_component(instrumented_wasm).await?)?;
    let instance = instantiate_and_configure(&component, settings, limits).await?;
    // A snapshot would contain the guest's handles but not the host resources behind them.
    if instance.store().data().has_open_handles() {
        return Ok(None);
    }
    let mut reader = StateReader { instance, has_failed: false };
    let snapshot = wizer.snapshot_component(&context, &mut reader).await;
    Ok(snapshot.ok().filter(|_| !reader.has_failed))
}

async fn instantiate_and_configure<'a>(
    component: &'a LinkedComponent,
    settings: &str,
    limits: ResourceLimits,
) -> Result<Instance<'a>, Diagnostic> {
    let to_diagnostic =
        |error| Diagnostic::new(format!("the component could not be configured: {error}"));
    let mut instance = Instance::new(component, limits).await.map_err(to_diagnostic)?;
    instance.check_hook_types().map_err(diagnose_contract_violation)?;
    match instance.call_configure(settings, limits).await.map_err(to_diagnostic)? {
        ConfigureOutcome::Accepted => Ok(instance),
        ConfigureOutcome::Rejected(message) => {
            let message = truncate_utf8(message, MAX_SETTINGS_ERROR_BYTES);
            Err(Diagnostic::from_serde(&message).with_context("invalid settings"))
        }
    }
}

/// Reads globals and memories through the accessors that Wizer's instrumentation added.
struct StateReader<'a> {
    instance: Instance<'a>,
    /// Set when a read fails, since Wizer's callbacks cannot return an error.
    has_failed: bool,
}

impl StateReader<'_> {
    async fn read_value<T: Lift + 'static>(&mut self, interface: &str, name: &str) -> Option<T> {
        let value = self.instance.call_accessor(interface, name).await;
        self.has_failed |= value.is_none();
        value
    }
}

impl ComponentInstanceState for StateReader<'_> {
    async fn call_func_ret_list_u8(
        &mut self,
        interface: &str,
        name: &str,
        contents: impl FnOnce(&[u8]) + Send,
    ) {
        let memory = self.read_value::<WasmList<u8>>(interface, name).await;
        contents(memory.map_or(&[], |memory| memory.as_le_slice(self.instance.store())));
    }

    async fn call_func_ret_s32(&mut self, interface: &str, name: &str) -> i32 {
        self.read_value(interface, name).await.unwrap_or_default()
    }

    async fn call_func_ret_s64(&mut self, interface: &str, name: &str) -> i64 {
        self.read_value(interface, name).await.unwrap_or_default()
    }

    async fn call_func_ret_f32(&mut self, interface: &str, name: &str) -> u32 {
        self.read_value::<f32>(interface, name).await.unwrap_or_default().to_bits()
    }

    async fn call_func_ret_f64(&mut self, interface: &str, name: &str) -> u64 {
        self.read_value::<f64>(interface, name).await.unwrap_or_default().to_bits()
    }
}
