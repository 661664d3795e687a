//! The gRPC handlers, which dispatch each check by MCP method and encode its outcome.

use std::sync::Arc;

use bytes::Bytes;
use tonic::{Request, Response, Status};
use toolgate::{Host, Json};
use toolgate_mcp::pagination::ListMethod;
use toolgate_mcp::rpc_error::{DENIED, INTERNAL_ERROR};
use toolgate_mcp::{Method, RpcError, trace};

use super::call_filter::{self, AuthorizedCall};
use super::catalog_cache::CatalogCache;
use super::check::{CheckContext, parse_body};
use super::pending_calls::PendingCalls;
use super::proto::authorization_error::Code;
use super::proto::ext_mcp_server::{ExtMcp, ExtMcpServer};
use super::proto::mcp_request_result::Result as RequestDecision;
use super::proto::mcp_response_result::Result as ResponseDecision;
use super::proto::{
    AuthorizationError, McpRequest, McpRequestResult, McpResponse, McpResponseResult, Pass,
};
use super::{list_filter, metadata, skill_filter};
use crate::enforce::message_filter::MessageFilter;
use crate::enforce::require_string;
use crate::reload::ReloadableHost;

/// Added to `limits.message` for the other fields of a gRPC message.
const ENVELOPE_BYTES: usize = 64 << 10;

pub(super) struct ExtMcpService {
    reloadable_host: Arc<ReloadableHost>,
    catalogs: CatalogCache,
    pending_calls: PendingCalls,
}

impl ExtMcpService {
    pub(super) fn new(reloadable_host: Arc<ReloadableHost>) -> Self {
        Self {
            catalogs: CatalogCache::new(reloadable_host.clone()),
            reloadable_host,
            pending_calls: PendingCalls::default(),
        }
    }

    /// Returns a server for one gRPC request, so that its size limit follows reloads.
    pub(super) fn to_grpc_server(self: &Arc<Self>) -> ExtMcpServer<Self> {
        let max_message_bytes = self.reloadable_host.host().manifest().limits.message;
        ExtMcpServer::from_arc(self.clone())
            .max_decoding_message_size(max_message_bytes.saturating_add(ENVELOPE_BYTES))
    }

    /// Returns `None` if `request` does not invoke a capability.
    async fn authorize_request(
        &self,
        host: &Host,
        request: McpRequest,
    ) -> Result<Option<AuthorizedCall>, RpcError> {
        let metadata = request.metadata_context.as_ref();
        let check = CheckContext::new(host, &self.catalogs, &request.service_names, metadata)?;
        let method = Method::from(request.method.as_str());
        let params = request.mcp_request.unwrap_or_default();
        let Some(kind) = method.invoked_kind() else {
            if method == Method::ResourcesDirectoryRead {
                call_filter::authorize_directory_read(&check, params).await?;
            }
            return Ok(None);
        };
        let header = request.headers.iter().find(|header| header.key == trace::TRACEPARENT);
        let traceparent = header.and_then(|header| str::from_utf8(&header.value).ok());
        call_filter::authorize_call(&check, &self.pending_calls, kind, params, traceparent)
            .await
            .map(Some)
    }

    /// Returns the result to forward, or `None` if it is unchanged.
    async fn filter_response(
        &self,
        host: &Host,
        response: McpResponse,
    ) -> Result<Option<Json>, RpcError> {
        let metadata = response.metadata_context.as_ref();
        let check = CheckContext::new(host, &self.catalogs, &response.service_names, metadata)?;
        let method = Method::from(response.method.as_str());
        let body = response.mcp_response;
        if let Some(kind) = method.invoked_kind() {
            let ticket = metadata.and_then(metadata::get_ticket);
            return call_filter::filter_result(&check, &self.pending_calls, kind, ticket, body)
                .await;
        }
        let edited = filter_server_text(&check, &method, body.clone()).await?;
        let body = edited.clone().map_or(body, Bytes::from);
        Ok(filter_definitions(&check, &method, body).await?.or(edited))
    }
}

