//! Reads an agent's view from the transcript: the messages that its model is sent.

use std::borrow::{Borrow, Cow};
use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use crate::message::{AssistantMessage, Message, ToolResult};
use crate::pairing::pair_results;
use crate::text::is_blank;
use crate::thread::Position;
use crate::thread::transcript::{Audience, Transcript};
use crate::thread::visibility::Visibility;

/// The messages that one agent is sent, in the order of their positions.
pub(crate) type View<'a> = Vec<ViewItem<'a>>;

/// One message of a view. It is borrowed from the transcript unless it had to be changed.
#[derive(Clone, Debug)]
pub(crate) struct ViewItem<'a> {
    pub position: Position,
    pub message: Cow<'a, Message>,
}

impl<'a> ViewItem<'a> {
    fn borrowed(position: Position, message: &'a Message) -> Self {
        Self {
            position,
            message: Cow::Borrowed(message),
        }
    }
}

/// An `Exposure` says what an agent gets of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Exposure {
    /// The message is sent.
    Sent,
    /// A filter or a trim left the message out.
    Hidden,
    /// A filter or a guardrail changed the message, and the next one is sent in its place.
    Rewritten,
}

impl Transcript {
    /// Returns the message at a position, as the active agent sees it.
    pub fn message_for_active(&self, position: Position) -> Option<&Message> {
        let original = &self.items.get(position)?.message;
        Some(
            self.visibility()
                .rewrites
                .get(&position)
                .unwrap_or(original),
        )
    }

    /// Returns what `agent` is sent, or was sent when it was last active.
    pub fn view(&self, agent: &str) -> View<'_> {
        self.view_without(agent, &[])
    }

    /// Returns that view without the results at these positions, and without their calls.
    pub fn view_without(&self, agent: &str, left_out: &[Position]) -> View<'_> {
        let mut view = self.untrimmed_view(agent);
        if !left_out.is_empty() {
            view = without_results(view, left_out);
        }
        if let Some(trim) = self.trims.current(agent) {
            trim.apply(&mut view);
        }
        view
    }

    /// Returns what `agent` is sent if its model takes all of it.
    pub fn untrimmed_view(&self, agent: &str) -> View<'_> {
        let visibility = match self.active() {
            Some(active) if active != agent => self.earlier_visibility(agent),
            _ => self.visibility(),
        };
        let mut view = self.view_through(agent, visibility);

        if let Some(pinned) = self.pinned.get(agent) {
            for &position in pinned {
                if position >= visibility.trimmed_before {
                    view.push(ViewItem::borrowed(position, &self.items[position].message));
                }
            }
            view.sort_by_key(|item| item.position);
        }
        view
    }

    /// Returns the view that `agent` would have with this visibility.
    ///
    /// No provider accepts an empty message, a call without its result, or a result without its
    /// call, so those are left out.
    pub fn view_through<'a>(&'a self, agent: &str, visibility: &'a Visibility) -> View<'a> {
        let reader = Reader {
            transcript: self,
            visibility,
            agent,
        };

        let mut view = Vec::with_capacity(visibility.len());
        for position in visibility.positions() {
            match reader.message_at(position) {
                // A result is added together with its call.
                None | Some(Message::Tool(_)) => {}
                Some(message @ Message::Assistant(reply)) if !reply.calls.is_empty() => {
                    let item = ViewItem::borrowed(position, message);
                    reader.push_exchange(&mut view, item, reply);
                }
                Some(message) if is_empty(message) => {}
                Some(message) => view.push(ViewItem::borrowed(position, message)),
            }
        }
        view
    }

    /// Returns an agent's view, together with the messages that it leaves out or shows changed.
    pub fn exposure(&self, agent: &str) -> Vec<(Exposure, Cow<'_, Message>)> {
        let mut originals = self.unfiltered(agent);
        let mut all = Vec::new();

        for ViewItem { position, message } in self.view(agent) {
            if let Some(original) = originals.remove(&position)
                && original != *message
            {
                all.push((position, Exposure::Rewritten, Cow::Owned(original)));
            }
            all.push((position, Exposure::Sent, message));
        }
        for (position, message) in originals {
            all.push((position, Exposure::Hidden, Cow::Owned(message)));
        }

        // The sort is stable, so an original stays in front of its rewrite.
        all.sort_by_key(|(position, ..)| *position);
        all.into_iter()
            .map(|(_, exposure, message)| (exposure, message))
            .collect()
    }

    /// Returns what `agent` would be sent if there were no filters, rewrites or trims.
    fn unfiltered(&self, agent: &str) -> BTreeMap<Position, Message> {
        let mut everything = Visibility::default();
        everything.push_range(0..self.len());

        self.view_through(agent, &everything)
            .into_iter()
            .map(|item| (item.position, item.message.into_owned()))
            .collect()
    }
}

