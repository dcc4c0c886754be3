//! Chooses what a thread can be found by.

use std::collections::BTreeSet;

use handover_core::{
    Context, Entry, Json, Message, Record, Stage, Status, ThreadState, UserMessage,
};
use serde_json::Value;

use super::term::{Term, add_terms};

/// The words of a log's records, from some index to its end.
#[derive(Clone, Debug, Default)]
pub struct Words {
    /// The index of the first record that the words were taken from.
    pub from: usize,
    /// The words that the thread's user may see.
    pub shown: BTreeSet<Term>,
    /// The words that only operators may see, such as the context's.
    pub hidden: BTreeSet<Term>,
}

/// A `WordCollector` takes the words out of records, in the order of the log.
#[derive(Clone, Default)]
pub(crate) struct WordCollector {
    words: Words,
    /// The messages of the latest run. A receiver's guardrails may yet mask or block them.
    messages: Vec<UserMessage>,
    /// What was being checked when a guardrail last objected.
    blocked_stage: Option<Stage>,
}

impl WordCollector {
    /// Creates a collector for the records from this index on.
    pub(crate) fn starting_at(from: usize) -> Self {
        let mut collector = Self::default();
        collector.words.from = from;
        collector
    }

    pub(crate) fn add(&mut self, records: &[Record]) {
        for record in records {
            self.add_what_was_said(&record.entry);
            self.add_what_is_hidden(&record.entry);
        }
    }

    /// Returns the words, given the thread as the last record left it.
    pub(crate) fn finish(mut self, id: &str, thread: &ThreadState) -> Words {
        self.accept_messages();
        self.show(id);
        if let Some(user) = thread.user() {
            self.show(user);
        }
        for call in thread.pending() {
            add_values(&call.arguments, &mut self.words.hidden);
        }
        self.words
    }

    fn add_what_was_said(&mut self, entry: &Entry) {
        match entry {
            Entry::Imported { messages } => {
                for message in messages {
                    match message {
                        Message::User(message) => self.show_message(message),
                        Message::Assistant(message) => self.show(&message.text),
                        Message::Tool(_) | Message::Note(_) => {}
                    }
                }
            }
            Entry::RunStarted(start) => {
                self.accept_messages();
                self.messages.push(start.message.clone());
            }
            Entry::Joined(joined) => self.messages.push(joined.message.clone()),
            Entry::Admitted {
                rewrite: Some(masked),
            } => {
                if let Some(first) = self.messages.first_mut() {
                    *first = masked.clone();
                }
            }
            Entry::Blocked(block) => self.blocked_stage = Some(block.stage),
            Entry::RunFinished { status, output, .. } => {
                if *status == Status::Blocked && self.blocked_stage == Some(Stage::Input) {
                    self.messages.clear();
                }
                if let Some(output) = output {
                    add_values(output, &mut self.words.shown);
                }
            }
            Entry::ModelReplied(reply) => self.show(&reply.message.text),
            Entry::ConfirmationRequired { question, .. } => self.show(question),
            Entry::HumanReplied { text, .. } => self.show(text),
            _ => {}
        }
    }

    fn add_what_is_hidden(&mut self, entry: &Entry) {
        match entry {
            Entry::RunStarted(start) => {
                self.hide_context(start.context.as_ref());
                self.hide_context(start.overrides.as_ref());
            }
            Entry::Joined(joined) => {
                self.hide_context(joined.context.as_ref());
                self.hide_context(joined.overrides.as_ref());
            }
            Entry::ContextChanged { context, overrides } => {
                self.hide_context(Some(context));
                self.hide_context(overrides.as_ref());
            }
            Entry::ToolEnded { sets, .. } => self.hide_context(sets.as_ref()),
            Entry::Settled {
                note: Some(note), ..
            } => add_terms(note, &mut self.words.hidden),
            _ => {}
        }
    }

    fn accept_messages(&mut self) {
        for message in std::mem::take(&mut self.messages) {
            self.show_message(&message);
        }
    }

    fn show_message(&mut self, message: &UserMessage) {
        self.show(&message.text);
        for file in &message.attachments {
            self.show(&file.name);
        }
    }

    fn show(&mut self, text: &str) {
        add_terms(text, &mut self.words.shown);
    }

    fn hide_context(&mut self, context: Option<&Context>) {
        if let Some(context) = context {
            add_values(context.as_json(), &mut self.words.hidden);
        }
    }
}

/// Adds the terms of the strings and numbers in some JSON, without those of its keys.
fn add_values(json: &Json, terms: &mut BTreeSet<Term>) {
    let mut values = vec![json.read().unwrap_or(Value::Null)];
    while let Some(value) = values.pop() {
        match value {
            Value::String(text) => add_terms(&text, terms),
            Value::Number(number) => add_terms(&number.to_string(), terms),
            Value::Array(items) => values.extend(items),
            Value::Object(fields) => values.extend(fields.into_values()),
            Value::Null | Value::Bool(_) => {}
        }
    }
}
