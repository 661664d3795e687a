//! The `amount-cap` example as an Extism plugin, the baseline of the plugin benchmark.

use extism_pdk::{FnResult, plugin_fn};
use serde_json::Value;

#[plugin_fn]
pub fn before(arguments: Vec<u8>) -> FnResult<&'static str> {
    let arguments: Value = serde_json::from_slice(&arguments)?;
    let is_within_limit = arguments["amount"].as_f64().is_some_and(|amount| amount <= 500.0);
    Ok(if is_within_limit { "continue" } else { "deny" })
}
