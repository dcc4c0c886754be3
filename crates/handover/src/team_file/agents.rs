//! The agents and handoffs of a team file.

use std::collections::HashMap;
use std::ops::Range;

use handover_core::{Error, Filter, Instructions, first_sentence};

use super::format::{self, Spanned, Word, WordOr};
use super::source::suggest;
use super::{Loader, Optional, template};
use crate::{Agent, Code, ContextWindow, Delegate, Examples, Handoff, Router};

impl Loader<'_> {
    pub(super) fn agent(
        &mut self,
        id: &Word,
        table: &format::Agent,
        model_is_forced: bool,
    ) -> Agent {
        self.note_places(id, table);
        let mut agent = if table.human {
            Agent::human(id.get_ref())
        } else {
            Agent::new(id.get_ref())
        }
        .after_answer(table.after_answer)
        .set(table.description.as_ref(), Agent::description)
        .set(table.temperature, Agent::temperature)
        .set(table.max_tokens, Agent::max_tokens)
        .set(
            table.context_window.map(ContextWindow::new),
            Agent::middleware,
        )
        .set(
            table.output_schema.as_ref().map(Spanned::get_ref),
            Agent::output_schema,
        )
        .set(
            table.max_turns.as_ref().map(|turns| *turns.get_ref()),
            Agent::max_turns,
        )
        .set(table.max_handoffs, Agent::max_handoffs)
        .set(
            table.fallback.as_ref().map(|to| to.get_ref().as_str()),
            Agent::fallback,
        )
        .set_if(
            table.must_route.as_ref().is_some_and(|it| *it.get_ref()),
            Agent::must_route,
        );
        agent = table
            .aliases
            .iter()
            .fold(agent, |agent, alias| agent.alias(alias.get_ref()));
        agent.settings.body = table.body.clone();
        if let Some(text) = &table.instructions {
            agent.spec.instructions = self
                .at(text, template::instructions(text.get_ref()))
                .unwrap_or_default();
            if let (Instructions::Computed(_), None) =
                (&agent.spec.instructions, &agent.spec.description)
            {
                agent.spec.description = first_sentence(text.get_ref())
                    .filter(|it| !template::is_template(it))
                    .map(Into::into);
            }
        }
        if !model_is_forced {
            agent.model = table.model.as_ref().map(|name| self.model_at(name));
            agent.fallback_models = table
                .fallback_models
                .iter()
                .map(|name| self.model_at(name))
                .collect();
        }
        for handoff in &table.handoffs {
            agent = agent.handoff(match handoff.get_ref() {
                WordOr::Word(to) => Handoff::to(to),
                WordOr::Table(table) => self.handoff(table),
            });
        }
        agent = table
            .delegates
            .iter()
            .map(|it| delegate(it.get_ref()))
            .fold(agent, Agent::delegate);
        agent = agent.set(
            table.router.as_ref().and_then(|router| self.router(router)),
            Agent::router,
        );
        self.add_parts(agent, table)
    }

    fn router(&mut self, table: &format::Router) -> Option<Router> {
        let folder = self.source.folder();
        let examples = self.at(
            &table.examples,
            Examples::from_file(folder.join(table.examples.get_ref())),
        )?;
        let model = |router: Router, name: &String| match folder.join(name) {
            path if path.is_dir() || name.starts_with(['.', '/']) => router.model_folder(path),
            _ => router.model(name),
        };
        Some(
            Router::new(examples)
                .set(table.precision, Router::precision)
                .set(table.model.as_ref(), model),
        )
    }

    fn add_parts(&mut self, mut agent: Agent, table: &format::Agent) -> Agent {
        let Self {
            tools,
            servers,
            guardrails,
            errors,
            ..
        } = self;
        for name in &table.tools {
            agent = agent.set(
                find(tools, "tools", name.get_ref(), name.span(), errors),
                Agent::tool,
            );
        }
        for entry in &table.mcp {
            let server = match entry.get_ref() {
                WordOr::Word(name) => find(servers, "mcp", name, entry.span(), errors),
                WordOr::Table(it) => find(servers, "mcp", &it.server, entry.span(), errors)
                    .map(|server| server.allow(&it.allow)),
            };
            agent = agent.set(server, Agent::mcp);
        }
        let mut guardrail = |name: &str, span| find(guardrails, "guardrails", name, span, errors);
        for name in &table.input_guardrails {
            agent = agent.set(
                guardrail(name.get_ref(), name.span()),
                Agent::input_guardrail,
            );
        }
        for name in &table.output_guardrails {
            agent = agent.set(
                guardrail(name.get_ref(), name.span()),
                Agent::output_guardrail,
            );
        }
        for entry in &table.tool_guardrails {
            let (name, tools) = match entry.get_ref() {
                WordOr::Word(name) => (name, &[][..]),
                WordOr::Table(table) => (&table.guardrail, &table.tools[..]),
            };
            agent = agent.set(guardrail(name, entry.span()), |agent, it| {
                agent.tool_guardrail_on(it, tools.iter().map(Spanned::get_ref))
            });
        }
        agent
    }

    fn handoff(&mut self, table: &format::Handoff) -> Handoff {
        let mut handoff = Handoff::to(&table.to)
            .set(
                table.view.as_ref().and_then(|view| self.filter(view)),
                Handoff::view,
            )
            .set(table.note.as_ref(), Handoff::note)
            .set(table.description.as_ref(), Handoff::description)
            .set(table.tool_name.as_deref(), Handoff::tool_name)
            .set(table.input.clone(), Handoff::input_schema)
            .set_if(table.hand_back, Handoff::hand_back)
            .set_if(table.approval, Handoff::needs_approval);
        handoff.edge.condition = table
            .when
            .as_ref()
            .and_then(|when| self.at(when, template::condition(when.get_ref())));
        handoff
    }

    fn filter(&mut self, view: &Spanned<WordOr<format::Last>>) -> Option<Filter> {
        match view.get_ref() {
            WordOr::Table(table) => Some(Filter::Last(table.last)),
            WordOr::Word(word) if word == "all" => Some(Filter::All),
            WordOr::Word(word) if word == "last_user" => Some(Filter::LastUser),
            WordOr::Word(word) if word == "no_tools" => Some(Filter::NoTools),
            WordOr::Word(word) => {
                self.reject(
                    view.span(),
                    format!("unknown view `{word}`"),
                    r#"use "all", "last_user", "no_tools" or { last = 4 }"#,
                );
                None
            }
        }
    }

    /// Notes where each subject stands that building the team may find fault with.
    fn note_places(&mut self, id: &Word, table: &format::Agent) {
        let guarded = table
            .tool_guardrails
            .iter()
            .flat_map(|entry| match entry.get_ref() {
                WordOr::Word(_) => &[][..],
                WordOr::Table(table) => &table.tools,
            });
        let words = guarded
            .chain(&table.tools)
            .chain(&table.aliases)
            .map(|word| (word.get_ref().as_str(), Some(word.span())));
        let targets = table
            .handoffs
            .iter()
            .map(|handoff| match handoff.get_ref() {
                WordOr::Word(to) | WordOr::Table(format::Handoff { to, .. }) => {
                    (to.as_str(), Some(handoff.span()))
                }
            });
        let delegates = table
            .delegates
            .iter()
            .map(|delegate| match delegate.get_ref() {
                WordOr::Word(to) | WordOr::Table(format::Delegate { to, .. }) => {
                    (to.as_str(), Some(delegate.span()))
                }
            });
        let settings = [
            ("", Some(id.span())),
            ("delegates", table.delegates.first().map(Spanned::span)),
            (
                "router",
                table.router.as_ref().map(|router| router.examples.span()),
            ),
            (
                "output_schema",
                table.output_schema.as_ref().map(Spanned::span),
            ),
            ("max_turns", table.max_turns.as_ref().map(Spanned::span)),
            ("must_route", table.must_route.as_ref().map(Spanned::span)),
            ("fallback", table.fallback.as_ref().map(Spanned::span)),
        ];
        let places = words.chain(delegates).chain(targets).chain(settings);
        self.places
            .extend(places.filter_map(|(subject, span)| {
                Some(((id.get_ref().into(), subject.into()), span?))
            }));
    }
}

fn delegate(entry: &WordOr<format::Delegate>) -> Delegate {
    match entry {
        WordOr::Word(to) => Delegate::to(to),
        WordOr::Table(table) => Delegate::to(&table.to)
            .set(table.description.as_ref(), Delegate::description)
            .set(table.tool_name.as_deref(), Delegate::tool_name)
            .set(table.task.clone(), Delegate::task_schema)
            .set_if(table.approval, Delegate::needs_approval),
    }
}

/// The part defined under `[section.name]`.
fn find<T: Clone>(
    defined: &HashMap<&str, Option<T>>,
    section: &str,
    name: &str,
    span: Range<usize>,
    errors: &mut Vec<super::Finding>,
) -> Option<T> {
    if !defined.contains_key(name) {
        let mut known: Vec<_> = defined.keys().copied().collect();
        known.sort_unstable();
        errors.push((
            Some(span),
            Error::new(
                Code::InvalidTeam,
                format!("there is no [{section}.{name}]"),
                suggest(name, known),
            ),
        ));
    }
    defined.get(name).cloned().flatten()
}
