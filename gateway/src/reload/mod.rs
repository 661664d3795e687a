//! The current [`Host`], and the loop that replaces it when its configuration changes.
//!
//! # Invariants
//!
//! - A reload is atomic. The new host is published only if it loaded, no watched file changed
//!   while it loaded, and the front end accepted it. Otherwise the previous host stays current.
//! - Each file is fingerprinted before it is read, so a concurrent write is detected.
//! - A reload waits while a file that differs from the loaded one is open for writing. The check
//!   falls between the fingerprint and its comparison, so the contents that were read are complete.
//! - Reloads never overlap: [`ReloadableHost::run_reload_loop`] holds `triggers` for as long as it runs.
//! - A reload reads and parses the manifest on the blocking pool. The watcher's `stat` calls stay
//!   on the calling thread, so that an idle proxy needs no second thread.

mod file_watcher;
#[cfg(test)]
mod tests;
#[cfg_attr(not(target_os = "linux"), path = "writer_detector_unsupported.rs")]
mod writer_detector;

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use toolgate::{Escaped, Host, HostBuilder, LoadError, Manifest};

use self::file_watcher::{FileWatcher, POLL_INTERVAL};
use self::writer_detector::WriterDetector;
use crate::blocking::run_blocking;
use crate::error::StartError;
use crate::heartbeat::Heartbeats;
use crate::metrics::Metrics;
use crate::pin_poller::PinPoller;

/// The time that a reload waits for an open file before its first warning.
const WRITER_WARNING_DELAY: Duration = Duration::from_secs(5);
const WRITER_WARNING_INTERVAL: Duration = Duration::from_secs(60);

/// The current [`Host`], which a front end replaces on SIGHUP and when a watched file changes.
#[derive(Debug)]
pub struct ReloadableHost {
    current: watch::Sender<Host>,
    manifest_path: Option<PathBuf>,
    triggers: Mutex<ReloadTriggers>,
    shutdown: CancellationToken,
    pub(crate) heartbeats: Heartbeats,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) pin_poller: Arc<PinPoller>,
}

#[derive(Debug)]
struct ReloadTriggers {
    sighup: Signal,
    /// Watches the files of the last load attempt, whether or not it succeeded.
    watcher: FileWatcher,
    /// The files as the current host read them.
    loaded_files: FileWatcher,
    writer_detector: WriterDetector,
}

impl ReloadTriggers {
    fn new(sighup: Signal, watcher: FileWatcher) -> Self {
        let mut writer_detector = WriterDetector::default();
        for path in watcher.iter_changed_since(&FileWatcher::default()) {
            writer_detector.track_file(path);
        }
        Self { sighup, loaded_files: watcher.clone(), watcher, writer_detector }
    }

    /// Finds a file that differs from its loaded version and is open for writing.
    fn find_incomplete_file(&mut self) -> Option<PathBuf> {
        let mut changed_paths = self.watcher.iter_changed_since(&self.loaded_files);
        changed_paths.find(|path| self.writer_detector.has_writer(path)).map(Path::to_owned)
    }
}

impl ReloadableHost {
    /// Builds a host from the manifest at `manifest_path`, or from the defaults if it is `None`.
    ///
    /// # Errors
    ///
    /// Fails if the host fails to load, or if the SIGHUP handler cannot be installed.
    pub async fn load(
        builder: HostBuilder,
        manifest_path: Option<PathBuf>,
    ) -> Result<Arc<Self>, StartError> {
        let sighup = signal(SignalKind::hangup()).map_err(StartError::System)?;
        let mut watcher = FileWatcher::default();
        let manifest = read_manifest(manifest_path.as_deref(), &mut watcher)?;
        let metrics = Arc::new(Metrics::default());
        let observer = metrics.clone();
        let builder = builder.observe(move |record| observer.record_decision(record));
        let host = builder.manifest(manifest).build().await?;
        if host.is_monitoring() {
            tracing::warn!("in monitor mode: decisions are recorded, and nothing is denied");
        }
        let current = watch::Sender::new(host);
        Ok(Arc::new(Self {
            pin_poller: PinPoller::start(current.subscribe(), metrics.store_down.clone()),
            current,
            manifest_path,
            triggers: Mutex::new(ReloadTriggers::new(sighup, watcher)),
            shutdown: CancellationToken::new(),
            heartbeats: Heartbeats::default(),
            metrics,
        }))
    }

    /// Returns the current host. A later reload does not affect the returned value.
    pub fn host(&self) -> Host {
        self.current.borrow().clone()
    }

    /// Returns a receiver that is notified of each new host.
    pub(crate) fn changes(&self) -> watch::Receiver<Host> {
        self.current.subscribe()
    }

    /// Marks the process as shutting down, which fails the readiness probe.
    pub(crate) fn begin_shutdown(&self) {
        self.shutdown.cancel();
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.shutdown.is_cancelled()
    }

