//! JWT verification, with a cache of verified tokens and rate-limited key refresh.
//!
//! The cache holds only the result of the signature and claim checks. Expiry and the per-server
//! audience are checked again on every request. The cache is replaced together with the keys, so no
//! token of a revoked key remains cached.
//!
//! Lock order: `last_refresh_at`, then `state`.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, Validation};
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use serde::Deserialize;
use tokio::time::{Instant, sleep_until};
use toolgate::manifest::AuthConfig;
use toolgate::{Caller, Digest, Json, Manifest};

use super::jwks::{JwksError, KeySet, KeySource};

const ASYMMETRIC_ALGORITHMS: [&str; 9] =
    ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "EdDSA"];
/// Bounds the rate of JWKS requests that tokens with unknown keys can cause.
const MIN_REFRESH_INTERVAL: Duration = Duration::from_secs(1);
/// Leeway for `nbf`, because the issuer's clock can be ahead. `exp` has no leeway.
const CLOCK_SKEW_SECONDS: u64 = 30;
const TOKEN_CACHE_CAPACITY: usize = 16_384;

#[derive(Debug, thiserror::Error)]
pub(super) enum AuthConfigError {
    #[error("algorithm `{0}` is not one of {names}", names = ASYMMETRIC_ALGORITHMS.join(", "))]
    UnsupportedAlgorithm(String),
    #[error("the JWKS contains no public key for signatures")]
    NoSigningKey,
    #[error(transparent)]
    Jwks(#[from] JwksError),
}

/// The messages go into a quoted string in `WWW-Authenticate`, so they contain no `"` or `\`.
#[derive(Debug, thiserror::Error)]
pub(super) enum TokenError {
    #[error("the token is no signed JWT")]
    Malformed,
    #[error("the token's algorithm or header is not accepted")]
    UnsupportedHeader,
    #[error("the token is not signed by a key of the issuer")]
    UnknownKey,
    #[error("the token has expired")]
    Expired,
    #[error("the token is not valid yet")]
    NotYetValid,
    #[error("the token is from another issuer")]
    InvalidIssuer,
    #[error("the token is for another audience")]
    InvalidAudience,
    #[error("the token needs iss, aud, exp and sub")]
    MissingClaim,
    #[error("the token's claims are malformed")]
    MalformedClaims,
}

#[derive(Clone)]
pub(super) struct VerifiedToken {
    pub caller: Caller,
    pub expires_at: SystemTime,
    audience: Audience,
}

#[derive(Clone)]
enum Audience {
    /// `aud` contains `auth.audience`.
    AllServers,
    /// The token is valid only for the servers at these URLs.
    ServerUrls(Arc<[String]>),
}

impl VerifiedToken {
    /// Returns `None` if `exp`, `aud` or `sub` is malformed.
    fn from_claims(claims: Json, service_audience: &str) -> Option<Self> {
        #[derive(Deserialize)]
        struct RegisteredClaims {
            exp: f64,
            aud: Json,
        }

        let RegisteredClaims { exp, aud } = claims.to()?;
        let audiences: Vec<String> = aud.to().or_else(|| Some(vec![aud.to()?]))?;
        let audience = if audiences.iter().any(|audience| audience == service_audience) {
            Audience::AllServers
        } else {
            Audience::ServerUrls(audiences.into())
        };
        let expires_at = UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(exp).ok()?)?;
        let caller =
            Caller::from_claims(claims).ok().filter(|caller| caller.subject().is_some())?;
        Some(Self { caller, expires_at, audience })
    }
}

/// A key set, and the tokens that it has verified.
struct VerifierState {
    keys: KeySet,
    verified_tokens: Cache<Digest, VerifiedToken>,
}

impl VerifierState {
    fn new(keys: KeySet) -> Arc<Self> {
        Arc::new(Self { keys, verified_tokens: Cache::new(TOKEN_CACHE_CAPACITY) })
    }
}

pub(super) struct TokenVerifier {
    config: AuthConfig,
    /// `serve.public_url` without a trailing slash, or empty if it is unset.
    public_url: String,
    server_urls: Vec<String>,
    algorithms: Vec<Algorithm>,
    validation: Validation,
    key_source: KeySource,
    state: Mutex<Arc<VerifierState>>,
    /// Locked for the duration of a refresh.
    last_refresh_at: tokio::sync::Mutex<Instant>,
}

impl TokenVerifier {
    pub(super) async fn new(
        config: &AuthConfig,
        manifest: &Manifest,
    ) -> Result<Self, AuthConfigError> {
        let algorithms = match &config.algorithms {
            Some(names) => names.iter().map(|name| parse_algorithm(name)).collect::<Result<_, _>>(),
            None => ASYMMETRIC_ALGORITHMS.into_iter().map(parse_algorithm).collect(),
        }?;
        let key_source = match &config.jwks {
            Some(path) => KeySource::File(path.clone()),
            None => KeySource::discover(&config.issuer).await?,
        };
        let keys = key_source.load_keys().await?;
        if keys.is_empty() {
            return Err(AuthConfigError::NoSigningKey);
        }
        let server_urls = build_server_urls(manifest);
        Ok(Self {
            config: config.clone(),
            public_url: get_public_url(manifest).unwrap_or_default().into(),
            validation: build_validation(config, &server_urls),
            server_urls,
            algorithms,
            key_source,
            state: Mutex::new(VerifierState::new(keys)),
            last_refresh_at: Instant::now().into(),
        })
    }

