//! The promises about a thread's context, and about the calls that its customer must confirm.

use std::collections::BTreeMap;

use handover::{Decider, Event, EventKind, Json, Name, Pending};

use super::checks::Evidence;
use super::customer::YES;
use super::tally::Occurrence;
use super::team::{CASE, ORDER};
use super::world::Facts;

impl Evidence<'_> {
    /// Proves that a write is stored with its result or not at all, and that a delegate's stays its own.
    pub(super) fn check_context_agrees_with_results(&self, facts: &Facts) {
        let context: BTreeMap<String, String> = self.thread.context().read().unwrap();
        for receipt in context.values() {
            self.world.count(Occurrence::ContextWrite);
            if !self.has_own_result(receipt) && !facts.unchecked_receipts.contains(receipt) {
                self.world.report("a write without its result", receipt);
            }
        }

        for event in self.thread.events() {
            if let EventKind::ToolEnd { tool, output, .. } = &event.kind
                && event.child.is_none()
                && let Some(payment) = facts.payment_with(&output.to_text())
            {
                let key = if tool == CASE { CASE } else { &payment.charge };
                if !context.contains_key(key) {
                    self.world.report("a result without its write", key);
                }
            }
        }
    }

    /// Returns whether a call of the conversation itself, and not of a delegate, has this result.
    fn has_own_result(&self, receipt: &str) -> bool {
        let mut events = self.thread.events().iter();
        events.any(|event| match &event.kind {
            EventKind::ToolEnd { output, .. } => {
                event.child.is_none() && output.as_str().contains(receipt)
            }
            _ => false,
        })
    }

    /// Proves that each order started with the customer's consent, given after the question.
    pub(super) fn check_each_order_was_confirmed(&self, facts: &Facts) {
        let mut questions: BTreeMap<&Name, (&Event, &Pending)> = BTreeMap::new();
        let mut confirmed = Vec::new();
        // The word that the decisions directly after it stem from.
        let mut word = None;

        for event in self.thread.events() {
            match &event.kind {
                EventKind::ApprovalRequired(call) if call.decider == Decider::User => {
                    questions.insert(&call.id, (event, call));
                }
                EventKind::ApprovalDecided { id, approve, .. } => {
                    if *approve && let Some((question, call)) = questions.remove(id) {
                        self.check_word_came_after(question, word, facts);
                        confirmed.push(&call.arguments);
                    }
                    continue;
                }
                EventKind::ToolStart {
                    tool, arguments, ..
                } if tool == ORDER => self.use_consent(arguments, &mut confirmed),
                EventKind::RunStart { message, .. } if message.as_str() == YES => {
                    self.world.count(Occurrence::EarlyWord);
                }
                _ => {}
            }

            word = match &event.kind {
                EventKind::MessageJoined { id, .. } => Some(id),
                _ => None,
            };
        }
    }

    fn use_consent(&self, order: &Json, confirmed: &mut Vec<&Json>) {
        let Some(index) = confirmed.iter().position(|other| *other == order) else {
            return self
                .world
                .report("an order without consent", order.as_str());
        };
        confirmed.remove(index);
    }

    fn check_word_came_after(&self, question: &Event, word: Option<&Name>, facts: &Facts) {
        self.world.count(Occurrence::Confirmation);
        let Some(word) = word else {
            return;
        };

        self.world.count(Occurrence::ConfirmationByWord);
        if let Some(&records) = facts.queued_words.get(word)
            && Some(records) < question.seq
        {
            self.world.report("a word confirmed a later question", word);
        }
    }
}
