//! The messages of a thread by position, and who sees which. Views are read from here.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use super::sight::{Exposure, Sight};
use crate::note::{self, defuse};
use crate::text::is_blank;
use crate::{AssistantMessage, Message, Name, Rejection, ToolCall, ToolResult, UserMessage};

/// A view: messages with their positions.
pub(crate) type View<'a> = Vec<(usize, Cow<'a, Message>)>;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Transcript {
    items: Vec<Item>,
    /// The active agent's sight, which takes in each new message.
    sight: Sight,
    /// What each other agent saw when it last acted.
    parked: BTreeMap<Name, Sight>,
    active: Option<Holder>,
    /// Calls that ran in a retracted run. Their agent sees them whatever its filter, or it would repeat them.
    pinned: BTreeMap<Name, Vec<usize>>,
    /// Where the current run's messages begin.
    run_start: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Holder {
    pub id: Name,
    pub is_human: bool,
}

#[derive(Clone, Debug, PartialEq)]
struct Item {
    message: Message,
    audience: Audience,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Audience {
    /// Whoever has it in sight.
    Anyone,
    /// One agent, until the run ends.
    Only(Name),
    /// The agent that it is pinned for.
    Pinned,
    NoOne,
}

/// Who was active and who saw what before a run, kept in case the run is retracted.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Checkpoint {
    active: Option<Holder>,
    sight: Sight,
    parked: BTreeMap<Name, Sight>,
}

impl Transcript {
    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn active(&self) -> Option<&Name> {
        self.active.as_ref().map(|holder| &holder.id)
    }

    pub fn is_with_human(&self) -> bool {
        self.active.as_ref().is_some_and(|holder| holder.is_human)
    }

    /// The agents that have acted.
    pub fn agents(&self) -> impl Iterator<Item = &Name> {
        self.active()
            .into_iter()
            .chain(self.parked.keys())
            .chain(self.pinned.keys())
    }

    pub fn push(&mut self, message: Message, audience: Audience) {
        self.sight.extend(self.len()..self.len() + 1);
        self.items.push(Item {
            message: defused(message),
            audience,
        });
    }

    pub fn import(&mut self, messages: &[Message]) {
        self.items.reserve(messages.len() + 8);
        let mut messages = messages.iter().peekable();
        while let Some(message) = messages.next() {
            let reply = match message {
                Message::Assistant(reply) if !reply.calls.is_empty() => reply,
                _ => {
                    self.push(message.clone(), Audience::Anyone);
                    continue;
                }
            };
            let results =
                std::iter::from_fn(|| messages.next_if(|next| matches!(next, Message::Tool(_))));
            let mut results: Vec<_> = results.filter_map(as_result).map(Some).collect();
            let mut distinct = reply.clone();
            distinct.make_call_ids_distinct(self.len());
            // Ids repeat in real histories, so each call takes the first result with its id that is still free.
            let answers = reply
                .calls
                .iter()
                .zip(&distinct.calls)
                .filter_map(|(call, renamed)| {
                    let result = results
                        .iter_mut()
                        .find_map(|slot| slot.take_if(|result| result.id == call.id))?;
                    Some(Message::Tool(ToolResult {
                        id: renamed.id.clone(),
                        ..result.clone()
                    }))
                });
            let answers: Vec<_> = answers.collect();
            for message in std::iter::once(Message::Assistant(distinct)).chain(answers) {
                self.push(message, Audience::Anyone);
            }
        }
    }

    pub fn set_audience(&mut self, position: usize, audience: Audience) {
        if let Some(item) = self.items.get_mut(position) {
            item.audience = audience;
        }
    }

    /// Ends the last run's private messages, and notes how things stand.
    pub fn begin_run(&mut self, agent: &Name) -> Checkpoint {
        self.hide_private_messages();
        self.run_start = self.len();
        self.active.get_or_insert_with(|| Holder {
            id: agent.clone(),
            is_human: false,
        });
        Checkpoint {
            active: self.active.clone(),
            sight: self.sight.clone(),
            parked: self.parked.clone(),
        }
    }

    pub fn hide_private_messages(&mut self) {
        for item in self.items[self.run_start..]
            .iter_mut()
            .filter(|item| matches!(item.audience, Audience::Only(_)))
        {
            item.audience = Audience::NoOne;
        }
    }

    /// Takes the current run out of every view.
    pub fn retract(&mut self, checkpoint: Checkpoint) {
        Checkpoint {
            active: self.active,
            sight: self.sight,
            parked: self.parked,
        } = checkpoint;
        self.items[self.run_start..]
            .iter_mut()
            .for_each(|item| item.audience = Audience::NoOne);
    }

    /// Adds a message that `agent` sees in all later views, and no one else does.
    pub fn pin(&mut self, agent: &Name, message: Message) {
        self.pinned
            .entry(agent.clone())
            .or_default()
            .push(self.items.len());
        self.items.push(Item {
            message,
            audience: Audience::Pinned,
        });
    }

    pub fn sight(&self) -> &Sight {
        &self.sight
    }

    pub fn sight_mut(&mut self) -> &mut Sight {
        &mut self.sight
    }

    /// What the active agent sees, and what `receiver` saw before.
    pub fn offered_to(&self, receiver: &str) -> Sight {
        self.sight
            .offered_to(self.parked.get(receiver).unwrap_or(&Sight::BLIND))
    }

    /// What an agent that is not active saw when it last was.
    pub fn earlier_ranges(&self, agent: &str) -> &[Range<usize>] {
        self.parked.get(agent).map_or(&[], |sight| &sight.ranges)
    }

    pub fn activate(&mut self, from: &Name, to: Holder, sight: Sight) {
        let senders_sight = std::mem::replace(&mut self.sight, sight);
        self.parked.insert(from.clone(), senders_sight);
        self.parked.remove(&to.id);
        self.active = Some(to);
    }

    /// Applies the active agent's own input guardrails.
    pub fn rewrite(&mut self, position: usize, message: Message) {
        self.sight.rewrites.insert(position, defused(message));
        self.sight.guarded.insert(position);
    }

    /// Has the latest reply show a call as it will run.
    pub fn amend_last_reply(&mut self, amended: &ToolCall) {
        if let Some(Item {
            message: Message::Assistant(reply),
            ..
        }) = self.items.last_mut()
        {
            reply
                .calls
                .iter_mut()
                .filter(|call| call.id == amended.id)
                .for_each(|call| *call = amended.clone());
            reply.reasoning = None;
        }
    }

    pub fn rename(&mut self, from: &Name, to: &Name) {
        rename_agent(&mut self.active, &mut self.parked, from, to);
        if let Some(positions) = self.pinned.remove(from) {
            let pinned = self.pinned.entry(to.clone()).or_default();
            pinned.extend(positions);
            pinned.sort_unstable();
        }
        for item in self
            .items
            .iter_mut()
            .filter(|item| matches!(&item.audience, Audience::Only(who) if who == from))
        {
            item.audience = Audience::Only(to.clone());
        }
    }

    /// What the active agent sees at a position.
    pub fn seen(&self, position: usize) -> Option<&Message> {
        self.sight
            .rewrites
            .get(&position)
            .or(Some(&self.items.get(position)?.message))
    }

    /// What `agent` is sent, or was when it last acted.
    pub fn view(&self, agent: &str) -> View<'_> {
        static BLIND: Sight = Sight::BLIND;
        let is_active = self.active().is_none_or(|active| active == agent);
        let sight = if is_active {
            &self.sight
        } else {
            self.parked.get(agent).unwrap_or(&BLIND)
        };
        let mut view = self.visible(agent, sight);
        if let Some(pinned) = self.pinned.get(agent) {
            view.extend(
                pinned
                    .iter()
                    .filter(|at| **at >= sight.trimmed)
                    .map(|&at| (at, Cow::Borrowed(&self.items[at].message))),
            );
            view.sort_by_key(|(at, _)| *at);
        }
        view
    }

    pub fn exposure(&self, agent: &str) -> Vec<(Exposure, Cow<'_, Message>)> {
        let everything = Sight {
            ranges: vec![Range {
                start: 0,
                end: self.len(),
            }],
            ..Sight::BLIND
        };
        let whole = self
            .visible(agent, &everything)
            .into_iter()
            .map(|(at, it)| (at, it.into_owned()));
        let (mut whole, mut all): (BTreeMap<_, _>, _) = (whole.collect(), Vec::new());
        for (at, message) in self.view(agent) {
            let original = whole.remove(&at).filter(|original| *original != *message);
            all.extend(original.map(|original| (at, Exposure::Rewritten, Cow::Owned(original))));
            all.push((at, Exposure::Sent, message));
        }
        all.extend(
            whole
                .into_iter()
                .map(|(at, message)| (at, Exposure::Hidden, Cow::Owned(message))),
        );
        all.sort_by_key(|(at, ..)| *at);
        all.into_iter()
            .map(|(_, exposure, message)| (exposure, message))
            .collect()
    }

    /// The messages in `sight` that are meant for `agent`, without empty replies or calls and results that lack
    /// their other half.
    pub fn visible<'a>(&'a self, agent: &str, sight: &'a Sight) -> View<'a> {
        let show = |at: usize| {
            let item = self.items.get(at)?;
            let shown = match &item.audience {
                Audience::Anyone => true,
                Audience::Only(who) => who == agent,
                Audience::Pinned | Audience::NoOne => false,
            };
            shown.then(|| sight.rewrites.get(&at).unwrap_or(&item.message))
        };
        let mut view = Vec::with_capacity(sight.ranges.iter().map(|range| range.len()).sum());
        for (at, message) in sight.positions().filter_map(|at| Some((at, show(at)?))) {
            match message {
                Message::Tool(_) => {}
                Message::Assistant(reply) if !reply.calls.is_empty() => {
                    // A reply's results stand directly after it, so an id need only be distinct among those.
                    let is_result = |at: &usize| {
                        self.items
                            .get(*at)
                            .and_then(|it| as_result(&it.message))
                            .is_some()
                    };
                    let results = (at + 1..)
                        .take_while(is_result)
                        .filter(|at| sight.sees(*at));
                    push_exchange(
                        &mut view,
                        at,
                        message,
                        reply,
                        results.filter_map(|at| Some((at, show(at)?))),
                    );
                }
                Message::User(user) if !user.attachments.is_empty() => {
                    view.push((at, Cow::Borrowed(message)))
                }
                _ if is_blank(message.text()) => {}
                _ => view.push((at, Cow::Borrowed(message))),
            }
        }
        view
    }

    /// Replaces what may have made a provider reject a request, so that later runs do not fail the same way.
    pub fn leave_out(&mut self, position: usize, why: Rejection) {
        let rewrites = std::iter::once(&mut self.sight).chain(self.parked.values_mut());
        let rewrites = rewrites.filter_map(|sight| sight.rewrites.get_mut(&position));
        for message in self
            .items
            .get_mut(position)
            .map(|item| &mut item.message)
            .into_iter()
            .chain(rewrites)
        {
            if why == Rejection::TooLong && message.text().len() > KEPT_BYTES {
                let kept = &message.text()[..message.text().floor_char_boundary(KEPT_BYTES)];
                message.set_text(format!(
                    "{kept}\n{}",
                    note::system("The rest was too long for the model.")
                ));
            }
            if let Message::User(UserMessage { text, attachments }) = message {
                for file in attachments.drain(..) {
                    let why = format!(
                        "The attachment {} was left out: the model did not accept it.",
                        file.name
                    );
                    *text = format!("{text}\n{}", note::system(&why))
                        .trim_start()
                        .into();
                }
            }
        }
    }
}

