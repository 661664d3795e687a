//! A session's catalogs of one server: fetched on demand, and invalidated when they may be stale.
//!
//! A server can list different definitions for different protocol versions and client
//! capabilities. Each such combination is a [`Profile`], with its own lists and catalog.
//!
//! # Invariants
//!
//! - A request is decided on the list that the server returned for the request's own profile.
//! - That list reflects every `list_changed` received before the request, and is younger than both
//!   `register.max_age` and its `ttlMs`, unless the request waited for it. See [`validity`].
//! - Requests that need the same list share one fetch. A client's list request always causes a
//!   fetch, or joins one in progress.
//! - A list is scanned and published before its fetch is recorded, so a recorded fetch is always
//!   reflected in the profile's snapshot.
//! - Only the first catalog is registered anew. Every later one, in any profile, is derived from an
//!   earlier one, so the session has a single trust-on-first-use window.
//! - A fetch also pins, in the background, each kind that no client has fetched. See [`prefetch`].
//!
//! # Lock order
//!
//! 1. A profile's fetch lock for one kind (async), held across the server's response.
//! 2. The update lock of the [`CatalogUpdater`] (async), held across plugins and the store, and
//!    never across a server's response.
//! 3. The lock of the [`ProfileTable`].
//! 4. A profile's state lock, or the lock of the [`PendingNotifications`].
//!
//! Locks 3 and 4 are never held across an `await`. A cache hit takes no async lock.

mod notifications;
mod prefetch;
mod profile;
mod profile_table;
mod snapshot;
mod updater;
mod validity;

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use toolgate::{Caller, Catalog, JsonObject, Kind};
use toolgate_mcp::pagination::{LIST_METHODS, ListMethod, ListOutcome, ListRequest, ListResult};
use toolgate_mcp::peer::Peer;
use toolgate_mcp::request_meta::{ProtocolMode, RequestMeta};
use toolgate_mcp::{Message, Method, RpcError};

use self::notifications::PendingNotifications;
use self::prefetch::Prefetcher;
use self::profile::Profile;
use self::profile_table::ProfileTable;
use self::snapshot::CatalogSnapshot;
use self::updater::CatalogUpdater;
use self::validity::{FetchReason, FetchResult, RequestTimestamp};
use crate::enforce::list;
use crate::enforce::message_filter::MessageFilter;
use crate::server_context::ServerContext;
use crate::skill_source::{SkillSource, SkillSupport};

/// The minimum delay between refetches, which limits the cost of a flood of `list_changed`.
pub(super) const REFETCH_DELAY: Duration = Duration::from_millis(50);

/// The sender of the request that needs a catalog.
#[derive(Clone, Copy)]
pub(super) struct Requester<'a> {
    pub caller: &'a Caller,
    pub request_meta: &'a RequestMeta,
}

/// One request's lookup of lists in its profile.
struct Lookup<'a> {
    profile: &'a Profile,
    requester: Requester<'a>,
    arrival: RequestTimestamp,
}

impl<'a> Lookup<'a> {
    fn new(profile: &'a Profile, requester: Requester<'a>) -> Self {
        Self { profile, requester, arrival: profile.get_timestamp() }
    }
}

pub(super) struct CatalogCache {
    server: Arc<Peer>,
    context: Arc<ServerContext>,
    profiles: ProfileTable,
    updater: CatalogUpdater,
    pub skills: Arc<SkillSource>,
    prefetcher: Prefetcher,
}

impl CatalogCache {
    pub(super) fn new(server: Arc<Peer>, context: Arc<ServerContext>) -> Self {
        let updater = CatalogUpdater::new(context.clone());
        Self {
            server,
            context,
            profiles: ProfileTable::default(),
            updater,
            skills: Arc::default(),
            prefetcher: Prefetcher::default(),
        }
    }

