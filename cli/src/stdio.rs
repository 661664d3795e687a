//! Asynchronous standard input and output for `run`.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{FileType, fstat};
use rustix::io::{ioctl_fionbio, retry_on_intr};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::unix::pipe::{Receiver, Sender};

pub fn open_stdin() -> io::Result<Box<dyn AsyncRead + Unpin>> {
    Ok(match clone_if_pollable(io::stdin())? {
        Some(pipe) => Box::new(Receiver::from_owned_fd_unchecked(pipe)?),
        None => Box::new(tokio::io::stdin()),
    })
}

pub fn open_stdout() -> io::Result<Box<dyn AsyncWrite + Unpin>> {
    Ok(match clone_if_pollable(io::stdout())? {
        Some(pipe) => Box::new(Sender::from_owned_fd_unchecked(pipe)?),
        None => Box::new(tokio::io::stdout()),
    })
}

/// Makes `stream` non-blocking and duplicates its descriptor, if it is a pipe or socket.
///
/// Polling avoids a blocking thread, which would double the latency of a call. A regular file
/// cannot be polled, and a terminal must stay blocking because the shell shares it.
fn clone_if_pollable(stream: impl AsFd) -> io::Result<Option<OwnedFd>> {
    let file_type = FileType::from_raw_mode(fstat(&stream)?.st_mode);
    if !matches!(file_type, FileType::Fifo | FileType::Socket) {
        return Ok(None);
    }
    ioctl_fionbio(&stream, true)?;
    stream.as_fd().try_clone_to_owned().map(Some)
}

/// Completes when the writer closes stdin, even if unread input remains.
pub async fn wait_for_stdin_hangup() {
    // `poll` reports `POLLHUP` even with an empty event mask.
    let poll_task = tokio::task::spawn_blocking(|| {
        retry_on_intr(|| poll(&mut [PollFd::new(&io::stdin(), PollFlags::empty())], None))
    });
    if !matches!(poll_task.await, Ok(Ok(_))) {
        std::future::pending().await
    }
}
