//! Carries the text of a reply from a model to the user while it streams.

use handover_core::CallFilter;
use parking_lot::Mutex;

/// A `StreamFilter` rewrites text as it streams, and may hold some back until it has seen more.
pub(crate) trait StreamFilter: Send {
    /// Takes the next piece of text, and returns what may be shown so far.
    fn push(&mut self, text: &str) -> String;

    /// Discards the text that is held back.
    fn reset(&mut self);
}

impl StreamFilter for CallFilter {
    fn push(&mut self, text: &str) -> String {
        Self::push(self, text)
    }

    fn reset(&mut self) {
        Self::reset(self);
    }
}

/// A function that shows a piece of text to the user.
type Sink<'a> = dyn Fn(String) + Send + Sync + 'a;

/// `Deltas` takes the text of one reply as it arrives, masks it, and passes it on to the user.
///
/// A reply may take several attempts, but the user never sees the text of more than one.
pub struct Deltas<'a> {
    sink: Option<&'a Sink<'a>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    filters: Vec<Box<dyn StreamFilter>>,
    /// The text that has been passed to the sink.
    shown: String,
    /// Whether an earlier attempt has shown text, so that the current one must show none.
    is_muted: bool,
    /// Whether a model has stopped retrying the current attempt.
    has_given_up: bool,
    /// Whether the request is to be sent only once.
    is_single_try: bool,
}

impl<'a> Deltas<'a> {
    /// Creates deltas that no one listens to.
    pub fn none() -> Self {
        Self {
            sink: None,
            state: Mutex::default(),
        }
    }

    /// Creates deltas that pass each piece of text to a function.
    pub fn to(sink: &'a Sink<'a>) -> Self {
        Self::filtered(sink, Vec::new())
    }

    /// Creates deltas that pass text through each of the filters, and then to a function.
    pub(crate) fn filtered(sink: &'a Sink<'a>, filters: Vec<Box<dyn StreamFilter>>) -> Self {
        let state = State {
            filters,
            ..State::default()
        };
        Self {
            sink: Some(sink),
            state: Mutex::new(state),
        }
    }

    /// Keeps the request from being retried.
    pub(crate) fn forbid_retries(&self) {
        self.state.lock().is_single_try = true;
    }

    /// Returns whether anyone is waiting for text. If not, there is no point in streaming.
    pub fn is_wanted(&self) -> bool {
        self.sink.is_some()
    }

    /// Returns whether the user has seen text of this reply. If so, it must not be tried again.
    pub fn has_shown_text(&self) -> bool {
        !self.state.lock().shown.is_empty()
    }

    /// Takes the next piece of text.
    pub fn push(&self, text: &str) {
        let Some(sink) = self.sink else {
            return;
        };

        let mut state = self.state.lock();
        let mut text = text.to_owned();
        for filter in &mut state.filters {
            text = filter.push(&text);
        }
        if text.is_empty() || state.is_muted {
            return;
        }
        state.shown.push_str(&text);

        // The sink is the user's code, so it runs without the lock.
        drop(state);
        sink(text);
    }

    /// Returns all the text that the user has seen.
    pub(crate) fn into_shown(self) -> String {
        self.state.into_inner().shown
    }

    /// Discards what the filters held back of the last attempt, and mutes the next attempt if text
    /// has been shown.
    pub(super) fn begin_attempt(&self) {
        let mut state = self.state.lock();
        state.is_muted = !state.shown.is_empty();
        state.has_given_up = false;
        for filter in &mut state.filters {
            filter.reset();
        }
    }

    /// Notes that a model has stopped retrying.
    ///
    /// A custom model that wraps that model then passes the error on, and does not multiply the
    /// retries by its own.
    pub(super) fn give_up(&self) {
        self.state.lock().has_given_up = true;
    }

    /// Returns whether the attempt that has just failed may be followed by another.
    pub(super) fn allows_retry(&self) -> bool {
        let state = self.state.lock();
        state.shown.is_empty() && !state.has_given_up && !state.is_single_try
    }
}
