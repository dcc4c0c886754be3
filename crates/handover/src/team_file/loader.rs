//! [`TeamLoader`], which reads a team file as often as it changes.

use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::time::sleep;

use super::files::{self, Versions};
use super::reuse::{Parts, Reuse};
use super::source::Source;
use super::{TeamFile, format};
use crate::Error;

/// How often the files are looked at. Asking works on every file system and with every editor.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// How long changed files must be left alone to count as saved, since editors save in steps.
const QUIET_TIME: Duration = Duration::from_millis(750);

/// A `TeamLoader` reads one team file again and again, for a program that follows its changes.
///
/// Each team that it returns shares the unchanged MCP servers and routers of the one before, so
/// those are neither restarted nor made to learn again. A server that a new team no longer has ends
/// once the old team and its runs are dropped. So do not [shut down](crate::Team::shutdown) the old
/// team, which would stop the shared servers too.
///
/// ```no_run
/// # async fn follow() -> Result<(), handover::Error> {
/// let mut loader = handover::TeamLoader::new("team.toml");
/// let mut team = loader.load()?.team;
/// loop {
///     loader.changed().await;
///     match loader.load() {
///         Ok(file) => team = file.team,
///         Err(error) => eprintln!("`{}` stays as it was: {error}", team.name()),
///     }
/// }
/// # }
/// ```
pub struct TeamLoader {
    path: PathBuf,
    model_override: Option<String>,
    /// The parts of the last team that was valid.
    parts: Parts,
    /// The files of the last load, whether or not it succeeded, as they were just before it.
    versions: Versions,
}

impl TeamLoader {
    /// Creates a loader for the team file at `path`. Nothing is read yet.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self {
            path: path.as_ref().to_owned(),
            model_override: None,
            parts: Parts::default(),
            versions: Versions::default(),
        }
    }

    /// Puts every agent and judge on `model`, whatever the file says.
    #[must_use]
    pub fn model(mut self, model: &str) -> Self {
        self.model_override = Some(model.to_owned());
        self
    }

    /// Reads the team file, and the files that it names, as they are now.
    ///
    /// # Errors
    ///
    /// One error reports all of the file's mistakes, each with its line.
    pub fn load(&mut self) -> Result<TeamFile, Error> {
        self.versions = Versions::default();
        self.versions.add(self.path.clone());
        let source = Source::read(&self.path)?;
        let file: format::File = source.parse()?;

        let model_override = self.model_override.as_deref();
        for path in files::named_by(&file, &source.folder(), model_override) {
            self.versions.add(path);
        }

        let mut reuse = Reuse::new(&self.parts);
        let loaded = TeamFile::build(&source, &file, model_override, &mut reuse)?;
        self.parts = reuse.into_parts();
        Ok(loaded)
    }

    /// Waits until a file that the last [`load`](Self::load) read, or looked for, has been saved.
    ///
    /// Those are the team file, and its instructions, scripts and routers' examples.
    pub async fn changed(&self) {
        let mut seen = self.versions.current();
        while seen == self.versions {
            sleep(POLL_INTERVAL).await;
            seen = seen.current();
        }

        loop {
            sleep(QUIET_TIME).await;
            let current = seen.current();
            if current == seen {
                return;
            }
            seen = current;
        }
    }
}
