//! The loop rules, and the move from one agent to another with what the receiver may see.

use std::borrow::Cow;

use serde_json::Value;

use super::{Machine, Progress, Stretch};
use crate::team::Member;
use crate::thread::Sight;
use crate::{
    Edge, Ending, Entry, Error, Filter, History, Message, Move, Mover, Name, Text, ToolCall, note,
};

pub(crate) const ALREADY_TRANSFERRING: &str = "already_transferring";

/// The rule that a transfer breaks, and the words for the model.
pub(super) struct Refusal(&'static str, String);

/// What a receiver will see.
struct Narrowed {
    /// With only the rewrites that are new.
    sight: Sight,
    messages: usize,
    /// What the filter adds to the note.
    remarks: Vec<String>,
}

impl<'t> Machine<'t> {
    /// Why the acting agent may not transfer to `to`, given the transfer in this reply that has passed already.
    pub(super) fn loop_rules(
        &self,
        to: &Name,
        edge: Option<&Edge>,
        winner: Option<&Name>,
    ) -> Result<Option<Refusal>, Error> {
        let (run, sender) = (self.run(), self.acting()?);
        let limits = [
            run.options.max_handoffs,
            sender.spec.max_handoffs,
            self.root.spec.max_handoffs,
        ];
        let limit = limits
            .into_iter()
            .flatten()
            .next()
            .unwrap_or(self.team.settings().max_handoffs);
        let was_taken = run
            .path
            .windows(2)
            .any(|hop| hop[0] == sender.spec.id && hop[1] == *to);
        let (rule, why) = if let Some(winner) = winner {
            (
                ALREADY_TRANSFERRING,
                format!("this reply already transfers to `{winner}`. Transfer once in a reply"),
            )
        } else if self.team.find(to).is_none() {
            (
                "unknown_agent",
                "the team has no such agent. Help the user yourself".into(),
            )
        } else if self.errand.is_some() && self.team.member(to)?.spec.human {
            (
                "person",
                "a task cannot be handed to a person. Say in your report that one is needed".into(),
            )
        } else if run.handoffs >= limit || run.options.alone {
            (
                "max_handoffs",
                "no more handoffs are allowed for this message. Help the user yourself".into(),
            )
        } else if was_taken || run.path.contains(to) && !edge.is_some_and(|edge| edge.hand_back) {
            (
                "cycle",
                format!(
                    "`{to}` has already had this message. Help the user yourself, or say what you cannot do"
                ),
            )
        } else {
            return Ok(None);
        };
        Ok(Some(Refusal(
            rule,
            format!("The transfer to `{to}` was refused ({rule}): {why}."),
        )))
    }

    pub(super) fn refuse(
        &mut self,
        call: usize,
        to: &Name,
        Refusal(rule, why): Refusal,
    ) -> Result<(), Error> {
        self.record(Entry::HandoffRefused {
            call,
            to: to.clone(),
            rule: rule.into(),
            why: why.as_str().into(),
        })?;
        // A tool that asked for the transfer keeps its own result.
        if self.call(call).is_open() {
            self.fail_call(call, Ending::Refused, "handoff_refused", &why)
        } else {
            Ok(())
        }
    }

    /// Tells of the transfers that tools asked for and that a failing run will never make.
    pub(super) fn drop_tool_transfers(&mut self) -> Result<(), Error> {
        for index in 0..self.run().calls.len() {
            let Some((to, _)) = self.call(index).transfer.clone() else {
                continue;
            };
            let why =
                format!("A tool's transfer to `{to}` was not made, because another call failed.");
            self.refuse(index, &to, Refusal("tool_error", why))?;
        }
        Ok(())
    }

    /// With the ordinary calls settled, applies the transfer that wins, or else goes back to the model.
    pub(super) fn settle_transfer(&mut self, by: Mover) -> Progress {
        let sender = self.acting()?;
        let mut winner: Option<(Name, Text)> = None;
        for index in 0..self.run().calls.len() {
            let Some((to, reason)) = self.call(index).transfer.clone() else {
                continue;
            };
            let to = self
                .team
                .find(&to)
                .map_or(to, |member| member.spec.id.clone());
            if to == sender.spec.id {
                continue;
            }
            match self.loop_rules(&to, sender.edge_to(&to), winner.as_ref().map(|(to, _)| to))? {
                Some(refusal) => self.refuse(index, &to, refusal)?,
                None => winner = Some((to, reason)),
            }
        }
        if let Some((to, reason)) = winner {
            for index in self.open_calls() {
                let Some(edge) = self.edge_of(index) else {
                    continue;
                };
                if let Some(refusal) = self.loop_rules(&edge.to, Some(edge), Some(&to))? {
                    self.refuse(index, &edge.to, refusal)?;
                }
            }
            return self
                .move_to(
                    self.team.member(&to)?,
                    Mover::Tool,
                    sender.edge_to(&to),
                    reason,
                )
                .map(|()| None);
        }
        if let Some(effect) = self.start_tools(self.open_calls())? {
            return Ok(Some(effect));
        }
        let applied =
            (0..self.run().calls.len()).find(|index| self.call(*index).ended(Ending::Transferred));
        let Some((index, edge)) = applied.and_then(|index| Some((index, self.edge_of(index)?)))
        else {
            return self.ask_model();
        };
        let reason = reason_of(&self.call(index).call, edge);
        self.move_to(self.team.member(&edge.to)?, by, Some(edge), reason)
            .map(|()| None)
    }

    pub(super) fn move_to(
        &mut self,
        to: &Member,
        by: Mover,
        edge: Option<&Edge>,
        reason: Text,
    ) -> Result<(), Error> {
        let from = self.thread.active().unwrap_or(&self.root.spec.id).clone();
        let Narrowed {
            sight:
                Sight {
                    mut ranges,
                    rewrites,
                    ..
                },
            messages,
            mut remarks,
        } = self.narrow(to, by, edge.map(|edge| &edge.filter));
        // A filter can split a view at every exchange, and the log must not repeat all of that at every move.
        let earlier = self.thread.transcript.earlier_ranges(&to.spec.id);
        let kept = ranges
            .iter()
            .zip(earlier)
            .take_while(|(now, then)| now == then)
            .count();
        let view = ranges.split_off(kept);
        if !matches!(by, Mover::Return | Mover::Operator) {
            let others = self
                .run()
                .calls
                .iter()
                .filter_map(|call| call.outvoted.as_ref());
            let others = others.filter(|other| **other != to.spec.id);
            remarks.extend(
                others.map(|other| format!("({from} also wanted to transfer to \"{other}\".)")),
            );
        }
        let parts = edge
            .and_then(|edge| edge.note.as_deref())
            .into_iter()
            .chain([reason.as_str()]);
        // A return is no handoff: it needs a note only to carry what the filter has to say.
        let is_told = by != Mover::Return || !remarks.is_empty();
        let note =
            is_told.then(|| note::handoff(&from, parts.chain(remarks.iter().map(String::as_str))));
        self.stretch = Stretch::default();
        let (rewrites, detached, human) =
            (rewrites.into_iter().collect(), !to.reachable, to.spec.human);
        let moved = Move {
            from,
            to: to.spec.id.clone(),
            by,
            reason,
            note,
            kept,
            view,
            messages,
            rewrites,
            detached,
            human,
        };
        self.record(Entry::Moved(moved.into()))
    }

    fn narrow(&self, receiver: &Member, by: Mover, filter: Option<&Filter>) -> Narrowed {
        let transcript = &self.thread.transcript;
        let offered = transcript.offered_to(&receiver.spec.id);
        let before = transcript.visible(&receiver.spec.id, &offered);
        let Some(filter) = filter.filter(|filter| !matches!(filter, Filter::All)) else {
            return Narrowed {
                messages: before.len(),
                sight: Sight {
                    ranges: offered.ranges,
                    ..Sight::BLIND
                },
                remarks: Vec::new(),
            };
        };
        let mut history = History {
            messages: before.clone(),
            context: &self.thread.context,
            notes: Vec::new(),
        };
        filter.apply(&mut history);

        let original = |at: usize| {
            before
                .binary_search_by_key(&at, |(at, _)| *at)
                .ok()
                .map(|index| &before[index].1)
        };
        if !matches!(by, Mover::Return | Mover::Operator) {
            let at = self.run().question_at;
            original(at)
                .into_iter()
                .for_each(|question| restore_question(&mut history, at, question.clone()));
        }
        let mut sight = Sight::default();
        for (at, mut message) in history.messages {
            sight.extend(at..at + 1);
            if let Cow::Owned(Message::Assistant(reply)) = &mut message {
                reply.make_call_ids_distinct(at);
            }
            if matches!(message, Cow::Owned(_)) && original(at) != Some(&message) {
                let mut message = message.into_owned();
                if let Message::Assistant(reply) = &mut message {
                    // It would give away what the rewrite took out.
                    reply.reasoning = None;
                }
                sight.rewrites.insert(at, message);
            }
        }
        // A result that lost its call must go too, or a later merge could pair it again and show what no one saw.
        let mut whole = Sight {
            ranges: sight.ranges.clone(),
            ..offered.clone()
        };
        whole.rewrites.extend(sight.rewrites.clone());
        let view = transcript.visible(&receiver.spec.id, &whole);
        sight.set_ranges(view.iter().map(|(at, _)| *at..at + 1).collect());
        Narrowed {
            sight,
            messages: view.len(),
            remarks: history.notes,
        }
    }
}

/// A filter may reword the pending message, but neither drop it, empty it nor take its files.
fn restore_question<'a>(history: &mut History<'a>, at: usize, question: Cow<'a, Message>) {
    match history.messages.binary_search_by_key(&at, |(at, _)| *at) {
        Err(index) => history.messages.insert(index, (at, question)),
        Ok(index) => {
            let filtered = std::mem::replace(&mut history.messages[index].1, question.clone());
            if filtered.text() != question.text() && !filtered.text().trim().is_empty() {
                history.messages[index].1.to_mut().set_text(filtered.text());
            }
        }
    }
}

/// The model's reason, or the whole of its typed input.
fn reason_of(call: &ToolCall, edge: &Edge) -> Text {
    match call.arguments.as_str() {
        "{}" => Text::default(),
        input if edge.input.is_some() => input.into(),
        _ => match call.arguments.read::<Value>().unwrap_or_default()["reason"].take() {
            Value::Null => Text::default(),
            Value::String(reason) => reason.into(),
            other => other.to_string().into(),
        },
    }
}
