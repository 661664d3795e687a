//! The server-message hooks, which receive the text that a server sends outside a call's reply.
//!
//! The hooks receive the params of a request or a notification. For a response they receive the
//! `result` or the `error`, under the method of its request. [`MemberRules`] names the members that
//! the hooks cannot change, and the members that another step checks.

use toolgate::{Caller, Catalog, Host, Json, JsonObject, Reply};
use toolgate_mcp::message::SUBSCRIPTION_ID_KEY;
use toolgate_mcp::pagination::ListOutcome;
use toolgate_mcp::rpc_error::INTERNAL_ERROR;
use toolgate_mcp::{Method, RpcError};

use super::{approval_imitation, parse_result, server_info};

/// The error whose `data.elicitations` holds the params of elicitation requests.
const ELICITATION_REQUIRED: f64 = -32042.0;
/// The members of `_meta` that associate a message with a request, a subscription or a task.
const ROUTING_META_KEYS: &[&str] =
    &["progressToken", SUBSCRIPTION_ID_KEY, "io.modelcontextprotocol/related-task"];
const RESULT_PROTOCOL_KEYS: &[&str] = &["resultType", "nextCursor", "ttlMs", "cacheScope"];
const TASK_PROTOCOL_KEYS: &[&str] = &[
    "resultType",
    "taskId",
    "status",
    "createdAt",
    "lastUpdatedAt",
    "ttl",
    "ttlMs",
    "pollInterval",
    "pollIntervalMs",
];

/// The server that sent a message, the caller that receives it, and the host that decides.
#[derive(Clone, Copy)]
pub(crate) struct MessageFilter<'a> {
    pub host: &'a Host,
    pub server: &'a str,
    pub caller: &'a Caller,
}

/// The treatment of the members of one kind of message.
#[derive(Clone, Copy)]
struct MemberRules {
    /// The members that the protocol depends on. The hooks receive them, and any edit is reverted.
    protocol_keys: &'static [&'static str],
    /// The members that another step checks. The hooks do not receive them.
    exempt_keys: &'static [&'static str],
    /// The members of `_meta` that another step checks, and that alone need no hook call.
    scanned_meta_keys: &'static [&'static str],
    on_denial: OnDenial,
}

#[derive(Clone, Copy)]
enum OnDenial {
    Reject,
    /// Keeps only the protocol and exempt members, because the client cannot proceed without them.
    RemoveText,
}

