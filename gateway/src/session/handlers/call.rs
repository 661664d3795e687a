//! `tools/call`, `prompts/get` and `resources/read`.
//!
//! Authorization can consume a one-time grant, so every check that can reject a call precedes it.

use toolgate::{
    Approval, Call, Caller, DenialReason, Json, JsonObject, Kind, Refusal, Reply, STATUS_TOOL,
};
use toolgate_mcp::request_meta::RequestMeta;
use toolgate_mcp::{Message, RpcError};

use crate::enforce::call::{self, AllowedCall, Authorization, CallRequest, PARAM_KEYS};
use crate::enforce::result::{self, ResultSource};
use crate::session::approval::{ApprovalRequest, ElicitationOutcome, request_state};
use crate::session::catalog_cache::Requester;
use crate::session::client::ClientState;
use crate::session::upstream::UpstreamSession;

const DECLINED_MESSAGE: &str = "the user did not approve the call";

pub(super) async fn handle_call(
    client: &ClientState,
    upstream: &UpstreamSession,
    kind: Kind,
    mut request: Message,
) -> Result<Message, RpcError> {
    let mut params = request.params(PARAM_KEYS)?.clone();
    let mut form_response = None;
    if let Some(state) = request_state::ProxyState::from_params(&params) {
        form_response = state.restore_params(&mut params);
        request = request.with_params(params.clone());
    }
    let handler = CallHandler {
        client,
        upstream,
        caller: client.resolve_caller(&request),
        request_meta: request.request_meta().clone(),
        call: call::parse_call(kind, &params, request.context().trace.traceparent())?,
    };
    upstream.require_unused_id(&request)?;

    if kind == Kind::Tool
        && handler.call.name() == STATUS_TOOL
        && let Some(result) = Box::pin(handler.call_status_tool()).await?
    {
        return Ok(request.success_response(result));
    }

    let mut authorization = handler.authorize_call(&request).await?;
    // An identical call can consume the approval first, in which case the elicitation repeats.
    while let Authorization::Denied(Refusal::NeedsApproval(approval, reason)) = &authorization {
        let response = form_response.take();
        let approval_request = ApprovalRequest { request: &request, approval, reason, response };
        authorization = match Box::pin(handler.elicit_approval(approval_request)).await? {
            ElicitationOutcome::Approved(extent) => {
                let mut confirmed = approval.clone();
                confirmed.extent = extent;
                Box::pin(handler.confirm_call(&request, &confirmed)).await?
            }
            ElicitationOutcome::Declined => return Err(RpcError::denied(DECLINED_MESSAGE)),
            ElicitationOutcome::InputRequired(result) => {
                return Ok(request.success_response(result));
            }
            ElicitationOutcome::Unavailable => break,
        };
    }
    match authorization {
        // A grant that was given while the form was open does not override the user's denial.
        Authorization::Allowed(_) if form_response.is_some_and(|response| response.is_denial()) => {
            Err(RpcError::denied(DECLINED_MESSAGE))
        }
        Authorization::Allowed(allowed) => handler.forward_call(request, params, allowed).await,
        Authorization::Denied(denial) => Err(handler.report_denial(&denial)),
    }
}

/// The context of one call, which is constant across its steps.
struct CallHandler<'a> {
    client: &'a ClientState,
    upstream: &'a UpstreamSession,
    caller: Caller,
    request_meta: RequestMeta,
    call: Call,
}

