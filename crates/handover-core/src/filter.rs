//! How a handoff narrows what its receiver sees.

use std::fmt;
use std::sync::Arc;

use crate::context::Context;
use crate::message::Message;
use crate::thread::{View, Visibility};

/// A `Filter` says which messages the receiver of a handoff is shown.
///
/// A filter never changes the log. It never drops the user's pending message or the handoff's note.
#[derive(Clone, Default)]
#[non_exhaustive]
pub enum Filter {
    /// Keeps all that the sender could see.
    #[default]
    All,
    /// Keeps this many of the latest messages.
    Last(usize),
    /// Keeps the user's latest message.
    LastUser,
    /// Keeps all but tool calls and their results.
    NoTools,
    /// Keeps only what the receiver saw when it last had the conversation.
    Own,
    /// Keeps whatever the function leaves.
    Custom(Arc<dyn Fn(&mut History<'_>) + Send + Sync>),
}

impl Filter {
    pub(crate) fn apply(&self, history: &mut History<'_>) {
        match self {
            Self::All => {}
            Self::Last(count) => history.keep_last(*count),
            Self::LastUser => {
                history.retain(|message| matches!(message, Message::User(_)));
                history.keep_last(1);
            }
            // A call that has lost its result is removed afterwards.
            Self::NoTools => history.retain(|message| !matches!(message, Message::Tool(_))),
            Self::Own => {
                let seen_before = history.seen_before;
                history.view.retain(|item| seen_before.sees(item.position));
            }
            Self::Custom(filter) => filter(history),
        }
    }
}

impl fmt::Debug for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => f.write_str("all"),
            Self::Last(count) => write!(f, "last {count}"),
            Self::LastUser => f.write_str("last_user"),
            Self::NoTools => f.write_str("no_tools"),
            Self::Own => f.write_str("own"),
            Self::Custom(_) => f.write_str("custom"),
        }
    }
}

/// A `History` is the conversation as a filter function gets it.
///
/// A call that loses its result is removed afterwards, and so is a result that loses its call.
#[derive(Debug)]
pub struct History<'a> {
    pub(crate) view: View<'a>,
    pub(crate) seen_before: &'a Visibility,
    pub(crate) context: &'a Context,
    pub(crate) notes: Vec<String>,
}

impl History<'_> {
    /// Returns the messages, oldest first.
    pub fn messages(&self) -> impl DoubleEndedIterator<Item = &Message> + ExactSizeIterator {
        self.view.iter().map(|item| item.message.as_ref())
    }

    /// Returns the run's context.
    pub fn context(&self) -> &Context {
        self.context
    }

    /// Keeps only the messages for which `keep` returns true. It is asked about them in order.
    pub fn retain(&mut self, mut keep: impl FnMut(&Message) -> bool) {
        self.view.retain(|item| keep(&item.message));
    }

    /// Lets `edit` change each message, for the receiver and for the agents that it hands on to.
    pub fn rewrite(&mut self, mut edit: impl FnMut(&mut Message)) {
        for item in &mut self.view {
            edit(item.message.to_mut());
        }
    }

    /// Adds text to the handoff's note, such as a summary of what was dropped.
    pub fn note(&mut self, text: impl Into<String>) {
        self.notes.push(text.into());
    }

    fn keep_last(&mut self, count: usize) {
        let excess = self.view.len().saturating_sub(count);
        self.view.drain(..excess);
    }
}
