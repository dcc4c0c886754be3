//! What the targets share.

use std::path::Path;
use std::sync::LazyLock;

use tempfile::NamedTempFile;
use tokio::runtime::{Builder, Runtime};

pub fn block_on<T>(work: impl IntoFuture<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| Builder::new_current_thread().enable_all().build().unwrap());
    RUNTIME.block_on(work.into_future())
}

/// A file that holds these bytes until the next call.
pub fn file(contents: &[u8]) -> &'static Path {
    static FILE: LazyLock<NamedTempFile> = LazyLock::new(|| NamedTempFile::new().unwrap());
    std::fs::write(FILE.path(), contents).unwrap();
    FILE.path()
}
