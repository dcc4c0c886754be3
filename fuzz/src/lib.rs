//! Helpers that the fuzz targets share.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use tempfile::NamedTempFile;
use tokio::runtime::{Builder, Runtime};

/// Runs a future to its end. All inputs share one runtime, since making a runtime is slow.
pub fn block_on<T>(future: impl IntoFuture<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| Builder::new_current_thread().enable_all().build().unwrap());

    RUNTIME.block_on(future.into_future())
}

/// Returns the path of a file that holds `contents` until the next call.
pub fn file_with(contents: &[u8]) -> &'static Path {
    static FILE: LazyLock<NamedTempFile> = LazyLock::new(|| NamedTempFile::new().unwrap());

    fs::write(FILE.path(), contents).unwrap();
    FILE.path()
}
