//! The `[guardrails.NAME]` tables.

use std::path::Path;

use super::definitions::{Definitions, reject_ambiguous};
use super::diagnostics::Diagnostics;
use super::models::Models;
use super::supplied::Supplied;
use super::values::Spanned;
use super::{format, programs, urls, wording};
use crate::{Guardrail, Model};

/// The keys that say what kind of guardrail a table is. A table has exactly one of them.
const KIND_KEYS: &str = "`deny`, `profanity`, `max_chars`, `mask`, `judge`, `command` and `url`";

/// Loads every `[guardrails.NAME]` table, and the supplied guardrails. Commands run in `folder`.
pub(super) fn load_guardrails(
    file: &format::File,
    folder: &Path,
    supplied: &Supplied,
    models: &mut Models<'_>,
    diagnostics: &mut Diagnostics,
) -> Definitions<Guardrail> {
    let mut guardrails = Definitions::new("guardrails");
    for (name, guardrail) in &supplied.guardrails {
        guardrails.define(name, Some(guardrail.clone()));
    }
    for (name, table) in &file.guardrails {
        if let Some(guardrail) = supplied.guardrails.get(name.as_str()) {
            let guardrail = configure(guardrail.clone(), table, diagnostics);
            guardrails.define(name.as_str(), guardrail);
            continue;
        }

        let model = match &table.model {
            Some(model) if !models.is_overridden() => Some(models.named(model, diagnostics)),
            _ => models.team_model(),
        };
        let guardrail = load_guardrail(name, table, folder, model, diagnostics);
        guardrails.define(name.as_str(), guardrail);
    }
    guardrails
}

fn load_guardrail(
    name: &Spanned<String>,
    table: &format::Guardrail,
    folder: &Path,
    judge_model: Option<Model>,
    diagnostics: &mut Diagnostics,
) -> Option<Guardrail> {
    // Each kind that the table names is loaded, so that each one's mistakes are reported.
    // An invalid kind is `None`.
    let mut kinds = Vec::new();
    if let Some(pattern) = &table.deny {
        let deny = Guardrail::deny(name.as_str(), pattern.as_str());
        kinds.push(diagnostics.check(pattern.span(), deny));
    }
    if table.profanity {
        kinds.push(Some(Guardrail::profanity(name.as_str())));
    }
    if let Some(limit) = table.max_chars {
        kinds.push(Some(Guardrail::max_chars(name.as_str(), limit)));
    }
    if let Some(masked) = &table.mask {
        let mask = if table.restore {
            Guardrail::mask_and_restore(name.as_str(), masked.clone())
        } else {
            Guardrail::mask(name.as_str(), masked.clone())
        };
        kinds.push(Some(mask));
    } else if table.restore {
        let message = format!("`{name}` has `restore`, and no `mask` whose values to restore");
        diagnostics.reject(name.span(), message, "add `mask`, or remove `restore`");
    }
    if let Some(command) = &table.command {
        let program = programs::load(command, folder, diagnostics);
        kinds.push(program.map(|program| Guardrail::command(name.as_str(), program)));
    }
    if let Some(url) = &table.url {
        let (address, headers) = urls::load(url, &table.headers, diagnostics);
        let guardrail = Guardrail::url(name.as_str(), &address, headers);
        kinds.push(diagnostics.check(url.span(), guardrail));
    }
    if let Some(policy) = &table.judge {
        kinds.push(load_judge(name, policy, judge_model, diagnostics));
    }

    if kinds.len() != 1 {
        reject_ambiguous(name, KIND_KEYS, diagnostics);
        return None;
    }
    configure(kinds.remove(0)?, table, diagnostics)
}

/// Applies the keys of a table that every kind of guardrail has.
pub(super) fn configure(
    mut guardrail: Guardrail,
    table: &format::Guardrail,
    diagnostics: &mut Diagnostics,
) -> Option<Guardrail> {
    if let Some(timeout) = table.timeout {
        guardrail = guardrail.timeout(timeout.into());
    }
    if let Some(text) = &table.message {
        guardrail = guardrail.message(wording::phrase(text, diagnostics)?);
    }
    Some(guardrail)
}

fn load_judge(
    name: &Spanned<String>,
    policy: &str,
    model: Option<Model>,
    diagnostics: &mut Diagnostics,
) -> Option<Guardrail> {
    let Some(model) = model else {
        let message = format!("the judge `{name}` has no model");
        diagnostics.reject(name.span(), message, "give it or the team a `model`");
        return None;
    };
    Some(Guardrail::judge(name.as_str(), model, policy))
}
