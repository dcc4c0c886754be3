//! Finds the team that an argument names: a team file, or a team in a program's module.

use std::path::Path;
use std::sync::Arc;

use handover::{Code, Error, TeamFile, TeamLoader};

/// An `Importer` gets a team from a program that is written in another language.
pub trait Importer: Send + Sync {
    /// Builds the team that `module` has under `name`, with every agent on `model` if that is given.
    fn import(&self, module: &str, name: &str, model: Option<&str>) -> Result<TeamFile, Error>;
}

/// Where a team comes from.
pub enum TeamSource {
    File(Box<TeamLoader>),
    Module {
        importer: Option<Arc<dyn Importer>>,
        module: String,
        name: String,
        model: Option<String>,
    },
}

impl TeamSource {
    /// Takes `argument` for `MODULE:NAME` if it has that form, and no file has that name.
    pub fn new(argument: &Path, model: Option<&str>, importer: Option<Arc<dyn Importer>>) -> Self {
        if let Some(text) = argument.to_str()
            && let Some((module, name)) = text.rsplit_once(':')
            && is_identifier(name)
            && !argument.exists()
        {
            return Self::Module {
                importer,
                module: module.to_owned(),
                name: name.to_owned(),
                model: model.map(str::to_owned),
            };
        }

        let mut loader = TeamLoader::new(argument);
        if let Some(model) = model {
            loader = loader.model(model);
        }
        Self::File(Box::new(loader))
    }

    /// Builds the team from what its files hold now.
    pub fn load(&mut self) -> Result<TeamFile, Error> {
        match self {
            Self::File(loader) => loader.load(),
            Self::Module {
                importer: Some(importer),
                module,
                name,
                model,
            } => importer.import(module, name, model.as_deref()),
            Self::Module { module, name, .. } => Err(Error::new(
                Code::InvalidTeam,
                format!("there is no file `{module}:{name}`, and this program cannot run Python"),
                "for a team in Python, use the command that the package handover-agents installs",
            )),
        }
    }

    /// Returns the loader, if the team comes from a file.
    pub fn loader(&self) -> Option<&TeamLoader> {
        match self {
            Self::File(loader) => Some(loader),
            Self::Module { .. } => None,
        }
    }
}

fn is_identifier(text: &str) -> bool {
    let is_allowed = |character: char| character.is_alphanumeric() || character == '_';
    !text.is_empty() && text.chars().all(is_allowed)
}
