//! One instance of a plugin, and the calls into it.

use tokio::sync::SemaphorePermit;
use wasmtime::component::{ComponentExportIndex, ComponentNamedList, Lift, Lower, TypedFunc};
use wasmtime::{Store, UpdateDeadline};

use crate::component::LinkedComponent;
use crate::error::PluginError;
use crate::hook::Hook;
use crate::limits::{MAX_HANDLES, ResourceLimits};
use crate::store_data::StoreData;
use crate::timeout::run_with_timeout;
use crate::wit;

/// An instance of a plugin. Drop it after a call fails or is cancelled: it cannot be reused.
pub struct Instance<'a> {
    component: &'a LinkedComponent,
    store: Store<StoreData>,
    handle: wasmtime::component::Instance,
    /// Declared after `store`, so that the memory returns to the pool before the permit is released.
    _permit: SemaphorePermit<'static>,
}

/// The value that a plugin's `configure` returned.
pub(crate) enum ConfigureOutcome {
    Accepted,
    /// Holds the plugin's error message, which is untrusted.
    Rejected(String),
}

impl<'a> Instance<'a> {
    /// Instantiates `component` without calling `configure`.
    pub(crate) async fn new(
        component: &'a LinkedComponent,
        limits: ResourceLimits,
    ) -> Result<Self, PluginError> {
        let permit = component.sandbox.acquire_instance_permit().await?;
        let mut store = Store::new(component.sandbox.engine(), StoreData::default());
        store.limiter(|data| data);
        store.set_max_component_handles(MAX_HANDLES);
        // Tokio's `yield_now` lets timers and other tasks run before this task is polled again.
        store.epoch_deadline_callback(|_| {
            Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
        });
        apply_limits(&mut store, limits);
        let handle =
            run_guest(limits, component.instance_pre.instantiate_async(&mut store)).await?;
        Ok(Self { component, store, handle, _permit: permit })
    }

    /// Calls `lifecycle.describe`.
    ///
    /// # Errors
    ///
    /// Fails if the plugin traps or exceeds `limits`.
    pub async fn call_describe(
        &mut self,
        limits: ResourceLimits,
    ) -> Result<wit::Description, PluginError> {
        self.call_export(&self.component.describe_export, (), limits).await
    }

    /// Calls `ordering.needs-unedited-input`, or returns `false` if the plugin does not export it.
    ///
    /// # Errors
    ///
    /// Fails if the plugin traps or exceeds `limits`.
    pub async fn call_needs_unedited_input(
        &mut self,
        limits: ResourceLimits,
    ) -> Result<bool, PluginError> {
        match &self.component.ordering_export {
            Some(export) => self.call_export(export, (), limits).await,
            None => Ok(false),
        }
    }

    pub(crate) async fn call_configure(
        &mut self,
        settings: &str,
        limits: ResourceLimits,
    ) -> Result<ConfigureOutcome, PluginError> {
        match self.call_export(&self.component.configure_export, (settings,), limits).await? {
            Ok(()) => Ok(ConfigureOutcome::Accepted),
            Err(message) => Ok(ConfigureOutcome::Rejected(message)),
        }
    }

    /// Calls the register hook with one definition.
    ///
    /// # Errors
    ///
    /// Fails if the plugin does not export the hook, traps, or exceeds `limits`.
    pub async fn call_register(
        &mut self,
        capability: wit::Capability<'_>,
        limits: ResourceLimits,
    ) -> Result<wit::Answer, PluginError> {
        self.call_export(self.find_hook(Hook::Register)?, (capability,), limits).await
    }

