//! The proxy's `requestState`, which links a stateless client's retry to an approval form.
//!
//! The client returns the state and can alter it, so the state selects a form and authorizes
//! nothing. Tool arguments cannot reach it, and a server's result that imitates it is rejected.

use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};
use toolgate::{Approval, Digest, Json, JsonError, JsonObject};
use toolgate_mcp::Method;

use super::form::FormDecision;
use crate::enforce::APPROVAL_KEY;

pub(super) const REQUEST_STATE: &str = "requestState";
pub(super) const INPUT_RESPONSES: &str = "inputResponses";

/// The state of an approval form, with the members of the params that it replaced.
#[derive(Deserialize, Serialize)]
pub(in crate::session) struct ProxyState {
    form_id: Digest,
    request_state: Option<Json>,
    input_responses: Option<Json>,
}

impl ProxyState {
    /// Returns `None` if `params` have no `requestState`, or have the server's request state.
    pub(in crate::session) fn from_params(params: &JsonObject) -> Option<Self> {
        let encoded: String = params.get_non_null(REQUEST_STATE)?.to()?;
        serde_json::from_str(encoded.strip_prefix(APPROVAL_KEY)?).ok()
    }

    /// Restores the `params` that the server expects, and returns the response to the form, if any.
    pub(in crate::session) fn restore_params(
        self,
        params: &mut JsonObject,
    ) -> Option<FormResponse> {
        params.remove(REQUEST_STATE);
        let responses = params.remove(INPUT_RESPONSES);
        if let Some(request_state) = self.request_state {
            params.set(REQUEST_STATE, request_state);
        }
        if let Some(input_responses) = self.input_responses {
            params.set(INPUT_RESPONSES, input_responses);
        }
        let result = responses?.members(&[]).ok()?.remove(APPROVAL_KEY)?;
        Some(FormResponse { form_id: self.form_id, decision: FormDecision::from_result(&result) })
    }

    fn encode(&self) -> Result<Json, JsonError> {
        Ok(Json::string(&format!("{APPROVAL_KEY}{}", serde_json::to_string(self)?)))
    }
}

/// A stateless client's response to an earlier approval form.
pub(in crate::session) struct FormResponse {
    form_id: Digest,
    pub(super) decision: Option<FormDecision>,
}

impl FormResponse {
    pub(in crate::session) fn is_denial(&self) -> bool {
        self.decision == Some(FormDecision::Deny)
    }

    pub(super) fn is_for(&self, approval: &Approval) -> bool {
        self.form_id == compute_form_id(approval)
    }
}

/// Computes an id on which all replicas agree, and which the agent's `approval_id` does not determine.
fn compute_form_id(approval: &Approval) -> Digest {
    let expires_millis =
        approval.expires.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
    Digest::from_content(format!("{} {} {expires_millis}", approval.id, approval.binding))
}

/// Builds the result that makes the client show `form`, and then repeat the call with `params`.
pub(super) fn build_input_required_result(
    approval: &Approval,
    form: JsonObject,
    params: &JsonObject,
) -> Result<JsonObject, JsonError> {
    let state = ProxyState {
        form_id: compute_form_id(approval),
        request_state: params.get_non_null(REQUEST_STATE).cloned(),
        input_responses: params.get_non_null(INPUT_RESPONSES).cloned(),
    };
    let elicitation = JsonObject::default()
        .with("method", Json::string(Method::ElicitationCreate.as_str()))
        .with("params", form);
    Ok(JsonObject::default()
        .with("resultType", Json::string("input_required"))
        .with("inputRequests", JsonObject::default().with(APPROVAL_KEY, elicitation))
        .with(REQUEST_STATE, state.encode()?))
}
