//! [`TeamFile`], which reads a file and returns either a team or all that is wrong with it.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::description::Paths;
use super::diagnostics::{Diagnostics, Locate};
use super::locations::Locations;
use super::{TeamLoader, format, guardrails, tools};
use crate::{Error, Guardrail, Team, TeamBuilder, Tool};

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

    /// Applies the keys of a `[tools.NAME]` table, given as JSON, to a tool of your own.
    ///
    /// The keys that say how a tool is reached, such as `command`, have no effect.
    pub fn configure_tool(tool: Tool, table: Value) -> Result<Tool, Error> {
        configure(tool, table, tools::configure)
    }

    /// Applies `message` and `timeout` of a `[guardrails.NAME]` table, given as JSON, to a guardrail
    /// of your own.
    pub fn configure_guardrail(guardrail: Guardrail, table: Value) -> Result<Guardrail, Error> {
        configure(guardrail, table, guardrails::configure)
    }

    /// Builds the team of a file that has been parsed, and whose mistakes so far are in `diagnostics`.
    pub(super) fn build(
        builder: TeamBuilder,
        file: &format::File,
        source: &impl Locate,
        mut diagnostics: Diagnostics,
    ) -> Result<Self, Error> {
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

/// Parses a table, and has `apply` set its keys on `part`.
fn configure<Part, Table: DeserializeOwned>(
    part: Part,
    table: Value,
    apply: fn(Part, &Table, &mut Diagnostics) -> Option<Part>,
) -> Result<Part, Error> {
    let paths = Paths::default();
    let table = paths.parse(table)?;

    let mut diagnostics = Diagnostics::default();
    match apply(part, &table, &mut diagnostics) {
        Some(part) if !diagnostics.has_errors() => Ok(part),
        _ => Err(diagnostics.into_error(&paths)),
    }
}
