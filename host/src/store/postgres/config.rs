//! Connection settings and the TLS default.

use std::fmt;
use std::net::IpAddr;

use tokio_postgres::config::{Config, Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::error::StoreError;

/// The parsed value of `store.postgres`. Its `Display` omits the credentials.
pub(super) struct ConnectionConfig {
    pub config: Config,
    /// `None` for an unencrypted connection.
    pub tls: Option<MakeRustlsConnect>,
}

impl ConnectionConfig {
    pub(super) fn parse(url: &str) -> Result<Self, StoreError> {
        // The parser's error can quote a password.
        let mut config: Config = url.parse().map_err(|_| {
            let help = "expected `postgres://USER:PASSWORD@HOST/DATABASE`. `sslmode` can be \
                        `disable`, or `require`, which checks the certificate as `verify-full` \
                        does; in place of `sslrootcert`, set `SSL_CERT_FILE`";
            StoreError::InvalidUrl(help.into())
        })?;
        // `prefer` allows a downgrade, and an impersonated database could approve anything.
        if config.get_ssl_mode() == SslMode::Prefer {
            let is_local = config.get_hosts().iter().all(is_local_host)
                && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
            config.ssl_mode(if is_local { SslMode::Disable } else { SslMode::Require });
        }
        if config.get_ssl_mode() == SslMode::Disable {
            return Ok(Self { config, tls: None });
        }
        let (tls, _load_errors) = MakeRustlsConnect::with_native_certs().map_err(|_| {
            let help = "TLS needs root certificates, and none were found; set `SSL_CERT_FILE`";
            StoreError::InvalidUrl(help.into())
        })?;
        Ok(Self { config, tls: Some(tls) })
    }
}

fn is_local_host(host: &Host) -> bool {
    let Host::Tcp(name) = host else { return true };
    name.parse().map_or(name == "localhost", |address: IpAddr| address.is_loopback())
}

impl fmt::Display for ConnectionConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = match self.config.get_hosts().first() {
            Some(Host::Tcp(name)) => name,
            _ => "",
        };
        let port = self.config.get_ports().first().map_or_default(|port| format!(":{port}"));
        write!(f, "postgres://{host}{port}/{}", self.config.get_dbname().unwrap_or_default())
    }
}
