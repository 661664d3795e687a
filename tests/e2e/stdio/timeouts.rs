//! `proxy.timeout` applies to each request separately.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::harness::*;

#[test]
fn progress_extends_only_its_own_request_timeout() {
    let env = create_pay_environment("proxy.timeout = '2s'");
    let mut client = env.connect_client();
    client.list_tool_names();
    let mut slow_params = create_pay_params(json!({ "delayMs": 8000, "progressIntervalMs": 200 }));
    slow_params["_meta"]["progressToken"] = "slow".into();
    let slow_call_id = client.send_request("tools/call", slow_params);

    let started_at = Instant::now();
    let unanswered = client.request("tools/call", create_pay_params(json!({ "silent": true })));
    let elapsed = started_at.elapsed();

    let slow = client.wait_for_response(&slow_call_id);
    assert!(slow.get("result").is_some(), "{slow}");
    assert_contains_all(&unanswered["error"].to_string(), &["proxy.timeout"]);
    assert!(elapsed < Duration::from_secs(6), "the unanswered call failed after {elapsed:?}");
}
