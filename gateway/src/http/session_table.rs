//! The sessions of one server, with a size limit and idle eviction.
//!
//! # Invariants
//!
//! - The table holds at most `max_sessions` sessions, and each is visible only to its owner.
//! - Every session that leaves the table is cancelled, or its upstream has already disconnected.
//! - A session's task stays in `tasks` until its upstream has stopped. From twice `max_sessions`
//!   tasks, only a caller with no task gets a session, and from three times, no caller does.
//!   Eviction therefore cannot accumulate terminating child processes.
//! - One caller may fill the table, but loses a session to each caller with at least two fewer.
//!
//! Lock order: `sessions`, then `task_counts` or the locks of an [`HttpSession`].

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::task::TaskTracker;
use toolgate::manifest::Server;
use toolgate::{Caller, Digest};
use toolgate_mcp::Upstream;
use toolgate_mcp::request_meta::ProtocolMode;

use super::http_session::HttpSession;
use crate::server_context::ServerContext;
use crate::session::Session;

/// Idle time after which a full table may evict a session for the benefit of another caller.
const MIN_IDLE_BEFORE_EVICTION: Duration = Duration::from_secs(60);

/// The table of each server, by server name.
pub(super) type SessionTables = HashMap<String, Arc<SessionTable>>;

type SessionMap = foldhash::HashMap<SessionKey, Arc<HttpSession>>;

/// The value of `Mcp-Session-Id`: 128 random bits, in hexadecimal.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(super) struct SessionId(u128);

impl SessionId {
    fn generate() -> Result<Self, getrandom::Error> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes)?;
        Ok(Self(u128::from_le_bytes(bytes)))
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl FromStr for SessionId {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, ParseIntError> {
        u128::from_str_radix(text, 16).map(Self)
    }
}

#[derive(Clone, Copy, Eq, Hash, PartialEq)]
enum SessionKey {
    Handshake(SessionId),
    /// The identity of the owner.
    Stateless(Digest),
}

