//! The params of `tools/call`, `prompts/get` or `resources/read`.

use toolgate::{Approval, Call, Caller, Catalog, Escaped, Json, JsonObject, Kind, Permit, Refusal};
use toolgate_mcp::mcp_headers::{DeclaredParamHeaders, ParamHeaders};
use toolgate_mcp::request_meta::ProtocolMode;
use toolgate_mcp::{RpcError, trace};

use super::require_string;
use crate::command_hint::CommandHint;

/// The members of the params that enforcement reads.
pub(crate) const PARAM_KEYS: &[&str] =
    &["name", "uri", "arguments", "_meta", "task", "requestState", "inputResponses"];

/// A call to authorize, with the transport data that must match the call.
#[derive(Clone, Copy)]
pub(crate) struct CallRequest<'a> {
    pub caller: &'a Caller,
    pub call: &'a Call,
    pub mode: ProtocolMode,
    /// The `Mcp-Param-*` headers, or `None` if the transport has no headers.
    pub param_headers: Option<&'a ParamHeaders>,
}

/// The decision on a valid call.
#[expect(clippy::large_enum_variant, reason = "a box would allocate for each allowed call")]
pub(crate) enum Authorization {
    Allowed(AllowedCall),
    Denied(Refusal),
}

/// A call that has been committed, and must be forwarded without further checks.
pub(crate) struct AllowedCall {
    pub permit: Permit,
    /// The `Mcp-Param-*` headers to send. Only a stateless tool call has these headers.
    pub declared_headers: Option<DeclaredParamHeaders>,
}

/// Builds the call that `params` describe. A `traceparent` in `_meta` overrides the header value.
pub(crate) fn parse_call(
    kind: Kind,
    params: &JsonObject,
    traceparent_header: Option<&str>,
) -> Result<Call, RpcError> {
    let call = match kind {
        Kind::Tool => Call::tool(require_string(params, "name")?, get_arguments(params)),
        Kind::Prompt => Call::prompt(require_string(params, "name")?, get_arguments(params)),
        _ => Call::resource(require_string(params, "uri")?),
    };
    Ok(match parse_traceparent(params).as_deref().or(traceparent_header) {
        Some(traceparent) => call.traced(traceparent),
        None => call,
    })
}

/// Validates the headers of `request`, then submits its call to the host, which may consume a
/// grant.
///
/// `approval` is an approval that the user has just given for this call.
pub(crate) async fn authorize_call(
    catalog: &Catalog,
    request: CallRequest<'_>,
    approval: Option<&Approval>,
) -> Result<Authorization, RpcError> {
    let CallRequest { caller, call, mode, param_headers } = request;
    let host = catalog.host();
    let declared_headers =
        (mode == ProtocolMode::Stateless && call.kind() == Kind::Tool).then(|| {
            catalog.get(Kind::Tool, call.name()).map_or_default(DeclaredParamHeaders::from_tool)
        });
    if let Some(declared_headers) = &declared_headers
        && let Some(param_headers) = param_headers
        && let Err(mismatch) = declared_headers.validate(param_headers, call.arguments())
    {
        // A mismatch error for a hidden tool would reveal that the tool exists.
        return match Box::pin(host.lookup(catalog, caller, Kind::Tool, call.name())).await {
            Ok(_) => Err(mismatch),
            Err(reason) => Ok(Authorization::Denied(Refusal::Hidden(reason))),
        };
    }
    let decision = match approval {
        Some(approval) => Box::pin(host.confirm(catalog, caller, call, approval.clone())).await,
        None => host.before(catalog, caller, call).await,
    };
    Ok(match decision {
        Ok(permit) => Authorization::Allowed(AllowedCall { permit, declared_headers }),
        Err(denial) => Authorization::Denied(denial),
    })
}

/// Returns `params` with the arguments of `permit`, or `None` if `params` already have them.
///
/// The permit for a resource read has no arguments, so any that the client sent are removed.
pub(crate) fn rewrite_params(params: JsonObject, permit: &Permit) -> Option<JsonObject> {
    let is_edited = *permit.arguments() != get_arguments(&params);
    is_edited.then(|| params.with("arguments", permit.arguments().clone()))
}

/// Logs the denial of `call` for the operator, and returns the error for the caller.
///
/// The command that grants a pending call goes only to the log, because an agent could run it.
pub(crate) fn report_denial(
    server: &str,
    call: &Call,
    denial: &Refusal,
    mode: ProtocolMode,
    command_hint: Option<&CommandHint>,
) -> RpcError {
    let server = Escaped(server);
    let reason = denial.reason();
    match call.kind() {
        // A URI is the argument of a read, and arguments are never logged.
        Kind::Resource => tracing::warn!("{server}: denied a resource read: {reason}"),
        kind => tracing::warn!("{server}: denied {kind} `{:.200}`: {reason}", Escaped(call.name())),
    }
    match denial {
        Refusal::Hidden(_) => RpcError::unknown_capability(call.kind(), call.name(), mode),
        Refusal::NeedsApproval(approval, _) => {
            let arguments = ["approvals", "grant", &approval.id];
            let command = match command_hint {
                Some(hint) => hint.format_command(&arguments),
                None => format!("toolgate {}", arguments.join(" ")),
            };
            tracing::warn!("{server}: to allow that call once, run: {command}");
            let message = format_args!("{denial}; repeat it once a person has approved it");
            RpcError::approval_required(message, &approval.id)
        }
        _ => RpcError::denied(denial),
    }
}

fn get_arguments(params: &JsonObject) -> Json {
    params.get_non_null("arguments").cloned().unwrap_or(Json::EMPTY_OBJECT)
}

fn parse_traceparent(params: &JsonObject) -> Option<String> {
    // The substring test avoids parsing `_meta` for an untraced call.
    let meta =
        params.get_non_null("_meta").filter(|meta| meta.text().contains(trace::TRACEPARENT))?;
    meta.members(&[]).ok()?.get(trace::TRACEPARENT)?.to()
}
