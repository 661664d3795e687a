//! Filtering server text outside a call's reply.

use std::time::Instant;

use toolgate_core::{Caller, Json};
use tracing::{Instrument, info_span};

use super::Host;
use crate::denial::Refusal;

pub(super) async fn filter_message(
    host: &Host,
    server: &str,
    caller: &Caller,
    method: &str,
    params: Json,
) -> Result<Json, Refusal> {
    if !host.has_server_message_hooks(server) {
        return Ok(params);
    }
    let started_at = Instant::now();
    let hooks = host.0.invoke_chain.run_server_message_hooks(server, caller, method, &params);
    let effects = hooks.instrument(info_span!("toolgate.server_message", server)).await;
    host.0.recorder.record_server_message(server, caller, method, effects.as_ref(), started_at);
    if host.is_monitoring() {
        return Ok(params);
    }
    Ok(effects.map_err(Refusal::Denied)?.edited.unwrap_or(params))
}
