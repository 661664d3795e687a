//! The list methods, and fetching every page of a list.

use std::collections::HashSet;
use std::fmt;
use std::time::Duration;

use toolgate_core::{Json, JsonObject, Kind, Limits};

use crate::method::Method;
use crate::peer::Peer;
use crate::rpc_error::{METHOD_NOT_FOUND, RpcError};
use crate::trace::TraceContext;

/// The total timeout for fetching all pages of one list.
const LIST_TIMEOUT: Duration = Duration::from_secs(60);

/// The protocol names that belong to the list of one [`Kind`].
#[derive(Debug)]
pub struct ListMethod {
    /// The kind of definition that is listed.
    pub kind: Kind,
    /// The request for one page.
    pub method: Method,
    /// The member of a server's `capabilities` that declares the list.
    pub capability_key: &'static str,
    /// The notification that the list has changed.
    pub changed_notification: Method,
    /// The member of a subscription's `notifications` that requests `changed_notification`.
    pub subscription_key: &'static str,
}

/// One entry for each [`Kind`] that has a list method.
pub static LIST_METHODS: [ListMethod; 4] = [
    ListMethod {
        kind: Kind::Tool,
        method: Method::ToolsList,
        capability_key: "tools",
        changed_notification: Method::ToolsListChanged,
        subscription_key: "toolsListChanged",
    },
    ListMethod {
        kind: Kind::Prompt,
        method: Method::PromptsList,
        capability_key: "prompts",
        changed_notification: Method::PromptsListChanged,
        subscription_key: "promptsListChanged",
    },
    ListMethod {
        kind: Kind::Resource,
        method: Method::ResourcesList,
        capability_key: "resources",
        changed_notification: Method::ResourcesListChanged,
        subscription_key: "resourcesListChanged",
    },
    ListMethod {
        kind: Kind::ResourceTemplate,
        method: Method::ResourcesTemplatesList,
        capability_key: "resources",
        changed_notification: Method::ResourcesListChanged,
        subscription_key: "resourcesListChanged",
    },
];

/// `skills/list`, whose entries are registered as resource templates.
pub static SKILLS_LIST: ListMethod = ListMethod {
    kind: Kind::ResourceTemplate,
    method: Method::SkillsList,
    capability_key: "resources",
    changed_notification: Method::ResourcesListChanged,
    subscription_key: "resourcesListChanged",
};

/// The values that are sent with the request for every page.
#[derive(Debug)]
pub struct ListRequest {
    /// The params, without a `cursor`.
    pub params: JsonObject,
    /// The trace context of the client request that caused the fetch.
    pub trace: TraceContext,
}

impl From<JsonObject> for ListRequest {
    fn from(params: JsonObject) -> Self {
        Self { params, trace: TraceContext::default() }
    }
}

/// All pages of a list.
#[derive(Debug, Default)]
pub struct ListResult {
    /// The unparsed array of definitions from each page.
    pub arrays: Vec<Json>,
    /// The first page's result, without `nextCursor` and with an empty array.
    pub result: JsonObject,
    /// The minimum `ttlMs` of all pages.
    pub ttl: Option<Duration>,
}

/// The outcome of a fetch that did not fail.
#[derive(Debug)]
pub enum ListOutcome {
    /// The server returned the list.
    Listed(ListResult),
    /// The server responded with this "method not found" error.
    Unsupported(RpcError),
}