/// Filters the `serverInfo` and the free text in the result of `method`, which is not a call.
/// Returns `None` if `body` is unchanged.
async fn filter_server_text(
    check: &CheckContext<'_>,
    method: &Method,
    body: Bytes,
) -> Result<Option<Json>, RpcError> {
    // The result of a task is the reply to a call.
    if body.is_empty() || *method == Method::TasksResult {
        return Ok(None);
    }
    let original = parse_body(body)?;
    let mut filtered = original.clone();
    // The text of a merged result can come from any of its servers.
    for server in check.servers {
        let filter = MessageFilter { host: check.host, server, caller: &check.caller };
        filtered = filter.filter_result(method, filtered).await?;
    }
    Ok((filtered != original).then_some(filtered))
}

/// Filters the definitions in the result of `method`, which is not a call. Returns `None` if `body`
/// is unchanged.
async fn filter_definitions(
    check: &CheckContext<'_>,
    method: &Method,
    body: Bytes,
) -> Result<Option<Json>, RpcError> {
    if let Some(list_method) = ListMethod::from_method(method) {
        return list_filter::filter_list(check, list_method, body).await;
    }
    match method {
        Method::Initialize | Method::ServerDiscover => {
            list_filter::filter_instructions(check, body).await
        }
        Method::TasksGet | Method::TasksResult | Method::TasksUpdate | Method::TasksCancel => {
            call_filter::filter_task(check, method, body).await
        }
        Method::TasksList => call_filter::filter_task_list(check, body).await,
        Method::SkillsList => skill_filter::filter_list(check, body).await.map(Some),
        Method::SkillsGet => skill_filter::filter_skill(check, body).await.map(Some),
        Method::ResourcesDirectoryRead => skill_filter::filter_directory(check, body).await,
        _ => Ok(None),
    }
}

#[tonic::async_trait]
impl ExtMcp for ExtMcpService {
    async fn check_request(
        &self,
        request: Request<McpRequest>,
    ) -> Result<Response<McpRequestResult>, Status> {
        let host = self.reloadable_host.host();
        let mut result = McpRequestResult::default();
        let outcome = self.authorize_request(&host, request.into_inner()).await.map(|call| {
            let AuthorizedCall { edited_params, ticket } = call?;
            result.metadata = Some(metadata::from_ticket(ticket));
            edited_params
        });
        result.result = Some(match Decision::new(&host, outcome) {
            Decision::Pass => RequestDecision::Pass(Pass {}),
            Decision::Replace(params) => RequestDecision::Mutated(params),
            Decision::Reject(error) => RequestDecision::Error(error),
        });
        Ok(Response::new(result))
    }

    async fn check_response(
        &self,
        request: Request<McpResponse>,
    ) -> Result<Response<McpResponseResult>, Status> {
        let host = self.reloadable_host.host();
        let outcome = self.filter_response(&host, request.into_inner()).await;
        let decision = match Decision::new(&host, outcome) {
            Decision::Pass => ResponseDecision::Pass(Pass {}),
            Decision::Replace(result) => ResponseDecision::Mutated(result),
            Decision::Reject(error) => ResponseDecision::Error(error),
        };
        Ok(Response::new(McpResponseResult { result: Some(decision) }))
    }
}

/// The action that the gateway is instructed to perform, in either phase.
enum Decision {
    Pass,
    Replace(Bytes),
    Reject(AuthorizationError),
}

impl Decision {
    /// Converts `outcome`, which holds the edited body if there is one. In monitor mode every
    /// message passes.
    fn new(host: &Host, outcome: Result<Option<Json>, RpcError>) -> Self {
        match outcome {
            _ if host.is_monitoring() => Self::Pass,
            Ok(None) => Self::Pass,
            Ok(Some(body)) => Self::Replace(body.into()),
            Err(error) => Self::Reject(encode_error(&error)),
        }
    }
}

/// Maps the JSON-RPC code to one of the protocol's classes. The gateway chooses the final code.
fn encode_error(error: &RpcError) -> AuthorizationError {
    let code = match error.code() {
        Some(DENIED) => Code::PermissionDenied,
        Some(INTERNAL_ERROR) => Code::Unknown,
        _ => Code::Invalid,
    };
    let members = error.0.members(&[]).unwrap_or_default();
    AuthorizationError {
        code: code.into(),
        reason: require_string(&members, "message").unwrap_or_default(),
        mcp_error: members.get("data").cloned().map(Bytes::from),
    }
}
