//! The messages of a thread by position, and which agent can see which.
//!
//! This file changes the transcript. `view.rs` reads views from it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use crate::attachment::{Attachment, Source};
use crate::json::Json;
use crate::log::Rejection;
use crate::message::{AssistantMessage, Message, ToolCall, ToolResult};
use crate::note;
use crate::pairing::pair_results;
use crate::text::{Name, Text};
use crate::thread::Position;
use crate::thread::run::ExecutedCall;
use crate::thread::trims::Trims;
use crate::thread::visibility::{NOTHING, Visibility};

/// How much stays of a message that was too long for a model even on its own.
const SHORTENED_BYTES: usize = 1000;

/// The room for a typical run's messages, so that adding them does not move a long history.
const ROOM_FOR_A_RUN: usize = 8;

/// A `Transcript` holds every message that a thread has had. Messages are hidden, never removed.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Transcript {
    pub(super) items: Vec<Item>,
    pub(super) readers: Readers,
    /// The calls that ran in a run which was then blocked, by agent. The agent sees them whatever
    /// its filter, or else it would repeat them.
    pub(super) pinned: BTreeMap<Name, Vec<Position>>,
    pub trims: Trims,
    /// Whether any message has a file.
    has_files: bool,
    /// Where the current run's messages begin.
    run_start: Position,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Item {
    pub message: Message,
    pub audience: Audience,
}

/// Who may be shown a message.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Audience {
    /// Any agent that can see the message's position.
    Anyone,
    /// One agent, until the run ends.
    Only(Name),
    /// The agent that the message is pinned for.
    Pinned,
    NoOne,
}

/// Which agent is active, and what each agent can see.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Readers {
    pub(super) active: Option<ActiveAgent>,
    /// What the active agent sees. It takes in each new message.
    pub(super) visibility: Visibility,
    /// What each other agent saw when it was last active.
    pub(super) inactive: BTreeMap<Name, Visibility>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct ActiveAgent {
    pub id: Name,
    pub is_human: bool,
    /// What came with the conversation, until the agent's model has been called.
    pub arrival: Option<Arrival>,
}

/// What an agent that has just received the conversation has not seen before.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Arrival {
    /// The agent was last active before this position.
    pub new_from: Position,
    /// The position of the note that came with the move, if one did.
    pub note: Option<Position>,
    /// What a model or a tool wrote into that note.
    pub reason: Text,
}

impl Transcript {
    /// Returns the position that the next message gets.
    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn active(&self) -> Option<&Name> {
        self.readers.active.as_ref().map(|agent| &agent.id)
    }

    pub fn is_with_human(&self) -> bool {
        let active = self.readers.active.as_ref();
        active.is_some_and(|agent| agent.is_human)
    }

    /// Returns what came with the conversation, if the active agent has yet to be sent it.
    pub fn arrival(&self) -> Option<&Arrival> {
        self.readers.active.as_ref()?.arrival.as_ref()
    }

    /// Notes that the active agent's view goes to `model`.
    pub(super) fn note_request(&mut self, model: &Name) {
        if let Some(agent) = &mut self.readers.active {
            agent.arrival = None;
            self.trims.note_request(&agent.id, model);
        }
    }

    /// Notes that `model` has accepted the view of `agent`.
    pub(super) fn note_reply(&mut self, agent: &Name, model: &Name) {
        self.trims.note_reply(model);
        if self.has_files {
            self.trims.note_accepted_files(agent, model, self.len());
        }
    }

    /// Returns the agents that have acted. An agent may be listed twice.
    pub fn agents(&self) -> impl Iterator<Item = &Name> {
        let others = self.readers.inactive.keys().chain(self.pinned.keys());
        others.chain(self.active())
    }

    /// Returns what the active agent can see.
    pub fn visibility(&self) -> &Visibility {
        &self.readers.visibility
    }

    pub(super) fn visibility_mut(&mut self) -> &mut Visibility {
        &mut self.readers.visibility
    }

    /// Returns what an agent that is not active could see when it last was.
    pub fn earlier_visibility(&self, agent: &str) -> &Visibility {
        self.readers.inactive.get(agent).unwrap_or(&NOTHING)
    }

    /// Returns the most that a transfer can show `receiver`: what the active agent sees, and what
    /// the receiver saw before.
    pub fn available_to(&self, receiver: &str) -> Visibility {
        self.visibility()
            .merged_into(self.earlier_visibility(receiver))
    }

    /// Adds a message, which the active agent can see.
    pub(super) fn push(&mut self, message: Message, audience: Audience) {
        self.readers.visibility.push(self.items.len());
        self.has_files |= !message.attachments().is_empty();
        self.items.push(Item {
            message: defused(message),
            audience,
        });
    }

