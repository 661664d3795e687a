//! An HTTP or HTTPS URL, with its configured headers and its connections.

use std::collections::BTreeMap;
use std::error::Error;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{HOST, LOCATION};
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode, Uri};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::connect::HttpConnector;
use rustls::{ClientConfig, RootCertStore};
use thread_local::ThreadLocal;
use toolgate_core::Secret;

use super::UpstreamError;
use super::connection_pool::{ConnectionPool, Connector};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const TCP_KEEPALIVE: Duration = Duration::from_secs(30);

/// The root cause of a failed HTTP request. Never contains the URL or a header.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct TransportError(String);

impl TransportError {
    fn from_root_cause(error: &(dyn Error + 'static)) -> Self {
        let causes = std::iter::successors(Some(error), |cause| (*cause).source());
        let mut message = causes.last().unwrap_or(error).to_string();
        if message.contains("certificate") {
            message.push_str(
                "; for a private authority, set `SSL_CERT_FILE` to its PEM file. \
                 A server's own certificate must say `CA:FALSE`",
            );
        }
        Self(message)
    }
}

/// The URL of a Streamable HTTP server, and the headers to send it with every request.
#[derive(Clone)]
pub struct Endpoint {
    uri: Uri,
    host_header: HeaderValue,
    configured_headers: BTreeMap<String, Secret>,
    connector: Connector,
    /// A connection is driven by the thread that opened it, so each thread has a separate pool.
    pools: Arc<ThreadLocal<ConnectionPool>>,
}

impl Endpoint {
    /// Creates an endpoint. HTTPS uses the system's root certificates, or `SSL_CERT_FILE`.
    ///
    /// # Errors
    ///
    /// Fails if `url` or a header is invalid, or if a secret or the root certificates cannot be
    /// read. The error never contains `url` or a header's value.
    pub fn new(url: &str, headers: BTreeMap<String, Secret>) -> Result<Self, UpstreamError> {
        let uri: Uri = url.parse().map_err(|_| build_url_error("is malformed"))?;
        if uri.authority().is_some_and(|authority| authority.as_str().contains('@')) {
            return Err(build_url_error("contains a user name; send credentials in a header"));
        }
        let endpoint = Self {
            connector: build_connector(&uri)?,
            host_header: build_host_header(&uri).ok_or_else(|| build_url_error("has no host"))?,
            uri,
            configured_headers: headers,
            pools: Arc::default(),
        };
        // An invalid header is reported at startup, and not by the first session.
        endpoint.read_headers()?;
        Ok(endpoint)
    }

    /// Returns the URL, whose path or query may contain a credential.
    pub fn uri(&self) -> &Uri {
        &self.uri
    }

    /// Returns the configured headers, with the current value of each secret.
    pub(super) fn read_headers(&self) -> Result<HeaderMap, UpstreamError> {
        let mut headers = HeaderMap::new();
        for (name, secret) in &self.configured_headers {
            let name = HeaderName::try_from(name).map_err(|_| {
                UpstreamError::InvalidConfig("a header name is not a valid HTTP token".into())
            })?;
            let mut value = HeaderValue::try_from(secret.read()?).map_err(|_| {
                UpstreamError::InvalidConfig(format!("header `{name}` has a control character"))
            })?;
            value.set_sensitive(true);
            headers.append(name, value);
        }
        Ok(headers)
    }

    /// Sends a request, and returns its response as soon as the headers have arrived.
    ///
    /// Only one redirect is followed, and only if it adds or removes a trailing `/`, so no
    /// credential is sent to another server. `build_headers` is called for each attempt.
    ///
    /// # Errors
    ///
    /// Fails if no connection can be opened, or if it closes before the response headers.
    pub async fn send_request(
        &self,
        method: Method,
        build_headers: impl Fn() -> HeaderMap,
        body: Bytes,
    ) -> Result<Response<Incoming>, TransportError> {
        let send_to_path = async |path: Option<PathAndQuery>| {
            let mut request = Request::new(Full::new(body.clone()));
            *request.method_mut() = method.clone();
            // An empty path compares equal to `/`, but would be serialized as an empty string.
            *request.uri_mut() = path.filter(|path| path != "/").map_or_default(Uri::from);
            *request.headers_mut() = build_headers();
            request.headers_mut().entry(HOST).or_insert_with(|| self.host_header.clone());
            let response = self.get_connection_pool().send_request(request).await;
            response.map_err(|error| TransportError::from_root_cause(&*error))
        };
        let response = send_to_path(self.uri.path_and_query().cloned()).await?;
        match self.find_trailing_slash_redirect(&response) {
            Some(path) => send_to_path(Some(path)).await,
            None => Ok(response),
        }
    }

    fn get_connection_pool(&self) -> &ConnectionPool {
        self.pools.get_or(|| ConnectionPool::new(self.connector.clone(), self.uri.clone()))
    }

    fn find_trailing_slash_redirect(&self, response: &Response<Incoming>) -> Option<PathAndQuery> {
        let preserves_method = matches!(
            response.status(),
            StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT
        );
        if !preserves_method {
            return None;
        }
        let location = Uri::try_from(response.headers().get(LOCATION)?.as_bytes()).ok()?;
        let is_same_path =
            location.path().trim_end_matches('/') == self.uri.path().trim_end_matches('/');
        location.into_parts().path_and_query.filter(|_| is_same_path)
    }
}

fn build_connector(uri: &Uri) -> Result<Connector, UpstreamError> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = match uri.scheme_str() {
        Some("https") => HttpsConnectorBuilder::new().with_provider_and_native_roots(provider),
        // Loading the system's root certificates is slow, and plain HTTP does not require them.
        Some("http") => ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map(|tls| tls.with_root_certificates(RootCertStore::empty()).with_no_client_auth())
            .map(|tls| HttpsConnectorBuilder::new().with_tls_config(tls))
            .map_err(io::Error::other),
        _ => return Err(build_url_error("must start with `http://` or `https://`")),
    };
    let builder = builder.map_err(|error| {
        build_url_error(&format!("needs root certificates ({error}); set `SSL_CERT_FILE`"))
    })?;
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(TCP_KEEPALIVE));
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    Ok(builder.https_or_http().enable_http1().wrap_connector(tcp))
}

/// Returns the `Host` header for `uri`, without the scheme's default port.
fn build_host_header(uri: &Uri) -> Option<HeaderValue> {
    let host = match (uri.scheme_str()?, uri.port_u16()) {
        ("http", Some(80)) | ("https", Some(443)) => uri.host()?,
        _ => uri.authority()?.as_str(),
    };
    host.try_into().ok()
}

fn build_url_error(message: &str) -> UpstreamError {
    UpstreamError::InvalidConfig(format!("the URL {message}"))
}
