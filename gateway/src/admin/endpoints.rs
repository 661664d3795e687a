//! The responses of the admin endpoints.

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, StatusCode};
use http_body_util::Full;

use crate::heartbeat::HEARTBEAT_TIMEOUT;
use crate::reload::ReloadableHost;

const PLAIN_TEXT: &str = "text/plain; charset=utf-8";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Response = http::Response<Full<Bytes>>;

#[derive(Debug, thiserror::Error)]
enum ProbeError {
    #[error("{0} worker threads have run no task for {HEARTBEAT_TIMEOUT:?}")]
    StalledWorkers(usize),
    #[error("stopping")]
    Stopping,
    #[error("the audit log is required, and cannot be written")]
    AuditUnavailable,
}

pub(super) fn route_request(reloadable_host: &ReloadableHost, path: &str) -> Response {
    if path == "/metrics" {
        let metrics = reloadable_host.metrics.encode(&reloadable_host.host());
        return build_response(StatusCode::OK, OPEN_METRICS, metrics);
    }
    handle_probe(reloadable_host, path).unwrap_or_else(|| {
        build_response(StatusCode::NOT_FOUND, PLAIN_TEXT, "try /healthz, /readyz or /metrics\n")
    })
}

/// Responds to a liveness or readiness probe. Returns `None` for any other `path`.
pub(crate) fn handle_probe(reloadable_host: &ReloadableHost, path: &str) -> Option<Response> {
    let result = match path {
        "/healthz" => check_liveness(reloadable_host),
        "/readyz" => check_readiness(reloadable_host),
        _ => return None,
    };
    Some(match result {
        Ok(()) => build_response(StatusCode::OK, PLAIN_TEXT, "ok\n"),
        Err(error) => {
            build_response(StatusCode::SERVICE_UNAVAILABLE, PLAIN_TEXT, format!("{error}\n"))
        }
    })
}

/// Checks the worker threads. The thread that accepts connections needs no check: no probe gets a
/// response while it is blocked.
fn check_liveness(reloadable_host: &ReloadableHost) -> Result<(), ProbeError> {
    match reloadable_host.heartbeats.count_stalled_runtimes() {
        0 => Ok(()),
        stalled_count => Err(ProbeError::StalledWorkers(stalled_count)),
    }
}

/// Ignores the store: an unreachable database affects every replica, so routing traffic to another
/// replica would not restore service.
fn check_readiness(reloadable_host: &ReloadableHost) -> Result<(), ProbeError> {
    if reloadable_host.is_stopping() {
        Err(ProbeError::Stopping)
    } else if reloadable_host.host().audit().blocks_calls() {
        Err(ProbeError::AuditUnavailable)
    } else {
        check_liveness(reloadable_host)
    }
}

fn build_response(
    status: StatusCode,
    content_type: &'static str,
    body: impl Into<Bytes>,
) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

#[cfg(test)]
mod tests {
    use tokio::runtime::{Builder, Handle};
    use toolgate::{Host, State};

    use super::*;

    #[tokio::test]
    async fn probes_fail_only_while_worker_runs_no_task() {
        let builder = Host::builder().state(State::in_memory()).without_default_plugins();
        let reloadable_host = ReloadableHost::load(builder, None).await.unwrap();
        let get_statuses =
            || ["/healthz", "/readyz"].map(|path| route_request(&reloadable_host, path).status());
        tokio::time::pause();
        reloadable_host.heartbeats.monitor_runtime(&Handle::current());
        tokio::time::sleep(2 * HEARTBEAT_TIMEOUT).await;
        assert_eq!(get_statuses(), [StatusCode::OK; 2]);

        let undriven_runtime = Builder::new_current_thread().enable_time().build().unwrap();
        reloadable_host.heartbeats.monitor_runtime(undriven_runtime.handle());
        tokio::time::sleep(2 * HEARTBEAT_TIMEOUT).await;
        let statuses = get_statuses();
        undriven_runtime.shutdown_background();
        assert_eq!(statuses, [StatusCode::SERVICE_UNAVAILABLE; 2]);
    }
}
