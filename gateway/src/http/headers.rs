//! MCP's own headers on a client's request.

use http::{HeaderMap, HeaderName};

use toolgate_mcp::mcp_headers::{self, ParamHeaders};
use toolgate_mcp::{Message, RpcError};

const HANDSHAKE_REVISIONS: [&str; 4] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"];

/// Which conversation a message belongs to.
pub(super) enum Belonging<'a> {
    Session(&'a str),
    NewSession,
    Stateless(ParamHeaders),
}

/// A header that is repeated could be read either way, so is refused.
pub(super) fn single(headers: &HeaderMap, name: HeaderName) -> Result<Option<&str>, RpcError> {
    let mut values = headers.get_all(&name).iter().map(|value| value.to_str());
    match (values.next(), values.next()) {
        (None, _) => Ok(None),
        (Some(Ok(value)), None) => Ok(Some(value)),
        _ => Err(RpcError::header_mismatch(name.as_str())),
    }
}

pub(super) fn session(headers: &HeaderMap) -> Result<Option<&str>, RpcError> {
    let session = single(headers, mcp_headers::SESSION_ID)?;
    if session.is_some() && names_later_revision(headers)? {
        return Err(RpcError::invalid_request(
            "a session does not have this `MCP-Protocol-Version`",
        ));
    }
    Ok(session)
}

fn names_later_revision(headers: &HeaderMap) -> Result<bool, RpcError> {
    Ok(single(headers, mcp_headers::PROTOCOL_VERSION)?
        .is_some_and(|named| !HANDSHAKE_REVISIONS.contains(&named)))
}

/// Refuses headers that disagree with the body, in either era.
pub(super) fn belonging<'a>(
    headers: &'a HeaderMap,
    message: &Message,
) -> Result<Belonging<'a>, RpcError> {
    let (method, name) =
        (single(headers, mcp_headers::METHOD)?, single(headers, mcp_headers::NAME)?);
    if method.is_some_and(|method| method != message.method().as_str()) {
        return Err(RpcError::header_mismatch("Mcp-Method"));
    }
    if name.is_none()
        && !names_later_revision(headers)?
        && let Some(id) = session(headers)?
    {
        return Ok(Belonging::Session(id));
    }

    let params = message.params(&["_meta", "name", "uri", "taskId"])?;
    let (era, named) = (message.request_meta(), mcp_headers::find_name(message.method(), params));
    if name.is_some_and(|name| named.is_some() && mcp_headers::decode_value(name) != named) {
        return Err(RpcError::header_mismatch("Mcp-Name"));
    }
    let is_request = message.request_id().is_some();
    if !era.is_stateless() {
        return match session(headers)? {
            Some(id) => Ok(Belonging::Session(id)),
            None if names_later_revision(headers)? && is_request => Err(incomplete_meta()),
            None if names_later_revision(headers)? => Ok(Belonging::Stateless(ParamHeaders::new())),
            None if is_request && message.method() == &toolgate_mcp::Method::Initialize => {
                Ok(Belonging::NewSession)
            }
            None => Err(RpcError::invalid_request(
                "send `initialize` first, and then its `Mcp-Session-Id`",
            )),
        };
    }
    if single(headers, mcp_headers::PROTOCOL_VERSION)? != era.protocol_version().as_deref() {
        return Err(RpcError::header_mismatch("MCP-Protocol-Version"));
    }
    match (is_request, method, name.is_some() || named.is_none()) {
        (true, ..) if era.client_capabilities().is_none() => Err(incomplete_meta()),
        (true, None, _) => Err(RpcError::header_mismatch("Mcp-Method")),
        (true, _, false) => Err(RpcError::header_mismatch("Mcp-Name")),
        _ => parameters(headers).map(Belonging::Stateless),
    }
}

fn incomplete_meta() -> RpcError {
    RpcError::invalid_params("`_meta` must give the protocol version and the client's capabilities")
}

fn parameters(headers: &HeaderMap) -> Result<ParamHeaders, RpcError> {
    let names = headers.keys().filter(|name| name.as_str().starts_with(mcp_headers::PARAM_PREFIX));
    let decoded = |name: &HeaderName| {
        let value = single(headers, name.clone())?.and_then(mcp_headers::decode_value);
        Ok((name.to_string(), value.ok_or_else(|| RpcError::header_mismatch(name.as_str()))?))
    };
    names.map(decoded).collect()
}