impl CallHandler<'_> {
    /// Returns the result of `toolgate_status`, or `None` if that tool is not listed.
    async fn call_status_tool(&self) -> Result<Option<JsonObject>, RpcError> {
        let snapshot =
            self.upstream.catalogs.get_fresh_snapshot(Kind::Tool, self.requester()).await?;
        let status_tool = snapshot.status_tool.as_ref();
        Ok(status_tool.map(|tool| self.request_meta.mark_complete(tool.to_result())))
    }

    async fn authorize_call(&self, request: &Message) -> Result<Authorization, RpcError> {
        let catalogs = &self.upstream.catalogs;
        let call_request = self.to_call_request(request);
        let snapshot = catalogs.get_fresh_snapshot(self.call.kind(), self.requester()).await?;
        let authorization = call::authorize_call(&snapshot.catalog, call_request, None).await?;
        if !matches!(authorization, Authorization::Denied(Refusal::Hidden(DenialReason::Held(_)))) {
            return Ok(authorization);
        }
        // The definition may have been approved since the pins were last polled.
        Box::pin(async {
            catalogs.refresh_catalogs(&self.caller).await;
            let refreshed = catalogs.get_fresh_snapshot(self.call.kind(), self.requester()).await?;
            if refreshed.catalog == snapshot.catalog {
                return Ok(authorization);
            }
            call::authorize_call(&refreshed.catalog, call_request, None).await
        })
        .await
    }

    async fn elicit_approval(
        &self,
        approval_request: ApprovalRequest<'_>,
    ) -> Result<ElicitationOutcome, RpcError> {
        let ClientState { elicitor, peer, .. } = self.client;
        elicitor.elicit_approval(peer, &self.upstream.host(), approval_request).await
    }

    /// Authorizes the call with `approval`, on a fresh catalog because the user's response may have
    /// been delayed.
    async fn confirm_call(
        &self,
        request: &Message,
        approval: &Approval,
    ) -> Result<Authorization, RpcError> {
        let catalogs = &self.upstream.catalogs;
        let snapshot = catalogs.get_fresh_snapshot(self.call.kind(), self.requester()).await?;
        call::authorize_call(&snapshot.catalog, self.to_call_request(request), Some(approval)).await
    }

    fn report_denial(&self, denial: &Refusal) -> RpcError {
        let context = &self.upstream.context;
        let mode = self.request_meta.protocol_mode();
        call::report_denial(
            &context.server,
            &self.call,
            denial,
            mode,
            context.command_hint.as_ref(),
        )
    }

    /// Sends the call with its authorized arguments, and filters the response.
    async fn forward_call(
        &self,
        mut request: Message,
        params: JsonObject,
        allowed: AllowedCall,
    ) -> Result<Message, RpcError> {
        let AllowedCall { permit, declared_headers } = allowed;
        if let Some(declared_headers) = declared_headers {
            let headers = &mut request.context_mut().param_headers;
            let request_headers = headers.take().unwrap_or_default();
            *headers = Some(declared_headers.build_headers(request_headers, permit.arguments()));
        }
        let is_stateless = self.request_meta.is_stateless();
        let may_start_task = is_stateless || params.get_non_null("task").is_some();
        if let Some(params) = call::rewrite_params(params, &permit) {
            request = request.with_params(params);
        }

        let response = self.upstream.forward_request(request).await?;
        let reply = match response.reply() {
            // In handshake mode, only a read's result can contain other capabilities.
            Reply::Success(result) if is_stateless || self.call.kind() == Kind::Resource => {
                Reply::Success(Box::pin(self.filter_result(result)).await?)
            }
            reply => reply,
        };
        let reply = result::run_after_hooks(&permit, reply).await?;
        if is_stateless {
            self.client.elicitor.record_continuation(&permit, &reply);
        }
        if may_start_task {
            self.upstream.tasks.track_task(&reply, permit);
        }
        Ok(response.with_reply(reply))
    }

    async fn filter_result(&self, result: Json) -> Result<Json, RpcError> {
        let (source, embedded_kind) = match self.call.kind() {
            Kind::Resource => (ResultSource::Read { uri: self.call.name() }, Kind::Resource),
            _ => (ResultSource::ToolOrPrompt, Kind::Tool),
        };
        let catalog =
            self.upstream.catalogs.get_cached_catalog(embedded_kind, Some(&self.request_meta))?;
        let mode = self.request_meta.protocol_mode();
        result::filter_call_result(&catalog, &self.caller, result, source, mode).await
    }

    fn requester(&self) -> Requester<'_> {
        Requester { caller: &self.caller, request_meta: &self.request_meta }
    }

    fn to_call_request<'a>(&'a self, request: &'a Message) -> CallRequest<'a> {
        CallRequest {
            caller: &self.caller,
            call: &self.call,
            mode: self.request_meta.protocol_mode(),
            param_headers: request.context().param_headers.as_ref(),
        }
    }
}
