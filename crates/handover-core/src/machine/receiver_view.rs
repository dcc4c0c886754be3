//! Works out what the receiver of a transfer will see.

use std::borrow::Cow;
use std::ops::Range;

use crate::filter::{Filter, History};
use crate::log::Mover;
use crate::machine::Machine;
use crate::message::Message;
use crate::team::{Handoff, Member};
use crate::thread::{Position, View, ViewItem, Visibility};

/// What a receiver will see, in the form that the log holds.
pub(super) struct ReceiverView {
    /// The positions that the receiver sees.
    pub ranges: Vec<Range<Position>>,
    /// The messages that the filter changed.
    pub rewrites: Vec<(Position, Message)>,
    /// The number of messages in the view.
    pub messages: usize,
    /// What the filter adds to the receiver's note.
    pub notes: Vec<String>,
}

impl Machine<'_> {
    /// Applies a handoff's filter to all that the sender sees and that the receiver saw before.
    pub(super) fn view_for_receiver(
        &self,
        receiver: &Member,
        by: Mover,
        handoff: Option<&Handoff>,
    ) -> ReceiverView {
        let transcript = &self.thread().transcript;
        let available = transcript.available_to(receiver.id());
        let unfiltered = transcript.view_through(receiver.id(), &available);

        let filter = handoff.map_or(&Filter::All, |handoff| &handoff.spec.filter);
        if let Filter::All = filter {
            return ReceiverView {
                messages: unfiltered.len(),
                ranges: available.ranges.into_iter().collect(),
                rewrites: Vec::new(),
                notes: Vec::new(),
            };
        }

        let mut history = History {
            view: unfiltered.clone(),
            seen_before: transcript.earlier_visibility(receiver.id()),
            context: self.thread().context(),
            notes: Vec::new(),
        };
        filter.apply(&mut history);
        if !by.is_between_runs() || self.thread().awaits_staff_reply() {
            for position in self.run().pending_positions() {
                if let Some(question) = item_at(&unfiltered, position) {
                    restore_question(&mut history.view, question);
                }
            }
        }
        let mut filtered = to_visibility(history.view, &unfiltered);

        // A result that has lost its call must go too. If it stayed, a later merge could pair it
        // again and show what no agent saw. So only what the resulting view holds is kept.
        let mut resulting = available.clone();
        resulting.ranges = filtered.ranges.clone();
        resulting.rewrites.extend(filtered.rewrites.clone());
        let view = transcript.view_through(receiver.id(), &resulting);
        filtered.set_ranges(
            view.iter()
                .map(|item| item.position..item.position + 1)
                .collect(),
        );

        ReceiverView {
            ranges: filtered.ranges.into_iter().collect(),
            rewrites: filtered.rewrites.into_iter().collect(),
            messages: view.len(),
            notes: history.notes,
        }
    }
}

/// Puts back what a filter may not take from the user's pending message.
///
/// A filter may reword that message, but may not drop it, empty it or take its files.
fn restore_question<'a>(filtered: &mut View<'a>, question: &ViewItem<'a>) {
    let index = match filtered.binary_search_by_key(&question.position, |item| item.position) {
        Ok(index) => index,
        Err(index) => {
            filtered.insert(index, question.clone());
            return;
        }
    };

    let mut restored = question.clone();
    let wording = filtered[index].message.text();
    if wording != question.message.text() && !wording.trim().is_empty() {
        restored.message.to_mut().set_text(wording);
    }
    filtered[index] = restored;
}

/// Returns the positions that a filter kept, and the messages that it really changed.
fn to_visibility(filtered: View<'_>, unfiltered: &View<'_>) -> Visibility {
    let mut visibility = Visibility::default();

    for ViewItem { position, message } in filtered {
        visibility.push(position);
        // A message that is still borrowed from the transcript has not been touched.
        let Cow::Owned(mut message) = message else {
            continue;
        };

        if let Message::Assistant(reply) = &mut message {
            reply.make_call_ids_distinct(position);
        }
        if item_at(unfiltered, position).is_some_and(|original| *original.message == message) {
            continue;
        }
        if let Message::Assistant(reply) = &mut message {
            // The reasoning would give away what the rewrite took out.
            reply.reasoning = None;
        }
        visibility.rewrites.insert(position, message);
    }
    visibility
}

fn item_at<'v, 'a>(view: &'v View<'a>, position: Position) -> Option<&'v ViewItem<'a>> {
    let index = view
        .binary_search_by_key(&position, |item| item.position)
        .ok()?;
    Some(&view[index])
}
