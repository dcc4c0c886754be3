//! What the tests share: a folder to run the binary in, and the servers around it.

pub mod cluster;
pub mod exit;
pub mod http;
pub mod mcp_server;
pub mod pooler;
pub mod process;
pub mod sandbox;
pub mod seeds;
pub mod server;
pub mod stores;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

/// A message that the starter team's triage hands to billing, which looks up an invoice.
pub const BILLING_QUESTION: &str = "I was charged twice for March.";

/// Returns an environment variable that `.ci/run` sets for the ignored tests.
pub fn provided(variable: &str) -> String {
    env::var(variable).unwrap_or_else(|_| panic!("{variable} must be set"))
}

/// Returns the absolute form of a path that starts at this crate's folder.
pub fn crate_path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

/// Returns the paths of all that is in `folder`.
pub fn list_folder(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

/// Returns the paths of the files in `folder` that have this extension.
pub fn files_with_extension(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let mut paths = list_folder(folder);
    paths.retain(|path| path.extension().is_some_and(|actual| actual == extension));
    paths
}

/// Waits for `condition` to hold, and panics if that takes 30 seconds.
#[track_caller]
pub fn wait_until(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never held");
        thread::sleep(Duration::from_millis(10));
    }
}

/// Waits like [`wait_until`], but lets the test's other tasks run meanwhile.
pub async fn eventually(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never held");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// Asserts that `text` contains `expected`, and shows the text if it does not.
#[track_caller]
pub fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "no {expected:?} in:\n{text}");
}

/// Asserts that `text` does not contain `unwanted`, and shows the text if it does.
#[track_caller]
pub fn assert_lacks(text: &str, unwanted: &str) {
    assert!(!text.contains(unwanted), "{unwanted:?} is in:\n{text}");
}