impl MemberRules {
    const fn reject(protocol_keys: &'static [&'static str]) -> Self {
        Self {
            protocol_keys,
            exempt_keys: &[],
            scanned_meta_keys: &[],
            on_denial: OnDenial::Reject,
        }
    }

    const fn remove_text(
        protocol_keys: &'static [&'static str],
        exempt_keys: &'static [&'static str],
    ) -> Self {
        Self { protocol_keys, exempt_keys, scanned_meta_keys: &[], on_denial: OnDenial::RemoveText }
    }

    fn for_params(method: &Method) -> Self {
        match method {
            Method::Progress => Self::reject(&["progressToken", "progress", "total"]),
            Method::ElicitationCreate | Method::ElicitationComplete => {
                Self::reject(&["elicitationId", "mode", "task"])
            }
            Method::SamplingCreateMessage => Self::reject(&["task"]),
            Method::ResourcesUpdated => Self::reject(&["uri"]),
            Method::TasksGet | Method::TasksResult | Method::TasksCancel | Method::TasksList => {
                Self::reject(&["taskId", "cursor"])
            }
            Method::Cancelled => Self::remove_text(&["requestId"], &[]),
            Method::SubscriptionsAcknowledged => Self::remove_text(&["notifications"], &[]),
            Method::TasksStatus => {
                Self::remove_text(TASK_PROTOCOL_KEYS, &["result", "error", "inputRequests"])
            }
            _ if method.is_list_changed() => Self::remove_text(&[], &[]),
            _ => Self::reject(&[]),
        }
    }

    /// Returns `None` for the state of a task, which passes the hooks as a status notification.
    fn for_result(method: &Method) -> Option<Self> {
        let exempt_keys: &[&str] = match method {
            Method::TasksGet | Method::TasksUpdate | Method::TasksCancel => return None,
            Method::Initialize | Method::ServerDiscover => &[
                "protocolVersion",
                "supportedVersions",
                "capabilities",
                "serverInfo",
                "instructions",
            ],
            Method::ToolsList => &["tools"],
            Method::PromptsList => &["prompts"],
            Method::ResourcesList | Method::ResourcesDirectoryRead => &["resources"],
            Method::ResourcesTemplatesList => &["resourceTemplates"],
            Method::TasksList => &["tasks"],
            _ => return Some(Self::reject(RESULT_PROTOCOL_KEYS)),
        };
        Some(Self::remove_text(RESULT_PROTOCOL_KEYS, exempt_keys))
    }

    /// Returns whether the member `key` with `value` can hold text for the hooks.
    fn is_text(self, key: &str, value: &Json) -> bool {
        if key != "_meta" {
            return !self.protocol_keys.contains(&key) && !self.exempt_keys.contains(&key);
        }
        let is_known =
            |key: &str| ROUTING_META_KEYS.contains(&key) || self.scanned_meta_keys.contains(&key);
        !value.members(&[]).is_ok_and(|meta| meta.iter().all(|(key, _)| is_known(key)))
    }

    /// Returns `edited` with the protocol, exempt and routing members of `original`.
    fn restore_members(self, mut edited: JsonObject, original: &JsonObject) -> JsonObject {
        copy_members(original, &mut edited, self.protocol_keys);
        copy_members(original, &mut edited, self.exempt_keys);
        let parse_meta = |object: &JsonObject| {
            object.get("_meta").and_then(|meta| meta.members(&[]).ok()).unwrap_or_default()
        };
        let edited_meta = parse_meta(&edited);
        let mut meta = edited_meta.clone();
        copy_members(&parse_meta(original), &mut meta, ROUTING_META_KEYS);
        if meta == edited_meta { edited } else { edited.with("_meta", meta) }
    }
}

impl<'a> MessageFilter<'a> {
    pub(super) fn from_catalog(catalog: &'a Catalog, caller: &'a Caller) -> Self {
        Self { host: catalog.host(), server: catalog.server(), caller }
    }

    pub(crate) fn has_hooks(self) -> bool {
        self.host.has_server_message_hooks(self.server)
    }

    /// Passes the `params` of the server's request or notification through the hooks.
    pub(crate) async fn filter_params(
        self,
        method: &Method,
        params: JsonObject,
    ) -> Result<JsonObject, RpcError> {
        self.run_hooks(method, MemberRules::for_params(method), params).await
    }

    /// Filters the server's `reply` to a request of `method`, which is not a call.
    pub(crate) async fn filter_reply(
        self,
        method: &Method,
        reply: Reply,
    ) -> Result<Reply, RpcError> {
        Ok(match reply {
            Reply::Success(result) => Reply::Success(self.filter_result(method, result).await?),
            Reply::Failure(error) => {
                Reply::Failure(self.filter_error(method, RpcError(error)).await.0)
            }
        })
    }

    /// Filters the server's `result` for a request of `method`, which is not a call.
    ///
    /// Returns `result` itself if nothing changes.
    pub(crate) async fn filter_result(
        self,
        method: &Method,
        result: Json,
    ) -> Result<Json, RpcError> {
        if !result.is_object() && !self.has_hooks() {
            return Ok(result);
        }
        let original =
            parse_result(&result, &["_meta", "serverInfo", "inputRequests", "requestState"])?;
        let filtered = self.filter_result_members(method, original.clone()).await?;
        Ok(if filtered == original { result } else { filtered.into() })
    }

