//! The audit log: one line of JSON for each decision.

mod log;
mod pseudonym;
mod reader;
mod record;
mod rotating_file;
#[cfg(test)]
mod tests;
mod writer;

use std::path::PathBuf;

pub use self::log::Log;
pub(crate) use self::log::Observer;
pub use self::reader::Reader;
pub use self::record::{DecisionSource, Outcome, Phase, Record, RecordedFinding};
use self::rotating_file::RotatingFile;
use crate::directories::State;
use crate::manifest::Manifest;

/// Lists the existing files of the log, the oldest first.
pub fn list_files(manifest: &Manifest, state: &State) -> Vec<PathBuf> {
    RotatingFile::from_config(&manifest.audit, state).map_or_default(|file| file.list_paths())
}
