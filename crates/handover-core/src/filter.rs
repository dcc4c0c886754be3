//! How an edge narrows what its receiver sees.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use crate::{Context, Message};

/// What the receiver of a handoff is shown. A filter never changes the log, and never drops the pending user message
/// or the handoff's note.
#[derive(Clone, Default)]
pub enum Filter {
    /// All that the sender could see.
    #[default]
    All,
    /// The last so many messages.
    Last(usize),
    /// The last user message.
    LastUser,
    /// All but tool calls and their results.
    NoTools,
    /// Whatever the function leaves.
    Custom(Arc<dyn Fn(&mut History<'_>) + Send + Sync>),
}

impl Filter {
    pub(crate) fn apply(&self, history: &mut History<'_>) {
        let messages = &mut history.messages;
        match self {
            Self::All => {}
            Self::Last(count) => drop(messages.drain(..messages.len().saturating_sub(*count))),
            Self::LastUser => {
                let last = messages
                    .drain(..)
                    .rfind(|(_, message)| matches!(**message, Message::User(_)));
                messages.extend(last);
            }
            // A call goes with its result.
            Self::NoTools => history.retain(|message| !matches!(message, Message::Tool(_))),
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
            Self::Custom(_) => f.write_str("custom"),
        }
    }
}

/// The conversation as a filter function gets it. A call that loses its result, or the reverse, is removed afterwards.
#[derive(Debug)]
pub struct History<'a> {
    /// Each with its position in the thread.
    pub(crate) messages: Vec<(usize, Cow<'a, Message>)>,
    pub(crate) context: &'a Context,
    pub(crate) notes: Vec<String>,
}

impl History<'_> {
    /// The messages, oldest first.
    pub fn messages(&self) -> impl DoubleEndedIterator<Item = &Message> + ExactSizeIterator {
        self.messages.iter().map(|(_, message)| &**message)
    }

    /// The run's context.
    pub fn context(&self) -> &Context {
        self.context
    }

    /// Keeps only the messages for which `keep` is true. It is asked in order.
    pub fn retain(&mut self, mut keep: impl FnMut(&Message) -> bool) {
        self.messages.retain(|(_, message)| keep(message));
    }

    /// Lets `edit` change each message, for the receiver and those it hands on to.
    pub fn rewrite(&mut self, mut edit: impl FnMut(&mut Message)) {
        for (_, message) in &mut self.messages {
            edit(message.to_mut());
        }
    }

    /// Adds to the handoff's note, such as a summary of what was dropped.
    pub fn note(&mut self, text: impl Into<String>) {
        self.notes.push(text.into());
    }
}
