//! Elicitation of the user's approval for a call.
//!
//! A handshake client receives an `elicitation/create` request. A stateless client receives an
//! `input_required` result, and repeats the call with the user's response. In both modes the client
//! is trusted to report the user's choice, which applies only to a pending approval of the same
//! caller, definitions and arguments.

mod form;
mod message;
pub(super) mod request_state;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use tokio::time::Instant;
use toolgate::store::GrantExtent;
use toolgate::{Approval, DenialReason, Digest, Host, Json, JsonObject, Permit, Reply};
use toolgate_mcp::peer::Peer;
use toolgate_mcp::request_meta::RequestMeta;
use toolgate_mcp::{Message, Method, RpcError};

use self::form::FormDecision;
use self::request_state::{FormResponse, INPUT_RESPONSES, REQUEST_STATE};
use crate::blocking::run_blocking;

pub(super) enum ElicitationOutcome {
    Approved(GrantExtent),
    Declined,
    /// The `input_required` result to send to a stateless client.
    InputRequired(JsonObject),
    /// The call stays pending: the client cannot show a form, its response has no offered decision,
    /// or `approvals.elicit` is false.
    Unavailable,
}

/// A call that needs approval.
pub(super) struct ApprovalRequest<'a> {
    pub request: &'a Message,
    pub approval: &'a Approval,
    pub reason: &'a DenialReason,
    /// The response that `request` carried, if it repeats a stateless call.
    pub response: Option<FormResponse>,
}

#[derive(Default)]
pub(super) struct ApprovalElicitor {
    /// Whether the client declared form elicitation in `initialize`.
    handshake_supports_forms: AtomicBool,
    /// The time at which the server returned `input_required` for each approved call, by approval
    /// binding. The request that supplies the input continues that call and needs no new approval.
    continuations: Mutex<HashMap<Digest, Instant>>,
}

impl ApprovalElicitor {
    /// Records the `capabilities` in the client's `initialize` request.
    pub(super) fn record_client_capabilities(&self, capabilities: &Json) {
        self.handshake_supports_forms.store(supports_forms(capabilities), Ordering::Relaxed);
    }

    /// Lets the call of `permit` continue once, if it was approved and `reply` requires input.
    pub(super) fn record_continuation(&self, permit: &Permit, reply: &Reply) {
        if let Some(binding) = permit.approval()
            && reply.body().string_at("/resultType").as_deref() == Some("input_required")
        {
            let lifetime = permit.host().manifest().approvals.expires;
            let mut continuations = self.continuations.lock();
            continuations.retain(|_, recorded_at| recorded_at.elapsed() < lifetime);
            continuations.insert(binding, Instant::now());
        }
    }

    /// Obtains the user's decision through `client`. A declined approval is denied in the store.
    pub(super) async fn elicit_approval(
        &self,
        client: &Peer,
        host: &Host,
        ApprovalRequest { request, approval, reason, response }: ApprovalRequest<'_>,
    ) -> Result<ElicitationOutcome, RpcError> {
        let config = &host.manifest().approvals;
        let params = request.params(&[])?;
        let request_meta = request.request_meta();
        if request_meta.is_stateless() && self.take_continuation(approval, params, config.expires) {
            return Ok(ElicitationOutcome::Approved(GrantExtent::Once));
        }
        if !(config.elicit && self.client_supports_forms(request_meta)) {
            return Ok(ElicitationOutcome::Unavailable);
        }
        let decision = match response {
            _ if !request_meta.is_stateless() => {
                let form = build_form(host, approval, reason).await?;
                FormDecision::from_result(&send_elicitation(client, request, approval, form).await?)
            }
            Some(response) if response.is_for(approval) => response.decision,
            _ => {
                let form = build_form(host, approval, reason).await?;
                let result = request_state::build_input_required_result(approval, form, params)?;
                return Ok(ElicitationOutcome::InputRequired(result));
            }
        };
        Ok(match decision {
            Some(FormDecision::AllowOnce) => ElicitationOutcome::Approved(GrantExtent::Once),
            Some(FormDecision::AllowForScope) if host.approvals().scope_lifetime().is_some() => {
                ElicitationOutcome::Approved(GrantExtent::Scope)
            }
            Some(FormDecision::Deny) => {
                // The call is denied even if the store fails; the approval then expires unused.
                _ = host.approvals().deny(&approval.id).await;
                ElicitationOutcome::Declined
            }
            Some(FormDecision::AllowForScope) | None => ElicitationOutcome::Unavailable,
        })
    }

    fn client_supports_forms(&self, request_meta: &RequestMeta) -> bool {
        if request_meta.is_stateless() {
            request_meta.client_capabilities().is_some_and(supports_forms)
        } else {
            self.handshake_supports_forms.load(Ordering::Relaxed)
        }
    }

    /// Consumes the continuation of `approval`, and returns whether `params` validly resume it.
    fn take_continuation(
        &self,
        approval: &Approval,
        params: &JsonObject,
        lifetime: Duration,
    ) -> bool {
        if params.get_non_null(REQUEST_STATE).or(params.get_non_null(INPUT_RESPONSES)).is_none() {
            return false;
        }
        let recorded_at = self.continuations.lock().remove(&approval.binding);
        recorded_at.is_some_and(|recorded_at| recorded_at.elapsed() < lifetime)
    }
}

/// Returns whether `capabilities` declare form elicitation, which is the default mode.
fn supports_forms(capabilities: &Json) -> bool {
    if let Ok(capabilities) = capabilities.members(&[])
        && let Some(elicitation) = capabilities.get_non_null("elicitation")
        && let Ok(modes) = elicitation.members(&[])
    {
        modes.get_non_null("form").is_some() || modes.get_non_null("url").is_none()
    } else {
        false
    }
}

/// Sends `form` to `client`, and waits for the response until `approval` expires.
async fn send_elicitation(
    client: &Peer,
    request: &Message,
    approval: &Approval,
    form: JsonObject,
) -> Result<Json, RpcError> {
    let mut elicitation = client.build_request(Method::ElicitationCreate, form);
    elicitation.context_mut().related_request_id = request.request_id().cloned();
    let timeout = approval.expires.duration_since(SystemTime::now()).unwrap_or_default();
    match tokio::time::timeout(timeout, client.send_request(elicitation)).await {
        Ok(response) => Ok(response?.reply().body().clone()),
        Err(_) => Err(RpcError::denied("the call was not approved within `approvals.expires`")),
    }
}

/// Builds the params of `elicitation/create` on a blocking thread, since the arguments can be large.
async fn build_form(
    host: &Host,
    approval: &Approval,
    reason: &DenialReason,
) -> Result<JsonObject, RpcError> {
    let decisive_names = match reason {
        DenialReason::Policy(decision) => decision.argument_names().to_vec(),
        _ => Vec::new(),
    };
    let approval = approval.clone();
    let message = run_blocking(move || message::format_message(&approval, &decisive_names)).await?;
    Ok(JsonObject::default()
        .with("message", Json::string(&message))
        .with("requestedSchema", form::build_schema(host.approvals().scope_lifetime())))
}
