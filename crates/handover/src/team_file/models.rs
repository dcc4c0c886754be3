//! Resolves the names of models: `provider/model` and `script:FILE`.

use std::collections::HashMap;
use std::env;
use std::path::Path;

use super::diagnostics::Diagnostics;
use super::supplied::Supplied;
use super::values::{Span, Spanned};
use super::{format, providers, script};
use crate::{Code, Error, Model, ModelSettings, Price, Provider, Script};

/// The providers and models of one team file. Each is created once, and shared by all its users.
pub(super) struct Models<'a> {
    /// The team file's folder, where the paths of scripts start.
    folder: &'a Path,
    prices: HashMap<&'a str, Price>,
    /// An invalid provider is kept as `None`, so that a use of its name is no second error.
    providers: HashMap<String, Option<Provider>>,
    resolved: HashMap<String, Model>,
    team_model: Option<Model>,
    is_overridden: bool,
}

impl<'a> Models<'a> {
    /// Loads the file's providers and the team's model. A `model_override` replaces that model.
    pub(super) fn load(
        file: &'a format::File,
        folder: &'a Path,
        model_override: Option<&str>,
        supplied: &Supplied,
        diagnostics: &mut Diagnostics,
    ) -> Self {
        let mut models = Self {
            folder,
            prices: HashMap::new(),
            providers: HashMap::new(),
            resolved: HashMap::from_iter(supplied.models.clone()),
            team_model: None,
            is_overridden: model_override.is_some(),
        };
        for (name, &price) in &file.prices {
            models.prices.insert(name.as_str(), price);
        }
        for (name, table) in &file.providers {
            let mut provider = providers::load(name, table, diagnostics);
            if let Some(key) = supplied.api_keys.get(name.as_str()) {
                provider = provider.map(|provider| provider.api_key(key));
            }
            models.providers.insert(name.to_string(), provider);
        }

        if let Some(name) = model_override {
            // This name has no place in the file, and its path starts at the working directory.
            models.team_model = Some(models.resolve(name, None, Path::new(""), diagnostics));
        } else if let Some(name) = &file.model {
            models.team_model = Some(models.named(name, diagnostics));
        }

        for (id, agent) in &file.agents {
            diagnostics.check(id.span(), ModelSettings::check_body(&agent.body));
        }
        warn_of_ollamas_window(file, model_override, diagnostics);
        models
    }

    /// Returns the model of the agents and judges that have none of their own.
    pub(super) fn team_model(&self) -> Option<Model> {
        self.team_model.clone()
    }

    /// Returns whether the caller chose one model for everything, whatever the file says.
    pub(super) fn is_overridden(&self) -> bool {
        self.is_overridden
    }

    /// Returns the environment variables that the providers read their keys from.
    pub(super) fn secret_variables(&self) -> impl Iterator<Item = &str> {
        let valid_providers = self.providers.values().flatten();
        valid_providers.flat_map(Provider::variables)
    }

    /// Returns the model that a name in the file refers to.
    ///
    /// An invalid name is reported and gives a placeholder, so that the rest of the file is checked
    /// too.
    pub(super) fn named(&mut self, name: &Spanned<String>, diagnostics: &mut Diagnostics) -> Model {
        self.resolve(name.as_str(), Some(name.span()), self.folder, diagnostics)
    }

    /// Creates a model at the first use of its name, so that its mistakes are reported only once.
    fn resolve(
        &mut self,
        name: &str,
        span: Option<Span>,
        script_folder: &Path,
        diagnostics: &mut Diagnostics,
    ) -> Model {
        if let Some(model) = self.resolved.get(name) {
            return model.clone();
        }

        let created = match name.strip_prefix("script:") {
            Some(file) => scripted_model(name, &script_folder.join(file)),
            None => self.provider_model(name, span.clone(), diagnostics),
        };
        let model = match created {
            Ok(model) => model,
            Err(error) => {
                diagnostics.add_error(span, error);
                placeholder()
            }
        };

        self.resolved.insert(name.to_owned(), model.clone());
        model
    }

    /// Creates the model `provider/id`, and warns at `span` if its key is not set.
    fn provider_model(
        &mut self,
        name: &str,
        span: Option<Span>,
        diagnostics: &mut Diagnostics,
    ) -> Result<Model, Error> {
        let (provider_name, id) = Model::split_name(name)?;
        if !self.providers.contains_key(provider_name) {
            let builtin = Provider::builtin(provider_name)?;
            self.providers.insert(provider_name.into(), Some(builtin));
        }
        let Some(provider) = &self.providers[provider_name] else {
            return Ok(placeholder());
        };

        for variable in provider.variables() {
            if env::var_os(variable).is_none() {
                diagnostics.add_warning(span.clone(), missing_key(name, variable));
            }
        }

        let mut model = provider.model(id);
        if let Some(&price) = self.prices.get(name) {
            model = model.price(price);
        }
        Ok(model.into())
    }
}

/// Warns once if an agent may send Ollama more than its default context window holds.
fn warn_of_ollamas_window(
    file: &format::File,
    model_override: Option<&str>,
    diagnostics: &mut Diagnostics,
) {
    if env::var_os("OLLAMA_CONTEXT_LENGTH").is_some() {
        return;
    }

    let is_ollamas = |name: &str| name.starts_with("ollama/");
    for agent in file.agents.values() {
        if agent.human || agent.context_window.is_some() {
            continue;
        }

        let own_model = agent.model.as_ref().or(file.model.as_ref());
        let mut names = own_model.into_iter().chain(&agent.fallback_models);
        let span = match model_override {
            Some(name) if is_ollamas(name) => None,
            None if let Some(name) = names.find(|name| is_ollamas(name.as_str())) => {
                Some(name.span())
            }
            _ => continue,
        };

        let warning = Error::new(
            Code::InvalidTeam,
            "Ollama's context window is 4096 tokens by default on most machines, and it truncates \
             a longer request without saying so",
            "start Ollama with OLLAMA_CONTEXT_LENGTH=32768, and give the agents a `context_window` \
             that fits",
        );
        diagnostics.add_warning(span, warning);
        return;
    }
}

fn scripted_model(name: &str, path: &Path) -> Result<Model, Error> {
    let script = script::load(path)?;
    Ok(Model::custom(name, script))
}

/// Stands in for a model that is not valid. It is never called, because the file is refused.
fn placeholder() -> Model {
    Script::new().into()
}

fn missing_key(model: &str, variable: &str) -> Error {
    let message = format!("`{model}` needs the environment variable {variable}, which is not set");
    Error::new(Code::InvalidTeam, message, "set it before a run")
}
