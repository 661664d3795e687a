//! Publication of a profile's next catalog, after a fetch, a pin change or a reload.

use std::sync::Arc;

use tokio::sync::Mutex;
use toolgate::{Caller, Catalog, Json, JsonObject, Kind, Listing};
use toolgate_mcp::RpcError;
use toolgate_mcp::pagination::{LIST_METHODS, ListMethod};

use super::notifications::PendingNotifications;
use super::profile::Profile;
use super::snapshot::CatalogSnapshot;
use super::validity::FetchReason;
use crate::enforce::initialize;
use crate::server_context::ServerContext;

pub(super) struct CatalogUpdater {
    context: Arc<ServerContext>,
    /// The update lock, which serializes the updates of all profiles.
    state: Mutex<UpdaterState>,
    notifications: PendingNotifications,
}

struct UpdaterState {
    /// The listing that a new profile starts from: the last initialize result, and no lists.
    initial_listing: Listing,
    /// The snapshot that was published last, from which a new profile's catalog is derived.
    latest_snapshot: Option<Arc<CatalogSnapshot>>,
}

impl UpdaterState {
    fn get_listing(&self, profile: &Profile) -> Listing {
        match profile.snapshot() {
            Some(snapshot) => snapshot.catalog.listing().clone(),
            None => self.initial_listing.clone(),
        }
    }

    fn find_predecessor(&self, profile: &Profile) -> Option<Arc<CatalogSnapshot>> {
        profile.snapshot().or_else(|| self.latest_snapshot.clone())
    }
}

impl CatalogUpdater {
    pub(super) fn new(context: Arc<ServerContext>) -> Self {
        let state = UpdaterState {
            initial_listing: Listing::new(&context.server).expect_all_kinds(),
            latest_snapshot: None,
        };
        Self { context, state: Mutex::new(state), notifications: PendingNotifications::default() }
    }

    pub(super) fn notifications(&self) -> &PendingNotifications {
        &self.notifications
    }

    pub(super) async fn apply_initialize_result(
        &self,
        profile: &Profile,
        caller: &Caller,
        result: &JsonObject,
    ) -> Result<Catalog, RpcError> {
        let mut state = self.state.lock().await;
        let listing = initialize::update_listing(state.get_listing(profile), result);
        let catalog = self.register_listing(&state, profile, listing).await?;
        state.initial_listing = initialize::update_listing(state.initial_listing.clone(), result);
        self.publish_catalog(&mut state, profile, caller, catalog.clone(), None);
        Ok(catalog)
    }

    /// Replaces the definitions of one kind in `profile` with those in `pages`.
    pub(super) async fn apply_list(
        &self,
        profile: &Profile,
        caller: &Caller,
        list_method: &ListMethod,
        pages: Vec<Json>,
        reason: FetchReason,
    ) -> Result<(), RpcError> {
        let kind = list_method.kind;
        let mut state = self.state.lock().await;
        let mut listing = state.get_listing(profile);
        let mut changed_pages = None;
        if !profile.has_pages(kind, &pages) {
            let pages: Vec<_> =
                pages.into_iter().map(|page| self.context.intern_list(page)).collect();
            let limits = self.context.reloadable_host.host().manifest().limits;
            listing = listing.with(kind, list_method.parse_definitions(&pages, &limits)?);
            changed_pages = Some(pages);
        }
        let catalog = self.register_listing(&state, profile, listing).await?;
        let requested_kind = (reason == FetchReason::ClientList).then_some(kind);
        self.publish_catalog(&mut state, profile, caller, catalog, requested_kind);
        if let Some(pages) = changed_pages {
            profile.set_pages(kind, pages);
        }
        Ok(())
    }

    /// Applies a reload, or a pin change by another session or process, to `profile`.
    pub(super) async fn refresh_catalog(&self, profile: &Profile, caller: &Caller) {
        let mut state = self.state.lock().await;
        let Some(previous) = profile.snapshot() else { return };
        match self.context.reloadable_host.host().refresh(&previous.catalog).await {
            Ok(None) => {}
            Ok(Some(catalog)) => {
                // The pins may have changed because the server changed without notifying this
                // session.
                if catalog.needs_refetch_since(&previous.catalog) {
                    profile.invalidate_lists(|_| true);
                }
                self.publish_catalog(&mut state, profile, caller, catalog, None);
            }
            // The next request then fetches its list, and reports the error if it persists.
            Err(_) => profile.invalidate_lists(|_| true),
        }
    }

    async fn register_listing(
        &self,
        state: &UpdaterState,
        profile: &Profile,
        listing: Listing,
    ) -> Result<Catalog, RpcError> {
        let host = self.context.reloadable_host.host();
        let catalog = match state.find_predecessor(profile) {
            Some(predecessor) => host.update(&predecessor.catalog, listing).await,
            None => host.register(listing).await,
        };
        catalog.map_err(RpcError::internal)
    }

    /// Makes `catalog` current in `profile`, and queues a notification for each changed list.
    ///
    /// The client is about to receive the list of `requested_kind`, so that list needs no
    /// notification.
    fn publish_catalog(
        &self,
        state: &mut UpdaterState,
        profile: &Profile,
        caller: &Caller,
        catalog: Catalog,
        requested_kind: Option<Kind>,
    ) {
        let previous = profile.snapshot();
        if previous.as_ref().is_some_and(|previous| previous.catalog == catalog) {
            return;
        }
        let snapshot = Arc::new(CatalogSnapshot::new(&self.context, caller, catalog));
        snapshot.log_new_warnings(state.find_predecessor(profile).as_deref());
        profile.set_snapshot(snapshot.clone());
        if let Some(previous) = previous {
            for ListMethod { kind, changed_notification, .. } in &LIST_METHODS {
                if Some(*kind) != requested_kind && snapshot.has_list_changed(&previous, *kind) {
                    self.notifications.insert_if_absent(changed_notification);
                }
            }
        }
        state.latest_snapshot = Some(snapshot);
    }
}
