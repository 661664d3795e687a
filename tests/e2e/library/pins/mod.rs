//! A changed or added definition is held until that exact version is approved.

mod canonicalization;
mod contention;
mod first_use;
mod plugin_failure;
