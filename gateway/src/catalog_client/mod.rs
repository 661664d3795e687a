//! A client that connects to a server only to read its catalog.

mod merge;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use toolgate::manifest::Limits;
use toolgate::{Json, JsonObject, Kind, Listing};
use toolgate_mcp::budget::{Account, Direction};
use toolgate_mcp::message::MessageKind;
use toolgate_mcp::pagination::{LIST_METHODS, ListMethod, ListOutcome};
use toolgate_mcp::peer::{Peer, PeerRole};
use toolgate_mcp::request_meta::{
    CLIENT_CAPABILITIES_KEY, CLIENT_INFO_KEY, PROTOCOL_VERSION_KEY, ProtocolMode,
};
use toolgate_mcp::upstream::{MessageHandler, StopReason};
use toolgate_mcp::{Message, Method, ParseError, RpcError, Upstream, UpstreamError};

use self::merge::merge_listings;
use crate::skill_source::add_declared_skills;

const HANDSHAKE_PROTOCOL_VERSION: &str = "2025-11-25";
const STATELESS_PROTOCOL_VERSION: &str = "2026-07-28";
/// Allows for a package download or a browser login.
const INITIALIZE_TIMEOUT: Duration = Duration::from_secs(120);
/// Added to the duration of the first connection, which includes the start of the server.
const MIN_DISCOVER_TIMEOUT: Duration = Duration::from_secs(3);
/// Time to wait for `list_changed`, because some servers add tools just after the handshake.
const LIST_CHANGED_DELAY: Duration = Duration::from_millis(200);
/// Short, because a server may never respond to a method that it does not implement.
const UNDECLARED_LIST_TIMEOUT: Duration = Duration::from_secs(1);
/// Bounds the refetches from a server that keeps sending `list_changed`.
const MAX_FETCH_ROUNDS: usize = 4;

/// Reads every definition that `upstream` lists to a client with all capabilities, in both protocol
/// modes. A server can restrict a connection to one mode, so each mode uses a new connection.
///
/// The first listing has one version of every name. Any further listing has only other versions of
/// those names. `server_name` is the operator's name for the server. A child process is stopped
/// afterwards.
///
/// # Errors
///
/// Fails if the server cannot be started, or initialized in either mode, or if a declared list fails
/// or exceeds `limits`.
pub async fn read_catalog(
    upstream: &Upstream,
    server_name: &str,
    limits: &Limits,
) -> Result<Vec<Listing>, UpstreamError> {
    let reader = CatalogReader { upstream, server_name, limits };
    let mut listings = reader.read_both_modes(AppsSupport::Declared).await?;
    // A server with MCP Apps can list text-only versions of its tools to other clients.
    let mut definitions = listings.iter().flat_map(Listing::definitions);
    let has_apps = definitions.any(|(_, definition)| definition.text().contains("ui://"));
    drop(definitions);
    if has_apps && let Ok(text_only) = reader.read_both_modes(AppsSupport::Omitted).await {
        listings.extend(text_only);
    }
    Ok(merge_listings(server_name, &listings))
}

/// Whether the client declares the MCP Apps extension.
#[derive(Clone, Copy, Eq, PartialEq)]
enum AppsSupport {
    Declared,
    Omitted,
}

struct CatalogReader<'a> {
    upstream: &'a Upstream,
    server_name: &'a str,
    limits: &'a Limits,
}