    /// Returns a snapshot that is fresh enough to decide a use of `kind`, fetching lists if needed.
    pub(super) async fn get_fresh_snapshot(
        &self,
        kind: Kind,
        requester: Requester<'_>,
    ) -> Result<Arc<CatalogSnapshot>, RpcError> {
        let profile = self.profiles.get_or_insert(requester.request_meta);
        if let Some(snapshot) = profile.snapshot()
            && !self.context.is_current(&self.context.reloadable_host.host(), &snapshot.catalog)
        {
            Box::pin(self.updater.refresh_catalog(&profile, requester.caller)).await;
        }
        let lookup = Lookup::new(&profile, requester);
        for list_method in &LIST_METHODS {
            // A read is decided on the templates as well as the resources.
            let is_needed = list_method.kind == kind
                || (kind == Kind::Resource && list_method.kind == Kind::ResourceTemplate);
            if is_needed
                && let FetchResult::Failed(error) =
                    self.get_or_fetch_list(&lookup, list_method).await
            {
                return Err(error);
            }
        }
        self.require_snapshot(Some(&profile))
    }

    /// Returns the cached catalog that is best suited to decide on `kind`, regardless of its age.
    ///
    /// The profile of `request_meta` is preferred, then the latest profile that has fetched `kind`.
    pub(super) fn get_cached_catalog(
        &self,
        kind: Kind,
        request_meta: Option<&RequestMeta>,
    ) -> Result<Catalog, RpcError> {
        let profile = self.profiles.find_best_match(kind, request_meta);
        Ok(self.require_snapshot(profile.as_deref())?.catalog.clone())
    }

    /// Fetches all pages for the client's `list_request`, and returns them as one filtered result.
    pub(super) async fn fetch_filtered_list(
        &self,
        list_method: &ListMethod,
        list_request: ListRequest,
        requester: Requester<'_>,
    ) -> Result<JsonObject, RpcError> {
        let profile = self.profiles.get_or_insert(requester.request_meta);
        let lookup = Lookup::new(&profile, requester);
        let fetch =
            self.fetch_list_once(&lookup, list_method, list_request, FetchReason::ClientList);
        let result = match fetch.await {
            FetchResult::Listed(result) => Arc::unwrap_or_clone(result),
            FetchResult::Unsupported(error) | FetchResult::Failed(error) => return Err(error),
        };
        let kind = list_method.kind;
        let snapshot = self.require_snapshot(Some(&profile))?;
        let definitions =
            snapshot.get_visible_definitions(&self.context, requester.caller, kind)?;
        Ok(list::build_result(result, kind, definitions, requester.request_meta.protocol_mode()))
    }

    /// Scans and pins the `result` of `initialize` or `server/discover`.
    pub(super) async fn apply_initialize_result(
        &self,
        result: &JsonObject,
        requester: Requester<'_>,
    ) -> Result<Catalog, RpcError> {
        let profile = self.profiles.get_or_insert(requester.request_meta);
        self.updater.apply_initialize_result(&profile, requester.caller, result).await
    }

    /// Invalidates the lists that the server's `notification` names, and queues it for the client.
    pub(super) fn handle_list_changed(&self, notification: Message) {
        for profile in self.profiles.to_vec() {
            profile.invalidate_lists(|list_method| {
                list_method.changed_notification == *notification.method()
            });
        }
        self.prefetcher.handle_list_changed();
        self.notifications().insert(notification);
    }

    pub(super) fn invalidate_all_lists(&self) {
        for profile in self.profiles.to_vec() {
            profile.invalidate_lists(|_| true);
        }
    }

    /// Records `support` for the Skills extension, and invalidates the lists if that adds or
    /// removes skills.
    pub(super) fn update_skill_support(&self, support: SkillSupport) {
        let was_enabled = self.skills.is_enabled();
        self.skills.set_support(support);
        if self.skills.is_enabled() != was_enabled {
            self.invalidate_all_lists();
        }
    }

    /// Refetches each invalidated list in the latest profile that has it. Other profiles refetch
    /// on their next use, so the cost of a `list_changed` does not grow with their number.
    pub(super) async fn refetch_changed_lists(&self, caller: &Caller) {
        for list_method in &LIST_METHODS {
            if let Some(profile) = self.profiles.find_best_match(list_method.kind, None)
                && profile.is_invalidated(list_method.kind)
            {
                let requester = Requester { caller, request_meta: profile.request_meta() };
                self.get_or_fetch_list(&Lookup::new(&profile, requester), list_method).await;
            }
        }
    }

    /// Applies any reload or pin change to the catalog of every profile.
    pub(super) async fn refresh_catalogs(&self, caller: &Caller) {
        for profile in self.profiles.to_vec() {
            self.updater.refresh_catalog(&profile, caller).await;
        }
    }