/// How much stays of a message that was too long for a model even on its own.
const KEPT_BYTES: usize = 1000;

impl Checkpoint {
    pub fn rename(&mut self, from: &Name, to: &Name) {
        rename_agent(&mut self.active, &mut self.parked, from, to);
    }
}

fn rename_agent(
    active: &mut Option<Holder>,
    parked: &mut BTreeMap<Name, Sight>,
    from: &Name,
    to: &Name,
) {
    active
        .iter_mut()
        .filter(|holder| holder.id == *from)
        .for_each(|holder| holder.id = to.clone());
    if let Some(sight) = parked.remove(from) {
        parked.entry(to.clone()).or_insert(sight);
    }
    if active.as_ref().is_some_and(|holder| holder.id == *to) {
        parked.remove(to);
    }
}

/// Adds a reply with those of its calls that have a result among `results`, and then those results.
fn push_exchange<'a>(
    view: &mut View<'a>,
    at: usize,
    message: &'a Message,
    reply: &AssistantMessage,
    results: impl Iterator<Item = (usize, &'a Message)>,
) {
    let reply_at = view.len();
    view.push((at, Cow::Borrowed(message)));
    // Results are in the order of their calls.
    let mut unanswered = &reply.calls[..];
    let mut answered: Vec<&ToolCall> = Vec::new();
    for (at, message) in results {
        let answers =
            |call: &ToolCall| as_result(message).is_some_and(|result| result.id == call.id);
        if let Some(index) = unanswered.iter().position(answers) {
            answered.push(&unanswered[index]);
            unanswered = &unanswered[index + 1..];
            view.push((at, Cow::Borrowed(message)));
        }
    }
    if answered.is_empty() && reply.text.is_blank() {
        view.truncate(reply_at);
    } else if answered.len() < reply.calls.len() {
        let (text, model, calls) = (
            reply.text.clone(),
            reply.model.clone(),
            answered.into_iter().cloned().collect(),
        );
        view[reply_at].1 = Cow::Owned(Message::Assistant(AssistantMessage {
            text,
            calls,
            model,
            reasoning: None,
        }));
    }
}

fn as_result(message: &Message) -> Option<&ToolResult> {
    match message {
        Message::Tool(result) => Some(result),
        _ => None,
    }
}

/// The log keeps a user's text as typed; in a view it cannot pass for a note.
pub(super) fn defused(mut message: Message) -> Message {
    if let Message::User(user) = &mut message {
        for text in user.texts_mut() {
            if let Cow::Owned(defused) = defuse(text) {
                *text = defused.into();
            }
        }
    }
    message
}
