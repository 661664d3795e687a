//! The state that a session retains for tasks.

use serde_json::{Value, json};

use crate::harness::*;

const WARM_UP_TASK_COUNT: usize = 4;
const MEASURED_TASK_COUNT: usize = 48;

/// Makes the mock server respond to a request with `result`, and asserts that it is forwarded.
fn assert_result_is_forwarded(client: &mut Client, method: &str, mut params: Value, result: Value) {
    params["_meta"]["mock"]["result"] = result.clone();
    let response = client.request(method, params);
    assert_eq!(response["result"], result, "{response}");
}

/// Creates a task with 1 MiB of arguments, polls it to completion and collects its result.
fn run_task(client: &mut Client, index: usize) {
    let task_id = format!("task-{index}");
    let create_task = |status| json!({ "taskId": task_id, "ttl": 1000, "status": status });
    let arguments = json!({ "text": "x".repeat(MIB) });
    let call_params = json!({ "name": "pay", "arguments": arguments, "task": { "ttl": 1000 } });
    let task_params = json!({ "taskId": task_id });

    let created = json!({ "task": create_task("working") });
    assert_result_is_forwarded(client, "tools/call", call_params, created);
    assert_result_is_forwarded(client, "tasks/get", task_params.clone(), create_task("completed"));
    assert_result_is_forwarded(client, "tasks/result", task_params, json!({ "content": [] }));
}

#[test]
fn finished_tasks_release_arguments() {
    let env = create_pay_environment(NO_DEFAULT_PLUGINS);
    let mut client = env.connect_client();
    for index in 0..WARM_UP_TASK_COUNT {
        run_task(&mut client, index);
    }

    let initial_rss = read_resident_bytes(client.process());
    for index in 0..MEASURED_TASK_COUNT {
        run_task(&mut client, WARM_UP_TASK_COUNT + index);
    }
    let growth_mib = read_resident_bytes(client.process()).saturating_sub(initial_rss) / MIB;
    assert!(
        growth_mib < MEASURED_TASK_COUNT / 2,
        "RSS grew by {growth_mib} MiB over {MEASURED_TASK_COUNT} tasks with 1 MiB of arguments each"
    );
}
