//! Tests of `toolgate extmcp`.

mod authentication;
mod catalogs;
mod tickets;

use serde_json::{Value, json};

use crate::harness::ExtMcpHarness;

const BANK: &[&str] = &["bank"];

const BANK_AND_MAIL: &[&str] = &["bank", "mail"];

fn list_tools(extmcp: &mut ExtMcpHarness, servers: &[&str], tools: Value) -> Value {
    extmcp.forward_request(servers, "tools/list", json!({}), |_| json!({ "tools": tools }))["result"]["tools"].take()
}

fn get_call_error_code(extmcp: &mut ExtMcpHarness, server: &str, name: &str) -> Option<i64> {
    extmcp.forward_request(&[server], "tools/call", json!({ "name": name }), |_| json!({}))["error"]
        ["code"]
        .as_i64()
}