/// Reads a transcript as one agent sees it.
struct Reader<'a, 'agent> {
    transcript: &'a Transcript,
    visibility: &'a Visibility,
    agent: &'agent str,
}

/// A tool result that the agent can see.
struct VisibleResult<'a> {
    item: ViewItem<'a>,
    result: &'a ToolResult,
}

impl Borrow<ToolResult> for VisibleResult<'_> {
    fn borrow(&self) -> &ToolResult {
        self.result
    }
}

impl<'a> Reader<'a, '_> {
    /// Returns the message at a visible position, or its rewrite, if the agent is in its audience.
    fn message_at(&self, position: Position) -> Option<&'a Message> {
        let item = self.transcript.items.get(position)?;
        let is_in_audience = match &item.audience {
            Audience::Anyone => true,
            Audience::Only(agent) => agent == self.agent,
            Audience::Pinned | Audience::NoOne => false,
        };
        if !is_in_audience {
            return None;
        }
        let rewrite = self.visibility.rewrites.get(&position);
        Some(rewrite.unwrap_or(&item.message))
    }

    /// Adds a reply with those of its calls whose results are visible, and then those results.
    fn push_exchange(&self, view: &mut View<'a>, mut item: ViewItem<'a>, reply: &AssistantMessage) {
        let answered = self.answered_calls(item.position, reply);
        if answered.is_empty() && reply.text.is_blank() {
            return;
        }

        if answered.len() < reply.calls.len() {
            let calls = answered.iter().map(|(call, _)| reply.calls[*call].clone());
            item.message = Cow::Owned(Message::Assistant(AssistantMessage {
                text: reply.text.clone(),
                calls: calls.collect(),
                model: reply.model.clone(),
                // Reasoning is valid only beside the very calls that it led to.
                reasoning: None,
            }));
        }
        view.push(item);
        view.extend(answered.into_iter().map(|(_, result)| result));
    }

    /// Returns the index of each call whose result is visible, with that result.
    fn answered_calls(
        &self,
        position: Position,
        reply: &AssistantMessage,
    ) -> Vec<(usize, ViewItem<'a>)> {
        let paired = pair_results(&reply.calls, self.results_after(position));

        let mut answered = Vec::with_capacity(paired.len());
        for (call, result) in paired.into_iter().enumerate() {
            if let Some(result) = result {
                answered.push((call, result.item));
            }
        }

        // Results must come in the order of their calls. If a filter has reordered the calls, a
        // result that would come too late is dropped.
        answered.sort_unstable_by_key(|(_, result)| result.position);
        answered.dedup_by(|(call, _), (earlier_call, _)| call < earlier_call);
        answered
    }

    /// Returns the visible results of the reply at `position`, which stand directly after it.
    fn results_after(&self, position: Position) -> impl Iterator<Item = VisibleResult<'a>> {
        let first = position + 1;
        let count = self.transcript.items[first..]
            .iter()
            .take_while(|item| item.message.as_result().is_some())
            .count();
        (first..first + count).filter_map(|position| self.result_at(position))
    }

    fn result_at(&self, position: Position) -> Option<VisibleResult<'a>> {
        if !self.visibility.sees(position) {
            return None;
        }
        let message = self.message_at(position)?;
        Some(VisibleResult {
            item: ViewItem::borrowed(position, message),
            result: message.as_result()?,
        })
    }
}

/// Takes results and their calls from a view. A reply that loses all its calls goes too.
fn without_results<'a>(view: View<'a>, left_out: &[Position]) -> View<'a> {
    let mut kept = Vec::with_capacity(view.len());
    let mut items = view.into_iter();
    while let Some(mut item) = items.next() {
        let calls = item.message.calls();
        let exchanges = calls.iter().cloned().zip(items.by_ref());
        let (kept_calls, results): (Vec<_>, Vec<_>) = exchanges
            .filter(|(_, result)| !left_out.contains(&result.position))
            .unzip();

        if kept_calls.len() < calls.len() {
            if kept_calls.is_empty() {
                continue;
            }
            if let Message::Assistant(reply) = item.message.to_mut() {
                reply.calls = kept_calls;
                reply.reasoning = None;
            }
        }
        kept.push(item);
        kept.extend(results);
    }
    kept
}

fn is_empty(message: &Message) -> bool {
    is_blank(message.text()) && message.attachments().is_empty()
}