impl ListMethod {
    /// Returns the entry of [`LIST_METHODS`] whose request is `method`.
    pub fn from_method(method: &Method) -> Option<&'static Self> {
        LIST_METHODS.iter().find(|list_method| list_method.method == *method)
    }

    /// Concatenates the elements of `arrays`.
    ///
    /// # Errors
    ///
    /// Fails if a value is not an array, or if there are more than `limits.entries` elements.
    pub fn parse_definitions(
        &self,
        arrays: &[Json],
        limits: &Limits,
    ) -> Result<Vec<Json>, RpcError> {
        let key = self.result_key();
        let mut definitions = Vec::new();
        for array in arrays {
            let elements = array
                .iter_elements()
                .map_err(|_| self.build_error(format_args!("result has no array in `{key}`")))?;
            definitions
                .extend(elements.take((limits.entries - definitions.len()).saturating_add(1)));
            if definitions.len() > limits.entries {
                return Err(self.build_limit_error("entries", limits.entries));
            }
        }
        Ok(definitions)
    }

    /// Requests pages from `server` until one has no new cursor.
    ///
    /// # Errors
    ///
    /// Fails on an error response other than "method not found", after 60 seconds, and if the
    /// list exceeds `limits.message`, `limits.entries` or `limits.pages`.
    pub async fn fetch_all_pages(
        &self,
        server: &Peer,
        request: ListRequest,
        limits: &Limits,
    ) -> Result<ListOutcome, RpcError> {
        let pages = self.follow_cursors(server, request, limits);
        match tokio::time::timeout(LIST_TIMEOUT, pages).await {
            Ok(Ok(list)) => Ok(ListOutcome::Listed(list)),
            Ok(Err(error)) if error.code() == Some(METHOD_NOT_FOUND) => {
                Ok(ListOutcome::Unsupported(error))
            }
            Ok(Err(error)) => Err(error),
            Err(_) => Err(self.build_error(format_args!("timed out after {LIST_TIMEOUT:?}"))),
        }
    }

    async fn follow_cursors(
        &self,
        server: &Peer,
        ListRequest { mut params, trace }: ListRequest,
        limits: &Limits,
    ) -> Result<ListResult, RpcError> {
        let key = self.result_key();
        let mut list = ListResult::default();
        let mut seen_cursors = HashSet::new();
        let mut byte_count = 0;
        let mut entry_count = 0;
        loop {
            let mut request = server.build_request(self.method.clone(), params.clone());
            request.context_mut().trace = trace.clone();
            let response = server.send_request(request).await?;
            let mut result = response.result(&[key, "nextCursor", "ttlMs", "cacheScope"])?;
            // The size of the whole message is counted, because the array retains the message's
            // buffer.
            byte_count += response.byte_count();
            // Go serializes an empty list as `null`.
            list.arrays.extend(result.get_non_null(key).cloned());
            if let Some(page_ttl) =
                result.get("ttlMs").and_then(Json::to).map(Duration::from_millis)
            {
                list.ttl = Some(list.ttl.map_or(page_ttl, |ttl| ttl.min(page_ttl)));
            }

            let cursor = result.remove("nextCursor").filter(|cursor| !cursor.is_null());
            // `parse_definitions` counts the last page, and need not parse an unchanged list at all.
            if let Some(array) = result.get_non_null(key).filter(|_| cursor.is_some()) {
                let count_limit = limits.entries.saturating_add(1);
                entry_count +=
                    array.iter_elements().map_or(0, |elements| elements.take(count_limit).count());
                if entry_count > limits.entries {
                    return Err(self.build_limit_error("entries", limits.entries));
                }
            }
            if seen_cursors.is_empty() {
                // Serialized again, because a slice of the page would retain the page's whole
                // buffer.
                list.result = result.with(key, Json::array([])).to_json().members(&[])?;
            }
            if byte_count > limits.message {
                return Err(self.build_limit_error("message", limits.message));
            }
            // A repeated cursor ends the list, because its page has already been fetched.
            let Some(cursor) = cursor.filter(|cursor| seen_cursors.insert(cursor.clone())) else {
                return Ok(list);
            };
            if seen_cursors.len() >= limits.pages {
                return Err(self.build_limit_error("pages", limits.pages));
            }
            params.set("cursor", cursor);
        }
    }

    /// Returns the error for a list that exceeds `limit`, the value of `limits.{key}`.
    pub fn build_limit_error(&self, key: &str, limit: usize) -> RpcError {
        self.build_error(format_args!("exceeds `limits.{key}` ({limit})"))
    }

    fn result_key(&self) -> &'static str {
        if self.method == Method::SkillsList { "skills" } else { self.kind.result_key() }
    }

    fn build_error(&self, message: impl fmt::Display) -> RpcError {
        RpcError::internal(format_args!("the server's `{}` {message}", self.method))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::peer::PeerRole;

    #[tokio::test(start_paused = true)]
    async fn stops_at_page_that_exceeds_entry_limit() {
        let mut limits = Limits::default();
        limits.entries = 3;
        let (server, mut requests) = Peer::new(PeerRole::Server);
        let serve_two_pages = async {
            for cursor in ["a", "b"] {
                let request = requests.recv().await.unwrap();
                let page = json!({ "tools": [{}, {}], "nextCursor": cursor });
                server.deliver_response(
                    request.request_id().unwrap(),
                    request.success_response(page),
                );
            }
        };
        let fetch = LIST_METHODS[0].fetch_all_pages(&server, JsonObject::default().into(), &limits);
        let (result, ()) = tokio::join!(fetch, serve_two_pages);
        assert!(result.unwrap_err().to_string().contains("`limits.entries` (3)"));
    }
}
