//! The listener of `serve`, `extmcp` and the admin endpoints: binding, a bounded accept loop and
//! graceful shutdown.
//!
//! # Invariants
//!
//! - Each accepted socket comes with one [`ConnectionGuard`]. The connection counts against
//!   `max_connections`, and delays [`OpenConnections::drain`], until that guard is dropped.
//! - A permit is acquired before `accept`, so excess clients wait in the kernel's backlog.
//! - [`Listener::accept_until`] closes the listening socket before it returns the handle that
//!   drains, so no connection is accepted during a drain.
//!
//! The listener spawns nothing: its caller chooses the runtime of each connection.

use std::fs::{self, Permissions};
use std::net::SocketAddr;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use hyper_util::server::graceful::GracefulConnection;
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

/// Delay after a failed `accept`. The usual cause is the file descriptor limit, which an immediate
/// retry would hit again.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(50);
/// Read and write permission for the owner and the group.
const UNIX_SOCKET_MODE: u32 = 0o660;

/// A TCP or Unix address to listen on.
#[derive(Clone, Debug)]
pub enum Address {
    /// An IP address and a port. Port 0 selects a free port.
    Tcp(SocketAddr),
    /// The path of a socket that only this user and group may connect to.
    Unix(PathBuf),
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(f),
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
        }
    }
}

/// A failure to bind an address, usually because it is in use or is not local.
#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}: {cause}; name another address")]
pub struct BindError {
    address: String,
    cause: io::Error,
}

/// A connection accepted on an [`Address`].
pub(crate) type Socket = Either<TcpStream, UnixStream>;

/// An address type, which determines the type of the accepted sockets.
pub(crate) trait ListenAddress: fmt::Display + Sized {
    type ListeningSocket;
    type Socket;

    /// Returns the listening socket and its local address, in which port 0 is resolved.
    async fn bind(&self) -> io::Result<(Self::ListeningSocket, Self)>;

    async fn accept(listener: &Self::ListeningSocket) -> io::Result<Self::Socket>;
}

impl ListenAddress for SocketAddr {
    type ListeningSocket = TcpListener;
    type Socket = TcpStream;

    async fn bind(&self) -> io::Result<(TcpListener, Self)> {
        let listener = TcpListener::bind(self).await?;
        let local_address = listener.local_addr()?;
        Ok((listener, local_address))
    }

    async fn accept(listener: &TcpListener) -> io::Result<TcpStream> {
        let (socket, _) = listener.accept().await?;
        // This fails only if the peer has already disconnected, which the first read reports.
        _ = socket.set_nodelay(true);
        Ok(socket)
    }
}

impl ListenAddress for Address {
    type ListeningSocket = Either<TcpListener, UnixListener>;
    type Socket = Socket;

    async fn bind(&self) -> io::Result<(Self::ListeningSocket, Self)> {
        match self {
            Self::Tcp(address) => {
                let (listener, local_address) = address.bind().await?;
                Ok((Either::Left(listener), Self::Tcp(local_address)))
            }
            Self::Unix(path) => Ok((Either::Right(bind_unix_socket(path).await?), self.clone())),
        }
    }

    async fn accept(listener: &Self::ListeningSocket) -> io::Result<Socket> {
        match listener {
            Either::Left(tcp) => SocketAddr::accept(tcp).await.map(Either::Left),
            Either::Right(unix) => unix.accept().await.map(|(socket, _)| Either::Right(socket)),
        }
    }
}

/// Binds `path`, replacing a stale socket file that no process listens on.
async fn bind_unix_socket(path: &Path) -> io::Result<UnixListener> {
    let is_socket = path.symlink_metadata().is_ok_and(|metadata| metadata.file_type().is_socket());
    if is_socket
        && let Err(error) = UnixStream::connect(path).await
        && error.kind() == io::ErrorKind::ConnectionRefused
    {
        fs::remove_file(path)?;
    }
    let listener = UnixListener::bind(path)?;
    fs::set_permissions(path, Permissions::from_mode(UNIX_SOCKET_MODE))?;
    Ok(listener)
}

/// A bound socket with a limit on its open connections.
pub(crate) struct Listener<A: ListenAddress> {
    socket: A::ListeningSocket,
    local_address: A,
    permits: Arc<Semaphore>,
}

impl<A: ListenAddress> Listener<A> {
    pub(crate) async fn bind(address: A, max_connections: usize) -> Result<Self, BindError> {
        let (socket, local_address) = address
            .bind()
            .await
            .map_err(|cause| BindError { address: address.to_string(), cause })?;
        Ok(Self { socket, local_address, permits: Arc::new(Semaphore::new(max_connections)) })
    }

    pub(crate) fn local_address(&self) -> &A {
        &self.local_address
    }

    /// Passes each connection to `spawn_connection` until `stop` completes, then closes the
    /// listening socket. The accepted connections keep running.
    pub(crate) async fn accept_until(
        self,
        stop: impl Future<Output = ()>,
        mut spawn_connection: impl FnMut(A::Socket, ConnectionGuard),
    ) -> OpenConnections {
        let connections = OpenConnections::default();
        let accept_loop = async {
            while let Ok(permit) = self.permits.clone().acquire_owned().await {
                match A::accept(&self.socket).await {
                    Ok(socket) => spawn_connection(socket, connections.track_connection(permit)),
                    Err(_) => sleep(ACCEPT_RETRY_DELAY).await,
                }
            }
        };
        tokio::select! {
            () = accept_loop => {}
            () = stop => {}
        }
        connections
    }
}

/// The connections of a [`Listener`] that are still open.
#[derive(Default)]
pub(crate) struct OpenConnections {
    shutdown: CancellationToken,
    tracker: TaskTracker,
}

impl OpenConnections {
    fn track_connection(&self, permit: OwnedSemaphorePermit) -> ConnectionGuard {
        ConnectionGuard {
            // Every poll of a connection locks its token. With a child token for each connection,
            // worker threads do not contend for that lock.
            shutdown: self.shutdown.child_token(),
            _tracker_token: self.tracker.token(),
            _permit: permit,
        }
    }

    /// Signals each connection to close after its in-flight requests, and waits at most
    /// `drain_timeout` for all of them to close. A second call waits again.
    pub(crate) async fn drain(&self, drain_timeout: Duration) {
        self.shutdown.cancel();
        self.tracker.close();
        _ = timeout(drain_timeout, self.tracker.wait()).await;
    }
}

/// Counts one connection as open until it is dropped.
pub(crate) struct ConnectionGuard {
    shutdown: CancellationToken,
    _tracker_token: TaskTrackerToken,
    _permit: OwnedSemaphorePermit,
}

impl ConnectionGuard {
    /// Polls a hyper `connection` to completion, and starts its graceful shutdown when a drain
    /// begins. A connection error affects only that peer, so it is discarded.
    pub(crate) async fn run_connection(self, connection: impl GracefulConnection) {
        let mut connection = pin!(connection);
        if self.shutdown.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            _ = connection.await;
        }
    }
}