    pub(super) fn issuer(&self) -> &str {
        &self.config.issuer
    }

    /// Returns whether a verifier built from `manifest` would be identical. A JWKS file may have
    /// changed, so a verifier that reads one is never reusable.
    pub(super) fn is_reusable_for(&self, manifest: &Manifest) -> bool {
        self.config.jwks.is_none()
            && manifest.auth.as_ref() == Some(&self.config)
            && self.server_urls == build_server_urls(manifest)
    }

    /// Verifies `token` for a request to `path`. An unknown key causes one key refresh and a retry.
    pub(super) async fn verify_token(
        &self,
        token: &str,
        path: &str,
    ) -> Result<VerifiedToken, TokenError> {
        let verified = match self.verify_with_cache(token) {
            Err(TokenError::UnknownKey) => {
                // Boxing keeps this rare path out of the future of every request.
                Box::pin(self.refresh_keys()).await;
                self.verify_with_cache(token)
            }
            result => result,
        }?;
        if let Audience::ServerUrls(urls) = &verified.audience
            && !urls.iter().any(|url| url.strip_prefix(&self.public_url) == Some(path))
        {
            return Err(TokenError::InvalidAudience);
        }
        if SystemTime::now() >= verified.expires_at {
            return Err(TokenError::Expired);
        }
        Ok(verified)
    }

    /// Reloads the keys, and keeps the current keys on failure. Concurrent calls share one load.
    pub(super) async fn refresh_keys(&self) {
        let requested_at = Instant::now();
        let mut last_refresh_at = self.last_refresh_at.lock().await;
        if *last_refresh_at > requested_at {
            return;
        }
        sleep_until(*last_refresh_at + MIN_REFRESH_INTERVAL).await;
        // Set before the load as well, so that the rate limit holds if this future is dropped.
        *last_refresh_at = Instant::now();
        match self.key_source.load_keys().await {
            Ok(keys) if keys.has_same_keys(&self.state.lock().keys) => {}
            Ok(keys) => *self.state.lock() = VerifierState::new(keys),
            Err(error) => tracing::warn!("keeping the issuer's previous keys: {error}"),
        }
        *last_refresh_at = Instant::now();
    }

    fn verify_with_cache(&self, token: &str) -> Result<VerifiedToken, TokenError> {
        let state = self.state.lock().clone();
        let digest = Digest::from_content(token);
        if let Some(cached) = state.verified_tokens.get(&digest) {
            return Ok(cached);
        }
        let claims = self.decode_claims(token, &state.keys)?;
        let verified = VerifiedToken::from_claims(claims, &self.config.audience)
            .ok_or(TokenError::MalformedClaims)?;
        state.verified_tokens.insert(digest, verified.clone());
        Ok(verified)
    }

    /// Verifies the signature and the registered claims of `token`, and returns all of its claims.
    fn decode_claims(&self, token: &str, keys: &KeySet) -> Result<Json, TokenError> {
        let header = jsonwebtoken::decode_header(token).map_err(|_| TokenError::Malformed)?;
        if !self.algorithms.contains(&header.alg) || header.crit.is_some() {
            return Err(TokenError::UnsupportedHeader);
        }
        let mut validation = self.validation.clone();
        validation.algorithms = vec![header.alg];
        for key in keys.find_candidates(&header) {
            let error = match jsonwebtoken::decode(token, key, &validation) {
                Ok(decoded) => return Ok(decoded.claims),
                Err(error) => error,
            };
            return Err(match error.kind() {
                ErrorKind::ExpiredSignature => TokenError::Expired,
                ErrorKind::ImmatureSignature => TokenError::NotYetValid,
                ErrorKind::InvalidIssuer => TokenError::InvalidIssuer,
                ErrorKind::InvalidAudience => TokenError::InvalidAudience,
                ErrorKind::MissingRequiredClaim(_) => TokenError::MissingClaim,
                _ => continue,
            });
        }
        Err(TokenError::UnknownKey)
    }
}

fn parse_algorithm(name: &str) -> Result<Algorithm, AuthConfigError> {
    match name.parse() {
        Ok(algorithm) if ASYMMETRIC_ALGORITHMS.contains(&name) => Ok(algorithm),
        _ => Err(AuthConfigError::UnsupportedAlgorithm(name.into())),
    }
}

/// Builds the claim checks. The algorithm is a placeholder, which is replaced for each token.
fn build_validation(config: &AuthConfig, server_urls: &[String]) -> Validation {
    let audiences: Vec<_> = server_urls.iter().chain([&config.audience]).collect();
    let mut validation = Validation::new(Algorithm::RS256);
    validation.set_issuer(&[&config.issuer]);
    validation.set_audience(&audiences);
    validation.set_required_spec_claims(&["iss", "aud", "exp", "sub"]);
    validation.validate_nbf = true;
    validation.leeway = CLOCK_SKEW_SECONDS;
    validation
}

fn get_public_url(manifest: &Manifest) -> Option<&str> {
    Some(manifest.serve.public_url.as_deref()?.trim_end_matches('/'))
}

/// Returns the public URL of each server. A client that follows the protected resource metadata
/// requests a token with one of these as its audience.
fn build_server_urls(manifest: &Manifest) -> Vec<String> {
    let Some(public_url) = get_public_url(manifest) else { return Vec::new() };
    manifest.servers.iter().map(|server| format!("{public_url}/mcp/{}", server.name)).collect()
}
