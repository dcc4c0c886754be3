//! Finds the tests in files and folders.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use handover_core::{Code, Error};
use walkdir::{DirEntry, WalkDir};

use super::{Test, join_mistakes};
use crate::plumbing::text_file::read_text_file;
use crate::team_file::source::MAX_FILE_BYTES;

/// The top-level keys by which teams, scripts and the manifests of packages are known.
const KEYS_OF_OTHER_FILES: [&str; 6] = [
    "agents",
    "reply",
    "package",
    "workspace",
    "project",
    "build-system",
];

/// The most files whose mistakes are reported at once.
const MAX_FAULTY_FILES: usize = 20;

impl Test {
    /// Reads the tests at these paths, each of which is a file or a folder.
    ///
    /// In a folder and those below it, every `.toml` file is a test, except for hidden files, teams,
    /// scripts and the manifests of packages.
    ///
    /// # Errors
    ///
    /// One error reports the mistakes of all the files. A path that has no tests is a mistake too.
    pub fn find(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Vec<Self>, Error> {
        let mut files = Vec::new();
        for path in paths {
            files.extend(files_at(path.as_ref())?);
        }
        if files.is_empty() {
            return Err(no_tests("no path was given"));
        }

        let mut seen = HashSet::new();
        files.retain(|file| seen.insert(fs::canonicalize(file).unwrap_or_else(|_| file.clone())));

        let mut tests = Vec::new();
        let mut mistakes = Vec::new();
        for file in files {
            match Self::load(file) {
                Ok(test) => tests.push(test),
                Err(mistake) => mistakes.push(mistake),
            }
        }
        mistakes.truncate(MAX_FAULTY_FILES);
        join_mistakes(mistakes)?;
        Ok(tests)
    }
}

fn files_at(path: &Path) -> Result<Vec<PathBuf>, Error> {
    if let Ok(false) = path.try_exists() {
        return Err(no_tests(&format!("{} does not exist", path.display())));
    }
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }

    let walk = WalkDir::new(path).follow_links(true).sort_by_file_name();
    let mut files = Vec::new();
    for entry in walk.into_iter().filter_entry(|entry| !is_hidden(entry)) {
        match entry {
            Ok(entry) if is_test(&entry) => files.push(entry.into_path()),
            Ok(_) => {}
            // The folder that such a link leads to is being read already.
            Err(cause) if cause.loop_ancestor().is_some() => {}
            Err(cause) => {
                let message = format!("{} cannot be read: {cause}", path.display());
                return Err(Error::new(Code::InvalidInput, message, "check the path"));
            }
        }
    }
    if files.is_empty() {
        return Err(no_tests(&format!("{} has none", path.display())));
    }
    Ok(files)
}

fn is_hidden(entry: &DirEntry) -> bool {
    entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".")
}

/// A file that cannot be read or parsed counts as a test, so that its mistake is reported.
fn is_test(entry: &DirEntry) -> bool {
    let extension = entry.path().extension().unwrap_or_default();
    if !entry.file_type().is_file() || !extension.eq_ignore_ascii_case("toml") {
        return false;
    }

    let text = read_text_file(entry.path(), MAX_FILE_BYTES).unwrap_or_default();
    let table: toml::Table = toml::from_str(&text).unwrap_or_default();
    let is_other = |key: &&str| table.contains_key(*key);
    table.contains_key("turn") || !KEYS_OF_OTHER_FILES.iter().any(is_other)
}

fn no_tests(why: &str) -> Error {
    Error::new(
        Code::InvalidInput,
        format!("no tests were found: {why}"),
        "give a .toml file with [[turn]] tables, or a folder of such files",
    )
}