    /// Calls the review hook with a server's catalog.
    ///
    /// # Errors
    ///
    /// Fails if the plugin does not export the hook, traps, or exceeds `limits`.
    pub async fn call_review(
        &mut self,
        capabilities: &[wit::Capability<'_>],
        limits: ResourceLimits,
    ) -> Result<wit::Outcome, PluginError> {
        self.call_export(self.find_hook(Hook::Review)?, (capabilities,), limits).await
    }

    /// Calls the before hook.
    ///
    /// # Errors
    ///
    /// Fails if the plugin does not export the hook, traps, or exceeds `limits`.
    pub async fn call_before(
        &mut self,
        call: wit::Call<'_>,
        limits: ResourceLimits,
    ) -> Result<wit::Answer, PluginError> {
        self.call_export(self.find_hook(Hook::Before)?, (call,), limits).await
    }

    /// Calls the after hook with the server's `reply` to `call`.
    ///
    /// # Errors
    ///
    /// Fails if the plugin does not export the hook, traps, or exceeds `limits`.
    pub async fn call_after(
        &mut self,
        call: wit::Call<'_>,
        reply: wit::Reply<'_>,
        limits: ResourceLimits,
    ) -> Result<wit::Answer, PluginError> {
        self.call_export(self.find_hook(Hook::After)?, (call, reply), limits).await
    }

    /// Calls the server-message hook.
    ///
    /// # Errors
    ///
    /// Fails if the plugin does not export the hook, traps, or exceeds `limits`.
    pub async fn call_on_message(
        &mut self,
        message: wit::Message<'_>,
        limits: ResourceLimits,
    ) -> Result<wit::Answer, PluginError> {
        self.call_export(self.find_hook(Hook::ServerMessage)?, (message,), limits).await
    }

    /// Calls a function that Wizer's instrumentation added to read a global or a memory. No timeout
    /// or output limit applies, since the function runs no plugin code.
    pub(crate) async fn call_accessor<T: Lift + 'static>(
        &mut self,
        interface_name: &str,
        function_name: &str,
    ) -> Option<T> {
        let Self { store, handle, .. } = self;
        let interface = handle.get_export_index(&mut *store, None, interface_name)?;
        let export = handle.get_export_index(&mut *store, Some(&interface), function_name)?;
        let accessor = handle.get_typed_func::<(), (T,)>(&mut *store, export).ok()?;
        store.set_hostcall_fuel(usize::MAX);
        let (value,) = accessor.call_async(store, ()).await.ok()?;
        Some(value)
    }

    /// Fails if the type of an exported hook differs from its type in the contract.
    pub(crate) fn check_hook_types(&mut self) -> wasmtime::Result<()> {
        use wit::{Answer, Call, Capability, Message, Outcome, Reply};
        for hook in self.component.hooks() {
            let export = self.find_hook(hook)?;
            match hook {
                Hook::Register => _ = self.get_function::<(Capability,), Answer>(export)?,
                Hook::Review => _ = self.get_function::<(&[Capability],), Outcome>(export)?,
                Hook::Before => _ = self.get_function::<(Call,), Answer>(export)?,
                Hook::After => _ = self.get_function::<(Call, Reply), Answer>(export)?,
                Hook::ServerMessage => _ = self.get_function::<(Message,), Answer>(export)?,
            }
        }
        if let Some(export) = &self.component.ordering_export {
            self.get_function::<(), bool>(export)?;
        }
        Ok(())
    }

    pub(crate) fn store(&self) -> &Store<StoreData> {
        &self.store
    }

    fn find_hook(&self, hook: Hook) -> Result<&'a ComponentExportIndex, PluginError> {
        self.component
            .hook_export(hook)
            .ok_or_else(|| PluginError::InvalidOutput(format!("the `{hook}` hook is not exported")))
    }

    fn get_function<Params, Output>(
        &mut self,
        export: &ComponentExportIndex,
    ) -> wasmtime::Result<TypedFunc<Params, (Output,)>>
    where
        Params: ComponentNamedList + Lower,
        Output: Lift,
    {
        self.handle.get_typed_func(&mut self.store, export)
    }

    async fn call_export<Params, Output>(
        &mut self,
        export: &ComponentExportIndex,
        params: Params,
        limits: ResourceLimits,
    ) -> Result<Output, PluginError>
    where
        Params: ComponentNamedList + Lower,
        Output: Lift + 'static,
    {
        apply_limits(&mut self.store, limits);
        let function = self
            .get_function::<Params, Output>(export)
            .map_err(|error| PluginError::from_wasmtime(&error, limits))?;
        let (output,) = run_guest(limits, function.call_async(&mut self.store, params)).await?;
        Ok(output)
    }
}

fn apply_limits(store: &mut Store<StoreData>, limits: ResourceLimits) {
    store.data_mut().raise_memory_limit(limits.max_memory_bytes);
    store.set_hostcall_fuel(limits.max_output_bytes);
    store.set_epoch_deadline(1);
}

/// Cancels `call` after `limits.timeout`. Unlike an epoch deadline, the timer also interrupts a
/// guest that is blocked in a host call, such as a sleep.
async fn run_guest<T>(
    limits: ResourceLimits,
    call: impl Future<Output = wasmtime::Result<T>>,
) -> Result<T, PluginError> {
    match run_with_timeout(limits.timeout, call).await {
        Some(result) => result.map_err(|error| PluginError::from_wasmtime(&error, limits)),
        None => Err(PluginError::TimedOut(limits.timeout)),
    }
}
