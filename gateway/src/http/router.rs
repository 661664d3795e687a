//! Routing an authenticated request to its server and session. An unrecognized request is rejected.

use std::sync::Arc;

use http::header::{ALLOW, CONTENT_ENCODING};
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use hyper::body::Incoming;
use toolgate::{Caller, Json};
use toolgate_mcp::request_meta::ProtocolMode;
use toolgate_mcp::trace::TraceContext;
use toolgate_mcp::{Message, ParseError, RpcError, mcp_headers, media_type};

use super::authentication::{Authenticated, Identity};
use super::body_limit::LimitedBody;
use super::headers::{SessionTarget, get_session_id, resolve_session_target};
use super::http_session::HttpSession;
use super::id_mapping::IdMapping;
use super::request_task::RequestTask;
use super::response::{Event, HttpError, Response, build_empty_response};
use super::response_stream::{PendingRequest, RequestKind, ResponseStream};
use super::session_table::{CreateSessionError, HandshakeSession, SessionTable, SessionTables};
use super::streams::AcceptedFormat;

impl From<CreateSessionError> for HttpError {
    fn from(error: CreateSessionError) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, RpcError::internal(error))
    }
}

pub(super) async fn route_request(
    session_tables: &SessionTables,
    request: Request<Authenticated<LimitedBody<'_, Incoming>>>,
) -> Result<Response, !> {
    let (head, Authenticated { identity, body }) = request.into_parts();
    let server_name = head.uri.path().trim_end_matches('/').strip_prefix("/mcp/");
    let result = match server_name.and_then(|name| session_tables.get(name)) {
        Some(table) if head.method == Method::POST => {
            handle_post(table, identity, &head.headers, body).await
        }
        Some(table) => handle_session_request(table, &identity, &head.method, &head.headers),
        None => {
            Err(HttpError::invalid_request(StatusCode::NOT_FOUND, "each server is at /mcp/NAME"))
        }
    };
    Ok(result.unwrap_or_else(HttpError::into_response))
}

/// Handles `GET` and `DELETE`, which exist only for a session. Any other request gets status 405.
fn handle_session_request(
    table: &SessionTable,
    identity: &Identity,
    method: &Method,
    headers: &HeaderMap,
) -> Result<Response, HttpError> {
    match (method, get_session_id(headers)?) {
        (&Method::GET, Some(raw_id)) => {
            let http_session = require_session(table, raw_id, &identity.caller)?.http_session;
            http_session.reset_idle_timer();
            let receiver = http_session.lock_streams().open_standalone_stream();
            let stream = ResponseStream {
                http_session,
                receiver,
                pending_request: None,
                id_mapping: None,
                expires_at: identity.expires_at,
            };
            Ok(stream.into_event_stream(Event::KeepAlive))
        }
        (&Method::DELETE, Some(raw_id)) => {
            table.terminate_session(&require_session(table, raw_id, &identity.caller)?);
            Ok(build_empty_response(StatusCode::OK))
        }
        _ => {
            let mut response = build_empty_response(StatusCode::METHOD_NOT_ALLOWED);
            response.headers_mut().insert(ALLOW, HeaderValue::from_static("POST"));
            Ok(response)
        }
    }
}

async fn handle_post(
    table: &Arc<SessionTable>,
    identity: Identity,
    headers: &HeaderMap,
    body: LimitedBody<'_, Incoming>,
) -> Result<Response, HttpError> {
    if !media_type::has_content_type(headers, media_type::JSON)
        || headers.contains_key(CONTENT_ENCODING)
    {
        let message = "send plain `application/json`";
        return Err(HttpError::invalid_request(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
    }
    let text = body.read_to_end(&identity.caller, &table.config().name).await?;
    let message = match Message::from_buffered(text) {
        Ok(message) => message,
        Err(ParseError { id, error, .. }) => {
            return Ok(HttpError::from(error).into_response_with_id(id.unwrap_or(Json::NULL)));
        }
    };
    let raw_id = message.raw_id();
    let result = route_to_session(table, identity, headers, message).await;
    Ok(result.unwrap_or_else(|error| error.into_response_with_id(raw_id)))
}

async fn route_to_session(
    table: &Arc<SessionTable>,
    identity: Identity,
    headers: &HeaderMap,
    mut message: Message,
) -> Result<Response, HttpError> {
    match resolve_session_target(headers, &message)? {
        SessionTarget::Existing(raw_id) => {
            let http_session = require_session(table, raw_id, &identity.caller)?.http_session;
            dispatch_message(http_session, identity, headers, message).await
        }
        SessionTarget::New => {
            let session = table.create_handshake_session(&identity.caller)?;
            let mut response =
                dispatch_message(session.http_session.clone(), identity, headers, message).await?;
            // A failed `initialize` cancels the session.
            if session.http_session.is_cancelled() {
                table.terminate_session(&session);
            } else if let Ok(id) = HeaderValue::try_from(session.id.to_string()) {
                response.headers_mut().insert(mcp_headers::SESSION_ID, id);
            }
            Ok(response)
        }
        // The stateless protocol needs no notifications or responses from a client, and a
        // cancellation could name the request of another client in the shared session.
        SessionTarget::Stateless(_) if message.request_id().is_none() => {
            Ok(build_empty_response(StatusCode::ACCEPTED))
        }
        SessionTarget::Stateless(param_headers) => {
            message.context_mut().param_headers = Some(param_headers);
            let http_session = table.get_or_create_stateless_session(&identity.caller)?;
            dispatch_message(http_session, identity, headers, message).await
        }
    }
}

/// Passes `message` to the session. For a request, waits for the start of its response.
async fn dispatch_message(
    http_session: Arc<HttpSession>,
    identity: Identity,
    headers: &HeaderMap,
    mut message: Message,
) -> Result<Response, HttpError> {
    http_session.reset_idle_timer();
    let context = message.context_mut();
    context.caller = Some(identity.caller);
    context.trace = TraceContext::from_headers(headers);
    let is_stateless = http_session.protocol_mode() == ProtocolMode::Stateless;
    let id_mapping = is_stateless.then(|| IdMapping::from_request(&message));
    if let Some(id_mapping) = &id_mapping {
        message = id_mapping.assign_proxy_id(message);
    }

    let Some(id) = message.request_id().cloned() else {
        let cancelled_id = message.cancelled_request_id();
        http_session.session().handle_client_message(Ok(message)).await;
        if let Some(id) = cancelled_id {
            http_session.lock_streams().close_request_stream(&id);
        }
        return Ok(build_empty_response(StatusCode::ACCEPTED));
    };

    let format = AcceptedFormat::from_headers(headers);
    let request_kind = RequestKind::from_method(message.method());
    let is_subscription = *message.method() == toolgate_mcp::Method::SubscriptionsListen;
    let receiver = http_session.lock_streams().open_request_stream(&id, &message, format)?;
    let pending_request = PendingRequest { id: id.clone(), raw_id: message.raw_id() };
    let task = RequestTask::new(http_session.session().start_client_request(id, message));
    let stream = ResponseStream {
        http_session,
        receiver,
        pending_request: Some(pending_request),
        id_mapping,
        expires_at: identity.expires_at.filter(|_| is_subscription),
    };
    Ok(stream.into_post_response(task, format, request_kind).await)
}

fn require_session(
    table: &SessionTable,
    raw_id: &str,
    caller: &Caller,
) -> Result<HandshakeSession, HttpError> {
    table.find_session(raw_id, caller).ok_or_else(|| {
        let message = "there is no such session; send `initialize` again";
        HttpError::invalid_request(StatusCode::NOT_FOUND, message)
    })
}
