//! Bindings to Extism's C library, which avoid compiling a second version of Wasmtime.
#![expect(unsafe_code, reason = "calls a C library")]

use std::ffi::{c_char, c_void};
use std::ptr;

use anyhow::{Context, Result, ensure};
use libloading::Library;

type Handle = *mut c_void;
type CompileFn =
    unsafe extern "C" fn(*const u8, u64, Handle, u64, bool, *mut *mut c_char) -> Handle;

pub struct Extism {
    compiled: Handle,
    instantiate: unsafe extern "C" fn(Handle, *mut *mut c_char) -> Handle,
    call: unsafe extern "C" fn(Handle, *const c_char, *const u8, u64) -> i32,
    output_length: unsafe extern "C" fn(Handle) -> u64,
    free: unsafe extern "C" fn(Handle),
}

impl Extism {
    /// Loads `EXTISM_LIBRARY`, and compiles `EXTISM_GUEST` once.
    pub fn load() -> Result<Self> {
        let get_path = |name| {
            std::env::var_os(name)
                .with_context(|| format!("`{name}` is not set; run `scripts/bench`"))
        };
        let wasm = std::fs::read(get_path("EXTISM_GUEST")?)?;
        let library = get_path("EXTISM_LIBRARY")?;
        // SAFETY: The signatures are those of `extism.h`, and the library is never unloaded.
        unsafe {
            let library = Box::leak(Box::new(Library::new(library)?));
            let compile = library.get::<CompileFn>(b"extism_compiled_plugin_new")?;
            let compiled = compile(
                wasm.as_ptr(),
                wasm.len() as u64,
                ptr::null_mut(),
                0,
                false,
                &mut ptr::null_mut(),
            );
            ensure!(!compiled.is_null(), "Extism could not compile `EXTISM_GUEST`");
            Ok(Self {
                compiled,
                instantiate: *library.get(b"extism_plugin_new_from_compiled")?,
                call: *library.get(b"extism_plugin_call")?,
                output_length: *library.get(b"extism_plugin_output_length")?,
                free: *library.get(b"extism_plugin_free")?,
            })
        }
    }

    /// Calls `before` in a new instance. Fails unless the guest allows `arguments`.
    pub fn call_new_instance(&self, arguments: &str) -> Result<()> {
        // SAFETY: The instance is checked for null, used on one thread, and freed once.
        unsafe {
            let plugin = (self.instantiate)(self.compiled, &mut ptr::null_mut());
            ensure!(!plugin.is_null(), "Extism could not instantiate the guest");
            let status =
                (self.call)(plugin, c"before".as_ptr(), arguments.as_ptr(), arguments.len() as u64);
            let length = (self.output_length)(plugin);
            (self.free)(plugin);
            ensure!(
                status == 0 && length == "continue".len() as u64,
                "expected status 0 and `continue` from the guest, got {status} and {length} bytes"
            );
        }
        Ok(())
    }
}
