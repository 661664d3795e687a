//! The stdio transport to a server that runs as a child process.
//!
//! # Shutdown
//!
//! Shutdown begins when `stop` completes, stdout reaches EOF, or the process exits. Then:
//!
//! 1. The queued messages are written, and stdin is closed.
//! 2. The process group gets SIGTERM when the process exits, or after [`SIGTERM_DELAY`].
//! 3. The process group gets SIGKILL when the process exits, or after [`SIGKILL_DELAY`].
//!
//! # Invariants
//!
//! - The process leads its own group, and dropping [`ChildProcess`] kills that group. No descendant
//!   in the group outlives [`run_transport`], even if that future is cancelled.
//! - Stdout is read throughout shutdown, so the server can finish its responses and never blocks
//!   on a full pipe.
//! - No step waits for a pipe, so a server that stops reading or writing cannot delay shutdown.
//! - An exit status is an error only if the server ended the connection and needed no signal.

use std::future::pending;
use std::io::ErrorKind;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use rustix::process::{Pid, Signal};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use super::process_groups::ProcessGroup;
use super::{Command, MessageHandler, StopReason, UpstreamError};
use crate::budget::Account;
use crate::message::Message;
use crate::ndjson::{MessageReader, write_messages};

/// Time from the client's EOF until SIGTERM.
const SIGTERM_DELAY: Duration = Duration::from_millis(2000);
/// Time from the client's EOF until SIGKILL.
const SIGKILL_DELAY: Duration = Duration::from_millis(2600);
/// Subtracted from both delays when shutdown was not caused by the client's EOF. A client that
/// sends SIGTERM to Toolgate sends SIGKILL shortly afterward, so the child process must be stopped
/// first.
const FAST_SHUTDOWN_OFFSET: Duration = Duration::from_millis(1700);
/// Time for reading the remaining output of a process that has exited.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(250);

pub(super) async fn run_transport(
    command: &Command,
    handler: &Arc<impl MessageHandler>,
    mut outbound: mpsc::Receiver<Message>,
    account: Account,
    stop: impl Future<Output = StopReason>,
) -> Result<(), UpstreamError> {
    let (mut child, stdin, stdout) = ChildProcess::spawn(command)?;
    let close_stdin = CancellationToken::new();
    let stdout_closed = CancellationToken::new();

    let write_stdin = async {
        _ = write_messages(&mut outbound, stdin, close_stdin.cancelled()).await;
        // Senders then fail immediately, and do not wait for queue capacity.
        drop(outbound);
    };
    let read_stdout = async {
        let mut reader = MessageReader::new(stdout, account);
        while let Some(message) = reader.next_message().await {
            handler.handle_message(message).await;
        }
        stdout_closed.cancel();
    };
    let supervise_child = async {
        let cause = tokio::select! {
            reason = stop => ShutdownCause::Stopped(reason),
            () = stdout_closed.cancelled() => ShutdownCause::ServerClosed,
            // A descendant can keep stdout open after the process has exited.
            () = child.wait().then(|_| sleep(FLUSH_TIMEOUT)) => ShutdownCause::ServerClosed,
        };
        close_stdin.cancel();
        match (cause, child.shut_down(cause).await) {
            (ShutdownCause::ServerClosed, Some(status)) if !status.success() => {
                Err(UpstreamError::Exited(status))
            }
            _ => Ok(()),
        }
    };
    tokio::select! {
        result = supervise_child => result,
        never = async { tokio::join!(write_stdin, read_stdout) }.then(|_| pending()) => never,
    }
}

#[derive(Clone, Copy)]
enum ShutdownCause {
    Stopped(StopReason),
    /// The server exited or closed its stdout.
    ServerClosed,
}

impl ShutdownCause {
    fn compute_deadline(self, delay: Duration) -> Instant {
        match self {
            Self::Stopped(StopReason::ClientClosed(closed_at)) => closed_at + delay,
            _ => Instant::now() + (delay - FAST_SHUTDOWN_OFFSET),
        }
    }
}

/// A process group leader. Dropping it kills the group.
struct ChildProcess {
    group: Option<ProcessGroup>,
    process: tokio::process::Child,
}

impl ChildProcess {
    fn spawn(command: &Command) -> Result<(Self, ChildStdin, ChildStdout), UpstreamError> {
        let mut process = command
            .to_process_command()?
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .process_group(0)
            .spawn()
            .map_err(|error| command.build_spawn_error(error))?;
        let group_id = process.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        let group = group_id.map(ProcessGroup::register);
        let Some((stdin, stdout)) = process.stdin.take().zip(process.stdout.take()) else {
            return Err(command.build_spawn_error(ErrorKind::BrokenPipe.into()));
        };
        Ok((Self { group, process }, stdin, stdout))
    }

    async fn wait(&mut self) -> Option<ExitStatus> {
        self.process.wait().await.ok()
    }

    /// Performs steps 2 and 3 of shutdown. Returns the status if the process exited before SIGTERM.
    async fn shut_down(mut self, cause: ShutdownCause) -> Option<ExitStatus> {
        let sigterm_deadline = cause.compute_deadline(SIGTERM_DELAY);
        let sigkill_deadline = cause.compute_deadline(SIGKILL_DELAY);
        let status = timeout_at(sigterm_deadline, self.wait()).await.unwrap_or_default();
        if let Some(group) = &self.group {
            group.send_signal(Signal::TERM);
        }
        _ = timeout_at(sigkill_deadline, self.wait()).await;
        status
    }
}
