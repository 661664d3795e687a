//! Requests that name a capability without calling it, such as completions and subscriptions.

use toolgate::{Caller, Catalog, Json, JsonObject, Kind};
use toolgate_mcp::RpcError;
use toolgate_mcp::request_meta::ProtocolMode;

use super::require_string;

/// The capability that a request names.
#[derive(Debug, Eq, PartialEq)]
pub(crate) struct Reference {
    pub kind: Kind,
    /// The name, URI or URI template.
    pub name: String,
}

impl Reference {
    /// Parses the `ref` in the params of `completion/complete`.
    pub(crate) fn from_completion_params(params: &JsonObject) -> Result<Self, RpcError> {
        let target = params.get("ref").unwrap_or(&Json::NULL).members(&["type", "name", "uri"])?;
        match require_string(&target, "type")?.as_str() {
            "ref/prompt" => Ok(Self { kind: Kind::Prompt, name: require_string(&target, "name")? }),
            "ref/resource" => {
                let uri = require_string(&target, "uri")?;
                let kind = if uri.contains('{') { Kind::ResourceTemplate } else { Kind::Resource };
                Ok(Self { kind, name: uri })
            }
            _ => Err(RpcError::invalid_params("`ref.type` must be `ref/prompt` or `ref/resource`")),
        }
    }

    /// Parses the `uri` in the params of a resource subscription or update.
    pub(crate) fn from_resource_params(params: &JsonObject) -> Result<Self, RpcError> {
        Ok(Self { kind: Kind::Resource, name: require_string(params, "uri")? })
    }

    /// Fails with the error for a nonexistent capability, unless this capability is visible to
    /// `caller`.
    pub(crate) async fn require_visible(
        &self,
        catalog: &Catalog,
        caller: &Caller,
        mode: ProtocolMode,
    ) -> Result<(), RpcError> {
        is_visible(catalog, caller, self.kind, &self.name)
            .await
            .ok_or_else(|| RpcError::unknown_capability(self.kind, &self.name, mode))
    }
}

/// Returns whether `caller` may see the capability `name`. A denial is audited.
pub(crate) async fn is_visible(catalog: &Catalog, caller: &Caller, kind: Kind, name: &str) -> bool {
    catalog.host().lookup(catalog, caller, kind, name).await.is_ok()
}
