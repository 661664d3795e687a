//! The timeout of each request that is forwarded to a server.
//!
//! A request times out after `proxy.timeout` without activity. Activity is a progress notification
//! with that request's token, or time that the server spends waiting for the client. That waiting
//! time counts for every open request, because a stdio server does not indicate which request it is
//! processing.

use std::collections::hash_map::Entry;
use std::pin::pin;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};
use toolgate_mcp::peer::Peer;
use toolgate_mcp::{Message, RequestId, RpcError};

/// Activity extends a request's total time to at most this multiple of `proxy.timeout`.
const MAX_TIMEOUT_MULTIPLE: u32 = 12;
/// Caps `proxy.timeout`, so that adding it to an `Instant` cannot overflow.
const MAX_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 60 * 60);
const PROGRESS_TOKEN: &str = "progressToken";

/// A string or an integer, like a request id.
type ProgressToken = RequestId;

#[derive(Default)]
pub(super) struct RequestTimeouts {
    progress: Mutex<HashMap<ProgressToken, Progress>>,
    /// The time at which the client last responded to a request from the server.
    client_responded_at: Mutex<Option<Instant>>,
}

#[derive(Default)]
struct Progress {
    /// The number of open requests with this token, which exceeds 1 only if a client reuses it.
    request_count: usize,
    reported_at: Option<Instant>,
}

impl RequestTimeouts {
    /// Sends `request` to `server` and waits for the response. A timeout cancels the request.
    pub(super) async fn send_request(
        &self,
        server: &Peer,
        request: Message,
        timeout: Duration,
    ) -> Result<Message, RpcError> {
        let timeout = timeout.min(MAX_TIMEOUT);
        let raw_id = request.raw_id();
        let started_at = Instant::now();
        let progress = find_progress_token(&request).map(|token| self.track_progress(token));
        let mut response = pin!(server.send_request(request));
        let mut deadline = started_at + timeout;
        loop {
            if let Ok(response) = timeout_at(deadline, &mut response).await {
                return response;
            }
            let active_at = if server.has_inbound_requests() {
                deadline
            } else {
                let reported_at = progress.as_ref().and_then(ProgressGuard::reported_at);
                reported_at.max(*self.client_responded_at.lock()).unwrap_or(started_at)
            };
            deadline = (active_at + timeout).min(started_at + timeout * MAX_TIMEOUT_MULTIPLE);
            if deadline <= Instant::now() {
                server.try_send(Message::cancellation(raw_id));
                return Err(RpcError::internal(format_args!(
                    "the server did not respond within `proxy.timeout` ({timeout:?})"
                )));
            }
        }
    }

    /// Extends the timeout of the request whose token is in the progress `notification`.
    pub(super) fn record_progress(&self, notification: &Message) {
        if let Ok(params) = notification.params(&[])
            && let Some(token) = params.get(PROGRESS_TOKEN).and_then(ProgressToken::from_json)
            && let Some(progress) = self.progress.lock().get_mut(&token)
        {
            progress.reported_at = Some(Instant::now());
        }
    }

    /// Restarts every timeout, since the server was waiting for the client until this response.
    pub(super) fn record_client_response(&self) {
        *self.client_responded_at.lock() = Some(Instant::now());
    }

    fn track_progress(&self, token: ProgressToken) -> ProgressGuard<'_> {
        self.progress.lock().entry(token.clone()).or_default().request_count += 1;
        ProgressGuard { timeouts: self, token }
    }
}

/// Keeps a progress token registered until its request finishes or is cancelled.
struct ProgressGuard<'a> {
    timeouts: &'a RequestTimeouts,
    token: ProgressToken,
}

impl ProgressGuard<'_> {
    fn reported_at(&self) -> Option<Instant> {
        self.timeouts.progress.lock().get(&self.token)?.reported_at
    }
}

impl Drop for ProgressGuard<'_> {
    fn drop(&mut self) {
        if let Entry::Occupied(mut entry) = self.timeouts.progress.lock().entry(self.token.clone())
        {
            entry.get_mut().request_count -= 1;
            if entry.get().request_count == 0 {
                entry.remove();
            }
        }
    }
}

fn find_progress_token(request: &Message) -> Option<ProgressToken> {
    let meta = request.params(&[]).ok()?.get("_meta")?;
    // The substring test avoids parsing `_meta` for a request without a token.
    if !meta.text().contains(PROGRESS_TOKEN) {
        return None;
    }
    ProgressToken::from_json(meta.members(&[]).ok()?.get(PROGRESS_TOKEN)?)
}
