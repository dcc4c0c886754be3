//! What is done in a `[[turn]]` table.

use handover_core::{Decision, UserMessage};

use super::{Builder, to_json};
use crate::team_file::values::{Span, Spanned, StringOr};
use crate::testing::file::{Checks, format};
use crate::testing::play::{Action, Joining, Sent, Turn};

impl Builder {
    pub(super) fn turn(&mut self, table: &Spanned<format::Turn>, checks: &Checks) -> Option<Turn> {
        let action = self.action(table.get_ref(), table.span())?;
        let table = table.get_ref();
        self.reject_stray_keys(table);

        let mut turn = Turn::new(action);
        for joined in &table.joined {
            turn.joined.push(self.joining(joined));
        }
        if let Some(stops) = &table.stop_after_calls
            && *stops.get_ref()
        {
            turn.stop_after = checks.calls.iter().map(|call| call.tool.clone()).collect();
            if turn.stop_after.is_empty() {
                let message = "the turn names no calls to stop after";
                self.diagnostics
                    .reject(stops.span(), message, "add `calls`");
            }
        }
        Some(turn)
    }

    fn action(&mut self, table: &format::Turn, span: Span) -> Option<Action> {
        let mut actions = Vec::new();
        if let Some(text) = &table.user {
            let sent = Sent {
                to: table.to.as_ref().map(|agent| self.agent(agent)),
                context: self.context(table.with_context.as_ref()),
                overrides: self.context(table.with_overrides.as_ref()),
                ..self.message(text, table.attach.as_ref(), span.clone())
            };
            actions.push(Action::Send(Box::new(sent)));
        }
        if let Some(approve) = table.approve {
            actions.push(self.decision(approve, table));
        }
        if let Some(text) = &table.reply {
            actions.push(Action::Reply(text.into()));
        }
        if let Some(agent) = &table.reassign {
            actions.push(Action::Reassign(self.agent(agent)));
        }
        if table.cancel {
            actions.push(Action::Cancel);
        }

        if actions.len() != 1 {
            let hint = "give exactly one of `user`, `approve`, `reply`, `reassign` and \
                        `cancel = true`; each turn begins with its own [[turn]]";
            self.diagnostics
                .reject(span, "a turn must do one thing", hint);
            return None;
        }
        actions.pop()
    }

    fn message(&mut self, text: &str, files: Option<&format::Attachments>, span: Span) -> Sent {
        if text.trim().is_empty() && files.is_none() {
            let hint = "write some text, or attach a file";
            self.diagnostics.reject(span, "the message is empty", hint);
        }
        Sent::new(UserMessage {
            text: text.into(),
            attachments: self.attachments(files),
        })
    }

    fn decision(&mut self, approve: bool, table: &format::Turn) -> Action {
        let arguments = table.arguments.as_ref();
        let decision = Decision {
            approve,
            by: None,
            reason: table.reason.as_ref().map(|reason| reason.as_str().into()),
            arguments: arguments.map(|arguments| to_json(arguments.get_ref())),
        };
        let only = match &table.only {
            Some(calls) => self.calls(calls.get_ref()),
            None => Vec::new(),
        };
        Action::Decide { decision, only }
    }

    fn joining(&mut self, written: &Spanned<StringOr<format::Joined>>) -> Joining {
        match written.get_ref() {
            StringOr::String(text) => Joining {
                sent: self.message(text, None, written.span()),
                after: 0,
            },
            StringOr::Table(table) => Joining {
                sent: Sent {
                    context: self.context(table.with_context.as_ref()),
                    overrides: self.context(table.with_overrides.as_ref()),
                    ..self.message(&table.user, table.attach.as_ref(), written.span())
                },
                after: table.after,
            },
        }
    }

    /// Reports each key that belongs to another kind of turn, since it would do nothing.
    fn reject_stray_keys(&mut self, table: &format::Turn) {
        let mut stray = Vec::new();
        if table.user.is_none() {
            stray.extend([
                (span_of(table.attach.as_ref()), "`user`"),
                (span_of(table.to.as_ref()), "`user`"),
                (span_of(table.with_context.as_ref()), "`user`"),
                (span_of(table.with_overrides.as_ref()), "`user`"),
            ]);
        }
        if table.approve.is_none() {
            stray.push((span_of(table.only.as_ref()), "`approve`"));
            stray.push((span_of(table.reason.as_ref()), "`approve`"));
        }
        if table.approve != Some(true) {
            stray.push((span_of(table.arguments.as_ref()), "`approve = true`"));
        }

        for (span, owner) in stray {
            if let Some(span) = span {
                let message = format!("this key goes only with {owner}");
                self.diagnostics
                    .reject(span, message, "move it or remove it");
            }
        }
    }
}

fn span_of<T>(value: Option<&Spanned<T>>) -> Option<Span> {
    value.map(Spanned::span)
}
