//! The protocol version and client capabilities that a stateless request carries in `_meta`.

use std::sync::Arc;

use toolgate_core::{Json, JsonObject};

/// The member of `_meta` that holds the protocol version.
pub const PROTOCOL_VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
/// The member of `_meta` that holds the client's capabilities.
pub const CLIENT_CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";
/// The member of `_meta` that holds the client's name and version.
pub const CLIENT_INFO_KEY: &str = "io.modelcontextprotocol/clientInfo";

/// The mechanism by which a client declares its protocol version and capabilities.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum ProtocolMode {
    /// Declared once, in `initialize`.
    Handshake,
    /// In the `_meta` of each request.
    Stateless,
}

/// The `_meta` of a stateless request. Empty in [`ProtocolMode::Handshake`].
#[derive(Clone, Debug, Default)]
pub struct RequestMeta(Option<Arc<JsonObject>>);

impl RequestMeta {
    /// Parses `_meta` in `params`. The result is empty unless it has a protocol version.
    pub fn from_params(params: &JsonObject) -> Self {
        let meta = params.get_non_null("_meta").and_then(|meta| meta.members(&[]).ok());
        Self(meta.filter(|meta| meta.get(PROTOCOL_VERSION_KEY).is_some()).map(Arc::new))
    }

    /// Returns the protocol mode of the request.
    pub fn protocol_mode(&self) -> ProtocolMode {
        if self.is_stateless() { ProtocolMode::Stateless } else { ProtocolMode::Handshake }
    }

    /// Returns whether the request is in [`ProtocolMode::Stateless`].
    pub fn is_stateless(&self) -> bool {
        self.0.is_some()
    }

    /// Returns the protocol version, if it is present and a string.
    pub fn protocol_version(&self) -> Option<String> {
        self.get(PROTOCOL_VERSION_KEY)?.to()
    }

    /// Returns the client's capabilities, unless they are missing or null.
    pub fn client_capabilities(&self) -> Option<&Json> {
        self.0.as_ref()?.get_non_null(CLIENT_CAPABILITIES_KEY)
    }

    /// Compares the members on which a server may base its lists.
    pub fn has_same_version_and_capabilities(&self, other: &Self) -> bool {
        [PROTOCOL_VERSION_KEY, CLIENT_CAPABILITIES_KEY]
            .into_iter()
            .all(|key| self.get(key) == other.get(key))
    }

    /// Returns the params for a request that the gateway sends on behalf of this client.
    pub fn to_params(&self) -> JsonObject {
        let Some(meta) = &self.0 else { return JsonObject::default() };
        let mut forwarded_meta = JsonObject::default();
        for (key, value) in meta.iter() {
            if [PROTOCOL_VERSION_KEY, CLIENT_CAPABILITIES_KEY, CLIENT_INFO_KEY].contains(&key) {
                forwarded_meta.set(key, value.clone());
            }
        }
        JsonObject::default().with("_meta", forwarded_meta)
    }

    /// Sets `resultType` to `complete` in a `result` from the gateway, if the mode requires it.
    pub fn mark_complete(&self, result: JsonObject) -> JsonObject {
        match self.protocol_mode() {
            ProtocolMode::Stateless => result.with("resultType", Json::string("complete")),
            ProtocolMode::Handshake => result,
        }
    }

    fn get(&self, key: &str) -> Option<&Json> {
        self.0.as_ref()?.get(key)
    }
}
