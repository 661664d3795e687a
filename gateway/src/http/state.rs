//! The per-configuration state of the HTTP front end, and its replacement on reload.
//!
//! A reload keeps the session table of each unchanged `[[server]]` entry. The table of a changed or
//! removed entry is retired: no new request reaches it, and it is dropped once its in-flight
//! requests have finished.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use tokio::time::sleep;
use toolgate::manifest::{Limits, Server};
use toolgate::{Caller, Manifest};

use super::authentication::AuthMode;
use super::origin_validation::OriginValidator;
use super::session_table::{SessionTable, SessionTables};
use crate::blocking::run_blocking;
use crate::error::StartError;
use crate::reload::ReloadableHost;
use crate::server_context::ServerContext;
use crate::upstream::build_upstream;

const EVICTION_INTERVAL: Duration = Duration::from_secs(1);
/// Bounds how long a key stays trusted after the issuer has revoked it.
const KEY_REFRESH_INTERVAL: Duration = Duration::from_secs(60);

/// An immutable snapshot of all manifest data that request handling reads.
pub(super) struct ServerState {
    pub origin_validator: OriginValidator,
    pub auth_mode: AuthMode,
    pub limits: Limits,
    pub session_tables: SessionTables,
}

impl ServerState {
    /// Returns the table of `server`, unless that entry is new or has changed.
    fn find_session_table(&self, server: &Server) -> Option<&Arc<SessionTable>> {
        self.session_tables.get(&server.name).filter(|table| table.config() == server)
    }
}

/// Builds a [`ServerState`] from a manifest and the inputs that no reload changes.
struct StateFactory {
    reloadable_host: Arc<ReloadableHost>,
    listen_address: SocketAddr,
    local_user: Caller,
}

impl StateFactory {
    /// Reuses the unchanged parts of `previous`, so that their sessions are preserved.
    async fn build_state(
        &self,
        manifest: &Manifest,
        previous: Option<&ServerState>,
    ) -> Result<ServerState, StartError> {
        let previous_mode = previous.map(|state| &state.auth_mode);
        let auth_mode =
            AuthMode::from_manifest(manifest, self.listen_address, &self.local_user, previous_mode)
                .await?;
        if manifest.servers.is_empty() {
            return Err(StartError::NoServers);
        }
        let mut session_tables = SessionTables::new();
        for server in &manifest.servers {
            let table = match previous.and_then(|state| state.find_session_table(server)) {
                Some(table) => table.clone(),
                None => self.create_session_table(server).await?,
            };
            session_tables.insert(server.name.clone(), table);
        }
        Ok(ServerState {
            origin_validator: OriginValidator::new(manifest, self.listen_address)?,
            auth_mode,
            limits: manifest.limits,
            session_tables,
        })
    }

    async fn create_session_table(&self, server: &Server) -> Result<Arc<SessionTable>, StartError> {
        let config = server.clone();
        let upstream = run_blocking(move || build_upstream(&config))
            .await
            .map_err(|error| StartError::Server(server.name.clone(), error))?;
        let context = ServerContext::new(self.reloadable_host.clone(), server.name.clone(), None);
        Ok(Arc::new(SessionTable::new(server.clone(), context, upstream)))
    }
}

/// The current [`ServerState`], and the retired session tables of earlier states.
pub(super) struct ReloadableState {
    factory: StateFactory,
    current: RwLock<Arc<ServerState>>,
    retired_tables: Mutex<Vec<Arc<SessionTable>>>,
}

impl ReloadableState {
    pub(super) async fn new(
        reloadable_host: Arc<ReloadableHost>,
        listen_address: SocketAddr,
        local_user: Caller,
    ) -> Result<Self, StartError> {
        let host = reloadable_host.host();
        let factory = StateFactory { reloadable_host, listen_address, local_user };
        let state = factory.build_state(host.manifest(), None).await?;
        Ok(Self {
            factory,
            current: RwLock::new(Arc::new(state)),
            retired_tables: Mutex::default(),
        })
    }

    pub(super) fn reloadable_host(&self) -> &ReloadableHost {
        &self.factory.reloadable_host
    }

    pub(super) fn current(&self) -> Arc<ServerState> {
        self.current.read().clone()
    }

    /// Returns the current and the retired session tables.
    pub(super) fn collect_session_tables(&self) -> Vec<Arc<SessionTable>> {
        let state = self.current();
        state.session_tables.values().chain(&*self.retired_tables.lock()).cloned().collect()
    }

    /// Applies reloads, evicts idle sessions and refreshes the issuer's keys. Never returns.
    pub(super) async fn run_background_tasks(&self) {
        let reload_loop = self
            .reloadable_host()
            .run_reload_loop(async |host| self.apply_config(host.manifest()).await);
        let eviction_loop = async {
            loop {
                sleep(EVICTION_INTERVAL).await;
                self.evict_idle_sessions();
                self.drain_retired_tables();
            }
        };
        let key_refresh_loop = async {
            loop {
                sleep(KEY_REFRESH_INTERVAL).await;
                if let AuthMode::BearerToken(verifier) = &self.current().auth_mode {
                    verifier.refresh_keys().await;
                }
            }
        };
        tokio::join!(reload_loop, eviction_loop, key_refresh_loop);
    }

    async fn apply_config(&self, manifest: &Manifest) -> Result<(), StartError> {
        let previous = self.current();
        let next = self.factory.build_state(manifest, Some(&previous)).await?;
        let replaced_tables = previous
            .session_tables
            .values()
            .filter(|table| next.find_session_table(table.config()).is_none());
        self.retired_tables.lock().extend(replaced_tables.cloned());
        *self.current.write() = Arc::new(next);
        Ok(())
    }

    fn evict_idle_sessions(&self) {
        let idle_timeout = self.reloadable_host().host().manifest().serve.idle;
        let mut session_count = 0;
        for table in self.current().session_tables.values() {
            table.evict_idle_sessions(idle_timeout);
            session_count += table.session_count();
        }
        self.reloadable_host().metrics.sessions.set(session_count as i64);
    }

    fn drain_retired_tables(&self) {
        self.retired_tables.lock().retain(|table| {
            table.close_long_lived_streams();
            table.evict_idle_sessions(Duration::ZERO);
            // Each session task, and each request that holds an earlier state, owns a reference.
            Arc::strong_count(table) > 1
        });
    }
}