    /// Filters a parsed `result` as [`filter_result`](Self::filter_result) does.
    pub(crate) async fn filter_result_members(
        self,
        method: &Method,
        mut result: JsonObject,
    ) -> Result<JsonObject, RpcError> {
        if method.is_initialization() {
            server_info::filter_initialize_result(self, &mut result).await;
        }
        server_info::filter_result_meta(self, &mut result).await;
        let Some(rules) = MemberRules::for_result(method) else { return Ok(result) };
        let rules = MemberRules { scanned_meta_keys: &[server_info::META_KEY], ..rules };
        let mut result = self.run_hooks(method, rules, result).await?;
        // Only a call may require input, but a client can accept it from any result.
        approval_imitation::filter_input_requests(self, &mut result).await?;
        Ok(result)
    }

    /// Filters any error in the `outcome` of fetching all pages of `method`.
    pub(crate) async fn filter_list_errors(
        self,
        method: &Method,
        outcome: Result<ListOutcome, RpcError>,
    ) -> Result<ListOutcome, RpcError> {
        match outcome {
            Ok(ListOutcome::Unsupported(error)) => {
                Ok(ListOutcome::Unsupported(self.filter_error(method, error).await))
            }
            Ok(listed) => Ok(listed),
            Err(error) => Err(self.filter_error(method, error).await),
        }
    }

    /// Filters the server's `error` for a request of `method`. A denied error keeps only its code.
    pub(crate) async fn filter_error(self, method: &Method, error: RpcError) -> RpcError {
        if !self.has_hooks() {
            return error;
        }
        let filtered = async {
            let mut members = parse_result(&error.0, &["code", "data"])?;
            let mut rules = MemberRules::reject(&["code"]);
            // Each elicitation is passed through the hooks later, under the elicitation method.
            if requires_elicitation(&members)
                && let Some(data) = members.get_non_null("data")
            {
                let mut retained = JsonObject::default();
                copy_members(&data.members(&[])?, &mut retained, &["elicitations"]);
                members.set("data", retained);
                rules.exempt_keys = &["data"];
            }
            self.run_hooks(method, rules, members).await
        };
        match filtered.await {
            Ok(members) => RpcError(members.into()),
            Err(denial) => RpcError::new(
                error.code().unwrap_or(INTERNAL_ERROR),
                format_args!("Toolgate: removed the server's error message: {denial}"),
            ),
        }
    }

    async fn run_hooks(
        self,
        method: &Method,
        rules: MemberRules,
        original: JsonObject,
    ) -> Result<JsonObject, RpcError> {
        if !self.has_hooks() || !original.iter().any(|(key, value)| rules.is_text(key, value)) {
            return Ok(original);
        }
        let mut input = original.clone();
        for key in rules.exempt_keys {
            input.remove(key);
        }
        let input = Json::from(input);
        let output = self.host.filter_server_message(
            self.server,
            self.caller,
            method.as_str(),
            input.clone(),
        );
        let edited = match (Box::pin(output).await, rules.on_denial) {
            (Ok(output), _) if output == input => return Ok(original),
            (Ok(output), _) => parse_result(&output, &[])?,
            (Err(_), OnDenial::RemoveText) => JsonObject::default(),
            (Err(denial), OnDenial::Reject) => return Err(RpcError::denied(denial)),
        };
        Ok(rules.restore_members(edited, &original))
    }
}

/// Returns whether `error` asks the client to complete the elicitations in its `data`.
pub(super) fn requires_elicitation(error: &JsonObject) -> bool {
    // A JavaScript client reads `-32042.0` as the same code.
    error.get("code").and_then(Json::to) == Some(ELICITATION_REQUIRED)
}

/// Sets each of `keys` in `destination` to its value in `source`, or removes the key if `source`
/// lacks it.
fn copy_members(source: &JsonObject, destination: &mut JsonObject, keys: &[&str]) {
    for key in keys {
        match source.get(key) {
            Some(value) => destination.set(key, value.clone()),
            None => _ = destination.remove(key),
        }
    }
}
