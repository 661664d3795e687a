//! State that all sessions with one server share.

use std::sync::Arc;

use quick_cache::sync::Cache;
use tokio::sync::Semaphore;
use toolgate::{Catalog, Host, Json};

use crate::command_hint::CommandHint;
use crate::pin_poller::RevisionSender;
use crate::reload::ReloadableHost;

/// Limits background catalog refreshes, so that idle sessions do not delay active sessions.
const MAX_CONCURRENT_REFRESHES: usize = 2;
const LIST_CACHE_CAPACITY: usize = 32;

/// State that all sessions with one server share.
#[derive(Debug)]
pub struct ServerContext {
    pub(crate) reloadable_host: Arc<ReloadableHost>,
    pub(crate) server: String,
    pub(crate) command_hint: Option<CommandHint>,
    pub(crate) revision: Arc<RevisionSender>,
    /// A session holds a permit while it refreshes its catalog in the background.
    pub(crate) refresh_permits: Semaphore,
    lists: Cache<Json, Json>,
}

impl ServerContext {
    /// Creates the context for the server that the operator names `server`, and registers it with
    /// the pin poller of `reloadable_host`.
    ///
    /// With a `command_hint`, logged commands include its flags, and the tool list includes
    /// `toolgate_status` while any definition needs review.
    pub fn new(
        reloadable_host: Arc<ReloadableHost>,
        server: String,
        command_hint: Option<CommandHint>,
    ) -> Arc<Self> {
        Arc::new(Self {
            revision: reloadable_host.pin_poller.watch_server(&server),
            reloadable_host,
            server,
            command_hint,
            refresh_permits: Semaphore::new(MAX_CONCURRENT_REFRESHES),
            lists: Cache::new(LIST_CACHE_CAPACITY),
        })
    }

    /// Whether `host` built `catalog`, from pins at least as new as the last polled revision.
    pub(crate) fn is_current(&self, host: &Host, catalog: &Catalog) -> bool {
        catalog.host() == host
            && self.revision.borrow().is_some_and(|polled| polled <= catalog.revision())
    }

    /// Returns a shared copy of `list`, so that sessions with equal lists use one allocation.
    pub(crate) fn intern_list(&self, list: Json) -> Json {
        self.lists.get(&list).unwrap_or_else(|| {
            self.lists.insert(list.clone(), list.clone());
            list
        })
    }
}
