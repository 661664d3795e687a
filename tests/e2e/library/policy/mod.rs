//! Cedar policies for lists and calls.

mod arguments;
mod differential;
mod entities;
mod list_call_consistency;
mod meta_tools;
