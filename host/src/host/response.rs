//! Filtering the reply to a permitted call.

use std::time::Instant;

use toolgate_core::Reply;
use tracing::{Instrument, info_span};

use super::permit::Permit;
use crate::denial::Refusal;

pub(super) async fn filter_reply(permit: &Permit, reply: Reply) -> Result<Reply, Refusal> {
    if !permit.has_after_hooks() {
        return Ok(reply);
    }
    let host = permit.host();
    let started_at = Instant::now();
    let span = info_span!("toolgate.after", server = permit.capability().server());
    let hooks = host.0.invoke_chain.run_after_hooks(permit.caller(), permit.targets(), &reply);
    let effects = hooks.instrument(span).await;
    host.0.recorder.record_reply(permit, effects.as_ref(), started_at);
    if host.is_monitoring() {
        return Ok(reply);
    }
    Ok(match effects.map_err(Refusal::Denied)?.edited {
        Some(body) => reply.with_body(body),
        None => reply,
    })
}
