//! Validation of `Host` and `Origin`, against DNS rebinding and cross-origin browser requests.

use std::net::SocketAddr;

use http::header::{HOST, ORIGIN};
use http::uri::Authority;
use http::{HeaderMap, Request, StatusCode, Uri};
use toolgate::Manifest;
use toolgate::manifest::ServeConfig;
use tower_http::validate_request::ValidateRequest;

use super::headers::get_single_header;
use super::hostname::{is_loopback_host, parse_ip_address};
use super::response::{HttpError, Response, ResponseBody};
use crate::error::StartError;

#[derive(Debug, Eq, PartialEq, thiserror::Error)]
enum OriginError {
    #[error("this `Host` is not allowed; `serve.allowed_hosts` can name it")]
    ForbiddenHost,
    #[error("this `Origin` is not allowed; `serve.allowed_origins` can name it")]
    ForbiddenOrigin,
}

pub(super) struct OriginValidator {
    config: ServeConfig,
    /// The hosts of `serve.public_url` and, if it is a URL, of `auth.audience`.
    public_hosts: Vec<String>,
    listens_on_loopback: bool,
}

impl OriginValidator {
    pub(super) fn new(manifest: &Manifest, listen_address: SocketAddr) -> Result<Self, StartError> {
        let mut public_hosts = Vec::new();
        if let Some(url) = &manifest.serve.public_url {
            public_hosts.push(parse_url_host(url).ok_or(StartError::InvalidPublicUrl)?);
        }
        if let Some(auth) = &manifest.auth
            && let Some(host) = parse_url_host(&auth.audience)
        {
            public_hosts.push(host);
        }
        Ok(Self {
            config: manifest.serve.clone(),
            public_hosts,
            listens_on_loopback: listen_address.ip().is_loopback(),
        })
    }

    /// Returns the base URL that the client uses for this service. `headers` must have passed
    /// validation, because the default comes from `Host`.
    pub(super) fn resolve_public_url(&self, headers: &HeaderMap) -> String {
        match (&self.config.public_url, get_single_header(headers, HOST)) {
            (Some(url), _) => url.trim_end_matches('/').into(),
            (None, Ok(Some(host))) => format!("http://{host}"),
            (None, _) => "http://".into(),
        }
    }

    fn validate_headers(&self, headers: &HeaderMap) -> Result<(), OriginError> {
        if !parse_host_header(headers).is_some_and(|host| self.is_allowed_host(host.host())) {
            return Err(OriginError::ForbiddenHost);
        }
        match get_single_header(headers, ORIGIN) {
            Ok(None) => Ok(()),
            Ok(Some(origin)) if self.is_allowed_origin(origin) => Ok(()),
            _ => Err(OriginError::ForbiddenOrigin),
        }
    }

    fn is_allowed_host(&self, host: &str) -> bool {
        is_loopback_host(host)
            // DNS rebinding requires a domain name, so an IP address is safe.
            || (!self.listens_on_loopback && parse_ip_address(host).is_some())
            || self.public_hosts.iter().any(|public_host| public_host.eq_ignore_ascii_case(host))
            || self.config.allowed_hosts.iter().any(|glob| glob.matches(&host.to_ascii_lowercase()))
    }

    fn is_allowed_origin(&self, origin: &str) -> bool {
        let is_loopback_url =
            |uri: Uri| uri.scheme().is_some() && uri.host().is_some_and(is_loopback_host);
        (self.listens_on_loopback && origin.parse().is_ok_and(is_loopback_url))
            || self.config.allowed_origins.iter().any(|glob| glob.matches(origin))
    }
}

impl<B> ValidateRequest<B> for &OriginValidator {
    type ResponseBody = ResponseBody;

    fn validate(&mut self, request: &mut Request<B>) -> Result<(), Response> {
        self.validate_headers(request.headers()).map_err(|error| {
            HttpError::invalid_request(StatusCode::FORBIDDEN, error).into_response()
        })
    }
}

/// Returns `None` if `Host` is missing, repeated or malformed, or contains user information.
fn parse_host_header(headers: &HeaderMap) -> Option<Authority> {
    match get_single_header(headers, HOST) {
        Ok(Some(host)) if !host.contains('@') => host.parse().ok(),
        _ => None,
    }
}

/// Returns the lowercase host of an absolute URL.
fn parse_url_host(url: &str) -> Option<String> {
    let uri = url.parse::<Uri>().ok().filter(|uri| uri.scheme().is_some())?;
    uri.host().map(str::to_ascii_lowercase)
}