impl SessionKey {
    fn protocol_mode(self) -> ProtocolMode {
        match self {
            Self::Handshake(_) => ProtocolMode::Handshake,
            Self::Stateless(_) => ProtocolMode::Stateless,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum CreateSessionError {
    #[error("the server has reached its limit of {0} sessions (`max_sessions`); try again later")]
    LimitReached(usize),
    #[error("cannot generate a session id: {0}")]
    RandomSource(getrandom::Error),
}

/// A session of the handshake protocol, with its client-visible id.
pub(super) struct HandshakeSession {
    pub id: SessionId,
    pub http_session: Arc<HttpSession>,
}

pub(super) struct SessionTable {
    config: Server,
    context: Arc<ServerContext>,
    upstream: Upstream,
    sessions: Mutex<SessionMap>,
    tasks: TaskTracker,
    /// The number of `tasks` of each owner that has at least one task.
    task_counts: Mutex<HashMap<Digest, usize>>,
}

impl SessionTable {
    pub(super) fn new(config: Server, context: Arc<ServerContext>, upstream: Upstream) -> Self {
        Self {
            config,
            context,
            upstream,
            sessions: Mutex::default(),
            tasks: TaskTracker::new(),
            task_counts: Mutex::default(),
        }
    }

    pub(super) fn config(&self) -> &Server {
        &self.config
    }

    pub(super) fn session_count(&self) -> usize {
        self.sessions.lock().len()
    }

    /// Looks up the value of an `Mcp-Session-Id` header. A malformed id, an unknown id and the id
    /// of another caller's session all return `None`.
    pub(super) fn find_session(&self, raw_id: &str, caller: &Caller) -> Option<HandshakeSession> {
        let id = raw_id.parse().ok()?;
        let sessions = self.sessions.lock();
        let http_session = sessions.get(&SessionKey::Handshake(id))?;
        http_session
            .is_owned_by(caller)
            .then(|| HandshakeSession { id, http_session: http_session.clone() })
    }

    pub(super) fn create_handshake_session(
        self: &Arc<Self>,
        caller: &Caller,
    ) -> Result<HandshakeSession, CreateSessionError> {
        let id = SessionId::generate().map_err(CreateSessionError::RandomSource)?;
        let http_session =
            self.start_session(&mut self.sessions.lock(), SessionKey::Handshake(id), caller)?;
        Ok(HandshakeSession { id, http_session })
    }

    pub(super) fn get_or_create_stateless_session(
        self: &Arc<Self>,
        caller: &Caller,
    ) -> Result<Arc<HttpSession>, CreateSessionError> {
        let key = SessionKey::Stateless(caller.identity());
        let mut sessions = self.sessions.lock();
        match sessions.get(&key) {
            Some(http_session) => Ok(http_session.clone()),
            None => self.start_session(&mut sessions, key, caller),
        }
    }

    pub(super) fn terminate_session(&self, session: &HandshakeSession) {
        self.remove_session(SessionKey::Handshake(session.id), &session.http_session);
        session.http_session.cancel();
    }

    /// Terminates each session that has been idle for longer than `idle_timeout`.
    pub(super) fn evict_idle_sessions(&self, idle_timeout: Duration) {
        let mut sessions = self.sessions.lock();
        let expired = sessions.extract_if(|_, http_session| {
            http_session.idle_duration().is_some_and(|duration| duration > idle_timeout)
        });
        for (_, http_session) in expired {
            http_session.cancel();
        }
    }

    pub(super) fn close_long_lived_streams(&self) {
        for http_session in self.sessions.lock().values() {
            http_session.lock_streams().close_long_lived_streams();
        }
    }

    /// Terminates every session, and waits until their upstreams have stopped.
    pub(super) async fn close(&self) {
        for (_, http_session) in self.sessions.lock().drain() {
            http_session.cancel();
        }
        self.tasks.close();
        self.tasks.wait().await;
    }

    fn start_session(
        self: &Arc<Self>,
        sessions: &mut SessionMap,
        key: SessionKey,
        caller: &Caller,
    ) -> Result<Arc<HttpSession>, CreateSessionError> {
        self.ensure_capacity(sessions, caller)?;
        let (session, channels) = Session::new(self.context.clone(), caller.clone());
        let http_session = Arc::new(HttpSession::new(session, caller, key.protocol_mode()));
        sessions.insert(key, http_session.clone());
        *self.task_counts.lock().entry(caller.identity()).or_default() += 1;
        self.tasks.spawn({
            let table = self.clone();
            let http_session = http_session.clone();
            async move {
                let on_disconnect = || table.remove_session(key, &http_session);
                http_session.run(&table.context, &table.upstream, channels, on_disconnect).await;
                table.decrement_task_count(http_session.owner());
            }
        });
        Ok(http_session)
    }

    fn decrement_task_count(&self, owner: Digest) {
        if let Entry::Occupied(mut entry) = self.task_counts.lock().entry(owner) {
            *entry.get_mut() -= 1;
            if *entry.get() == 0 {
                entry.remove();
            }
        }
    }

    /// Evicts a session if the table is full: an idle session, because many clients never send
    /// `DELETE`, or else a session that exceeds its owner's fair share.
    fn ensure_capacity(
        &self,
        sessions: &mut SessionMap,
        caller: &Caller,
    ) -> Result<(), CreateSessionError> {
        let max_sessions = self.config.max_sessions;
        let has_task = self.task_counts.lock().contains_key(&caller.identity());
        if self.tasks.len() >= max_sessions.saturating_mul(if has_task { 2 } else { 3 }) {
            return Err(CreateSessionError::LimitReached(max_sessions));
        }
        if sessions.len() >= max_sessions {
            find_idle_session(sessions, caller)
                .or_else(|| find_session_above_fair_share(sessions, caller))
                .and_then(|key| sessions.remove(&key))
                .ok_or(CreateSessionError::LimitReached(max_sessions))?
                .cancel();
        }
        Ok(())
    }

    /// Removes the entry for `key`, unless a newer session has replaced `http_session` there.
    fn remove_session(&self, key: SessionKey, http_session: &Arc<HttpSession>) {
        let mut sessions = self.sessions.lock();
        if sessions.get(&key).is_some_and(|current| Arc::ptr_eq(current, http_session)) {
            sessions.remove(&key);
        }
    }
}

/// Finds the longest-idle session among those that `caller` owns and those that have been idle for
/// longer than `MIN_IDLE_BEFORE_EVICTION`.
fn find_idle_session(sessions: &SessionMap, caller: &Caller) -> Option<SessionKey> {
    let candidates = sessions.iter().filter_map(|(key, http_session)| {
        let duration = http_session.idle_duration()?;
        let is_evictable = http_session.is_owned_by(caller) || duration > MIN_IDLE_BEFORE_EVICTION;
        is_evictable.then_some((*key, duration))
    });
    candidates.max_by_key(|(_, duration)| *duration).map(|(key, _)| key)
}

/// Finds a session of the owner with the most sessions, if that owner has at least two more
/// sessions than `caller`. Prefers a session with no request in flight, and then the least recently
/// used session.
fn find_session_above_fair_share(sessions: &SessionMap, caller: &Caller) -> Option<SessionKey> {
    let mut session_counts = foldhash::HashMap::<Digest, usize>::default();
    for http_session in sessions.values() {
        *session_counts.entry(http_session.owner()).or_default() += 1;
    }
    let caller_count = session_counts.get(&caller.identity()).copied().unwrap_or(0);
    let (owner, owner_count) = session_counts.into_iter().max_by_key(|(_, count)| *count)?;
    if owner_count < caller_count + 2 {
        return None;
    }
    sessions
        .iter()
        .filter(|(_, http_session)| http_session.owner() == owner)
        .min_by_key(|(_, http_session)| {
            (http_session.session().has_client_requests(), http_session.last_used_at())
        })
        .map(|(key, _)| *key)
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;
    use toolgate::{Host, State};

    use super::super::test_support::parse_manifest;
    use super::*;
    use crate::reload::ReloadableHost;
    use crate::upstream::build_upstream;

    const SECOND: Duration = Duration::from_secs(1);

    /// A table whose upstream is a local socket. No test sends a message to it.
    struct Fixture {
        table: Arc<SessionTable>,
        _upstream_socket: std::net::TcpListener,
    }

    impl Fixture {
        async fn new(max_sessions: usize) -> Self {
            let socket = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
            let address = socket.local_addr().unwrap();
            let mut manifest = parse_manifest(&format!(
                "[[server]]\nname = 'bank'\nurl = 'http://{address}'\nmax_sessions = {max_sessions}"
            ));
            let config = manifest.servers.remove(0);
            let builder = Host::builder().state(State::in_memory()).without_default_plugins();
            let reloadable_host = ReloadableHost::load(builder, None).await.unwrap();
            let context = ServerContext::new(reloadable_host, config.name.clone(), None);
            let upstream = build_upstream(&config).unwrap();
            let table = Arc::new(SessionTable::new(config, context, upstream));
            Self { table, _upstream_socket: socket }
        }

        fn create_session(&self, subject: &str) -> Result<HandshakeSession, CreateSessionError> {
            self.table.create_handshake_session(&Caller::named(subject))
        }

        fn has_session(&self, session: &HandshakeSession, subject: &str) -> bool {
            self.table.find_session(&session.id.to_string(), &Caller::named(subject)).is_some()
        }

        fn get_stateless_session(&self, subject: &str) -> Arc<HttpSession> {
            self.table.get_or_create_stateless_session(&Caller::named(subject)).unwrap()
        }
    }

    #[test]
    fn session_id_round_trips_as_32_hex_digits() {
        let text = SessionId(0xab).to_string();
        assert_eq!(text, "000000000000000000000000000000ab");
        assert_eq!(text.parse(), Ok(SessionId(0xab)));
        assert!("not-hex".parse::<SessionId>().is_err());
    }

    #[tokio::test(start_paused = true)]
    async fn session_is_visible_only_to_owner_until_terminated() {
        let fixture = Fixture::new(2).await;
        let session = fixture.create_session("alice").unwrap();
        assert!(fixture.has_session(&session, "alice"));
        assert!(!fixture.has_session(&session, "bob"));
        fixture.table.terminate_session(&session);
        assert!(!fixture.has_session(&session, "alice"));
        assert!(session.http_session.is_cancelled());
    }

    #[tokio::test(start_paused = true)]
    async fn stateless_session_is_shared_per_caller() {
        let fixture = Fixture::new(2).await;
        let session = fixture.get_stateless_session("alice");
        assert!(Arc::ptr_eq(&session, &fixture.get_stateless_session("alice")));
        assert!(!Arc::ptr_eq(&session, &fixture.get_stateless_session("bob")));
    }

    #[tokio::test(start_paused = true)]
    async fn terminating_session_does_not_remove_its_replacement() {
        let fixture = Fixture::new(2).await;
        fixture.get_stateless_session("alice");
        advance(SECOND).await;
        fixture.table.evict_idle_sessions(Duration::ZERO);
        let replacement = fixture.get_stateless_session("alice");
        tokio::time::sleep(SECOND).await;
        assert_eq!(fixture.table.tasks.len(), 1);
        assert!(Arc::ptr_eq(&replacement, &fixture.get_stateless_session("alice")));
    }

    #[tokio::test(start_paused = true)]
    async fn full_table_evicts_longest_idle_session_of_same_caller() {
        let fixture = Fixture::new(2).await;
        let older = fixture.create_session("alice").unwrap();
        advance(SECOND).await;
        let newer = fixture.create_session("alice").unwrap();
        fixture.create_session("alice").unwrap();
        assert!(older.http_session.is_cancelled());
        assert!(!fixture.has_session(&older, "alice"));
        assert!(fixture.has_session(&newer, "alice"));
    }

    #[tokio::test(start_paused = true)]
    async fn full_table_evicts_session_of_other_caller_only_after_minimum_idle_time() {
        let fixture = Fixture::new(1).await;
        let session = fixture.create_session("alice").unwrap();
        advance(MIN_IDLE_BEFORE_EVICTION).await;
        assert!(matches!(fixture.create_session("bob"), Err(CreateSessionError::LimitReached(1))));
        advance(SECOND).await;
        assert!(fixture.create_session("bob").is_ok());
        assert!(!fixture.has_session(&session, "alice"));
    }

    #[tokio::test(start_paused = true)]
    async fn terminating_sessions_count_towards_task_limit() {
        let fixture = Fixture::new(1).await;
        fixture.create_session("alice").unwrap();
        fixture.create_session("alice").unwrap();
        assert!(fixture.create_session("alice").is_err());
        tokio::time::sleep(SECOND).await;
        assert!(fixture.create_session("alice").is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn session_with_open_stream_is_never_evicted() {
        let fixture = Fixture::new(1).await;
        let session = fixture.create_session("alice").unwrap();
        let stream = session.http_session.lock_streams().open_standalone_stream();
        advance(2 * SECOND).await;
        fixture.table.evict_idle_sessions(SECOND);
        assert!(fixture.create_session("alice").is_err());
        assert!(fixture.has_session(&session, "alice"));

        drop(stream);
        fixture.table.evict_idle_sessions(SECOND);
        assert_eq!(fixture.table.session_count(), 0);
    }

    #[tokio::test(start_paused = true)]
    async fn close_waits_for_session_tasks() {
        let fixture = Fixture::new(1).await;
        let session = fixture.create_session("alice").unwrap();
        let stream = session.http_session.lock_streams().open_standalone_stream();
        fixture.table.close().await;
        assert!(stream.is_closed());
        assert!(fixture.table.tasks.is_empty());
        assert_eq!(fixture.table.session_count(), 0);
    }

    #[tokio::test(start_paused = true)]
    async fn full_table_converges_to_equal_shares() {
        let fixture = Fixture::new(4).await;
        let open_stream = |subject| {
            let session = fixture.create_session(subject).ok()?;
            Some(session.http_session.lock_streams().open_standalone_stream())
        };
        let alice_streams: Vec<_> = std::iter::from_fn(|| open_stream("alice")).collect();
        assert_eq!(alice_streams.len(), 4);
        let bob_streams: Vec<_> = std::iter::from_fn(|| open_stream("bob")).collect();
        assert_eq!(bob_streams.len(), 2);
        assert!(open_stream("alice").is_none());
    }

    #[tokio::test(start_paused = true)]
    async fn terminating_sessions_of_one_caller_do_not_block_another() {
        let fixture = Fixture::new(2).await;
        while fixture.create_session("alice").is_ok() {}
        assert!(fixture.create_session("bob").is_ok());
    }
}
