//! A fake agentgateway that sends each request and result to `toolgate extmcp`.

use serde_json::{Value, json};
use tokio::net::UnixStream;
use tokio::runtime::{Builder, Runtime};
use toolgate_tests::extmcp::{CheckInput, CheckResult, ExtMcpClient};

use super::environment::TestEnvironment;
use super::server_process::ServerProcess;

pub struct ExtMcpHarness {
    pub metadata: Value,
    client: ExtMcpClient,
    runtime: Runtime,
    pub server: ServerProcess,
}

impl ExtMcpHarness {
    pub fn start(env: &TestEnvironment) -> Self {
        let server = env.start_listener(&["extmcp", "--listen", "unix:hook.sock"]);
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let socket = runtime.block_on(UnixStream::connect(env.resolve_path("hook.sock"))).unwrap();
        let client = runtime.block_on(ExtMcpClient::connect(socket)).unwrap();
        Self { metadata: json!({ "claims": { "sub": "teller" } }), client, runtime, server }
    }

    pub fn send_check(&mut self, rpc: &str, input: &CheckInput) -> CheckResult {
        self.runtime.block_on(self.client.send_check(rpc, input)).unwrap()
    }

    /// Returns the response that the gateway's client would receive. `upstream` maps the params
    /// that are forwarded to the server's result.
    pub fn forward_request(
        &mut self,
        servers: &[&str],
        method: &str,
        params: Value,
        upstream: impl FnOnce(Value) -> Value,
    ) -> Value {
        let mut metadata = self.metadata.clone();
        let check_result =
            self.send_check("CheckRequest", &CheckInput::new(servers, method, &metadata, &params));
        metadata["ticket"] = check_result.ticket().into();
        let outcome = apply_check_result(check_result, params).map(upstream).and_then(|result| {
            let input = CheckInput::new(servers, method, &metadata, &result);
            apply_check_result(self.send_check("CheckResponse", &input), result)
        });
        match outcome {
            Ok(result) => json!({ "result": result }),
            Err(error) => json!({ "error": error }),
        }
    }
}

/// Returns the possibly edited `body`, or the JSON-RPC error that replaces it.
fn apply_check_result(check_result: CheckResult, body: Value) -> Result<Value, Value> {
    match (check_result.pass, check_result.mutated, check_result.error) {
        (Some(()), None, None) => Ok(body),
        (None, Some(mutated), None) => Ok(serde_json::from_slice(&mutated).unwrap()),
        (None, None, Some(error)) => Err(json!({
            "code": ([-32603, -32001, -32003, -32600][error.code as usize]),
            "message": error.reason,
            "data": error.mcp_error.map(|data| data.parse::<Value>().unwrap()),
        })),
        other => panic!("expected exactly one of `pass`, `mutated` and `error`: {other:?}"),
    }
}
