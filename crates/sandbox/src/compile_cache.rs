//! The on-disk cache of compiled plugins, and of blobs pulled from a registry.
//!
//! A compiled entry is the machine code, one byte that is 1 for a snapshot, and the SHA-256 of
//! both. A blob is stored unchanged, under its digest.
//!
//! # Invariants
//!
//! - Entries are machine code that runs unvalidated, so the directory is used only if the current
//!   user owns it and no other user can write to it. The checksum detects corruption, not tampering.
//! - The key covers the entry format, the engine's version and configuration, the component and its
//!   settings, so an entry is never stale.
//! - A file is replaced by an atomic rename and never modified. A memory-mapped entry therefore
//!   does not change, and processes share the directory without locks.
//! - The cache never fails a load. A missing or corrupt entry is a miss, and a failed write is a
//!   warning.

use std::fs::{self, DirEntry, File};
use std::hash::{DefaultHasher, Hash as _, Hasher};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use digest_io::IoWrapper;
use sha2::{Digest as _, Sha256};
use toolgate_core::{Digest, create_private_directory};
use wasmtime::Engine;
use wasmtime::component::Component;

use crate::snapshot::CompiledComponent;

const FORMAT_VERSION: &str = "toolgate-cache-v1";
const ENTRY_EXTENSION: &str = "cwasm";
const BLOB_EXTENSION: &str = "blob";
/// The length of the snapshot flag and the checksum.
const TRAILER_BYTES: usize = 1 + 32;
/// Entries older than this are evicted whenever an entry is written.
const MAX_ENTRY_AGE: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// A directory of compiled plugins and registry blobs.
#[derive(Clone, Debug)]
pub struct CompileCache {
    directory: PathBuf,
}

impl CompileCache {
    /// Opens `directory`, creating it if necessary. Logs a warning and returns `None` if it cannot
    /// be created or if another user can write to it.
    pub fn open(directory: &Path) -> Option<Self> {
        match create_private_directory(directory).and_then(|()| check_permissions(directory)) {
            Ok(()) => Some(Self { directory: directory.into() }),
            Err(error) => {
                let directory = directory.display();
                tracing::warn!("not caching compiled plugins in `{directory}`: {error}");
                None
            }
        }
    }

    /// Returns the blob whose content has `digest`, or `None` if it is missing or corrupt.
    pub fn read_blob(&self, digest: Digest) -> Option<Vec<u8>> {
        let bytes = fs::read(self.file_path(digest, BLOB_EXTENSION)).ok()?;
        (Digest::from_content(&bytes) == digest).then_some(bytes)
    }

    /// Stores `bytes` under `digest`. Logs a warning on failure.
    pub fn write_blob(&self, digest: Digest, bytes: &[u8]) {
        if let Err(error) = self.write_atomically(&self.file_path(digest, BLOB_EXTENSION), bytes) {
            tracing::warn!("cannot cache a plugin in `{}`: {error}", self.directory.display());
        }
    }

    /// Returns the entry for `key`, or `None` if it is missing or corrupt.
    pub(crate) fn read_component(
        &self,
        engine: &Engine,
        key: CacheKey,
    ) -> Option<CompiledComponent> {
        let path = self.file_path(key.0, ENTRY_EXTENSION);
        let mut file = File::open(&path).ok()?;
        let code_bytes = file.metadata().ok()?.len().checked_sub(TRAILER_BYTES as u64)?;
        let mut hasher = IoWrapper(Sha256::new());
        io::copy(&mut (&mut file).take(code_bytes), &mut hasher).ok()?;
        let mut trailer = [0; TRAILER_BYTES];
        file.read_exact(&mut trailer).ok()?;
        let [snapshot_flag, checksum @ ..] = trailer;
        if hasher.0.chain_update([snapshot_flag]).finalize() != checksum {
            return None;
        }
        #[expect(unsafe_code, reason = "Wasmtime cannot validate machine code")]
        // SAFETY: Only this user can write to the directory. `write_component` stores only this
        // engine's output, and replaces files by renaming, so a mapped file never changes.
        let component = unsafe { Component::deserialize_file(engine, &path) };
        Some(CompiledComponent { component: component.ok()?, is_snapshot: snapshot_flag == 1 })
    }

    /// Stores `compiled` under `key`, and evicts expired entries. Logs a warning on failure.
    pub(crate) fn write_component(&self, key: CacheKey, compiled: &CompiledComponent) {
        if let Err(error) = self.try_write_component(key, compiled) {
            tracing::warn!("cannot cache a plugin in `{}`: {error}", self.directory.display());
        }
    }

    fn try_write_component(
        &self,
        key: CacheKey,
        compiled: &CompiledComponent,
    ) -> wasmtime::Result<()> {
        let mut contents = compiled.component.serialize()?;
        contents.push(compiled.is_snapshot.into());
        contents.extend(Digest::from_content(&contents).as_ref());
        self.write_atomically(&self.file_path(key.0, ENTRY_EXTENSION), &contents)?;
        Ok(self.evict_expired_entries()?)
    }

    fn evict_expired_entries(&self) -> io::Result<()> {
        for entry in fs::read_dir(&self.directory)?.flatten().filter(is_expired_entry) {
            // Another process may have removed the file already.
            _ = fs::remove_file(entry.path());
        }
        Ok(())
    }

    fn write_atomically(&self, path: &Path, contents: &[u8]) -> io::Result<()> {
        let mut temp_file = tempfile::NamedTempFile::new_in(&self.directory)?;
        temp_file.write_all(contents)?;
        temp_file.persist(path)?;
        Ok(())
    }

    fn file_path(&self, digest: Digest, extension: &str) -> PathBuf {
        self.directory.join(digest.to_hex_prefix(64)).with_extension(extension)
    }
}

/// A digest of every input that determines a compiled entry.
#[derive(Clone, Copy)]
pub(crate) struct CacheKey(Digest);

impl CacheKey {
    pub(crate) fn new(engine: &Engine, wasm_digest: Digest, settings: &str) -> Self {
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        let engine_hash = hasher.finish().to_le_bytes();
        Self(Digest::from_parts([
            FORMAT_VERSION.as_bytes(),
            &engine_hash,
            wasm_digest.as_ref(),
            settings.as_bytes(),
        ]))
    }
}

fn is_expired_entry(entry: &DirEntry) -> bool {
    entry.path().extension().is_some_and(|extension| extension == ENTRY_EXTENSION)
        && entry
            .metadata()
            .and_then(|metadata| metadata.modified())
            .is_ok_and(|modified_at| modified_at.elapsed().is_ok_and(|age| age > MAX_ENTRY_AGE))
}

/// Fails unless the current user owns `directory` and is the only user who can write to it.
fn check_permissions(directory: &Path) -> io::Result<()> {
    let metadata = fs::metadata(directory)?;
    if metadata.uid() != rustix::process::geteuid().as_raw() || metadata.mode() & 0o022 != 0 {
        return Err(io::Error::other(
            "another user can write to the directory; make this user its owner, with mode 700",
        ));
    }
    Ok(())
}
