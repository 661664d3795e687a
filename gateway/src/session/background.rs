//! The background work of a session, which is not triggered by a message.

use tokio::time::sleep;

use super::catalog_cache::REFETCH_DELAY;
use super::client::ClientState;
use super::upstream::UpstreamSession;

/// Runs the background loops of `upstream`. Never returns.
pub(super) async fn maintain_upstream(client: &ClientState, upstream: &UpstreamSession) {
    tokio::join!(
        relay_list_changes(client, upstream),
        watch_pins_and_reloads(client, upstream),
        upstream.catalogs.run_prefetches(),
        upstream.tasks.sweep_expired_tasks(),
    );
}

/// Refetches each changed list, and only then notifies the client.
async fn relay_list_changes(client: &ClientState, upstream: &UpstreamSession) {
    let catalogs = &upstream.catalogs;
    loop {
        catalogs.notifications().wait_until_pending().await;
        catalogs.refetch_changed_lists(&client.latest_caller()).await;
        for notification in catalogs.notifications().take_all() {
            client.send_list_changed(notification, catalogs.latest_protocol_mode()).await;
        }
        sleep(REFETCH_DELAY).await;
    }
}

async fn watch_pins_and_reloads(client: &ClientState, upstream: &UpstreamSession) {
    let mut pin_revisions = upstream.context.revision.subscribe();
    let mut hosts = upstream.context.reloadable_host.changes();
    loop {
        tokio::select! {
            _ = pin_revisions.changed() => {}
            _ = hosts.changed() => {}
        }
        let _permit = upstream.context.refresh_permits.acquire().await;
        upstream.catalogs.refresh_catalogs(&client.latest_caller()).await;
    }
}