impl CatalogReader<'_> {
    async fn read_both_modes(&self, apps: AppsSupport) -> Result<Vec<Listing>, UpstreamError> {
        let capabilities = &build_client_capabilities(apps);
        let started_at = Instant::now();
        let (listing, mode) = self
            .run_client(async |client| {
                let initialization = client.initialize_in_any_mode(capabilities).await?;
                let listing = client.fetch_listing(&initialization, self.server_name, self.limits);
                Ok((listing.await?, initialization.mode))
            })
            .await?;
        if mode == ProtocolMode::Stateless {
            return Ok(vec![listing]);
        }
        let discover_timeout = MIN_DISCOVER_TIMEOUT + started_at.elapsed();
        let stateless_listing = self
            .run_client(async |client| {
                // A server without the stateless mode may return an error, exit or never respond.
                match timeout(discover_timeout, client.discover_server(capabilities)).await {
                    Ok(Ok(initialization)) => client
                        .fetch_listing(&initialization, self.server_name, self.limits)
                        .await
                        .map(Some),
                    Ok(Err(_)) | Err(_) => Ok(None),
                }
            })
            .await?;
        Ok(match stateless_listing {
            Some(stateless_listing) => vec![listing, stateless_listing],
            None => vec![listing],
        })
    }

    /// Runs `operation` on a new connection, and closes the connection afterwards.
    async fn run_client<T>(
        &self,
        operation: impl AsyncFnOnce(&CatalogClient) -> Result<T, RpcError>,
    ) -> Result<T, UpstreamError> {
        let (server, outbound) = Peer::new(PeerRole::Server);
        let client = Arc::new(CatalogClient { server, has_list_changed: AtomicBool::new(false) });
        let account = Account::new(Direction::FromServer, self.server_name, self.limits);
        let finished = CancellationToken::new();
        let stop = finished.cancelled().map(|()| StopReason::Requested);
        let (transport_result, result) = tokio::join!(
            self.upstream
                .run_transport(&client, outbound, account, stop)
                .inspect(|_| client.server.close()),
            operation(&client).inspect(|_| finished.cancel()),
        );
        // A transport error is the cause of any request error, so it takes precedence.
        result.map_err(|error| transport_result.err().unwrap_or(UpstreamError::Catalog(error)))
    }
}

/// Some servers list a tool only to a client that has the capabilities which the tool needs.
fn build_client_capabilities(apps: AppsSupport) -> JsonObject {
    let mut capabilities = JsonObject::default()
        .with("roots", json!({ "listChanged": true }))
        .with("sampling", json!({}))
        .with("elicitation", json!({ "form": {}, "url": {} }));
    if apps == AppsSupport::Declared {
        let settings = json!({ "mimeTypes": ["text/html;profile=mcp-app"] });
        capabilities.set("extensions", json!({ "io.modelcontextprotocol/ui": settings }));
    }
    capabilities
}

fn build_client_info() -> Value {
    json!({ "name": "toolgate", "version": env!("CARGO_PKG_VERSION") })
}

struct CatalogClient {
    server: Peer,
    has_list_changed: AtomicBool,
}

struct Initialization {
    mode: ProtocolMode,
    /// The result of `initialize` or `server/discover`.
    result: JsonObject,
    /// The params that each later request needs in the server's protocol mode.
    request_params: JsonObject,
}

impl MessageHandler for CatalogClient {
    async fn handle_message(self: &Arc<Self>, message: Result<Message, ParseError>) {
        let message = match message {
            Ok(message) => message,
            Err(error) => return self.server.handle_parse_error(error).await,
        };
        match message.kind().clone() {
            MessageKind::Response(id) => self.server.deliver_response(&id, message),
            MessageKind::Request(_) => self.server.send(build_response(&message)).await,
            MessageKind::Notification => {
                if message.method().is_list_changed() {
                    self.has_list_changed.store(true, Ordering::Relaxed);
                }
            }
        }
    }
}

fn build_response(request: &Message) -> Message {
    match request.method() {
        Method::Ping => request.success_response(json!({})),
        Method::RootsList => request.success_response(json!({ "roots": [] })),
        _ => Message::error_response(request.raw_id(), RpcError::method_not_found()),
    }
}