    /// Reloads on each trigger, and never returns.
    ///
    /// `apply_config` receives each new host before it is published. If it returns an error, which
    /// aborts the reload, it must have had no side effect.
    pub(crate) async fn run_reload_loop(
        &self,
        apply_config: impl AsyncFn(&Host) -> Result<(), StartError>,
    ) {
        let triggers = &mut *self.triggers.lock().await;
        loop {
            let ReloadTriggers { sighup, watcher, .. } = triggers;
            tokio::select! {
                Some(()) = sighup.recv() => {}
                () = watcher.wait_for_change(), if self.host().manifest().reload.watch => {}
            }
            tracing::info!("reloading");
            match self.reload(triggers, &apply_config).await {
                Ok(host) => {
                    self.metrics.record_reload_success();
                    tracing::info!("reloaded; the configuration is {}", host.digest());
                }
                Err(error) => {
                    self.metrics.record_reload_failure();
                    let message = format_without_source_line(&error);
                    tracing::error!("keeping the last good configuration: {message}");
                }
            }
        }
    }

    async fn reload(
        &self,
        triggers: &mut ReloadTriggers,
        apply_config: impl AsyncFn(&Host) -> Result<(), StartError>,
    ) -> Result<Host, StartError> {
        loop {
            let manifest = self.read_manifest_when_complete(triggers).await?;
            let host = self.host().reload(manifest).await?;
            if triggers.watcher.has_changes() {
                // `host` may mix old and new files, so load again once the writer has finished.
                triggers.watcher.wait_for_change().await;
                continue;
            }
            apply_config(&host).await?;
            self.current.send_replace(host.clone());
            triggers.loaded_files = triggers.watcher.clone();
            return Ok(host);
        }
    }

    /// Reads the manifest until neither it nor a file that it names is being written.
    async fn read_manifest_when_complete(
        &self,
        triggers: &mut ReloadTriggers,
    ) -> Result<Manifest, StartError> {
        let mut warning_time = Instant::now() + WRITER_WARNING_DELAY;
        loop {
            let result = self.reread_manifest(&mut triggers.watcher).await;
            let Some(path) = triggers.find_incomplete_file() else { return result };
            if warning_time <= Instant::now() {
                warning_time = Instant::now() + WRITER_WARNING_INTERVAL;
                self.metrics.record_blocked_reload();
                tracing::warn!(
                    "keeping the last good configuration: `{}` is still open for writing; close \
                     it in the process that writes it, or rename a complete file over it",
                    path.display()
                );
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    /// Reads the manifest on the blocking pool. Replaces `watcher` even on failure, so that the
    /// next change to the invalid file triggers a reload.
    async fn reread_manifest(&self, watcher: &mut FileWatcher) -> Result<Manifest, StartError> {
        let path = self.manifest_path.clone();
        let current_host = self.host();
        let (result, new_watcher) = run_blocking(move || {
            let mut watcher = FileWatcher::default();
            let result = read_manifest(path.as_deref(), &mut watcher).and_then(|manifest| {
                reject_empty_files(&manifest, current_host.manifest())?;
                Ok(manifest)
            });
            (result, watcher)
        })
        .await;
        *watcher = new_watcher;
        result
    }
}

/// Reads the manifest at `path`, and adds it and the files that it names to `watcher`.
fn read_manifest(path: Option<&Path>, watcher: &mut FileWatcher) -> Result<Manifest, StartError> {
    let Some(path) = path else { return Ok(Manifest::default()) };
    watcher.add_file(path.to_owned());
    let manifest = Manifest::load(path)?;
    for file in manifest.input_files() {
        watcher.add_file(file);
    }
    Ok(manifest)
}

/// Rejects a configuration with an empty file. A rewrite truncates a file first, and loading it in
/// that state would drop every restriction that it held.
fn reject_empty_files(manifest: &Manifest, previous: &Manifest) -> Result<(), StartError> {
    let is_empty = |path: &PathBuf| path.metadata().is_ok_and(|metadata| metadata.len() == 0);
    if let Some(path) = manifest.input_files().into_iter().find(is_empty) {
        return Err(StartError::EmptyFile(path));
    }
    if manifest.is_blank() && !previous.is_blank() {
        return Err(StartError::EmptyManifest);
    }
    Ok(())
}

/// Formats `error` for the log without quoting the manifest, whose lines can contain a credential
/// or a command line.
fn format_without_source_line(error: &StartError) -> String {
    let StartError::Load(
        LoadError::Manifest(diagnostic)
        | LoadError::Plugin(diagnostic)
        | LoadError::Audit(diagnostic),
    ) = error
    else {
        return error.to_string();
    };
    let mut message = String::new();
    if let Some((file, line)) = diagnostic.location() {
        _ = write!(message, "{file}:{line}: ");
    }
    _ = write!(message, "{}", Escaped(diagnostic.message()));
    if let Some(help) = diagnostic.help() {
        _ = write!(message, "; {help}");
    }
    message
}
