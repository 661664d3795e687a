//! Loading the issuer's public keys, from a JWKS file or by OpenID Connect discovery. File reads
//! and key parsing run on the blocking pool, because a request can trigger them.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode, Uri};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Header};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::timeout;
use toolgate::{Diagnostic, SourceFile};
use toolgate_mcp::upstream::TransportError;
use toolgate_mcp::{Endpoint, UpstreamError};

use super::hostname::is_loopback_host;
use crate::blocking::run_blocking;

const FETCH_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_DOCUMENT_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub(super) enum JwksError {
    #[error("{}", .0.message())]
    ReadFile(Diagnostic),
    #[error("{cause}: {url:?}")]
    InvalidUrl { url: String, cause: UpstreamError },
    #[error("{0:?} must be HTTPS, unless its host is a loopback address")]
    InsecureUrl(String),
    #[error("cannot read `{url}`: {cause}; check `issuer`, or set `jwks`")]
    Discovery { url: String, cause: FetchError },
    #[error("`{url}` names the issuer {issuer:?}; set `issuer` to exactly that value")]
    IssuerMismatch { url: String, issuer: String },
    #[error("cannot read `{url}`: {cause}")]
    Fetch { url: Uri, cause: FetchError },
    #[error(r#"the keys must be a JWKS, such as {{"keys": [...]}}: {0}"#)]
    InvalidDocument(serde_json::Error),
}

#[derive(Debug, thiserror::Error)]
pub(super) enum FetchError {
    #[error(transparent)]
    Transport(#[from] TransportError),
    #[error("the response status is {0}")]
    Status(StatusCode),
    #[error("the response exceeds the limit of {MAX_DOCUMENT_BYTES} bytes")]
    TooLarge,
    #[error(transparent)]
    Body(Box<dyn Error + Send + Sync>),
    #[error(transparent)]
    InvalidJson(#[from] serde_json::Error),
    #[error("the request timed out after {FETCH_TIMEOUT:?}")]
    TimedOut,
}

pub(super) enum KeySource {
    File(PathBuf),
    /// The `jwks_uri` of the issuer's discovery document.
    Remote(Box<Endpoint>),
}

#[derive(Deserialize)]
struct DiscoveryDocument {
    issuer: String,
    jwks_uri: String,
}

impl KeySource {
    pub(super) async fn discover(issuer: &str) -> Result<Self, JwksError> {
        let url = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
        let endpoint = create_secure_endpoint(url.clone()).await?;
        match fetch_discovery_document(&endpoint).await {
            Ok(document) if document.issuer == issuer => {
                Ok(Self::Remote(Box::new(create_secure_endpoint(document.jwks_uri).await?)))
            }
            Ok(document) => Err(JwksError::IssuerMismatch { url, issuer: document.issuer }),
            Err(cause) => Err(JwksError::Discovery { url, cause }),
        }
    }

    pub(super) async fn load_keys(&self) -> Result<KeySet, JwksError> {
        match self {
            Self::File(path) => {
                let path = path.clone();
                run_blocking(move || KeySet::from_file(&path)).await
            }
            Self::Remote(endpoint) => {
                let document = fetch_document(endpoint)
                    .await
                    .map_err(|cause| JwksError::Fetch { url: endpoint.uri().clone(), cause })?;
                run_blocking(move || KeySet::parse(&document)).await
            }
        }
    }
}

/// Creates an endpoint for `url`, which must use HTTPS or a loopback host.
async fn create_secure_endpoint(url: String) -> Result<Endpoint, JwksError> {
    // `Endpoint::new` reads the system's root certificates.
    run_blocking(move || match Endpoint::new(&url, BTreeMap::new()) {
        Ok(endpoint) if is_secure_uri(endpoint.uri()) => Ok(endpoint),
        Ok(_) => Err(JwksError::InsecureUrl(url)),
        Err(cause) => Err(JwksError::InvalidUrl { url, cause }),
    })
    .await
}

fn is_secure_uri(uri: &Uri) -> bool {
    uri.scheme_str() == Some("https") || uri.host().is_some_and(is_loopback_host)
}

async fn fetch_discovery_document(endpoint: &Endpoint) -> Result<DiscoveryDocument, FetchError> {
    Ok(serde_json::from_slice(&fetch_document(endpoint).await?)?)
}

async fn fetch_document(endpoint: &Endpoint) -> Result<Bytes, FetchError> {
    let fetch = async {
        let response = endpoint.send_request(Method::GET, HeaderMap::new, Bytes::new()).await?;
        if !response.status().is_success() {
            return Err(FetchError::Status(response.status()));
        }
        match Limited::new(response.into_body(), MAX_DOCUMENT_BYTES).collect().await {
            Ok(collected) => Ok(collected.to_bytes()),
            Err(error) if error.is::<LengthLimitError>() => Err(FetchError::TooLarge),
            Err(error) => Err(FetchError::Body(error)),
        }
    };
    timeout(FETCH_TIMEOUT, fetch).await.unwrap_or(Err(FetchError::TimedOut))
}

/// The public signing keys of a JWKS.
pub(super) struct KeySet(Vec<PublicKey>);

impl KeySet {
    fn from_file(path: &Path) -> Result<Self, JwksError> {
        Self::parse(SourceFile::read(path).map_err(JwksError::ReadFile)?.text().as_bytes())
    }

    fn parse(document: &[u8]) -> Result<Self, JwksError> {
        #[derive(Deserialize)]
        struct JwksDocument {
            keys: Vec<Value>,
        }

        let JwksDocument { keys } =
            serde_json::from_slice(document).map_err(JwksError::InvalidDocument)?;
        Ok(Self(keys.into_iter().filter_map(PublicKey::from_json).collect()))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn has_same_keys(&self, other: &Self) -> bool {
        self.0.iter().map(|key| &key.jwk).eq(other.0.iter().map(|key| &key.jwk))
    }

    /// Returns the keys that could have signed a token with `header`.
    pub(super) fn find_candidates(&self, header: &Header) -> impl Iterator<Item = &DecodingKey> {
        self.0.iter().filter(|key| key.matches_header(header)).map(|key| &key.decoding_key)
    }
}

struct PublicKey {
    jwk: Jwk,
    decoding_key: DecodingKey,
}

impl PublicKey {
    /// Returns `None` for a symmetric key, an encryption key or a key of an unknown type.
    fn from_json(json: Value) -> Option<Self> {
        let jwk: Jwk = serde_json::from_value(json).ok()?;
        let decoding_key = DecodingKey::from_jwk(&jwk).ok()?;
        let is_signing_key =
            matches!(jwk.common.public_key_use, None | Some(PublicKeyUse::Signature));
        let is_asymmetric = decoding_key.family() != AlgorithmFamily::Hmac;
        (is_signing_key && is_asymmetric).then_some(Self { jwk, decoding_key })
    }

    /// Compares `kid` and `alg`. A parameter that either side omits matches any value.
    fn matches_header(&self, header: &Header) -> bool {
        let common = &self.jwk.common;
        (header.kid.is_none() || common.key_id.is_none() || header.kid == common.key_id)
            && common
                .key_algorithm
                .is_none_or(|algorithm| algorithm.to_string().parse() == Ok(header.alg))
    }
}
