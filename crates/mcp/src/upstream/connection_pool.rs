//! One thread's HTTP/1 connections to one server, kept in hyper-util's connection cache.
//!
//! The cache is a plain list. hyper-util's `legacy::Client` would also build, hash and look up a
//! key for each request, to support other hosts.
//!
//! # Invariants
//!
//! - Every task is spawned on the current runtime, so a connection stays on its pool's thread.
//! - A connection carries a request only if it has been idle for less than [`IDLE_TIMEOUT`].
//! - A request is retried only if none of it was written.

use std::future::{Ready, ready};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::{Request, Response, Uri};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::pool::cache;
use hyper_util::rt::TokioExecutor;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;
use tower::{BoxError, Service, ServiceExt, service_fn};

/// Node and uvicorn close an idle connection after 5 seconds. A request that is written while the
/// connection is being closed would fail, because the request cannot be retried.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

pub(super) type Connector = HttpsConnector<HttpConnector>;
type ResponseFuture = BoxFuture<'static, Result<Response<Incoming>, BoxError>>;

pub(super) struct ConnectionPool {
    /// A closure, because hyper-util does not export the types of its cache.
    send_request: Box<dyn Fn(Request<Full<Bytes>>) -> ResponseFuture + Send + Sync>,
    _eviction_task: AbortOnDropHandle<()>,
}

impl ConnectionPool {
    /// Creates a pool, and spawns the task that closes its expired connections.
    pub(super) fn new(connector: Connector, uri: Uri) -> Self {
        // The cache is cloned for each request, together with this closure.
        let origin = Arc::new(Origin { connector, uri });
        let connect = service_fn(move |()| origin.clone().open_connection().boxed());
        let cache = cache::builder().executor(TokioExecutor::new()).build(connect);

        let mut evicted_cache = cache.clone();
        let eviction_task = tokio::spawn(async move {
            loop {
                sleep(IDLE_TIMEOUT).await;
                evicted_cache.retain(|connection| connection.is_usable());
            }
        });

        let send_request = move |mut request| -> ResponseFuture {
            let mut cache = cache.clone();
            Box::pin(async move {
                loop {
                    let mut cached = cache.ready().await?.call(()).await?;
                    if cached.ready().await.is_err() {
                        continue;
                    }
                    let connection = cached.inner_mut();
                    let is_reused = std::mem::replace(&mut connection.has_sent_request, true);
                    let mut error = match connection.sender.try_send_request(request).await {
                        Ok(response) => {
                            // Dropping `cached` returns it to the cache, which must wait until the
                            // response body has been read.
                            if connection.sender.is_ready() {
                                connection.idle_since = Instant::now();
                            } else {
                                tokio::spawn(async move {
                                    cached.inner_mut().wait_until_idle().await;
                                    _ = cached.ready().await;
                                });
                            }
                            return Ok(response);
                        }
                        Err(error) => error,
                    };
                    // The failed health check prevents the connection from being returned to the
                    // cache.
                    _ = cached.ready().await;
                    // hyper returns the request only if none of it was written.
                    match error.take_message() {
                        Some(unsent_request) if is_reused => request = unsent_request,
                        _ => return Err(error.into_error().into()),
                    }
                }
            })
        };
        Self {
            send_request: Box::new(send_request),
            _eviction_task: AbortOnDropHandle::new(eviction_task),
        }
    }

    pub(super) fn send_request(&self, request: Request<Full<Bytes>>) -> ResponseFuture {
        (self.send_request)(request)
    }
}

struct Origin {
    connector: Connector,
    uri: Uri,
}

impl Origin {
    async fn open_connection(self: Arc<Self>) -> Result<Connection, BoxError> {
        let socket = self.connector.clone().oneshot(self.uri.clone()).await?;
        let (mut sender, driver) = http1::handshake(socket).await?;
        tokio::spawn(driver);
        sender.ready().await?;
        Ok(Connection { sender, idle_since: Instant::now(), has_sent_request: false })
    }
}

struct Connection {
    sender: http1::SendRequest<Full<Bytes>>,
    idle_since: Instant,
    has_sent_request: bool,
}

impl Connection {
    /// Returns `false` if the connection is expired, closed, or busy with a cancelled request.
    fn is_usable(&self) -> bool {
        self.sender.is_ready() && self.idle_since.elapsed() < IDLE_TIMEOUT
    }

    fn check_health(&self) -> Result<(), UnusableConnection> {
        self.is_usable().ok_or(UnusableConnection)
    }

    /// Waits until the response body has been read, or the connection has closed.
    async fn wait_until_idle(&mut self) {
        _ = self.sender.ready().await;
        self.idle_since = Instant::now();
    }
}

struct UnusableConnection;

/// The health check. A connection whose `poll_ready` has failed is not returned to the cache.
impl Service<()> for Connection {
    type Response = ();
    type Error = UnusableConnection;
    type Future = Ready<Result<(), UnusableConnection>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), UnusableConnection>> {
        Poll::Ready(self.check_health())
    }

    fn call(&mut self, (): ()) -> Self::Future {
        ready(self.check_health())
    }
}
