//! The future that handles one request. The connection's task polls it inline, so most responses
//! reach the socket without a queue or a task switch.

use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use toolgate_mcp::peer::ReservedResponse;

/// If dropped before completion, the future is spawned as a task that enqueues its response.
pub(super) struct RequestTask(Option<BoxFuture<'static, Option<ReservedResponse>>>);

impl RequestTask {
    pub(super) fn new(future: BoxFuture<'static, Option<ReservedResponse>>) -> Self {
        Self(Some(future))
    }

    /// Returns `None` if there is no response to send, as for a cancelled request.
    pub(super) async fn run_inline(mut self) -> Option<ReservedResponse> {
        let response = self.0.as_mut()?.await;
        self.0 = None;
        response
    }
}

impl Drop for RequestTask {
    fn drop(&mut self) {
        if let Some(future) = self.0.take()
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(async move {
                if let Some(response) = future.await {
                    response.enqueue();
                }
            });
        }
    }
}
