//! The files that a team is read from, and whether they have changed.

use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::format;

/// Returns the files that loading `file` reads. Programs are not among them, since calls read those.
pub(super) fn named_by(
    file: &format::File,
    folder: &Path,
    model_override: Option<&str>,
) -> Vec<PathBuf> {
    let mut names = Vec::new();
    if let Some(name) = &file.mcp_file {
        names.push(name.as_str());
    }
    let mut models = Vec::from_iter(&file.model);
    for agent in file.agents.values() {
        if let Some(name) = &agent.instructions_file {
            names.push(name.as_str());
        }
        if let Some(router) = &agent.router
            && let Some(examples) = &router.get_ref().examples
        {
            names.push(examples.as_str());
        }
        models.extend(&agent.model);
        models.extend(&agent.fallback_models);
    }
    for guardrail in file.guardrails.values() {
        models.extend(&guardrail.model);
    }

    let mut paths: Vec<PathBuf> = names.into_iter().map(|name| folder.join(name)).collect();
    if let Some(model) = model_override {
        paths.extend(script_of(model).map(PathBuf::from));
        return paths;
    }
    for model in models {
        if let Some(script) = script_of(model.as_str()) {
            paths.push(folder.join(script));
        }
    }
    paths
}

fn script_of(model: &str) -> Option<&str> {
    model.strip_prefix("script:")
}

/// The state of some files at one time.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Versions {
    /// A file that cannot be found has no version.
    files: Vec<(PathBuf, Option<Version>)>,
}

impl Versions {
    /// Notes the state of a file. Do this before reading it, so that no change is missed.
    pub(super) fn add(&mut self, path: PathBuf) {
        let version = fs::metadata(&path).ok().map(|file| Version::of(&file));
        self.files.push((path, version));
    }

    /// Returns the state that the same files have now.
    pub(super) fn current(&self) -> Self {
        let mut current = Self::default();
        for (path, _) in &self.files {
            current.add(path.clone());
        }
        current
    }
}

/// What tells one version of a file from the next, without reading it.
#[derive(Clone, PartialEq)]
struct Version {
    length: u64,
    modified: Option<SystemTime>,
    /// The inode, and when that last changed. Tools that copy a file may keep its `modified`.
    #[cfg(unix)]
    inode: (u64, i64, i64),
}

impl Version {
    fn of(file: &Metadata) -> Self {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;

        Self {
            length: file.len(),
            modified: file.modified().ok(),
            #[cfg(unix)]
            inode: (file.ino(), file.ctime(), file.ctime_nsec()),
        }
    }
}
