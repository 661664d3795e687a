//! Delivery of records to observers and to the file.

use std::fmt;
use std::sync::Arc;

use toolgate_core::{Caller, Diagnostic};

use super::pseudonym::Pseudonyms;
use super::record::Record;
use super::rotating_file::RotatingFile;
use super::writer::AuditWriter;
use crate::directories::State;
use crate::error::LoadError;
use crate::manifest::{AuditConfig, Key, Manifest};

pub(crate) type Observer = Arc<dyn Fn(&Record<'_>) + Send + Sync>;

/// A host's audit log. It writes in the background, and is flushed when the last host that uses it
/// is dropped.
pub struct Log {
    config: AuditConfig,
    /// `None` if the log is disabled, or the state is in memory and `audit.file` is not set.
    writer: Option<AuditWriter>,
    pseudonyms: Pseudonyms,
    observers: Vec<Observer>,
}

impl Log {
    pub(crate) fn open(
        manifest: &Manifest,
        state: &State,
        observers: Vec<Observer>,
    ) -> Result<Arc<Self>, LoadError> {
        let config = manifest.audit.clone();
        let file = RotatingFile::from_config(&config, state).filter(|_| config.enabled);
        let pseudonyms = Pseudonyms::new(&config, state, getrandom::fill)?;
        Ok(Arc::new(Self { config, writer: file.map(AuditWriter::new), pseudonyms, observers }))
    }

    /// Checks that the log could be written, without creating or changing a file. `manifest` gives
    /// the location of the error.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be appended to or created, if its disk is full, or if
    /// `audit.required` is set and there is no file.
    pub async fn check_writable(&self, manifest: &Manifest) -> Result<(), Diagnostic> {
        let diagnostic = match &self.writer {
            Some(writer) => {
                let file = writer.file().clone();
                let task = tokio::task::spawn_blocking(move || file.check_writable());
                let Err(error) = task.await.unwrap_or_else(|error| Err(error.into())) else {
                    return Ok(());
                };
                let path = writer.file().path.display();
                Diagnostic::new(format!("cannot write the audit log `{path}`: {error}"))
                    .with_help("set `audit.file` to a writable path, or `audit.enabled` to false")
            }
            None if self.config.required => {
                Diagnostic::new("`audit.required` is true, and the in-memory state has no log file")
                    .with_help("set `audit.file`, or use a state directory")
            }
            None => return Ok(()),
        };
        Err(manifest.attach_key_span(&[Key::Name("audit"), Key::Name("file")], diagnostic))
    }

    /// Waits while records arrive faster than a healthy disk can write them. Call it before an
    /// operation that writes records and cannot wait, such as [`Host::list`](crate::Host::list).
    pub async fn wait_for_capacity(&self) {
        if let Some(writer) = &self.writer {
            writer.wait_for_capacity().await;
        }
    }

    /// Calls `write_records`, and waits until its records are written to the file. Returns `false`
    /// if the records may not have been written.
    pub(crate) async fn write_and_wait(&self, write_records: impl FnOnce()) -> bool {
        let earlier_drop_count = self.dropped_count();
        write_records();
        match &self.writer {
            Some(writer) => writer.wait_until_written(earlier_drop_count).await,
            None => false,
        }
    }

    /// Blocks until all buffered records are written, a write fails, or no write completes for 5
    /// seconds.
    pub fn flush(&self) {
        if let Some(writer) = &self.writer {
            writer.flush();
        }
    }

    /// Whether the last write succeeded, and no write has been pending for 5 seconds.
    pub fn is_healthy(&self) -> bool {
        self.writer.as_ref().is_none_or(AuditWriter::is_healthy)
    }

    /// Whether calls are denied, because `audit.required` is set and the log is not healthy.
    pub fn blocks_calls(&self) -> bool {
        self.config.required && !self.is_healthy()
    }

    /// The number of records that were dropped because the write buffer was full.
    pub fn dropped_count(&self) -> u64 {
        self.writer.as_ref().map_or(0, AuditWriter::dropped_count)
    }

    /// The pseudonym of `caller` in this log's records.
    pub fn pseudonym(&self, caller: &Caller) -> String {
        self.pseudonyms.derive_pseudonym(caller).into_owned()
    }

    /// Whether a reload to `manifest` can keep this log.
    pub(crate) fn matches_config(&self, manifest: &Manifest) -> bool {
        self.config == manifest.audit && self.pseudonyms.matches_config(&manifest.audit)
    }

    /// Whether other processes with the same manifest write to a different destination.
    pub(crate) fn is_process_local(&self) -> bool {
        self.writer.as_ref().is_some_and(|writer| writer.file().is_process_local())
    }

    /// Whether a file or an observer receives records.
    pub(crate) fn is_enabled(&self) -> bool {
        self.writer.is_some() || !self.observers.is_empty()
    }

    /// Adds the identity of `caller` to `record`, and delivers it. Does not wait for the write.
    pub(crate) fn write<'a>(&self, mut record: Record<'a>, caller: Option<&'a Caller>) {
        if let Some(caller) = caller.filter(|_| self.is_enabled()) {
            record.caller = Some(self.pseudonyms.derive_pseudonym(caller));
            if self.config.subject {
                record.subject = caller.subject().map(Into::into);
            }
        }
        for observer in &self.observers {
            observer(&record);
        }
        if let Some(writer) = &self.writer {
            writer.append(&record);
        }
    }
}

impl fmt::Debug for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Log").field("config", &self.config).finish_non_exhaustive()
    }
}
