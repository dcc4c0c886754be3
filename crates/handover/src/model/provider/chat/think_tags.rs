//! Removes the `<think>…</think>` that some servers leave at the start of a reply's text.

const OPENING_TAG: &str = "<think>";
const CLOSING_TAG: &str = "</think>";

/// The number of bytes, mostly white space, after which an opening tag is no longer waited for.
const MAX_HELD_BYTES: usize = 64;

/// A filter that takes a reply's text in pieces, which may end in the middle of a tag.
#[derive(Default)]
pub(super) struct ThinkTagFilter {
    position: Position,
    /// The text that may turn out to be the start of the next tag.
    held: String,
}

/// The part of the text that the filter has reached.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Position {
    /// Nothing has come yet that rules out an opening tag.
    #[default]
    Start,
    /// The text is between the two tags.
    Thinking,
    /// Only white space has come since the closing tag.
    AfterThinking,
    /// The answer has begun, and all further text belongs to it.
    Answer,
}

impl ThinkTagFilter {
    /// Takes the next piece, and appends to `answer` whatever is known to belong there.
    pub(super) fn push(&mut self, piece: &str, answer: &mut String) {
        match self.position {
            Position::Start => self.look_for_opening_tag(piece, answer),
            Position::Thinking => self.look_for_closing_tag(piece, answer),
            Position::AfterThinking => self.skip_white_space(piece, answer),
            Position::Answer => answer.push_str(piece),
        }
    }

    /// Stops waiting for a tag. Text that only looked like an opening tag goes to `answer`.
    pub(super) fn finish(&mut self, answer: &mut String) {
        if self.position == Position::Start {
            answer.push_str(&self.held);
        }
        self.position = Position::Answer;
    }

    fn look_for_opening_tag(&mut self, piece: &str, answer: &mut String) {
        self.held.push_str(piece);
        let start = self.held.trim_start();

        if let Some(rest) = start.strip_prefix(OPENING_TAG) {
            let rest = rest.to_owned();
            self.advance(Position::Thinking, &rest, answer);
        } else if !OPENING_TAG.starts_with(start) || self.held.len() > MAX_HELD_BYTES {
            self.finish(answer);
        }
    }

    fn look_for_closing_tag(&mut self, piece: &str, answer: &mut String) {
        self.held.push_str(piece);

        if let Some((_thinking, rest)) = self.held.split_once(CLOSING_TAG) {
            let rest = rest.to_owned();
            self.advance(Position::AfterThinking, &rest, answer);
        } else {
            // Only the last few bytes can be the start of the tag.
            let surplus = self.held.len().saturating_sub(CLOSING_TAG.len());
            let surplus = self.held.floor_char_boundary(surplus);
            self.held.drain(..surplus);
        }
    }

    fn skip_white_space(&mut self, piece: &str, answer: &mut String) {
        let text = piece.trim_start();
        if !text.is_empty() {
            self.advance(Position::Answer, text, answer);
        }
    }

    /// Moves on to the next position, and reads the rest of the current piece there.
    fn advance(&mut self, position: Position, rest: &str, answer: &mut String) {
        self.held.clear();
        self.position = position;
        self.push(rest, answer);
    }
}
