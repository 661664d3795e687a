//! Detecting file changes by polling. Filesystem events would miss a replaced symbolic link and
//! changes on a network mount.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Also the debounce time: a change is reported once two consecutive polls agree.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
struct FileFingerprint {
    inode: u64,
    size: u64,
    ctime_seconds: i64,
    ctime_nanoseconds: i64,
}

impl FileFingerprint {
    /// Returns `None` unless `path` is a regular file. A pipe, as in `--manifest <(...)`, cannot be
    /// read twice, so it must never trigger a reload.
    fn from_path(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok().filter(|metadata| metadata.is_file())?;
        Some(Self {
            inode: metadata.ino(),
            size: metadata.size(),
            ctime_seconds: metadata.ctime(),
            ctime_nanoseconds: metadata.ctime_nsec(),
        })
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct FileWatcher {
    paths: Vec<PathBuf>,
    /// The fingerprint of each of `paths` at the time it was added.
    baseline: Vec<Option<FileFingerprint>>,
}

impl FileWatcher {
    pub(super) fn add_file(&mut self, path: PathBuf) {
        self.baseline.push(FileFingerprint::from_path(&path));
        self.paths.push(path);
    }

    /// Yields the regular files whose baseline is not also in `earlier`.
    pub(super) fn iter_changed_since(&self, earlier: &Self) -> impl Iterator<Item = &Path> {
        self.iter_files()
            .filter(|file| !earlier.iter_files().any(|earlier_file| earlier_file == *file))
            .map(|(path, _)| path)
    }

    fn iter_files(&self) -> impl Iterator<Item = (&Path, FileFingerprint)> {
        let files = self.paths.iter().zip(&self.baseline);
        files.filter_map(|(path, fingerprint)| Some((path.as_path(), (*fingerprint)?)))
    }

    pub(super) fn has_changes(&self) -> bool {
        self.read_fingerprints() != self.baseline
    }

    /// Waits until the files differ from the baseline and have been stable for `POLL_INTERVAL`.
    pub(super) async fn wait_for_change(&self) {
        let mut previous = self.baseline.clone();
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let current = self.read_fingerprints();
            if current == previous && current != self.baseline {
                return;
            }
            previous = current;
        }
    }

    fn read_fingerprints(&self) -> Vec<Option<FileFingerprint>> {
        self.paths.iter().map(|path| FileFingerprint::from_path(path)).collect()
    }
}