    /// Adds a message that `agent` sees in all its later views, and that no one else sees.
    fn pin(&mut self, agent: &Name, message: Message) {
        let positions = self.pinned.entry(agent.clone()).or_default();
        positions.push(self.items.len());
        self.items.push(Item {
            message: defused(message),
            audience: Audience::Pinned,
        });
    }

    /// Shows each agent the calls of its own that ran, although their run has left every view.
    pub(super) fn pin_calls(&mut self, calls: Vec<ExecutedCall>, explanation: &str) {
        let mut previous_agent = None;
        for executed in calls {
            let agent = executed.agent;
            if previous_agent.as_ref() != Some(&agent) {
                self.pin(&agent, Message::Note(note::system(explanation)));
            }
            self.pin(&agent, Message::calling(executed.call));
            self.pin(&agent, Message::Tool(executed.result));
            previous_agent = Some(agent);
        }
    }

    /// Adds a history from outside, with each reply's results put in the order of its calls.
    pub(super) fn import(&mut self, messages: &[Message]) {
        self.items.reserve(messages.len() + ROOM_FOR_A_RUN);

        let mut remaining = messages;
        while let Some((message, rest)) = remaining.split_first() {
            remaining = rest;
            match message {
                Message::Assistant(reply) if !reply.calls.is_empty() => {
                    let results: Vec<_> = rest.iter().map_while(Message::as_result).collect();
                    remaining = &rest[results.len()..];
                    self.import_exchange(reply, results);
                }
                other => self.push(other.clone(), Audience::Anyone),
            }
        }
    }

    /// Adds a reply and its results, under call ids that are distinct.
    fn import_exchange(&mut self, reply: &AssistantMessage, results: Vec<&ToolResult>) {
        let paired = pair_results(&reply.calls, results);

        let mut reply = reply.clone();
        reply.make_call_ids_distinct(self.len());
        let ids: Vec<Name> = reply.calls.iter().map(|call| call.id.clone()).collect();
        self.push(Message::Assistant(reply), Audience::Anyone);

        for (id, result) in ids.into_iter().zip(paired) {
            if let Some(result) = result {
                let result = ToolResult {
                    id,
                    ..result.clone()
                };
                self.push(Message::Tool(result), Audience::Anyone);
            }
        }
    }

    pub(super) fn set_audience(&mut self, position: Position, audience: Audience) {
        if let Some(item) = self.items.get_mut(position) {
            item.audience = audience;
        }
    }

    /// Marks the start of a run, and returns what [`Transcript::retract_run`] needs to undo it.
    pub(super) fn begin_run(&mut self, agent: &Name) -> Readers {
        self.hide_private_messages();
        self.run_start = self.len();
        if self.readers.active.is_none() {
            self.readers.active = Some(ActiveAgent {
                id: agent.clone(),
                is_human: false,
                arrival: None,
            });
        }
        self.readers.clone()
    }

    /// Hides the current run's messages that were meant for one agent only.
    pub(super) fn hide_private_messages(&mut self) {
        for item in &mut self.items[self.run_start..] {
            if matches!(item.audience, Audience::Only(_)) {
                item.audience = Audience::NoOne;
            }
        }
    }

    /// Takes the current run out of every view.
    pub(super) fn retract_run(&mut self, readers_before: Readers) {
        self.readers = readers_before;
        for item in &mut self.items[self.run_start..] {
            item.audience = Audience::NoOne;
        }
    }

    /// Takes all messages from a position on out of every view, except for the pinned ones.
    pub(super) fn withdraw_from(&mut self, start: Position) {
        for item in &mut self.items[start..] {
            if item.audience != Audience::Pinned {
                item.audience = Audience::NoOne;
            }
        }
    }

    /// Makes `receiver` the active agent, and remembers what the sender could see.
    pub(super) fn activate(
        &mut self,
        sender: &Name,
        receiver: ActiveAgent,
        visibility: Visibility,
    ) {
        let readers = &mut self.readers;
        let senders_visibility = std::mem::replace(&mut readers.visibility, visibility);
        readers.inactive.insert(sender.clone(), senders_visibility);
        readers.inactive.remove(&receiver.id);
        readers.active = Some(receiver);
    }

    /// Shows the active agent a message as its own input guardrails left it.
    pub(super) fn apply_guardrail_rewrite(&mut self, position: Position, message: Message) {
        let visibility = self.visibility_mut();
        visibility.rewrites.insert(position, defused(message));
        visibility.guardrail_rewrites.insert(position);
    }