impl CatalogClient {
    async fn fetch_listing(
        &self,
        Initialization { result, request_params, .. }: &Initialization,
        server_name: &str,
        limits: &Limits,
    ) -> Result<Listing, RpcError> {
        let capabilities =
            result.get_non_null("capabilities").unwrap_or(&Json::EMPTY_OBJECT).members(&[])?;
        let (declared, undeclared): (Vec<_>, Vec<_>) =
            LIST_METHODS.iter().partition(|list_method| {
                capabilities.get_non_null(list_method.capability_key).is_some()
            });
        let fetch_definitions =
            |list_method| self.fetch_definitions(list_method, request_params, limits);

        let mut listing = Listing::new(server_name);
        for _ in 0..MAX_FETCH_ROUNDS {
            self.has_list_changed.store(false, Ordering::Relaxed);
            for &list_method in &declared {
                if let Some(definitions) = fetch_definitions(list_method).await? {
                    listing = listing.with(list_method.kind, definitions);
                }
            }
            sleep(LIST_CHANGED_DELAY).await;
            if !self.has_list_changed.load(Ordering::Relaxed) {
                break;
            }
        }

        // Some servers implement a list that they do not declare, and clients then use it.
        let attempts = undeclared
            .iter()
            .map(|&list_method| timeout(UNDECLARED_LIST_TIMEOUT, fetch_definitions(list_method)));
        for (list_method, outcome) in undeclared.iter().zip(join_all(attempts).await) {
            if let Ok(Ok(Some(definitions))) = outcome {
                listing = listing.with(list_method.kind, definitions);
            }
        }
        let listing =
            add_declared_skills(listing, &self.server, result, request_params.clone(), limits)
                .await?;
        Ok(listing.with(Kind::Instructions, result.get_non_null("instructions").cloned()))
    }

    /// Returns `None` if the server does not implement `list_method`.
    async fn fetch_definitions(
        &self,
        list_method: &ListMethod,
        params: &JsonObject,
        limits: &Limits,
    ) -> Result<Option<Vec<Json>>, RpcError> {
        match list_method.fetch_all_pages(&self.server, params.clone().into(), limits).await? {
            ListOutcome::Listed(list) => {
                list_method.parse_definitions(&list.arrays, limits).map(Some)
            }
            ListOutcome::Unsupported(_) => Ok(None),
        }
    }

    /// Tries `initialize`, then `server/discover`. If both fail, returns the first error.
    async fn initialize_in_any_mode(
        &self,
        capabilities: &JsonObject,
    ) -> Result<Initialization, RpcError> {
        let initialization = async {
            match self.initialize_session(capabilities).await {
                Ok(initialization) => Ok(initialization),
                Err(error) => self.discover_server(capabilities).await.map_err(|_| error),
            }
        };
        timeout(INITIALIZE_TIMEOUT, initialization).await.map_err(|_| {
            RpcError::internal(format_args!(
                "no response to `initialize` or `server/discover` within {INITIALIZE_TIMEOUT:?}"
            ))
        })?
    }

    async fn initialize_session(
        &self,
        capabilities: &JsonObject,
    ) -> Result<Initialization, RpcError> {
        let params = JsonObject::default()
            .with("protocolVersion", Json::string(HANDSHAKE_PROTOCOL_VERSION))
            .with("capabilities", capabilities.clone())
            .with("clientInfo", build_client_info());
        let response = self.server.call_method(Method::Initialize, params).await?;
        let result = response.result(&["instructions"])?;
        self.server.send(Message::notification(Method::Initialized)).await;
        let request_params = JsonObject::default();
        Ok(Initialization { mode: ProtocolMode::Handshake, result, request_params })
    }

    async fn discover_server(&self, capabilities: &JsonObject) -> Result<Initialization, RpcError> {
        let meta = JsonObject::default()
            .with(PROTOCOL_VERSION_KEY, Json::string(STATELESS_PROTOCOL_VERSION))
            .with(CLIENT_CAPABILITIES_KEY, capabilities.clone())
            .with(CLIENT_INFO_KEY, build_client_info());
        let request_params = JsonObject::default().with("_meta", meta);
        let response =
            self.server.call_method(Method::ServerDiscover, request_params.clone()).await?;
        let result = response.result(&["instructions"])?;
        let versions = result.get("supportedVersions").and_then(Json::to::<Vec<String>>);
        if versions.is_some_and(|versions| !versions.contains(&STATELESS_PROTOCOL_VERSION.into())) {
            return Err(RpcError::internal(format_args!(
                "`supportedVersions` does not include {STATELESS_PROTOCOL_VERSION}"
            )));
        }
        Ok(Initialization { mode: ProtocolMode::Stateless, result, request_params })
    }
}
