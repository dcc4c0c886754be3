//! The folder that keeps downloaded models, and what routers have learned.

use std::fs::{self, DirBuilder};
use std::io;
use std::path::{Path, PathBuf};

use handover_router::Error;

use crate::plumbing::id::new_id;

/// Returns the folder that `HANDOVER_CACHE` names, or else `handover` in the user's cache folder.
pub(super) fn folder() -> Result<PathBuf, Error> {
    if let Some(chosen) = std::env::var_os("HANDOVER_CACHE") {
        return Ok(chosen.into());
    }
    match dirs::cache_dir() {
        Some(user_cache) => Ok(user_cache.join("handover")),
        None => Err("there is no cache folder: set HANDOVER_CACHE".into()),
    }
}

/// Has `write` fill a temporary file, and then moves that file to `path`. No reader ever sees half
/// of it.
pub(super) fn write_atomically(
    path: &Path,
    write: impl FnOnce(&Path) -> Result<(), Error>,
) -> Result<(), Error> {
    create_private_folder(path.parent().unwrap_or(path))?;

    let temporary = path.with_extension(new_id().as_str());
    let result = match write(&temporary) {
        Ok(()) => fs::rename(&temporary, path).map_err(Error::from),
        Err(error) => Err(error),
    };
    if result.is_err() {
        // The file may never have been created.
        let _ = fs::remove_file(&temporary);
    }
    result
}

/// Creates a folder that only its owner can read. Embeddings give away much of the examples, which
/// may be users' messages.
fn create_private_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}
