//! Finds the answer in a text that begins with the model's reasoning.
//!
//! Some servers leave `<think>…</think>` in a reply. Where the chat template has written the
//! opening tag itself, the reply holds only the closing one.

use std::ops::Range;

const OPENING_TAGS: [&str; 4] = ["<think>", "<thinking>", "[THINK]", "◁think▷"];
const CLOSING_TAGS: [&str; 4] = ["</think>", "</thinking>", "[/THINK]", "◁/think▷"];

/// A length that no tag exceeds.
const MAX_TAG_BYTES: usize = 16;

/// The number of bytes, mostly white space, after which an opening tag is no longer waited for.
const MAX_HELD_BYTES: usize = 64;

/// The number of bytes after a closing tag that show whether a sentence merely mentions it.
const LOOKAHEAD_BYTES: usize = 2;

/// Returns the part of a text that follows the reasoning, which is all of it if there is none.
pub(super) fn answer_in(text: &str) -> &str {
    match first_closing_tag(text) {
        Some(tag) if is_opened(text) || !is_mentioned(text, &tag) => text[tag.end..].trim_start(),
        None if is_opened(text) => "",
        _ => text,
    }
}

/// Returns whether a text begins with an opening tag.
pub(super) fn is_opened(text: &str) -> bool {
    let start = text.trim_start();
    OPENING_TAGS.iter().any(|tag| start.starts_with(tag))
}

fn first_closing_tag(text: &str) -> Option<Range<usize>> {
    // This spares most replies the search for each tag.
    if !text.contains('/') {
        return None;
    }
    CLOSING_TAGS
        .iter()
        .filter_map(|tag| text.find(tag).map(|start| start..start + tag.len()))
        .min_by_key(|tag| tag.start)
}

/// Returns whether a closing tag is something that the answer quotes or talks about.
fn is_mentioned(text: &str, tag: &Range<usize>) -> bool {
    const QUOTES: [char; 2] = ['"', '\''];
    let before = &text[..tag.start];
    let after = &text[tag.end..];

    let is_in_json = before.trim_start().starts_with('{');
    let is_in_code = !before.matches('`').count().is_multiple_of(2);
    let is_quoted = before.ends_with(QUOTES) && after.starts_with(QUOTES);
    let is_in_example = OPENING_TAGS.iter().any(|opening| before.contains(opening));

    let follows_a_word = before
        .strip_suffix(' ')
        .is_some_and(|rest| rest.ends_with(char::is_alphabetic));
    let precedes_a_word = after
        .strip_prefix(' ')
        .is_some_and(|rest| rest.starts_with(char::is_lowercase));
    let is_in_sentence = follows_a_word && (precedes_a_word || after.starts_with(['.', ',']));

    is_in_json || is_in_code || is_quoted || is_in_example || is_in_sentence
}

/// Follows a text while it grows, and hands out the parts that are known to be the answer.
pub(super) struct AnswerStream {
    /// Whether the text is taken for reasoning even without an opening tag.
    expects_reasoning: bool,
    position: Position,
    /// The number of bytes that have been handed out or passed over.
    offset: usize,
}

/// The part of the text that a stream has reached.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Position {
    /// Nothing has come yet that rules out an opening tag.
    Start,
    Reasoning,
    /// Only white space has come since the closing tag.
    AfterReasoning,
    /// The answer has begun, and all further text belongs to it.
    Answer,
}

impl AnswerStream {
    pub(super) fn new(expects_reasoning: bool) -> Self {
        Self {
            expects_reasoning,
            position: Position::Start,
            offset: 0,
        }
    }

    /// Takes the whole text so far, and returns what is new of the answer.
    pub(super) fn advance<'t>(&mut self, text: &'t str) -> &'t str {
        if self.position == Position::Start {
            self.look_at_start(text);
        }
        if self.position == Position::Reasoning {
            self.look_for_closing_tag(text);
        }
        if self.position == Position::AfterReasoning {
            self.skip_white_space(text);
        }
        if self.position != Position::Answer {
            return "";
        }

        let new = &text[self.offset..];
        self.offset = text.len();
        new
    }

    /// Takes the finished text, and returns what was held back of the answer.
    pub(super) fn finish<'t>(&self, text: &'t str) -> &'t str {
        match self.position {
            Position::Answer => &text[self.offset..],
            _ => answer_in(text),
        }
    }

    fn look_at_start(&mut self, text: &str) {
        let start = text.trim_start();
        let may_become_tag = OPENING_TAGS.iter().any(|tag| tag.starts_with(start));

        if self.expects_reasoning || is_opened(text) || first_closing_tag(text).is_some() {
            self.position = Position::Reasoning;
        } else if !may_become_tag || text.len() > MAX_HELD_BYTES {
            self.position = Position::Answer;
        }
    }

    fn look_for_closing_tag(&mut self, text: &str) {
        let rest = &text[self.offset..];
        let Some(tag) = first_closing_tag(rest) else {
            // Only the last few bytes can be the start of a tag.
            self.offset += rest.floor_char_boundary(rest.len().saturating_sub(MAX_TAG_BYTES));
            return;
        };
        if rest.len() < tag.end + LOOKAHEAD_BYTES {
            return;
        }

        self.offset = text.len() - answer_in(text).len();
        self.position = match self.offset {
            0 => Position::Answer,
            _ => Position::AfterReasoning,
        };
    }

    fn skip_white_space(&mut self, text: &str) {
        let rest = text[self.offset..].trim_start();
        self.offset = text.len() - rest.len();
        if !rest.is_empty() {
            self.position = Position::Answer;
        }
    }
}
