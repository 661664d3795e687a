//! The writer detector of systems other than Linux, which have no call that reports a file's
//! writers. Only the watcher's debounce time applies there.

use std::path::Path;

#[derive(Debug, Default)]
pub(super) struct WriterDetector {}

impl WriterDetector {
    pub(super) fn track_file(&mut self, _path: &Path) {}

    pub(super) fn has_writer(&mut self, _path: &Path) -> bool {
        false
    }
}
