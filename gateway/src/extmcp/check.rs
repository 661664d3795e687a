//! The context of one check from the gateway.

use bytes::Bytes;
use prost_types::Struct;
use toolgate::{Caller, Host, Json, JsonError, JsonObject};
use toolgate_mcp::RpcError;

use super::catalog_cache::{CatalogCache, LockedEntry};
use super::metadata;

/// The caller and servers of one check, and the single host that evaluates the entire check.
pub(super) struct CheckContext<'a> {
    pub host: &'a Host,
    pub catalogs: &'a CatalogCache,
    pub servers: &'a [String],
    pub caller: Caller,
}

impl<'a> CheckContext<'a> {
    /// Fails unless `metadata` identifies the caller.
    pub(super) fn new(
        host: &'a Host,
        catalogs: &'a CatalogCache,
        servers: &'a [String],
        metadata: Option<&Struct>,
    ) -> Result<Self, RpcError> {
        let caller = metadata.and_then(metadata::parse_caller).ok_or_else(|| {
            let reason =
                "the gateway sent no caller identity; its `metadata` must give `claims` with a `sub`";
            report_rejection(host, servers, None, reason)
        })?;
        Ok(Self { host, catalogs, servers, caller })
    }

    /// Locks the caller's cache entry for the server of a call, which must be the only server
    /// named.
    pub(super) async fn lock_single_entry(&self) -> Result<LockedEntry<'a>, RpcError> {
        let [server] = self.servers else {
            return Err(self.reject("`service_names` must name exactly one server for this method"));
        };
        Ok(self.catalogs.lock_entry(server, &self.caller).await)
    }

    /// Audits and logs a rejection that no policy or plugin made, and returns its error.
    pub(super) fn reject(&self, reason: &'static str) -> RpcError {
        report_rejection(self.host, self.servers, Some(&self.caller), reason)
    }
}

fn report_rejection(
    host: &Host,
    servers: &[String],
    caller: Option<&Caller>,
    reason: &'static str,
) -> RpcError {
    host.record_rejection(&servers.join("+"), caller, reason);
    tracing::warn!("rejected a message: {reason}");
    RpcError::denied(reason)
}

/// Validates the JSON syntax of a response's `body`.
pub(super) fn parse_body(body: Bytes) -> Result<Json, RpcError> {
    Json::from_bytes(body).map_err(build_body_error)
}

/// Parses a response's `body` as an object, rejecting any case variant of `known_keys`.
pub(super) fn parse_body_members(body: Bytes, known_keys: &[&str]) -> Result<JsonObject, RpcError> {
    JsonObject::from_bytes(body, known_keys).map_err(build_body_error)
}

fn build_body_error(error: JsonError) -> RpcError {
    RpcError::internal(format_args!("cannot parse the result: {error}"))
}
