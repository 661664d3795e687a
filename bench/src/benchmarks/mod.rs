//! One module for each command-line argument.

pub mod calls;
pub mod default_plugins;
pub mod extmcp;
pub mod plugins;
pub mod policy;
pub mod pressure;
pub mod register;
pub mod run;
pub mod scan;
pub mod serve;
pub mod sizes;
pub mod soak;
