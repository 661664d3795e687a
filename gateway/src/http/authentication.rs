//! The authentication layer: bearer tokens, the 401 challenge, and the protected resource metadata
//! (RFC 9728) that the challenge refers to.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::SystemTime;

use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, Request, StatusCode};
use serde_json::json;
use toolgate::manifest::AuthConfig;
use toolgate::{Caller, Manifest};

use super::headers::get_single_header;
use super::origin_validation::OriginValidator;
use super::response::{HttpError, Response, build_json_response};
use super::token_verifier::{TokenError, TokenVerifier};
use crate::error::StartError;

const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

/// The authenticated sender of a request.
pub(super) struct Identity {
    pub caller: Caller,
    /// The token's `exp`. `None` for the local user.
    pub expires_at: Option<SystemTime>,
}

/// A request body together with its sender.
pub(super) struct Authenticated<B> {
    pub identity: Identity,
    pub body: B,
}

impl<B> Authenticated<B> {
    pub(super) fn map_body<T>(self, convert: impl FnOnce(B) -> T) -> Authenticated<T> {
        Authenticated { identity: self.identity, body: convert(self.body) }
    }
}

#[derive(Debug, thiserror::Error)]
enum AuthError {
    #[error("send a bearer token")]
    MissingToken,
    #[error(transparent)]
    InvalidToken(#[from] TokenError),
}

pub(super) enum AuthMode {
    /// Every request comes from this caller. Allowed only on a loopback address.
    LocalUser(Caller),
    BearerToken(Arc<TokenVerifier>),
}

impl AuthMode {
    /// Selects the mode that `manifest` configures. The verifier of `previous`, with its keys and
    /// token cache, is reused if its configuration is unchanged.
    pub(super) async fn from_manifest(
        manifest: &Manifest,
        listen_address: SocketAddr,
        local_user: &Caller,
        previous: Option<&Self>,
    ) -> Result<Self, StartError> {
        if let Some(Self::BearerToken(verifier)) = previous
            && verifier.is_reusable_for(manifest)
        {
            return Ok(Self::BearerToken(verifier.clone()));
        }
        match &manifest.auth {
            Some(config) => Ok(Self::BearerToken(create_verifier(config, manifest).await?.into())),
            None if listen_address.ip().is_loopback() => Ok(Self::LocalUser(local_user.clone())),
            None => Err(StartError::UnauthenticatedListener(listen_address, "[auth]")),
        }
    }

    /// Attaches the sender's identity to `request`. The error is the final response: a challenge,
    /// or the metadata, which requires no token.
    pub(super) async fn authenticate_request<B>(
        &self,
        request: Request<B>,
        origin_validator: &OriginValidator,
    ) -> Result<Request<Authenticated<B>>, Response> {
        let identity = match self {
            Self::LocalUser(caller) => Identity { caller: caller.clone(), expires_at: None },
            Self::BearerToken(verifier) => {
                let headers = request.headers();
                let path = request.uri().path().trim_end_matches('/');
                if let Some(resource_path) = path.strip_prefix(METADATA_PATH) {
                    let resource_url = origin_validator.resolve_public_url(headers) + resource_path;
                    return Err(build_metadata_response(&resource_url, verifier.issuer()));
                }
                verify_bearer_token(verifier, headers, path).await.map_err(|error| {
                    build_challenge(&error, &origin_validator.resolve_public_url(headers), path)
                })?
            }
        };
        Ok(request.map(|body| Authenticated { identity, body }))
    }
}

/// Validates an `[auth]` table whose keys are in a file. Makes no network request, so a table that
/// relies on discovery is not checked.
///
/// # Errors
///
/// Fails if an algorithm is unsupported, or if the JWKS is unreadable or has no signing key.
pub async fn check_auth(manifest: &Manifest) -> Result<(), StartError> {
    if let Some(config) = &manifest.auth
        && config.jwks.is_some()
    {
        create_verifier(config, manifest).await?;
    }
    Ok(())
}

async fn create_verifier(
    config: &AuthConfig,
    manifest: &Manifest,
) -> Result<TokenVerifier, StartError> {
    TokenVerifier::new(config, manifest).await.map_err(|error| StartError::Auth(error.into()))
}

async fn verify_bearer_token(
    verifier: &TokenVerifier,
    headers: &HeaderMap,
    path: &str,
) -> Result<Identity, AuthError> {
    let token = parse_bearer_token(headers).ok_or(AuthError::MissingToken)?;
    let verified = verifier.verify_token(token, path).await?;
    Ok(Identity { caller: verified.caller, expires_at: Some(verified.expires_at) })
}

fn parse_bearer_token(headers: &HeaderMap) -> Option<&str> {
    let Ok(Some(credentials)) = get_single_header(headers, AUTHORIZATION) else { return None };
    let (scheme, token) = credentials.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

fn build_metadata_response(resource_url: &str, issuer: &str) -> Response {
    let metadata = json!({
        "resource": resource_url,
        "authorization_servers": [issuer],
        "bearer_methods_supported": ["header"],
    });
    build_json_response(StatusCode::OK, metadata.to_string())
}

fn build_challenge(error: &AuthError, public_url: &str, path: &str) -> Response {
    // A quote or a backslash in `path` would break out of the quoted string.
    let path = if path.contains(['"', '\\']) { "" } else { path };
    let metadata = format!(r#"resource_metadata="{public_url}{METADATA_PATH}{path}""#);
    let challenge = match error {
        AuthError::MissingToken => format!("Bearer {metadata}"),
        AuthError::InvalidToken(error) => {
            format!(r#"Bearer error="invalid_token", error_description="{error}", {metadata}"#)
        }
    };
    let mut response = HttpError::invalid_request(StatusCode::UNAUTHORIZED, error).into_response();
    if let Ok(challenge) = HeaderValue::try_from(challenge) {
        response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
    }
    response
}
