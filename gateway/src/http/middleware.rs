//! The tower layers around the router.
//!
//! | Step | Responds itself with |
//! |---|---|
//! | Liveness and readiness probes | 200 or 503 |
//! | Origin validation | 403 |
//! | Authentication | 401, or the protected resource metadata |
//! | Body limit | 408, 413 or 503, once the router reads the body |
//!
//! Each request takes one [`ServerState`] snapshot, so it follows reloads and never sees two
//! configurations. The layers only borrow from that snapshot: composing them copies a few
//! references and allocates nothing. Layers pass data inwards by wrapping the body, because
//! request extensions would allocate.

use http::Request;
use http_body_util::Either;
use hyper::body::Incoming;
use tower::{ServiceBuilder, ServiceExt};
use tower_http::auth::AsyncRequireAuthorizationLayer;
use tower_http::validate_request::ValidateRequestHeaderLayer;

use super::authentication::Authenticated;
use super::body_limit::LimitedBody;
use super::response::Response;
use super::router;
use super::state::{ReloadableState, ServerState};
use crate::admin;

pub(super) async fn handle_request(
    state: &ReloadableState,
    request: Request<Incoming>,
) -> Result<Response, !> {
    if let Some(response) = admin::handle_probe(state.reloadable_host(), request.uri().path()) {
        return Ok(response.map(Either::Left));
    }
    call_layers(&state.current(), request).await
}

fn call_layers(
    state: &ServerState,
    request: Request<Incoming>,
) -> impl Future<Output = Result<Response, !>> + Send {
    let ServerState { origin_validator, auth_mode, limits, session_tables } = state;
    ServiceBuilder::new()
        .layer(ValidateRequestHeaderLayer::custom(origin_validator))
        .layer(AsyncRequireAuthorizationLayer::new(|request| {
            auth_mode.authenticate_request(request, origin_validator)
        }))
        .map_request(|request: Request<Authenticated<Incoming>>| {
            request
                .map(|authenticated| authenticated.map_body(|body| LimitedBody::new(body, limits)))
        })
        .service_fn(|request| router::route_request(session_tables, request))
        .oneshot(request)
}
