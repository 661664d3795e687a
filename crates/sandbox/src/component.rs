//! Linking a compiled component, and validating its exports against the plugin contract.

use std::fmt;

use toolgate_core::Diagnostic;
use wasmtime::component::{Component, ComponentExportIndex, InstancePre};

use crate::engine::Sandbox;
use crate::hook::Hook;
use crate::store_data::StoreData;

const PACKAGE_PREFIX: &str = "toolgate:plugin/";
const LIFECYCLE_INTERFACE: &str = "lifecycle";
const ORDERING_INTERFACE: &str = "ordering";
/// The major and minor version of the contract. Any patch version is accepted.
const CONTRACT_VERSION: &str = "0.1";
const COMPONENT_HEADER: &[u8] = b"\0asm\x0d\0\x01\0";
const CORE_MODULE_HEADER: &[u8] = b"\0asm\x01\0\0\0";
const BUILD_HELP: &str =
    "build the plugin with the SDK for `wasm32-wasip2`, or from `wit/plugin.wit`";

/// A component whose imports are resolved and whose exports are indexed.
pub(crate) struct LinkedComponent {
    pub sandbox: &'static Sandbox,
    pub instance_pre: InstancePre<StoreData>,
    pub describe_export: ComponentExportIndex,
    pub configure_export: ComponentExportIndex,
    pub ordering_export: Option<ComponentExportIndex>,
    /// In the order of [`Hook::ALL`].
    hook_exports: [Option<ComponentExportIndex>; Hook::ALL.len()],
}

impl LinkedComponent {
    pub(crate) fn new(
        sandbox: &'static Sandbox,
        component: &Component,
    ) -> Result<Self, Diagnostic> {
        let exports = ContractExports::new(component)?;
        let instance_pre = sandbox.linker().instantiate_pre(component).map_err(|error| {
            Diagnostic::new(format!(
                "the component has an import that contract {CONTRACT_VERSION} does not provide: {error}"
            ))
            .with_help("a plugin can import only WASI 0.2, excluding `wasi:http`")
        })?;
        let describe_export = exports.find_lifecycle_function("describe")?;
        let configure_export = exports.find_lifecycle_function("configure")?;
        let ordering_export = exports.find_function(ORDERING_INTERFACE, "needs-unedited-input")?;
        let mut hook_exports = Hook::ALL.map(|_| None);
        for (export, hook) in hook_exports.iter_mut().zip(Hook::ALL) {
            *export = exports.find_function(hook.interface_name(), hook.function_name())?;
        }
        if hook_exports.iter().all(Option::is_none) {
            return Err(diagnose_contract_violation("the component exports no hook"));
        }
        component.initialize_copy_on_write_image().map_err(diagnose_contract_violation)?;
        Ok(Self {
            sandbox,
            instance_pre,
            describe_export,
            configure_export,
            ordering_export,
            hook_exports,
        })
    }

    pub(crate) fn hook_export(&self, hook: Hook) -> Option<&ComponentExportIndex> {
        self.hook_exports.get(hook as usize)?.as_ref()
    }

    /// Returns the hooks that the component exports.
    pub(crate) fn hooks(&self) -> impl Iterator<Item = Hook> {
        Hook::ALL.into_iter().filter(|hook| self.hook_export(*hook).is_some())
    }
}

/// The interfaces of the `toolgate:plugin` package that a component exports.
struct ContractExports<'a> {
    component: &'a Component,
    interfaces: Vec<ExportedInterface>,
}

struct ExportedInterface {
    /// The unqualified name, such as `lifecycle`.
    name: String,
    /// The name with its package and version, such as `toolgate:plugin/lifecycle@0.1.0`.
    qualified_name: String,
}

impl<'a> ContractExports<'a> {
    /// Rejects an unknown interface or version, since ignoring it would silently skip a hook.
    fn new(component: &'a Component) -> Result<Self, Diagnostic> {
        let mut interfaces = Vec::new();
        for (qualified_name, _) in component.component_type().exports(component.engine()) {
            let Some(versioned_name) = qualified_name.strip_prefix(PACKAGE_PREFIX) else {
                continue;
            };
            let (name, version) = versioned_name.split_once('@').unwrap_or((versioned_name, ""));
            if !is_supported_interface(name, version) {
                return Err(Diagnostic::new(format!(
                    "the component exports `{qualified_name}`, but this host supports contract {CONTRACT_VERSION}"
                ))
                .with_help("upgrade Toolgate, or rebuild the plugin"));
            }
            interfaces.push(ExportedInterface {
                name: name.into(),
                qualified_name: qualified_name.into(),
            });
        }
        Ok(Self { component, interfaces })
    }

    /// Returns `None` if the interface is not exported, and an error if it lacks the function.
    fn find_function(
        &self,
        interface_name: &str,
        function_name: &str,
    ) -> Result<Option<ComponentExportIndex>, Diagnostic> {
        let Some(ExportedInterface { qualified_name, .. }) =
            self.interfaces.iter().find(|interface| interface.name == interface_name)
        else {
            return Ok(None);
        };
        self.component
            .get_export_index(None, qualified_name.as_str())
            .and_then(|interface| self.component.get_export_index(Some(&interface), function_name))
            .map(Some)
            .ok_or_else(|| {
                diagnose_contract_violation(format!(
                    "`{qualified_name}` has no function `{function_name}`"
                ))
            })
    }

    fn find_lifecycle_function(&self, name: &str) -> Result<ComponentExportIndex, Diagnostic> {
        self.find_function(LIFECYCLE_INTERFACE, name)?.ok_or_else(|| {
            diagnose_contract_violation("the component exports no `lifecycle` interface")
        })
    }
}

fn is_supported_interface(name: &str, version: &str) -> bool {
    ([LIFECYCLE_INTERFACE, ORDERING_INTERFACE].contains(&name)
        || Hook::ALL.iter().any(|hook| hook.interface_name() == name))
        && version.rsplit_once('.').is_some_and(|(major_minor, _)| major_minor == CONTRACT_VERSION)
}

/// Rejects any input that is not a WebAssembly component. In particular, precompiled machine code
/// would run outside the sandbox.
pub(crate) fn check_header(wasm: &[u8]) -> Result<(), Diagnostic> {
    if wasm.starts_with(COMPONENT_HEADER) {
        return Ok(());
    }
    let message = if wasm.starts_with(CORE_MODULE_HEADER) {
        "the file is a core WebAssembly module, not a component"
    } else {
        "the file is not a WebAssembly component"
    };
    Err(Diagnostic::new(message).with_help(BUILD_HELP))
}

pub(crate) fn diagnose_contract_violation(cause: impl fmt::Display) -> Diagnostic {
    Diagnostic::new(format!("contract violation: {cause:#}")).with_help(BUILD_HELP)
}
