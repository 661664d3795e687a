//! A host's plugins, and the passes that run their hooks in order.
//!
//! The plugins, settings and routes of a chain never change, so no cache here is keyed on them.

mod builtin;
mod hook_result;
mod invoke;
mod loader;
mod names;
mod plugin;
mod register;
mod retry;
mod review;
mod routes;
mod scanner;
mod schedule;
mod source;

pub(crate) use self::builtin::create_default_entries;
pub(crate) use self::invoke::InvokeChain;
pub(crate) use self::loader::load_plugins;
pub use self::names::STATUS_TOOL;
pub use self::plugin::Plugin;
pub(crate) use self::scanner::Scanner;
pub use self::source::inspect_plugin;
