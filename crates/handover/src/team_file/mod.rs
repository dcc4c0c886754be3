//! Teams from TOML files. A file is turned into calls on the ordinary builders, so it can do nothing that they cannot.

mod agents;
mod format;
mod models;
mod parts;
mod script;
mod source;
mod template;
mod values;

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use handover_core::{Code, Error, Name, Problem};

use self::format::File;
use self::source::{Source, suggest};
use crate::{Guardrail, McpServer, Model, Provider, Team, TeamBuilder, Tool};

/// A team read from a TOML file. To add Rust tools or middleware to it, use [`Team::extend`].
#[derive(Debug)]
#[non_exhaustive]
pub struct TeamFile {
    /// The team.
    pub team: Team,
    /// What is allowed but probably not meant, each with its line: unreachable agents, dead ends, and missing keys and
    /// programs.
    pub warnings: Vec<Error>,
}

impl TeamFile {
    /// Reads a team, and reports all that is wrong with it at once, each with its line.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::read(path.as_ref(), None)
    }

    /// As [`TeamFile::load`], with every agent on this model, whatever the file says.
    pub fn load_with_model(path: impl AsRef<Path>, model: &str) -> Result<Self, Error> {
        Self::read(path.as_ref(), Some(model))
    }

    /// The JSON Schema of a team file, for editors.
    pub fn schema() -> serde_json::Value {
        schemars::generate::SchemaSettings::draft07()
            .into_generator()
            .into_root_schema_for::<File>()
            .to_value()
    }

    fn read(path: &Path, model: Option<&str>) -> Result<Self, Error> {
        let source = Source::read(path)?;
        let file: File = source.parse()?;
        let mut loader = Loader::new(&source, &file);
        let built = loader.builder(model).try_build();
        let Loader {
            mut errors,
            mut warnings,
            places,
            ..
        } = loader;
        let place = |Problem {
                         agent,
                         subject,
                         error,
                     }: Problem| {
            let span = places
                .get(&(agent.clone(), subject))
                .or_else(|| places.get(&(agent, Name::default())));
            (span.cloned(), error)
        };
        let locate = |mut found: Vec<Finding>| {
            found.sort_by_key(|(span, _)| span.as_ref().map(|span| span.start));
            found
                .into_iter()
                .take(MAX_FINDINGS)
                .map(|(span, error)| source.locate(span, &error))
                .collect()
        };
        match built {
            Ok(team) if errors.is_empty() => {
                warnings.extend(team.lint().into_iter().map(place));
                Ok(Self {
                    team,
                    warnings: locate(warnings),
                })
            }
            built => {
                errors.extend(built.err().into_iter().flatten().map(place));
                Err(Error::from_problems(locate(errors)))
            }
        }
    }
}

/// More errors or warnings than this help no one.
const MAX_FINDINGS: usize = 50;

type Finding = (Option<Range<usize>>, Error);

struct Loader<'a> {
    source: &'a Source,
    file: &'a File,
    errors: Vec<Finding>,
    warnings: Vec<Finding>,
    /// Where each agent, and each thing that it names, stands in the file.
    places: HashMap<(Name, Name), Range<usize>>,
    /// Those that are defined but not valid are `None`, so that using them is no second error.
    providers: HashMap<String, Option<Provider>>,
    models: HashMap<String, Model>,
    tools: HashMap<&'a str, Option<Tool>>,
    servers: HashMap<&'a str, Option<McpServer>>,
    guardrails: HashMap<&'a str, Option<Guardrail>>,
}

impl<'a> Loader<'a> {
    fn new(source: &'a Source, file: &'a File) -> Self {
        let (errors, warnings, places, providers, models, tools, servers, guardrails) =
            Default::default();
        Self {
            source,
            file,
            errors,
            warnings,
            places,
            providers,
            models,
            tools,
            servers,
            guardrails,
        }
    }

    fn builder(&mut self, forced_model: Option<&str>) -> TeamBuilder {
        let file = self.file;
        self.load_providers();
        let forced = forced_model.map(|name| self.model(name, None));
        let model = forced
            .clone()
            .or_else(|| file.model.as_ref().map(|name| self.model_at(name)));
        self.load_parts(forced.as_ref(), model.as_ref());

        let secrets = self
            .providers
            .values()
            .flatten()
            .flat_map(Provider::variables)
            .map(String::from)
            .collect();
        let mut team = TeamBuilder {
            model,
            secrets,
            ..TeamBuilder::default()
        }
        .mixed_calls(file.mixed_calls)
        .show_transfers(file.show_transfers)
        .on_tool_error(file.on_tool_error)
        .set(
            file.max_turns.as_ref().map(|turns| *turns.get_ref()),
            TeamBuilder::max_turns,
        )
        .set(self.notify(), TeamBuilder::notify)
        .set(file.max_handoffs, TeamBuilder::max_handoffs)
        .set(
            file.transfer_prefix.as_deref(),
            TeamBuilder::transfer_prefix,
        )
        .set(
            file.approval_timeout.as_deref().copied(),
            TeamBuilder::approval_timeout,
        );
        self.places.extend(
            file.max_turns
                .as_ref()
                .map(|turns| ((Name::default(), "max_turns".into()), turns.span())),
        );

        for (id, table) in &file.agents {
            let agent = self.agent(id, table, forced.is_some());
            team = if file.root.as_ref() == Some(id) {
                team.root(agent)
            } else {
                team.agent(agent)
            };
        }
        if let Some(root) = file
            .root
            .as_ref()
            .filter(|root| !file.agents.contains_key(*root))
        {
            let hint = suggest(
                root.get_ref(),
                file.agents.keys().map(|id| id.get_ref().as_str()),
            );
            self.reject(root.span(), format!("the root `{root}` is no agent"), hint);
        }
        team
    }

    fn reject(&mut self, span: Range<usize>, message: impl Into<String>, hint: impl Into<String>) {
        self.errors
            .push((Some(span), Error::new(Code::InvalidTeam, message, hint)));
    }

    fn warn(&mut self, span: Option<Range<usize>>, message: String, hint: &str) {
        self.warnings
            .push((span, Error::new(Code::InvalidTeam, message, hint)));
    }

    /// The value, or none with the error noted at this word.
    fn at<T, W>(&mut self, word: &format::Spanned<W>, result: Result<T, Error>) -> Option<T> {
        result
            .map_err(|error| self.errors.push((Some(word.span()), error)))
            .ok()
    }
}

/// Calls a builder's method only if the file has a value for it.
trait Optional: Sized {
    fn set<T>(self, value: Option<T>, method: impl FnOnce(Self, T) -> Self) -> Self {
        match value {
            Some(value) => method(self, value),
            None => self,
        }
    }

    fn set_if(self, condition: bool, method: impl FnOnce(Self) -> Self) -> Self {
        if condition { method(self) } else { self }
    }
}

impl<T> Optional for T {}
