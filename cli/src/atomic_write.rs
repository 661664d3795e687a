//! Atomic replacement of files that another process may be reading.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// Replaces the file at `path` by renaming a temporary file, so that readers never see partial
/// contents. If `path` is a symbolic link, its target is replaced. `permissions` defaults to
/// `0o666`, and is restricted by the umask.
pub fn replace_file(
    path: &Path,
    contents: &[u8],
    permissions: Option<Permissions>,
) -> io::Result<()> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let permissions = permissions.unwrap_or(Permissions::from_mode(0o666));
    let directory = path.parent().unwrap_or(&path);
    let mut temp_file = tempfile::Builder::new().permissions(permissions).tempfile_in(directory)?;
    temp_file.write_all(contents)?;
    temp_file.as_file().sync_all()?;
    temp_file.persist(&path).map(drop).map_err(|persist_error| persist_error.error)
}
