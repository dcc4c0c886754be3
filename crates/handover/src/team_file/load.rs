//! [`TeamFile`], which reads a file and returns either a team or all that is wrong with it.

use std::path::Path;

use serde_json::Value;

use super::diagnostics::Diagnostics;
use super::locations::Locations;
use super::reuse::Reuse;
use super::source::Source;
use super::{TeamLoader, format, team};
use crate::{Error, Team};

/// A team read from a TOML file. To add Rust tools or middleware to the team, use [`Team::extend`].
#[derive(Debug)]
#[non_exhaustive]
pub struct TeamFile {
    /// The team that the file describes.
    pub team: Team,
    /// What is allowed but probably not meant, each with its line: unreachable agents, dead ends,
    /// and missing keys and programs.
    pub warnings: Vec<Error>,
    /// Whether an agent has an MCP server. Loading starts none, so their tools are not yet known.
    pub has_mcp_servers: bool,
}

impl TeamFile {
    /// Reads the team file at `path`.
    ///
    /// # Errors
    ///
    /// One error reports all of the file's mistakes, each with its line.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        TeamLoader::new(path).load()
    }

    /// Reads a team file like [`TeamFile::load`], but puts every agent and judge on `model`,
    /// whatever the file says.
    pub fn load_with_model(path: impl AsRef<Path>, model: &str) -> Result<Self, Error> {
        TeamLoader::new(path).model(model).load()
    }

    /// Returns the JSON Schema of a team file, for editors.
    pub fn schema() -> Value {
        format::schema()
    }

    /// Builds the team of a file that has been parsed.
    pub(super) fn build(
        source: &Source,
        file: &format::File,
        model_override: Option<&str>,
        reuse: &mut Reuse<'_>,
    ) -> Result<Self, Error> {
        let mut diagnostics = Diagnostics::default();
        let builder = team::builder(
            file,
            &source.folder(),
            model_override,
            reuse,
            &mut diagnostics,
        );
        let builder = match &file.name {
            Some(name) => builder.name(name.as_str()),
            None => builder.name(&source.stem()),
        };

        // The team is built even after a mistake, because building finds further ones.
        let locations = Locations::new(file);
        let team = match builder.try_build() {
            Ok(team) => team,
            Err(problems) => {
                for problem in problems {
                    diagnostics.add_error(locations.find(&problem), problem.error);
                }
                return Err(diagnostics.into_error(source));
            }
        };
        if diagnostics.has_errors() {
            return Err(diagnostics.into_error(source));
        }

        for problem in team.lint() {
            diagnostics.add_warning(locations.find(&problem), problem.error);
        }
        let warnings = diagnostics.into_warnings(source);
        let has_mcp_servers = file.agents.values().any(|agent| !agent.mcp.is_empty());
        Ok(Self {
            team,
            warnings,
            has_mcp_servers,
        })
    }
}
