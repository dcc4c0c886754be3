//! The way of streamed text from a model to the user.

use parking_lot::Mutex;

use crate::guardrail::{Masker, Masks};

type Sink<'a> = dyn Fn(String) + Send + Sync + 'a;

/// Takes a reply's text as it arrives, masks it, and passes it on. It never shows the text of two tries.
pub struct Deltas<'a> {
    sink: Option<&'a Sink<'a>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    maskers: Vec<Masker>,
    shown: String,
    muted: bool,
}

impl<'a> Deltas<'a> {
    /// No one is listening.
    pub fn none() -> Self {
        Self {
            sink: None,
            state: Mutex::default(),
        }
    }

    /// Passes text to a function.
    pub fn to(sink: &'a Sink<'a>) -> Self {
        Self::masked(sink, [])
    }

    pub(crate) fn masked(sink: &'a Sink<'a>, masks: impl IntoIterator<Item = Masks>) -> Self {
        let maskers = masks.into_iter().map(Masker::new).collect();
        Self {
            sink: Some(sink),
            state: Mutex::new(State {
                maskers,
                ..State::default()
            }),
        }
    }

    /// Whether anyone is waiting for text. If not, there is no point in streaming.
    pub fn is_wanted(&self) -> bool {
        self.sink.is_some()
    }

    /// Whether the user has seen text of this reply. From then on it must not be tried again.
    pub fn has_shown_text(&self) -> bool {
        !self.state.lock().shown.is_empty()
    }

    /// Takes the next piece of text.
    pub fn push(&self, text: &str) {
        let Some(sink) = self.sink else { return };
        let mut state = self.state.lock();
        let text = state
            .maskers
            .iter_mut()
            .fold(text.to_owned(), |text, masker| masker.push(&text));
        if !text.is_empty() && !state.muted {
            state.shown.push_str(&text);
            drop(state);
            sink(text);
        }
    }

    /// Begins another try: forgets what was held back, and falls silent if something was shown.
    pub(crate) fn restart(&self) {
        let mut state = self.state.lock();
        state.muted = !state.shown.is_empty();
        state.maskers.iter_mut().for_each(Masker::reset);
    }

    pub(crate) fn into_shown(self) -> String {
        self.state.into_inner().shown
    }
}
