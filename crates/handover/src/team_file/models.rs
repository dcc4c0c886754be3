//! The providers and models of a team file.

use std::ops::Range;
use std::path::PathBuf;

use handover_core::Error;
use serde_json::Value;

use super::format::{self, Word, WordOr};
use super::source::suggest;
use super::{Loader, Optional};
use crate::{Headers, Model, Provider, ProviderModel, Quirks, Script};

impl Loader<'_> {
    pub(super) fn load_providers(&mut self) {
        for (name, table) in &self.file.providers {
            let provider = self.provider(name, table);
            self.providers.insert(name.to_string(), provider);
        }
    }

    fn provider(&mut self, name: &Word, table: &format::Provider) -> Option<Provider> {
        let mut provider = match (Provider::builtin(name.get_ref()), &table.base_url) {
            (Ok(builtin), None) => builtin,
            (Ok(builtin), Some(url)) => self.at(url, builtin.base_url(url.get_ref()))?,
            (Err(_), Some(url)) => self.at(
                url,
                Provider::new(
                    name.get_ref(),
                    table.protocol.unwrap_or_default(),
                    url.get_ref(),
                ),
            )?,
            (unknown, None) => self.at(name, unknown)?,
        };
        if let Some(variable) = &table.api_key_env {
            let is_name = |text: &str| {
                !text.is_empty()
                    && text
                        .bytes()
                        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            };
            if !is_name(variable.get_ref()) {
                let hint =
                    "put the key in an environment variable, and give that variable's name here";
                self.reject(
                    variable.span(),
                    "`api_key_env` is not the name of a variable",
                    hint,
                );
            }
            provider = provider.api_key_env(variable.get_ref());
        }
        let provider = provider
            .set(table.protocol, Provider::protocol)
            .set(table.stream, Provider::stream)
            .set(table.retries, Provider::retries)
            .set(table.timeout.as_deref().copied(), Provider::timeout)
            .headers(headers(&table.headers))
            .quirks(|quirks| *quirks = self.quirks(*quirks, &table.quirks));
        Some(
            table
                .body
                .iter()
                .fold(provider, |provider, (field, value)| {
                    provider.body(field, value.clone())
                }),
        )
    }

    fn quirks(&mut self, defaults: Quirks, changes: &format::Tables<bool>) -> Quirks {
        let Ok(Value::Object(mut quirks)) = serde_json::to_value(defaults) else {
            return defaults;
        };
        for (name, value) in changes {
            match quirks.get_mut(name.get_ref()) {
                Some(quirk) => *quirk = (*value).into(),
                None => self.reject(
                    name.span(),
                    format!("unknown key `{name}`"),
                    suggest(name.get_ref(), quirks.keys().map(String::as_str)),
                ),
            }
        }
        serde_json::from_value(quirks.into()).unwrap_or(defaults)
    }

    pub(super) fn model_at(&mut self, name: &Word) -> Model {
        self.model(name.get_ref(), Some(name.span()))
    }

    /// A model that is not valid is noted as an error and replaced, so that the rest of the file is checked too.
    pub(super) fn model(&mut self, name: &str, span: Option<Range<usize>>) -> Model {
        if let Some(known) = self.models.get(name) {
            return known.clone();
        }
        // A name from the command line has no place in the file, and its path starts at the working directory.
        let folder = if span.is_some() {
            self.source.folder()
        } else {
            PathBuf::new()
        };
        let model = self
            .find_model(name, folder)
            .map_err(|error| self.errors.push((span.clone(), error)));
        let model = model.ok().flatten().unwrap_or_else(|| Script::new().into());
        for variable in model
            .secrets
            .iter()
            .filter(|variable| std::env::var_os(variable).is_none())
        {
            self.warn(
                span.clone(),
                format!("`{name}` needs the environment variable {variable}, which is not set"),
                "set it before a run",
            );
        }
        self.models.entry(name.into()).or_insert(model).clone()
    }

    fn find_model(&mut self, name: &str, folder: PathBuf) -> Result<Option<Model>, Error> {
        if let Some(file) = name.strip_prefix("script:") {
            return Ok(Some(Model::custom(
                name,
                Script::from_file(folder.join(file))?,
            )));
        }
        let (provider, id) = Model::split_name(name)?;
        if !self.providers.contains_key(provider) {
            self.providers
                .insert(provider.into(), Some(Provider::builtin(provider)?));
        }
        let price = self
            .file
            .prices
            .iter()
            .find(|(model, _)| model.get_ref() == name)
            .map(|(_, price)| *price);
        Ok(self.providers[provider]
            .as_ref()
            .map(|provider| provider.model(id).set(price, ProviderModel::price).into()))
    }
}

pub(super) fn headers(table: &format::Headers) -> Headers {
    table
        .iter()
        .fold(Headers::new(), |headers, (name, value)| match value {
            WordOr::Word(value) => headers.set(name, value),
            WordOr::Table(from) => headers.prefixed_env(name, &from.prefix, &from.env),
        })
}
