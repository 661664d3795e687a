//! Pinning of the kinds that no client has fetched, along with a session's first list.
//!
//! A kind is trusted on its first fetch, so a server could otherwise wait before it adds a prompt.
//! These lists are registered apart from the session's catalogs: they take no fetch or update lock,
//! and no client request waits for them or is decided on them.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};
use toolgate::{Catalog, Kind, Listing};
use toolgate_mcp::pagination::{LIST_METHODS, ListMethod, ListOutcome};
use toolgate_mcp::peer::Peer;
use toolgate_mcp::request_meta::RequestMeta;
use toolgate_mcp::{Method, RpcError};

use super::{CatalogCache, REFETCH_DELAY};
use crate::enforce::initialize;
use crate::skill_source::{SkillSource, SkillSupport};

/// Short, because a kind remains subject to trust on first use if the session ends before its fetch
/// completes.
const PREFETCH_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Prefetcher {
    /// The prefetch that is waiting or in progress.
    pending: watch::Sender<Option<Prefetch>>,
    list_changed: Notify,
}

#[derive(Clone)]
struct Prefetch {
    /// The catalog whose trust-on-first-use window the lists share.
    catalog: Catalog,
    request_meta: RequestMeta,
    skills: Arc<SkillSource>,
}

impl Prefetcher {
    /// Schedules a prefetch if the server of `catalog` has an unfetched kind, and no prefetch is
    /// pending.
    pub(super) fn schedule_prefetch(
        &self,
        catalog: &Catalog,
        request_meta: &RequestMeta,
        skills: &Arc<SkillSource>,
    ) {
        let prefetch = Prefetch {
            catalog: catalog.clone(),
            request_meta: request_meta.clone(),
            skills: skills.clone(),
        };
        if self.pending.borrow().is_none() && !prefetch.get_unfetched_kinds().is_empty() {
            self.pending.send_replace(Some(prefetch));
        }
    }

    /// Runs each scheduled prefetch. Never returns.
    pub(super) async fn run_prefetches(&self, cache: &CatalogCache) {
        let mut pending = self.pending.subscribe();
        while pending.wait_for(Option::is_some).await.is_ok() {
            let Some(prefetch) = pending.borrow().clone() else { continue };
            let kinds = Box::pin(prefetch.pin_unfetched_kinds(cache)).await;
            self.pending.send_replace(None);
            tokio::select! {
                () = sleep(prefetch.catalog.host().manifest().pins.settle) => {}
                () = pending.wait_for(Option::is_some).map(drop) => {}
                () = Box::pin(self.refetch_on_change(&cache.server, &prefetch, &kinds)) => {}
            }
        }
    }

    /// Pins `kinds` again after each change, because a server can add definitions just after
    /// initialization. Never returns.
    async fn refetch_on_change(&self, server: &Peer, prefetch: &Prefetch, kinds: &[Kind]) {
        loop {
            self.list_changed.notified().await;
            prefetch.pin_lists(server, kinds).await;
            sleep(REFETCH_DELAY).await;
        }
    }

    pub(super) fn handle_list_changed(&self) {
        self.list_changed.notify_one();
    }

    pub(super) async fn wait_until_idle(&self) {
        _ = self.pending.subscribe().wait_for(Option::is_none).await;
    }
}

impl Prefetch {
    fn get_unfetched_kinds(&self) -> Vec<Kind> {
        let mut kinds = self.catalog.host().pins().get_unfetched_kinds(self.catalog.server());
        // In handshake mode, only the client's `initialize` can fetch the instructions.
        kinds.retain(|kind| *kind != Kind::Instructions || self.request_meta.is_stateless());
        kinds
    }

    /// Returns the kinds whose lists were requested.
    async fn pin_unfetched_kinds(&self, cache: &CatalogCache) -> Vec<Kind> {
        let server: &Peer = &cache.server;
        // `server/discover` comes first, because it records the kinds that are not declared.
        if self.get_unfetched_kinds().contains(&Kind::Instructions) {
            self.pin_kind(server, Kind::Instructions, self.fetch_instructions(cache)).await;
        }
        let kinds = self.get_unfetched_kinds();
        self.pin_lists(server, &kinds).await;
        kinds
    }

    async fn pin_lists(&self, server: &Peer, kinds: &[Kind]) {
        let list_methods =
            LIST_METHODS.iter().filter(|list_method| kinds.contains(&list_method.kind));
        let fetches = list_methods.map(|list_method| {
            self.pin_kind(server, list_method.kind, self.fetch_list(server, list_method))
        });
        join_all(fetches).await;
    }

    /// Registers the result of `fetch`. If that fails, records `kind` as empty, so that a server
    /// cannot postpone its first use by returning errors.
    async fn pin_kind(
        &self,
        server: &Peer,
        kind: Kind,
        fetch: impl Future<Output = Result<Listing, RpcError>>,
    ) {
        let result = match timeout(PREFETCH_TIMEOUT, fetch).await {
            Ok(Ok(listing)) => self.register_listing(listing).await,
            Ok(Err(_)) if server.is_closed() => return,
            Ok(Err(error)) => Err(error),
            Err(_) => {
                Err(RpcError::internal(format_args!("no response within {PREFETCH_TIMEOUT:?}")))
            }
        };
        if let Err(error) = result {
            let server_name = self.catalog.server();
            tracing::debug!("{server_name}: cannot pin the server's {kind} definitions: {error}");
            // If the store fails, the kind stays unfetched and the next list schedules a retry.
            _ = self.register_listing(self.create_listing().without(kind)).await;
        }
    }

    async fn fetch_instructions(&self, cache: &CatalogCache) -> Result<Listing, RpcError> {
        let params = self.request_meta.to_params();
        let response = cache.server.call_method(Method::ServerDiscover, params).await?;
        let result = response.result(initialize::RESULT_KEYS)?;
        cache.update_skill_support(SkillSupport::from_initialize_result(&result));
        Ok(initialize::update_listing(self.create_listing(), &result))
    }

    async fn fetch_list(
        &self,
        server: &Peer,
        list_method: &ListMethod,
    ) -> Result<Listing, RpcError> {
        let limits = &self.catalog.host().manifest().limits;
        let list_request = self.request_meta.to_params().into();
        let mut definitions =
            match list_method.fetch_all_pages(server, list_request, limits).await? {
                ListOutcome::Listed(list) => list_method.parse_definitions(&list.arrays, limits)?,
                ListOutcome::Unsupported(_) => Vec::new(),
            };
        if list_method.kind == toolgate::skill::KIND {
            let params = self.request_meta.to_params();
            let fetch =
                self.skills.fetch_definitions(server, self.catalog.server(), params, limits);
            definitions.extend(list_method.parse_definitions(fetch.await?.as_slice(), limits)?);
        }
        Ok(self.create_listing().with(list_method.kind, definitions))
    }

    fn create_listing(&self) -> Listing {
        Listing::new(self.catalog.server()).expect_all_kinds()
    }

    async fn register_listing(&self, listing: Listing) -> Result<(), RpcError> {
        let result = self.catalog.host().update(&self.catalog, listing).await;
        result.map(drop).map_err(RpcError::internal)
    }
}