    /// Makes the latest reply show a call with the arguments that it will run with.
    pub(super) fn amend_last_reply(&mut self, amended: &ToolCall) {
        let Some(item) = self.items.last_mut() else {
            return;
        };
        let Message::Assistant(reply) = &mut item.message else {
            return;
        };
        for call in &mut reply.calls {
            if call.id == amended.id {
                *call = amended.clone();
            }
        }
        // The reasoning would give away what the guardrail took out.
        reply.reasoning = None;
    }

    /// Puts a result in place of the latest one with its id, and shows it to one agent only.
    pub(super) fn replace_latest_result(&mut self, result: ToolResult, agent: &Name) {
        let has_same_id = |item: &&mut Item| {
            let earlier = item.message.as_result();
            earlier.is_some_and(|earlier| earlier.id == result.id)
        };
        if let Some(item) = self.items.iter_mut().rfind(has_same_id) {
            *item = Item {
                message: defused(Message::Tool(result)),
                audience: Audience::Only(agent.clone()),
            };
        }
    }

    /// Replaces an agent's id throughout.
    pub(super) fn rename(&mut self, from: &Name, to: &Name) {
        self.readers.rename(from, to);

        if let Some(positions) = self.pinned.remove(from) {
            let pinned = self.pinned.entry(to.clone()).or_default();
            pinned.extend(positions);
            pinned.sort_unstable();
        }
        for item in &mut self.items {
            if let Audience::Only(agent) = &mut item.audience {
                rename(agent, from, to);
            }
        }
    }

    /// Takes from a message what may have made a provider reject it, in every agent's view.
    pub(super) fn reduce_rejected(&mut self, position: Position, why: Rejection) {
        if let Some(item) = self.items.get_mut(position) {
            reduce(&mut item.message, why);
        }

        let active = std::iter::once(&mut self.readers.visibility);
        for visibility in active.chain(self.readers.inactive.values_mut()) {
            if let Some(rewrite) = visibility.rewrites.get_mut(&position) {
                reduce(rewrite, why);
            }
        }
    }

    /// Returns whether all the ranges lie within the transcript.
    pub(super) fn holds(&self, ranges: &[Range<Position>]) -> bool {
        ranges.iter().all(|range| range.end <= self.len())
    }
}

impl Readers {
    /// Replaces an agent's id. If both ids have a view, that of the new id stays.
    pub(super) fn rename(&mut self, from: &Name, to: &Name) {
        if let Some(visibility) = self.inactive.remove(from) {
            self.inactive.entry(to.clone()).or_insert(visibility);
        }
        if let Some(active) = &mut self.active {
            rename(&mut active.id, from, to);
            if active.id == *to {
                self.inactive.remove(to);
            }
        }
    }
}

/// Changes `id` to `to` if it is `from`.
pub(super) fn rename(id: &mut Name, from: &Name, to: &Name) {
    if id == from {
        *id = to.clone();
    }
}

/// Returns a message in which no text from a user or a tool can pass for a note.
///
/// The log keeps that text as it was written.
pub(super) fn defused(mut message: Message) -> Message {
    match &mut message {
        Message::User(user) => user.visit_texts(|text| {
            if let Cow::Owned(defused) = note::defuse(text) {
                *text = defused.into();
            }
        }),
        Message::Tool(result) => {
            if let Some(defused) = note::defuse_json(&result.output) {
                result.output = defused;
            }
            for file in &mut result.attachments {
                if let Source::Text(text) = &mut file.source {
                    *text = note::defuse(text).as_ref().into();
                }
            }
        }
        Message::Assistant(_) | Message::Note(_) => {}
    }
    message
}

/// Shortens a message that was too long, and replaces each of its files by a note.
pub(super) fn reduce(message: &mut Message, why: Rejection) {
    let text = message.text();
    if why == Rejection::TooLong && text.len() > SHORTENED_BYTES {
        let start = &text[..text.floor_char_boundary(SHORTENED_BYTES)];
        let note = note::system("The rest was too long for the model.");
        message.set_text(format!("{start}\n{note}"));
    }

    match message {
        Message::User(user) => {
            for file in user.attachments.drain(..) {
                user.text = with_note_on(&user.text, &file).into();
            }
        }
        Message::Tool(result) => {
            for file in result.attachments.drain(..) {
                result.output = Json::string(&with_note_on(&result.output.to_text(), &file));
            }
        }
        Message::Assistant(_) | Message::Note(_) => {}
    }
}

/// Returns a message's text with the note that takes the place of one of its files.
fn with_note_on(text: &str, file: &Attachment) -> String {
    let note = note::system(&format!(
        "The attachment {} was left out: the model did not accept it.",
        file.name
    ));
    format!("{text}\n{note}").trim_start().into()
}
