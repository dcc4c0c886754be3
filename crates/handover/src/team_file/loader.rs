//! [`TeamLoader`], which reads a team file as often as it changes.

use std::path::{self, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::time::sleep;

use super::description::Paths;
use super::diagnostics::{Diagnostics, Locate};
use super::files::{self, Versions};
use super::reuse::{Parts, Reuse};
use super::source::Source;
use super::supplied::Supplied;
use super::{TeamFile, format, team};
use crate::{Context, Error, Filter, Guardrail, History, Model, Tool};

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
    origin: Origin,
    model_override: Option<String>,
    supplied: Supplied,
    /// The parts of the last team that was valid.
    parts: Parts,
    /// The files of the last load, whether or not it succeeded, as they were just before it.
    versions: Versions,
}

/// Where the keys of a team come from.
#[derive(Clone)]
enum Origin {
    File(PathBuf),
    Description(Value),
}

impl TeamLoader {
    /// Creates a loader for the team file at `path`. Nothing is read yet.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self::with_origin(Origin::File(path.as_ref().to_owned()))
    }

    /// Creates a loader for the keys of a team file, given as JSON.
    ///
    /// Relative paths start at the working directory, and the default name is the root's id.
    pub fn from_description(description: Value) -> Self {
        Self::with_origin(Origin::Description(description))
    }

    fn with_origin(origin: Origin) -> Self {
        Self {
            origin,
            model_override: None,
            supplied: Supplied::default(),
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
        match self.origin.clone() {
            Origin::File(path) => {
                self.versions.add(path.clone());
                let source = Source::read(&path)?;
                let file = source.parse()?;
                self.build(&file, &source.folder(), Some(&source.stem()), &source)
            }
            Origin::Description(description) => {
                let paths = Paths::default();
                let file = paths.parse(description)?;
                let folder = path::absolute(".").unwrap_or_default();
                self.build(&file, &folder, None, &paths)
            }
        }
    }

    fn build(
        &mut self,
        file: &format::File,
        folder: &Path,
        default_name: Option<&str>,
        source: &impl Locate,
    ) -> Result<TeamFile, Error> {
        let model_override = self.model_override.as_deref();
        for path in files::named_by(file, folder, model_override) {
            self.versions.add(path);
        }

        let mut reuse = Reuse::new(&self.parts);
        let mut diagnostics = Diagnostics::default();
        let mut builder = team::builder(
            file,
            folder,
            model_override,
            &self.supplied,
            &mut reuse,
            &mut diagnostics,
        );
        if let Some(name) = default_name
            && file.name.is_none()
        {
            builder = builder.name(name);
        }

        let loaded = TeamFile::build(builder, file, source, diagnostics)?;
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

// What a program supplies for the file to refer to by name.
impl TeamLoader {
    /// Supplies the tool that agents list as `name`.
    ///
    /// If the file has a table for it, the tool takes the place of its `command` or `url`, and its
    /// other keys hold. So do its `parameters`, unless the tool has other ones.
    #[must_use]
    pub fn tool(mut self, name: &str, tool: Tool) -> Self {
        self.supplied.tools.insert(name.into(), tool);
        self
    }

    /// Supplies the guardrail that agents list as `name`.
    ///
    /// If the file has a table for it, only `message` and `timeout` hold.
    #[must_use]
    pub fn guardrail(mut self, name: &str, guardrail: Guardrail) -> Self {
        self.supplied.guardrails.insert(name.into(), guardrail);
        self
    }

    /// Supplies a model, which the file and [`TeamLoader::model`] can then refer to by its name.
    #[must_use]
    pub fn custom_model(mut self, name: &str, model: Model) -> Self {
        self.supplied.models.insert(name.into(), model);
        self
    }

    /// Supplies the condition of each handoff that has `name` for its `when`.
    #[must_use]
    pub fn condition(
        mut self,
        name: &str,
        condition: impl Fn(&Context) -> Result<bool, Error> + Send + Sync + 'static,
    ) -> Self {
        let condition = Arc::new(condition);
        self.supplied.conditions.insert(name.into(), condition);
        self
    }

    /// Supplies the filter of each handoff that has `name` for its `view`.
    #[must_use]
    pub fn view(
        mut self,
        name: &str,
        filter: impl Fn(&mut History<'_>) + Send + Sync + 'static,
    ) -> Self {
        let filter = Filter::Custom(Arc::new(filter));
        self.supplied.views.insert(name.into(), filter);
        self
    }

    /// Supplies the key of a provider that the file has a table for.
    #[must_use]
    pub fn api_key(mut self, provider: &str, key: &str) -> Self {
        self.supplied.api_keys.insert(provider.into(), key.into());
        self
    }
}