    /// Pins the kinds that no client has fetched, whenever a fetch finds such a kind. Never
    /// returns.
    pub(super) async fn run_prefetches(&self) {
        self.prefetcher.run_prefetches(self).await;
    }

    pub(super) async fn wait_for_prefetch(&self) {
        self.prefetcher.wait_until_idle().await;
    }

    pub(super) fn notifications(&self) -> &PendingNotifications {
        self.updater.notifications()
    }

    /// Returns the protocol mode of the most recently used profile.
    pub(super) fn latest_protocol_mode(&self) -> ProtocolMode {
        let latest = self.profiles.latest();
        latest.map_or(ProtocolMode::Handshake, |profile| profile.request_meta().protocol_mode())
    }

    async fn get_or_fetch_list(
        &self,
        lookup: &Lookup<'_>,
        list_method: &ListMethod,
    ) -> FetchResult {
        let reason = FetchReason::Decision;
        if let Some(result) = lookup.profile.find_result(list_method.kind, lookup.arrival, reason) {
            return result;
        }
        let list_request = lookup.requester.request_meta.to_params().into();
        Box::pin(self.fetch_list_once(lookup, list_method, list_request, reason)).await
    }

    /// Fetches a list, unless a concurrent request does so first.
    async fn fetch_list_once(
        &self,
        lookup: &Lookup<'_>,
        list_method: &ListMethod,
        list_request: ListRequest,
        reason: FetchReason,
    ) -> FetchResult {
        let Lookup { profile, arrival, .. } = *lookup;
        let kind = list_method.kind;
        let _fetch_guard = profile.lock_fetch(kind).await;
        if let Some(result) = profile.find_result(kind, arrival, reason) {
            return result;
        }
        let started = profile.get_timestamp();
        let fetch = self.fetch_and_publish_list(lookup, list_method, list_request, reason);
        let (result, max_age) = fetch.await.unwrap_or_else(|error| {
            tracing::warn!("{}: cannot use the server's {kind}s: {error}", self.context.server);
            (FetchResult::Failed(error), Duration::ZERO)
        });
        profile.record_fetch(kind, started, result.clone(), max_age);
        result
    }

    /// Returns the result of the fetch, and the maximum age at which it may be used.
    async fn fetch_and_publish_list(
        &self,
        lookup: &Lookup<'_>,
        list_method: &ListMethod,
        list_request: ListRequest,
        reason: FetchReason,
    ) -> Result<(FetchResult, Duration), RpcError> {
        let host = self.context.reloadable_host.host();
        let mut max_age = host.manifest().register.max_age;
        let fetch =
            list_method.fetch_all_pages(&self.server, list_request, &host.manifest().limits);
        let Requester { caller, request_meta } = lookup.requester;
        let filter = MessageFilter { host: &host, server: &self.context.server, caller };
        let outcome = filter.filter_list_errors(&list_method.method, fetch.await).await?;
        let (mut pages, result) = match outcome {
            ListOutcome::Listed(ListResult { arrays, mut result, ttl }) => {
                if let Some(ttl) = ttl {
                    max_age = max_age.min(ttl);
                    result.set("ttlMs", json!(max_age.as_millis() as u64));
                }
                (arrays, FetchResult::Listed(result.into()))
            }
            ListOutcome::Unsupported(error) => (Vec::new(), FetchResult::Unsupported(error)),
        };
        if list_method.kind == Kind::ResourceTemplate {
            let params = request_meta.to_params();
            let limits = &host.manifest().limits;
            match self.skills.fetch_definitions(&self.server, filter.server, params, limits).await {
                Ok(skills) => pages.extend(skills),
                Err(error) => return Err(filter.filter_error(&Method::SkillsList, error).await),
            }
        }
        self.updater.apply_list(lookup.profile, caller, list_method, pages, reason).await?;
        if let Some(snapshot) = lookup.profile.snapshot() {
            self.prefetcher.schedule_prefetch(
                &snapshot.catalog,
                lookup.profile.request_meta(),
                &self.skills,
            );
        }
        Ok((result, max_age))
    }

    fn require_snapshot(
        &self,
        profile: Option<&Profile>,
    ) -> Result<Arc<CatalogSnapshot>, RpcError> {
        profile.and_then(Profile::snapshot).ok_or_else(|| {
            RpcError::denied(format_args!(
                "no catalog is registered for server `{}`; send `initialize` or a list request first",
                self.context.server
            ))
        })
    }
}