#[cfg(test)]
mod tests {
    use super::super::test_support::{create_headers, parse_manifest};
    use super::OriginError::{ForbiddenHost, ForbiddenOrigin};
    use super::*;

    const LOOPBACK_ADDRESS: &str = "127.0.0.1:8642";
    const WILDCARD_ADDRESS: &str = "0.0.0.0:8642";

    fn create_validator(manifest: &str, listen_address: &str) -> OriginValidator {
        OriginValidator::new(&parse_manifest(manifest), listen_address.parse().unwrap()).unwrap()
    }

    fn validate_host(validator: &OriginValidator, host: &str) -> Result<(), OriginError> {
        validator.validate_headers(&create_headers(&[("host", host)]))
    }

    fn validate_origin(validator: &OriginValidator, origin: &str) -> Result<(), OriginError> {
        validator.validate_headers(&create_headers(&[("host", "localhost"), ("origin", origin)]))
    }

    #[test]
    fn loopback_listener_accepts_only_loopback_hosts() {
        let validator = create_validator("", LOOPBACK_ADDRESS);
        for host in ["localhost", "LOCALHOST:8642", "127.0.0.2:1", "[::1]:8642"] {
            assert_eq!(validate_host(&validator, host), Ok(()), "{host}");
        }
        for host in ["example.com", "localhost.example.com", "192.0.2.1", "user@localhost", ""] {
            assert_eq!(validate_host(&validator, host), Err(ForbiddenHost), "{host}");
        }
    }

    #[test]
    fn public_listener_accepts_ip_addresses_and_configured_hosts() {
        let manifest = "
            serve = { public_url = 'https://Tools.example.com/', allowed_hosts = ['*.internal'] }
            auth = { issuer = 'https://login.example.com', audience = 'https://api.example.com' }";
        let validator = create_validator(manifest, WILDCARD_ADDRESS);
        for host in ["192.0.2.1:80", "tools.example.com", "API.example.com", "Proxy.INTERNAL:1"] {
            assert_eq!(validate_host(&validator, host), Ok(()), "{host}");
        }
        assert_eq!(validate_host(&validator, "login.example.com"), Err(ForbiddenHost));
    }

    #[test]
    fn rejects_missing_or_repeated_headers() {
        let validator = create_validator("", LOOPBACK_ADDRESS);
        let host = ("host", "localhost");
        let origin = ("origin", "http://localhost");
        assert_eq!(validator.validate_headers(&HeaderMap::new()), Err(ForbiddenHost));
        assert_eq!(validator.validate_headers(&create_headers(&[host, host])), Err(ForbiddenHost));
        let headers = create_headers(&[host, origin, origin]);
        assert_eq!(validator.validate_headers(&headers), Err(ForbiddenOrigin));
    }

    #[test]
    fn loopback_origin_requires_loopback_listener() {
        let origin = "http://localhost:3000";
        assert_eq!(validate_origin(&create_validator("", LOOPBACK_ADDRESS), origin), Ok(()));
        let result = validate_origin(&create_validator("", WILDCARD_ADDRESS), origin);
        assert_eq!(result, Err(ForbiddenOrigin));
    }

    #[test]
    fn other_origins_must_match_allowed_origins() {
        let manifest = "serve.allowed_origins = ['https://*.example.com']";
        let validator = create_validator(manifest, LOOPBACK_ADDRESS);
        assert_eq!(validate_origin(&validator, "https://app.example.com"), Ok(()));
        for origin in ["http://app.example.com", "https://example.org", "null", "localhost"] {
            assert_eq!(validate_origin(&validator, origin), Err(ForbiddenOrigin), "{origin}");
        }
    }

    #[test]
    fn rejects_public_url_without_scheme() {
        let manifest = parse_manifest("serve.public_url = 'tools.example.com'");
        let result = OriginValidator::new(&manifest, LOOPBACK_ADDRESS.parse().unwrap());
        assert!(matches!(result, Err(StartError::InvalidPublicUrl)));
    }

    #[test]
    fn public_url_defaults_to_host_header() {
        let headers = create_headers(&[("host", "localhost:1")]);
        let validator = create_validator("", LOOPBACK_ADDRESS);
        assert_eq!(validator.resolve_public_url(&headers), "http://localhost:1");
        let validator = create_validator("serve.public_url = 'https://a.test/'", LOOPBACK_ADDRESS);
        assert_eq!(validator.resolve_public_url(&headers), "https://a.test");
    }
}
