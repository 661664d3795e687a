//! The one task that detects changes to any server's pins, including other processes' changes.
//!
//! Each poll reads all revisions in one query, and reads pins only for the watched servers that
//! changed. This task is the only writer of the revision channels and of the `store_down` gauge.
//! The `servers` mutex is a leaf lock, and is never held across an await.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::watch;
use toolgate::{Host, StoreError};

/// The delay between the end of one poll and the start of the next.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// A server's last polled pin revision. The value is `None` while its pins are unreadable, except
/// that an unreachable store leaves it unchanged, because the cached pins then remain in effect.
pub(crate) type RevisionSender = watch::Sender<Option<i64>>;

/// Polls the store of the current host, until it is dropped.
#[derive(Debug)]
pub(crate) struct PinPoller {
    current_host: watch::Receiver<Host>,
    store_down: Gauge,
    servers: Mutex<Vec<WatchedServer>>,
}

#[derive(Clone, Debug)]
struct WatchedServer {
    name: Arc<str>,
    revision: Weak<RevisionSender>,
}

impl PinPoller {
    /// Starts polling in a task on the current runtime.
    pub(crate) fn start(current_host: watch::Receiver<Host>, store_down: Gauge) -> Arc<Self> {
        let poller = Arc::new(Self { current_host, store_down, servers: Mutex::default() });
        tokio::spawn(poll_until_dropped(Arc::downgrade(&poller)));
        poller
    }

    /// Returns a channel with the revision of `server`, which is updated until it is dropped.
    pub(crate) fn watch_server(&self, server: &str) -> Arc<RevisionSender> {
        let revision = Arc::new(watch::Sender::new(Some(0)));
        let watched = WatchedServer { name: server.into(), revision: Arc::downgrade(&revision) };
        self.servers.lock().push(watched);
        revision
    }

    async fn poll_store(&self) {
        let host = self.current_host.borrow().clone();
        let servers = self.prune_and_list_servers();
        let is_down = match host.pins().poll_revisions().await {
            Ok(revisions) => {
                // Concurrent, so that reading one server's pins does not delay another server's
                // update.
                let updates = servers.iter().map(async |server| {
                    let result = revisions.sync_server(&server.name).await;
                    server.publish_revision(result.as_ref().copied());
                    result
                });
                join_all(updates).await.iter().any(Result::is_err)
            }
            Err(error) => {
                servers.iter().for_each(|server| server.publish_revision(Err(&error)));
                true
            }
        };
        self.store_down.set(is_down.into());
    }

    fn prune_and_list_servers(&self) -> Vec<WatchedServer> {
        let mut servers = self.servers.lock();
        servers.retain(|server| server.revision.strong_count() > 0);
        servers.clone()
    }
}

impl WatchedServer {
    /// Wakes the server's sessions if `result` changes the published revision.
    fn publish_revision(&self, result: Result<i64, &StoreError>) {
        if let Err(StoreError::Unreachable { .. }) = result {
            return;
        }
        if let Some(sender) = self.revision.upgrade() {
            let revision = result.ok();
            sender.send_if_modified(|published| std::mem::replace(published, revision) != revision);
        }
    }
}

async fn poll_until_dropped(poller: Weak<PinPoller>) {
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        let Some(poller) = poller.upgrade() else { return };
        poller.poll_store().await;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tempfile::TempDir;
    use toolgate::{Kind, Listing, State};

    use super::*;

    async fn build_host(directory: &TempDir) -> Host {
        let builder = Host::builder().without_default_plugins();
        builder.state(State::at(directory.path())).build().await.unwrap()
    }

    /// Builds a poller without a task, so that the test decides when it polls.
    fn build_poller(host: &Host) -> PinPoller {
        let (_, current_host) = watch::channel(host.clone());
        PinPoller { current_host, store_down: Gauge::default(), servers: Mutex::default() }
    }

    async fn register_tool(host: &Host, server: &str) {
        let tool = json!({ "name": "pay", "inputSchema": { "type": "object" } });
        host.register(Listing::new(server).with(Kind::Tool, [tool])).await.unwrap();
    }

    #[tokio::test]
    async fn wakes_only_servers_that_changed() {
        let directory = TempDir::new().unwrap();
        let poller = build_poller(&build_host(&directory).await);
        let senders = ["changed", "unchanged"].map(|server| poller.watch_server(server));
        let [changed, unchanged] = senders.each_ref().map(|sender| sender.subscribe());

        register_tool(&build_host(&directory).await, "changed").await;
        poller.poll_store().await;
        assert!(changed.has_changed().unwrap());
        assert_eq!(*changed.borrow(), Some(1));
        assert!(!unchanged.has_changed().unwrap());
    }

    #[tokio::test]
    async fn healthy_server_does_not_clear_store_down() {
        let directory = TempDir::new().unwrap();
        let store_path = directory.path().join("toolgate.db");
        let host = build_host(&directory).await;
        register_tool(&host, "healthy").await;
        let backup = std::fs::read(&store_path).unwrap();
        register_tool(&host, "rolled-back").await;
        std::fs::write(&store_path, backup).unwrap();

        let poller = build_poller(&host);
        let rolled_back = poller.watch_server("rolled-back");
        let healthy = poller.watch_server("healthy");
        poller.poll_store().await;
        assert_eq!([*rolled_back.borrow(), *healthy.borrow()], [None, Some(1)]);
        assert_eq!(poller.store_down.get(), 1);

        drop(rolled_back);
        poller.poll_store().await;
        assert_eq!(poller.store_down.get(), 0);
    }
}
