//! Metrics, health checks and trace context.

use serde_json::json;

use crate::harness::*;

const TRACE_ID: &str = "0af7651916cd43dd8448eb211c80319c";

#[test]
fn metrics_count_decisions_without_caller_controlled_labels() {
    let env = TestEnvironment::new("");
    let server = env.set_mock_script(json!({ "tools": [create_tool("pay")] })).start_serve("");
    let mut client = Client::connect_http(&server.http_client);
    for name in ["pay", "pay", "s3cret"] {
        client.get_call_error_code(name);
    }
    let count_calls = |verdict| {
        server.read_metric(&["toolgate_decisions_total{server=\"bank\",phase=\"call\"", verdict])
    };
    assert_eq!([count_calls("allow"), count_calls("deny")], [2.0, 1.0]);
    assert_eq!(server.read_metric(&["toolgate_decision_seconds_count", "call"]), 3.0);
    assert!(!server.admin_client.send("GET", "").into_text().contains("s3cret"));
    wait_until(|| server.read_metric(&["toolgate_sessions"]) == 1.0);
    for (path, status) in [("/healthz", 200), ("/readyz", 200), ("/metrics", 404)] {
        assert_eq!(server.http_client.with_path(path).send("GET", "").status, status);
    }
}

#[test]
fn server_label_cardinality_is_bounded() {
    let env = TestEnvironment::new(NO_DEFAULT_PLUGINS);
    let mut extmcp = ExtMcpHarness::start(&env);
    for server in ["a\"\n".into()].into_iter().chain((0..300).map(|index| format!("s{index}"))) {
        extmcp.forward_request(&[&server], "tools/call", json!({ "name": "pay" }), |_| json!({}));
    }
    assert_eq!(extmcp.server.read_metric(&["decisions_total", "\"other\""]), 46.0);
}

#[test]
fn readiness_fails_during_shutdown() {
    let env = TestEnvironment::new("");
    let mut server = env.set_mock_script(json!({ "tools": [create_tool("pay")] })).start_serve("");
    let mut client = Client::connect_http(&server.http_client);
    let readiness_client = server.admin_client.with_path("/readyz");
    client.send_request(
        "tools/call",
        json!({ "name": "pay", "_meta": { "mock": { "delayMs": 1500 } } }),
    );
    wait_for_value(|| env.read_received_messages("tools/call").pop());
    std::thread::scope(|scope| {
        scope.spawn(|| server.stop());
        wait_until(|| readiness_client.send("GET", "").status == 503);
    });
}

#[test]
fn trace_context_reaches_server_and_audit_log() {
    let env = TestEnvironment::new("").with_transports(Transport::Http, Transport::Http);
    let traceparent = format!("00-{TRACE_ID}-b7ad6b7169203331-01");
    let server = env.set_mock_script(json!({ "tools": [create_tool("pay")] })).start_serve("");
    let mut client = Client::connect_http(
        &server
            .http_client
            .with_header("traceparent", &traceparent)
            .with_header("tracestate", "a=1"),
    );
    client.list_tool_names();
    client.get_call_error_code("pay");
    for method in ["tools/list", "tools/call"] {
        let headers = env.read_received_messages(method).remove(0)["headers"].take();
        assert_eq!([&headers["traceparent"], &headers["tracestate"]], [&traceparent, "a=1"]);
    }
    env.wait_for_audit_records(|record| record["trace"] == TRACE_ID);

    let env = TestEnvironment::new("");
    let meta = json!({ "traceparent": traceparent });
    let mut client = env.set_mock_script(json!({ "tools": [create_tool("pay")] })).connect_client();
    assert_eq!(
        client.request("tools/call", json!({ "name": "pay", "_meta": meta }))["result"]["echo"]["_meta"],
        meta
    );
    env.wait_for_audit_records(|record| record["trace"] == TRACE_ID);
}
