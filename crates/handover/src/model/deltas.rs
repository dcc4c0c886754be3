//! The way of streamed text from a model to the user.

use parking_lot::Mutex;

/// Rewrites text as it streams. It may hold some back until it has seen more.
pub(crate) trait StreamFilter: Send {
    /// Takes the next piece of text, and returns what may be shown now.
    fn push(&mut self, text: &str) -> String;

    /// Forgets what it holds back.
    fn reset(&mut self);
}

type Sink<'a> = dyn Fn(String) + Send + Sync + 'a;

/// Takes a reply's text as it arrives, masks it, and passes it on. It never shows the text of two tries.
pub struct Deltas<'a> {
    sink: Option<&'a Sink<'a>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    maskers: Vec<Box<dyn StreamFilter>>,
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
        Self::filtered(sink, Vec::new())
    }

    pub(crate) fn filtered(sink: &'a Sink<'a>, maskers: Vec<Box<dyn StreamFilter>>) -> Self {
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
        state.maskers.iter_mut().for_each(|masker| masker.reset());
    }

    pub(crate) fn into_shown(self) -> String {
        self.state.into_inner().shown
    }
}
