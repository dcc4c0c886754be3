//! A place in a text that is being parsed.

/// A `Cursor` reads a text from left to right, and remembers whether it has looked at the end.
///
/// A parser that has failed without looking at the end would fail on any longer text too. That is
/// how one parser serves both whole replies and those that are still arriving.
pub(super) struct Cursor<'a> {
    text: &'a str,
    position: usize,
    has_seen_end: bool,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            text,
            position: 0,
            has_seen_end: false,
        }
    }

    /// Returns the number of bytes that have been read.
    pub fn position(&self) -> usize {
        self.position
    }

    pub fn has_seen_end(&self) -> bool {
        self.has_seen_end
    }

    /// Returns what has been read since a position.
    pub fn since(&self, start: usize) -> &'a str {
        &self.text[start..self.position]
    }

    fn rest(&self) -> &'a str {
        &self.text[self.position..]
    }

    pub fn peek(&mut self) -> Option<char> {
        let next = self.rest().chars().next();
        self.has_seen_end |= next.is_none();
        next
    }

    pub fn take_char(&mut self) -> Option<char> {
        let next = self.peek()?;
        self.position += next.len_utf8();
        Some(next)
    }

    pub fn take_while(&mut self, is_wanted: impl Fn(char) -> bool) -> &'a str {
        let start = self.position;
        while self.peek().is_some_and(&is_wanted) {
            self.take_char();
        }
        self.since(start)
    }

    /// Returns the text before `end`, and moves past both. Without an `end`, it reads all the rest.
    pub fn take_until(&mut self, end: &str) -> Option<&'a str> {
        let Some((before, _)) = self.rest().split_once(end) else {
            self.position = self.text.len();
            self.has_seen_end = true;
            return None;
        };
        self.position += before.len() + end.len();
        Some(before)
    }

    pub fn skip_space(&mut self) {
        self.take_while(char::is_whitespace);
    }

    /// Skips white space, and returns whether nothing else is left.
    pub fn is_at_end(&mut self) -> bool {
        self.skip_space();
        self.peek().is_none()
    }

    /// Skips white space, and returns whether one of the tokens comes next.
    pub fn sees_any(&mut self, tokens: &[&str]) -> bool {
        tokens.iter().any(|token| self.measure(token).is_some())
    }

    /// Skips white space, and then the token if it comes next.
    pub fn eat(&mut self, token: &str) -> bool {
        let Some(length) = self.measure(token) else {
            return false;
        };
        self.position += length;
        true
    }

    /// Eats the first of the tokens that comes next.
    pub fn eat_any(&mut self, tokens: &[&str]) -> bool {
        tokens.iter().any(|token| self.eat(token))
    }

    /// Eats a token that the syntax demands.
    pub fn expect(&mut self, token: &str) -> Option<()> {
        self.eat(token).then_some(())
    }

    /// Eats a word, unless it is only the start of a longer one.
    pub fn eat_word(&mut self, word: &str) -> bool {
        let Some(length) = self.measure(word) else {
            return false;
        };
        self.position += length;
        if self.peek().is_some_and(is_word_character) {
            self.position -= length;
            return false;
        }
        true
    }

    /// Skips white space, and returns the length in bytes of the token if it comes next.
    fn measure(&mut self, token: &str) -> Option<usize> {
        self.skip_space();

        let mut length = 0;
        let mut written = self.rest().chars();
        for expected in token.chars() {
            let Some(found) = written.next() else {
                self.has_seen_end = true;
                return None;
            };
            if in_ascii(found) != in_ascii(expected) {
                return None;
            }
            length += found.len_utf8();
        }
        Some(length)
    }
}

/// Returns whether a character can be part of the name of a tool or a parameter.
pub(super) fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '-')
}

/// DeepSeek's tokens hold wide bars and blocks, which its models also spell in ASCII.
fn in_ascii(character: char) -> char {
    match character {
        '｜' => '|',
        '▁' => '_',
        other => other,
    }
}
