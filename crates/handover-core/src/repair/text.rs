//! Finds where calls begin in a reply's text, be that whole or still arriving.
//!
//! Calls count only if they run to the end of the reply. They are the whole reply, or else they
//! follow a finished sentence and begin with a token that announces calls. Any other text quotes or
//! explains a call.

use std::sync::Arc;

use super::harmony::{self, Opening};
use super::names::is_identifier;
use super::syntax::{self, Start, WrittenCall};
use crate::team::ToolSpec;

/// Up to this many bytes of held text are parsed again for every piece that arrives.
const ALWAYS_PARSED_BYTES: usize = 512;

/// More text is parsed again once it has grown by this fraction, which keeps the work linear.
const GROWTH_DIVISOR: usize = 8;

/// The end of a text, from the first place where it is, or may yet become, a run of calls.
pub(super) struct Tail<'t> {
    /// The number of bytes of prose before it.
    pub start: usize,
    /// The calls, if the tail is made of them as it stands.
    pub calls: Vec<WrittenCall<'t>>,
}

/// Returns whether a whole text is worth searching for calls. This needs no tools, and is quick.
pub(crate) fn may_hold_calls(text: &str) -> bool {
    let has_bracket = memchr::memchr3(b'<', b'{', b'(', text.as_bytes()).is_some()
        || memchr::memchr(b'[', text.as_bytes()).is_some();
    has_bracket || (!text.trim().contains(' ') && is_identifier(text))
}

/// Returns the tail of a whole text.
pub(super) fn find_tail<'t>(text: &str, tools: &'t [Arc<ToolSpec>]) -> Tail<'t> {
    Prose::default().read_to_tail(text, tools)
}

/// Returns whether the marks that end some prose include a question mark.
pub(super) fn ends_in_question(prose: &str) -> bool {
    let backwards = prose.chars().rev().filter(|next| !next.is_whitespace());
    let mut marks = backwards.take_while(|next| ends_sentence(*next));
    marks.any(|mark| matches!(mark, '?' | '？'))
}

fn ends_sentence(character: char) -> bool {
    matches!(character, '.' | '!' | '?' | '…' | '。' | '！' | '？')
}

/// What is known of the text that has turned out to be no call.
#[derive(Default)]
struct Prose {
    has_begun: bool,
    has_ended_sentence: bool,
    /// Whether there has been an odd number of backticks, as there has inside Markdown's code.
    is_in_code: bool,
}

impl Prose {
    /// Reads on through as much of a text as is prose.
    fn read_to_tail<'t>(&mut self, text: &str, tools: &'t [Arc<ToolSpec>]) -> Tail<'t> {
        let mut start = if tools.is_empty() { text.len() } else { 0 };
        while let Some(next) = text[start..].chars().next() {
            let mut length = next.len_utf8();
            if let Some(form) = self.call_that_may_begin_with(next) {
                let parsed = syntax::parse(&text[start..], tools, form);
                if parsed.may_be_calls {
                    let calls = parsed.calls;
                    return Tail { start, calls };
                }
                length = length.max(parsed.length);
            }
            self.read(&text[start..start + length]);
            start += length;
        }
        let calls = Vec::new();
        Tail { start, calls }
    }

    fn call_that_may_begin_with(&self, next: char) -> Option<Start> {
        if !self.has_begun {
            return Some(Start::AnyForm);
        }
        let is_possible = self.has_ended_sentence && !self.is_in_code;
        (is_possible && matches!(next, '<' | '[' | '`')).then_some(Start::Announced)
    }

    fn read(&mut self, text: &str) {
        self.has_begun = true;
        for character in text.chars().filter(|next| !next.is_whitespace()) {
            self.has_ended_sentence = ends_sentence(character);
            self.is_in_code ^= character == '`';
        }
    }
}

/// A `CallFilter` holds back the part of a streamed reply that may yet turn out to be a call.
///
/// Of a reply in Harmony it lets only the final message through. What it still holds when the reply
/// ends is either not for the user, or the rest of the reply's text.
pub struct CallFilter {
    tools: Vec<Arc<ToolSpec>>,
    opening: Opening,
    prose: Prose,
    held: String,
    /// The length of the held text when it was last parsed.
    parsed_length: usize,
}

impl CallFilter {
    /// Creates a filter for calls to these tools.
    pub fn new(tools: Vec<Arc<ToolSpec>>) -> Self {
        Self {
            tools,
            opening: Opening::Undecided,
            prose: Prose::default(),
            held: String::new(),
            parsed_length: 0,
        }
    }

    /// Takes the next piece of text, and returns what is now known to be no call.
    pub fn push(&mut self, piece: &str) -> String {
        self.held.push_str(piece);
        let growth = self.held.len() - self.parsed_length;
        if self.parsed_length > ALWAYS_PARSED_BYTES && growth < self.parsed_length / GROWTH_DIVISOR
        {
            return String::new();
        }

        if let Opening::Undecided = self.opening {
            self.opening = harmony::read_opening(&self.held);
            if let Opening::Final(start) = self.opening {
                self.held.drain(..start);
            }
        }
        let text = match self.opening {
            Opening::Plain => self.held.as_str(),
            Opening::Undecided => "",
            Opening::Final(_) => harmony::before_possible_end(&self.held),
        };

        let start = self.prose.read_to_tail(text, &self.tools).start;
        let tail = self.held.split_off(start);
        self.parsed_length = tail.len();
        std::mem::replace(&mut self.held, tail)
    }

    /// Forgets all text so far, because the reply begins anew.
    pub fn reset(&mut self) {
        *self = Self::new(std::mem::take(&mut self.tools));
    }
}
