//! Turns a parsed team file into a [`TeamBuilder`].

use std::path::Path;

use super::agents::AgentLoader;
use super::diagnostics::Diagnostics;
use super::models::Models;
use super::reuse::Reuse;
use super::supplied::Supplied;
use super::values::{Spanned, StringOr};
use super::{format, guardrails, hints, mcp, tools, urls, wording};
use crate::{Headers, Notify, Team, TeamBuilder};

/// Returns a builder with all that is valid in `file`, and reports the rest to `diagnostics`.
///
/// Relative paths start at `folder`. A `model_override` replaces every model that the file names.
pub(super) fn builder(
    file: &format::File,
    folder: &Path,
    model_override: Option<&str>,
    supplied: &Supplied,
    reuse: &mut Reuse<'_>,
    diagnostics: &mut Diagnostics,
) -> TeamBuilder {
    let mut models = Models::load(file, folder, model_override, supplied, diagnostics);
    let mut team = match models.team_model() {
        Some(model) => Team::builder(model),
        None => TeamBuilder::default(),
    };
    team = apply_settings(team, file);
    team = team.phrases(wording::phrases(&file.phrases, diagnostics));
    if let Some(entry) = &file.notify
        && let Some(notify) = load_notify(entry, diagnostics)
    {
        team = team.notify(notify);
    }

    // A provider's key is kept from child processes even if no agent uses that provider.
    for variable in models.secret_variables() {
        team = team.secret_variable(variable);
    }

    let mut agents = AgentLoader {
        tools: tools::load_tools(file, folder, supplied, diagnostics),
        servers: mcp::load_servers(file, folder, diagnostics)
            .map(|name, server| reuse.server(name, server)),
        guardrails: guardrails::load_guardrails(file, folder, supplied, &mut models, diagnostics),
        models,
        supplied,
        folder,
        reuse,
        diagnostics,
    };
    for (id, table) in &file.agents {
        let agent = agents.load(id.as_str(), table);
        team = if file.root.as_ref() == Some(id) {
            team.root(agent)
        } else {
            team.agent(agent)
        };
    }

    check_root(file, diagnostics);
    supplied.check_all_are_used(file, diagnostics);
    team
}

/// Applies the keys at the top of the file that cannot be wrong once they are parsed.
fn apply_settings(mut team: TeamBuilder, file: &format::File) -> TeamBuilder {
    if let Some(name) = &file.name {
        team = team.name(name.as_str());
    }
    if let Some(turns) = &file.max_turns {
        team = team.max_turns(*turns.get_ref());
    }
    if let Some(handoffs) = file.max_handoffs {
        team = team.max_handoffs(handoffs);
    }
    if let Some(prefix) = &file.transfer_prefix {
        team = team.transfer_prefix(prefix);
    }
    if let Some(time) = file.keep_threads {
        team = team.keep_threads(time.into());
    }
    if let Some(timeout) = file.approval_timeout {
        team = team.approval_timeout(timeout.into());
    }
    if let Some(words) = &file.confirm_words {
        team = team.confirm_words(words);
    }

    team.when_busy(file.when_busy)
        .mixed_calls(file.mixed_calls)
        .show_transfers(file.show_transfers)
        .on_tool_error(file.on_tool_error)
}

fn load_notify(
    entry: &Spanned<StringOr<format::Notify>>,
    diagnostics: &mut Diagnostics,
) -> Option<Notify> {
    let table = match entry.get_ref() {
        StringOr::String(url) => {
            return diagnostics.check(entry.span(), Notify::url(url, Headers::new()));
        }
        StringOr::Table(table) => table,
    };

    let url = match (&table.url, &table.env, &table.suffix) {
        (Some(url), None, None) => url.clone(),
        (None, Some(variable), suffix) => StringOr::Table(format::UrlFromEnv {
            env: variable.clone(),
            suffix: suffix.clone().unwrap_or_default(),
        }),
        _ => {
            let message = "`notify` must have either `url`, or `env` and any `suffix`";
            diagnostics.reject(entry.span(), message, "give it one, and only one");
            return None;
        }
    };
    let (address, headers) = urls::load_at(entry.span(), &url, &table.headers, diagnostics);
    diagnostics.check(entry.span(), Notify::url(&address, headers))
}

/// Reports a `root` that names no agent.
fn check_root(file: &format::File, diagnostics: &mut Diagnostics) {
    if let Some(root) = &file.root
        && !file.agents.contains_key(root)
    {
        let ids = file.agents.keys().map(Spanned::as_str);
        let hint = hints::suggest(root.as_str(), ids);
        diagnostics.reject(root.span(), format!("the root `{root}` is no agent"), &hint);
    }
}
