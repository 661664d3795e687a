//! SIGTERM and SIGINT, handled on a dedicated thread so that no blocked thread can delay them.
//!
//! | Event | Result |
//! |---|---|
//! | A signal before [`ShutdownSignals::listen`] | Exit with status 0, as nothing is in flight |
//! | The first signal after that | The command starts its graceful shutdown |
//! | A second signal, or the shutdown's timeout | Exit with status 2 |
//!
//! An upstream server runs in its own process group and does not receive these signals, so each of
//! those exits kills the servers first.

use std::sync::{Arc, Weak, mpsc};
use std::time::Duration;
use std::{io, process, thread};

use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::oneshot;
use tokio::time::timeout;
use toolgate_gateway::{ReloadableHost, kill_server_processes};

use crate::exit_status::ExitStatus;

/// Time to stop the servers and flush all output, in addition to any `serve.drain`.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);
/// Time to log the reason for a forced exit, since stderr may be blocked too.
const LOG_TIMEOUT: Duration = Duration::from_millis(100);

/// The handle of the signal thread.
pub struct ShutdownSignals(oneshot::Sender<GracefulShutdown>);

struct GracefulShutdown {
    start: oneshot::Sender<()>,
    /// The source of `serve.drain`, which a reload can change. Dangling if there is no drain.
    reloadable_host: Weak<ReloadableHost>,
}

impl ShutdownSignals {
    /// Installs the handlers, and starts the signal thread.
    pub fn install() -> io::Result<Self> {
        let (shutdown_sender, shutdown_receiver) = oneshot::channel();
        let (result_sender, result_receiver) = mpsc::channel();
        // The runtime is built on a dedicated thread, because a runtime cannot be dropped in an
        // async context.
        let run_thread = move || match create_signal_runtime() {
            Ok((runtime, signals)) => {
                _ = result_sender.send(Ok(()));
                runtime.block_on(handle_signals(signals, shutdown_receiver));
            }
            Err(error) => _ = result_sender.send(Err(error)),
        };
        thread::Builder::new().name("signals".into()).spawn(run_thread)?;
        result_receiver.recv().map_err(io::Error::other)??;
        Ok(Self(shutdown_sender))
    }

    /// Returns a future that completes on the first signal. The process exits at most
    /// [`EXIT_TIMEOUT`] later.
    pub fn listen(self) -> impl Future<Output = ()> {
        self.register_shutdown(Weak::new())
    }

    /// Like [`listen`](Self::listen), but adds the current `serve.drain` to the timeout.
    pub fn listen_with_drain(
        self,
        reloadable_host: &Arc<ReloadableHost>,
    ) -> impl Future<Output = ()> + use<> {
        self.register_shutdown(Arc::downgrade(reloadable_host))
    }

    fn register_shutdown(self, reloadable_host: Weak<ReloadableHost>) -> impl Future<Output = ()> {
        let (start, started) = oneshot::channel();
        _ = self.0.send(GracefulShutdown { start, reloadable_host });
        async { _ = started.await }
    }
}

/// Installs the handlers, and returns the future of [`ShutdownSignals::listen`].
pub fn listen_for_shutdown() -> io::Result<impl Future<Output = ()>> {
    Ok(ShutdownSignals::install()?.listen())
}

struct SignalStreams {
    terminate: Signal,
    interrupt: Signal,
}

impl SignalStreams {
    async fn receive_signal(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}

fn create_signal_runtime() -> io::Result<(Runtime, SignalStreams)> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let context = runtime.enter();
    let signals = SignalStreams {
        terminate: signal(SignalKind::terminate())?,
        interrupt: signal(SignalKind::interrupt())?,
    };
    drop(context);
    Ok((runtime, signals))
}

async fn handle_signals(
    mut signals: SignalStreams,
    mut shutdown: oneshot::Receiver<GracefulShutdown>,
) {
    signals.receive_signal().await;
    let Ok(GracefulShutdown { start, reloadable_host }) = shutdown.try_recv() else {
        force_exit(ExitStatus::Clean, "received a signal during startup".into());
    };
    let drain = reloadable_host.upgrade().map_or_default(|host| host.host().manifest().serve.drain);
    let exit_timeout = drain.saturating_add(EXIT_TIMEOUT);
    _ = start.send(());
    let reason = match timeout(exit_timeout, signals.receive_signal()).await {
        Ok(()) => "received a second signal".into(),
        Err(_) => format!("shutdown did not finish within {exit_timeout:?}"),
    };
    force_exit(ExitStatus::Failed, reason);
}

fn force_exit(status: ExitStatus, reason: String) -> ! {
    kill_server_processes();
    let (logged_sender, logged_receiver) = mpsc::channel();
    _ = thread::Builder::new().spawn(move || {
        tracing::warn!("exiting immediately: {reason}");
        _ = logged_sender.send(());
    });
    _ = logged_receiver.recv_timeout(LOG_TIMEOUT);
    process::exit(status as i32)
}
