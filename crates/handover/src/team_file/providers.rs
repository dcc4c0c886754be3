//! The `[providers.NAME]` tables.

use serde_json::Value;

use super::diagnostics::Diagnostics;
use super::values::Spanned;
use super::{format, headers, hints, urls};
use crate::{ModelSettings, Provider, Quirks};

/// Returns the provider that a table defines, or the built-in provider that it adjusts.
pub(super) fn load(
    name: &Spanned<String>,
    table: &format::Provider,
    diagnostics: &mut Diagnostics,
) -> Option<Provider> {
    let mut provider = base_provider(name, table, diagnostics)?;

    if let Some(variable) = &table.api_key_env {
        check_variable_name(variable, diagnostics);
        provider = provider.api_key_env(variable.as_str());
    }
    if let Some(protocol) = table.protocol {
        provider = provider.protocol(protocol);
    }
    if let Some(stream) = table.stream {
        provider = provider.stream(stream);
    }
    if let Some(retries) = table.retries {
        provider = provider.retries(retries);
    }
    if let Some(timeout) = table.timeout {
        provider = provider.timeout(timeout.into());
    }
    diagnostics.check(name.span(), ModelSettings::check_body(&table.body));
    for (field, value) in &table.body {
        provider = provider.body(field, value.clone());
    }

    let mut headers = headers::load(&table.headers);
    if let Some(url) = &table.base_url {
        headers = urls::guard(headers, url.get_ref());
    }
    provider = provider.headers(headers);
    provider = provider.quirks(|quirks| change_quirks(quirks, &table.quirks, diagnostics));
    Some(provider)
}

/// Returns the provider at its address, before the table's other keys are applied.
fn base_provider(
    name: &Spanned<String>,
    table: &format::Provider,
    diagnostics: &mut Diagnostics,
) -> Option<Provider> {
    let builtin = Provider::builtin(name.as_str());
    let Some(url) = &table.base_url else {
        return diagnostics.check(name.span(), builtin);
    };

    let address = urls::read(url.span(), url.get_ref(), diagnostics);
    let provider = match builtin {
        Ok(builtin) => builtin.base_url(&address),
        Err(_) => {
            let protocol = table.protocol.unwrap_or_default();
            Provider::new(name.as_str(), protocol, &address)
        }
    };
    diagnostics.check(url.span(), provider)
}

/// Reports an `api_key_env` that cannot name a variable, and so is probably the key itself.
fn check_variable_name(variable: &Spanned<String>, diagnostics: &mut Diagnostics) {
    let name = variable.as_str();
    let has_only_name_characters = name
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');

    if name.is_empty() || !has_only_name_characters {
        let message = "`api_key_env` is not the name of a variable";
        let hint = "put the key in an environment variable, and give that variable's name here";
        diagnostics.reject(variable.span(), message, hint);
    }
}

/// Sets quirks by name. Going through JSON keeps the list of their names in [`Quirks`] alone.
fn change_quirks(
    quirks: &mut Quirks,
    changes: &format::Tables<bool>,
    diagnostics: &mut Diagnostics,
) {
    let Ok(Value::Object(mut fields)) = serde_json::to_value(*quirks) else {
        return;
    };

    for (name, &is_set) in changes {
        if let Some(field) = fields.get_mut(name.as_str()) {
            *field = Value::Bool(is_set);
        } else {
            let hint = hints::suggest(name.as_str(), fields.keys().map(String::as_str));
            diagnostics.reject(name.span(), format!("unknown key `{name}`"), &hint);
        }
    }

    if let Ok(changed) = serde_json::from_value(Value::Object(fields)) {
        *quirks = changed;
    }
}
