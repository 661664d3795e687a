//! Detecting that a file is still open for writing, on Linux.
//!
//! The kernel refuses a read lease on a file that has a writer, which is an exact, stateless test.
//! Only the file's owner may request a lease, so for any other file inotify reports whether a close
//! has followed the last modification. Neither mechanism detects a writer on another machine.

use std::ffi::{OsStr, OsString, c_int};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use foldhash::HashSet;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

/// From `asm-generic/fcntl.h`. The `libc` crate lacks it.
const F_SETSIG: c_int = 10;
/// The magic numbers of NFS, CIFS and SMB2, which also refuse a lease on a file without a writer.
const NETWORK_FILESYSTEMS: [u32; 3] = [0x6969, 0xFF53_4D42, 0xFE53_4D42];
const EVENT_BUFFER_BYTES: usize = 4096;

#[derive(Debug, Default)]
pub(super) struct WriterDetector {
    /// Created for the first file that cannot be leased, because each user is limited to few
    /// inotify instances.
    write_tracker: Option<WriteTracker>,
}

impl WriterDetector {
    /// Prepares [`has_writer`](Self::has_writer) for writes to `path` that start later.
    pub(super) fn track_file(&mut self, path: &Path) {
        self.has_writer(path);
    }

    /// Whether a process is known to have the regular file at `path` open for writing.
    pub(super) fn has_writer(&mut self, path: &Path) -> bool {
        match has_lease_conflict(path).or_else(|_| self.has_unclosed_write(path)) {
            Ok(has_writer) => has_writer,
            // The file's fingerprint reports its removal.
            Err(error) if error.kind() == ErrorKind::NotFound => false,
            Err(error) => {
                tracing::warn!("cannot detect incomplete writes to `{}`: {error}", path.display());
                false
            }
        }
    }

    fn has_unclosed_write(&mut self, path: &Path) -> io::Result<bool> {
        let write_tracker = match &mut self.write_tracker {
            Some(write_tracker) => write_tracker,
            None => self.write_tracker.insert(WriteTracker::new()?),
        };
        write_tracker.has_unclosed_write(path)
    }
}

/// Takes and releases a read lease on `path`. Fails if this process cannot lease the file.
fn has_lease_conflict(path: &Path) -> io::Result<bool> {
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    if NETWORK_FILESYSTEMS.contains(&(rustix::fs::fstatfs(&file)?.f_type as u32)) {
        return Err(ErrorKind::Unsupported.into());
    }
    // A writer that opens the file during the lease raises a signal. The default, SIGIO, would
    // terminate the process, while SIGURG is ignored.
    call_fcntl(&file, F_SETSIG, libc::SIGURG)?;
    match call_fcntl(&file, libc::F_SETLEASE, libc::F_RDLCK) {
        Ok(()) => call_fcntl(&file, libc::F_SETLEASE, libc::F_UNLCK).map(|()| false),
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(true),
        Err(error) => Err(error),
    }
}

#[expect(unsafe_code, reason = "neither the standard library nor rustix supports leases")]
fn call_fcntl(file: &File, command: c_int, argument: c_int) -> io::Result<()> {
    // SAFETY: `file` keeps the descriptor open, and each `command` in this module takes an integer.
    let status = unsafe { libc::fcntl(file.as_raw_fd(), command, argument) };
    if status == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// The source of an inotify event.
#[derive(Debug, Eq, Hash, PartialEq)]
struct EventSource {
    watch_descriptor: i32,
    /// The name of an entry in a watched directory, or `None` for a watched file.
    file_name: Option<OsString>,
}

#[derive(Debug)]
struct WriteTracker {
    inotify: OwnedFd,
    /// The files that were modified and have not been closed, replaced or removed since.
    unclosed_files: HashSet<EventSource>,
}

impl WriteTracker {
    fn new() -> io::Result<Self> {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        Ok(Self { inotify, unclosed_files: HashSet::default() })
    }

    /// Watches `path` from the first call on. The watch on its directory covers a new file of the
    /// same name, and the watch on the file covers a write through a hard link or a bind mount.
    fn has_unclosed_write(&mut self, path: &Path) -> io::Result<bool> {
        let path = path.canonicalize()?;
        let file = self.add_watch(&path, None)?;
        let entry = self.add_watch(path.parent().unwrap_or(&path), path.file_name());
        self.read_events();
        Ok(self.unclosed_files.contains(&file)
            || entry.is_ok_and(|entry| self.unclosed_files.contains(&entry)))
    }

    /// Returns the existing watch descriptor if `path` is already watched.
    fn add_watch(&self, path: &Path, file_name: Option<&OsStr>) -> io::Result<EventSource> {
        let flags = WatchFlags::MODIFY
            | WatchFlags::CLOSE_WRITE
            | WatchFlags::MOVE
            | WatchFlags::DELETE
            | WatchFlags::EXCL_UNLINK;
        let watch_descriptor = inotify::add_watch(&self.inotify, path, flags)?;
        Ok(EventSource { watch_descriptor, file_name: file_name.map(Into::into) })
    }

    fn read_events(&mut self) {
        let mut buffer = [MaybeUninit::uninit(); EVENT_BUFFER_BYTES];
        let mut reader = inotify::Reader::new(&self.inotify, &mut buffer);
        while let Ok(event) = reader.next() {
            let file_name = event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()).into());
            let source = EventSource { watch_descriptor: event.wd(), file_name };
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                // A close may have been lost, which would block every later reload.
                self.unclosed_files.clear();
            } else if event.events().contains(ReadFlags::MODIFY) {
                self.unclosed_files.insert(source);
            } else {
                self.unclosed_files.remove(&source);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::Write;

    use super::*;

    fn open_and_write(path: &Path) -> File {
        let mut file = File::create(path).unwrap();
        file.write_all(b"partial").unwrap();
        file
    }

    #[test]
    fn inotify_reports_write_until_close_or_replacement() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("policy.cedar");
        fs::write(&path, "complete").unwrap();
        let mut tracker = WriteTracker::new().unwrap();
        assert!(!tracker.has_unclosed_write(&path).unwrap());

        let writer = open_and_write(&path);
        assert!(tracker.has_unclosed_write(&path).unwrap());
        drop(writer);
        assert!(!tracker.has_unclosed_write(&path).unwrap());

        fs::remove_file(&path).unwrap();
        let _writer = open_and_write(&path);
        assert!(tracker.has_unclosed_write(&path).unwrap());
        let replacement = directory.path().join("replacement");
        fs::write(&replacement, "complete").unwrap();
        fs::rename(&replacement, &path).unwrap();
        assert!(!tracker.has_unclosed_write(&path).unwrap());
    }
}
