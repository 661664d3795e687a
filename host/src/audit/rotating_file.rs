//! A size-limited file with numbered older generations, which several processes can append to.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use toolgate_core::create_private_directory;

use crate::directories::State;
use crate::manifest::AuditConfig;

const FILE_NAME: &str = "audit.jsonl";

#[derive(Clone)]
pub(super) struct RotatingFile {
    pub path: PathBuf,
    max_bytes: usize,
    /// The number of rotated files to keep.
    max_generation: u8,
}

impl RotatingFile {
    /// Returns `None` if `config` names no file and `state` has no directory.
    pub(super) fn from_config(config: &AuditConfig, state: &State) -> Option<Self> {
        let path = config.file.clone().or_else(|| Some(state.data.as_ref()?.join(FILE_NAME)))?;
        Some(Self { path, max_bytes: config.max_size, max_generation: config.keep })
    }

    /// Lists the generations that exist, the oldest first.
    pub(super) fn list_paths(&self) -> Vec<PathBuf> {
        let paths = (0..=u8::MAX).rev().map(|generation| self.generation_path(generation));
        paths.filter(|path| path.is_file()).collect()
    }

    /// Checks that a record could be appended, without creating or changing a file.
    pub(super) fn check_writable(&self) -> io::Result<()> {
        check_path_writable(&std::path::absolute(&self.path)?)
    }

    /// Whether the path names a different stream in each process, as `/dev/stdout` does.
    pub(super) fn is_process_local(&self) -> bool {
        const PREFIXES: [&str; 4] = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self"];
        PREFIXES.iter().any(|prefix| self.path.starts_with(prefix))
    }

    fn generation_path(&self, generation: u8) -> PathBuf {
        match generation {
            0 => self.path.clone(),
            _ => self.path.with_added_extension(generation.to_string()),
        }
    }

    /// Appends complete lines, and advances `lines` past those written, so that a retry after an
    /// error does not repeat them.
    pub(super) fn append(&self, lines: &mut &[u8]) -> io::Result<()> {
        if let Some(directory) = self.path.parent() {
            create_private_directory(directory)?;
        }
        while !lines.is_empty() {
            let mut file =
                File::options().append(true).create(true).mode(0o600).open(&self.path)?;
            // A symbolic link, a pipe or a device is never rotated.
            if self.path.symlink_metadata().is_ok_and(|metadata| !metadata.is_file()) {
                if file.metadata()?.is_file() {
                    file.lock()?;
                    self.terminate_last_line(&file)?;
                }
                return file.write_all(lines).map(|()| *lines = &[]);
            }
            file.lock()?;
            let opened = file.metadata()?;
            // Another process may have rotated the file before the lock was acquired.
            if self.path.metadata().is_ok_and(|current| current.ino() == opened.ino()) {
                let file_size = self.terminate_last_line(&file)?;
                self.write_or_rotate(file, file_size, lines)?;
            }
        }
        Ok(())
    }

    /// Ends a line that a crash truncated, so that the next record does not continue it. Returns
    /// the new size of the locked `file`. A write-only file is left unchanged.
    fn terminate_last_line(&self, mut file: &File) -> io::Result<u64> {
        let file_size = file.metadata()?.len();
        let Some(last_offset) = file_size.checked_sub(1) else { return Ok(0) };
        let mut last_byte = *b"\n";
        _ = File::open(&self.path).and_then(|reader| reader.read_at(&mut last_byte, last_offset));
        if last_byte == *b"\n" {
            return Ok(file_size);
        }
        file.write_all(b"\n")?;
        Ok(file_size + 1)
    }

    /// Writes the `lines` that fit in the locked `file`, or rotates the file if no line fits. An
    /// empty file accepts one line of any length.
    fn write_or_rotate(&self, mut file: File, file_size: u64, lines: &mut &[u8]) -> io::Result<()> {
        let remaining_bytes = self.max_bytes.saturating_sub(file_size as usize);
        let last_newline = memchr::memrchr(b'\n', lines.get(..remaining_bytes).unwrap_or(lines))
            .or_else(|| memchr::memchr(b'\n', lines).filter(|_| file_size == 0));
        let Some(last_newline) = last_newline else { return self.rotate() };
        let (batch, remainder) = lines.split_at(last_newline + 1);
        // Truncation removes the partial line that a full disk leaves.
        file.write_all(batch).inspect_err(|_| _ = file.set_len(file_size))?;
        *lines = remainder;
        Ok(())
    }

    fn rotate(&self) -> io::Result<()> {
        fs::remove_file(self.generation_path(self.max_generation)).or_else(ignore_not_found)?;
        (0..self.max_generation).rev().try_for_each(|generation| {
            fs::rename(self.generation_path(generation), self.generation_path(generation + 1))
                .or_else(ignore_not_found)
        })
    }
}

/// Checks the file at the absolute `path`, or else the directory in which it would be created.
fn check_path_writable(path: &Path) -> io::Result<()> {
    let parent = path.parent().unwrap_or(path);
    match path.metadata() {
        // Opening a pipe blocks without a reader, and closing it would end the reader's input.
        Ok(metadata) if metadata.file_type().is_fifo() => Ok(()),
        Ok(_) => {
            // A device that accepts no data fails even an empty write.
            _ = File::options().append(true).open(path)?.write(&[])?;
            // The file can be writable even if its directory is not writable.
            match write_unnamed_file(parent) {
                Err(error) if is_out_of_space(&error) && !path.is_symlink() => Err(error),
                _ => Ok(()),
            }
        }
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        Err(_) => match path.read_link() {
            // Only the parent directories of the link are created, not the parent directories of
            // its target.
            Ok(target) => write_unnamed_file(parent.join(target).parent().unwrap_or(parent)),
            Err(_) => {
                let mut ancestors = parent.ancestors();
                let existing = ancestors.find(|ancestor| ancestor.symlink_metadata().is_ok());
                write_unnamed_file(existing.unwrap_or(parent))
            }
        },
    }
}

fn write_unnamed_file(directory: &Path) -> io::Result<()> {
    tempfile::tempfile_in(directory)?.write_all(b"\n")
}

fn is_out_of_space(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}

fn ignore_not_found(error: io::Error) -> io::Result<()> {
    if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) }
}
