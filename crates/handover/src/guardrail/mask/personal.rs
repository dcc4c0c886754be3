//! Recognizes personal data at the start of a text.
//!
//! Each kind first takes a *candidate*: the longest run of characters that could belong to a match.
//! While a stream ends within the candidate, nothing can be said yet. Once the stream has gone past
//! the candidate, more text cannot change the answer.

use schemars::JsonSchema;
use serde::Deserialize;

use super::formats::{self, is_email_char, is_separator};

// The longest candidate of each kind, in characters and with room for separators.
const MAX_EMAIL_CHARS: usize = 320;
const MAX_IBAN_CHARS: usize = 44;
const MAX_CARD_CHARS: usize = 39;
const MAX_SSN_CHARS: usize = 13;
const MAX_PHONE_CHARS: usize = 30;

/// No number of any kind is shorter than this.
const MIN_NUMBER_BYTES: usize = 7;

/// A kind of personal data that a mask finds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Personal {
    /// An email address.
    Email,
    /// An international bank account number whose check digits are right.
    Iban,
    /// A payment card number whose length fits its network and that passes the Luhn check.
    Card,
    /// A US social security number, written with dashes or spaces.
    Ssn,
    /// A phone number: international with `+`, North American, or national with a leading 0.
    Phone,
}

/// Says whether more text can follow the text that is being searched.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Extent {
    /// The text is complete.
    Whole,
    /// The text is the part of a stream that has arrived so far.
    Partial,
}

/// A `Finding` says what stands at the start of a text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Finding {
    /// No personal data starts here.
    Nothing,
    /// The first `bytes` of the text are personal data.
    Match { kind: Personal, bytes: usize },
    /// The answer depends on text that has not arrived yet.
    Undecided,
}

impl Personal {
    /// All kinds, in the order in which they are tried.
    pub(super) const ALL: [Self; 5] = [Self::Email, Self::Iban, Self::Card, Self::Ssn, Self::Phone];

    /// Returns the name of this kind, as placeholders show it.
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Email => "email",
            Self::Iban => "iban",
            Self::Card => "card",
            Self::Ssn => "ssn",
            Self::Phone => "phone",
        }
    }

    /// Looks for data of this kind at the start of `text`, which follows the character `previous`.
    pub(super) fn find(self, previous: char, text: &str, extent: Extent) -> Finding {
        let Some(first) = text.chars().next() else {
            return Finding::Nothing;
        };
        if !self.can_start(previous, first) {
            return Finding::Nothing;
        }

        let candidate = self.candidate(text);
        if extent == Extent::Partial && candidate.len() == text.len() {
            return Finding::Undecided;
        }

        let length = match self {
            Self::Email => formats::email_length(candidate),
            Self::Iban => longest_number(text, candidate, formats::is_iban),
            Self::Card => longest_number(text, candidate, formats::is_card),
            Self::Ssn => longest_number(text, candidate, formats::is_ssn),
            Self::Phone => longest_number(text, candidate, formats::is_phone),
        };
        match length {
            Some(bytes) => Finding::Match { kind: self, bytes },
            None => Finding::Nothing,
        }
    }

    /// Returns `true` if data of this kind can start with `first`, directly after `previous`.
    fn can_start(self, previous: char, first: char) -> bool {
        let starts_a_word = !previous.is_ascii_alphanumeric();
        match self {
            Self::Email => is_email_char(first) && !is_email_char(previous),
            Self::Iban => starts_a_word && first.is_ascii_alphabetic(),
            // A card number may follow letters, as in "amex3782…".
            Self::Card => !previous.is_ascii_digit() && first.is_ascii_digit(),
            Self::Ssn => starts_a_word && first.is_ascii_digit(),
            // Digits after a point are the decimals of another number.
            Self::Phone => {
                starts_a_word && previous != '.' && matches!(first, '0'..='9' | '+' | '(')
            }
        }
    }

    /// Returns the longest prefix of `text` whose characters could all belong to this kind.
    fn candidate(self, text: &str) -> &str {
        match self {
            Self::Email => prefix_while(text, MAX_EMAIL_CHARS, fits_email),
            Self::Iban => prefix_while(text, MAX_IBAN_CHARS, fits_iban),
            Self::Card => prefix_while(text, MAX_CARD_CHARS, fits_number),
            Self::Ssn => prefix_while(text, MAX_SSN_CHARS, fits_number),
            Self::Phone => prefix_while(text, MAX_PHONE_CHARS, fits_phone),
        }
    }
}

/// Returns the longest prefix of at most `max_chars` characters that each fit their position.
fn prefix_while(text: &str, max_chars: usize, fits: impl Fn(usize, char) -> bool) -> &str {
    for (position, (offset, character)) in text.char_indices().enumerate() {
        if position >= max_chars || !fits(position, character) {
            return &text[..offset];
        }
    }
    text
}

fn fits_email(_position: usize, character: char) -> bool {
    is_email_char(character) || character == '@'
}

/// An IBAN is two letters for the country, two check digits, and then the account.
fn fits_iban(position: usize, character: char) -> bool {
    match position {
        0 | 1 => character.is_ascii_alphabetic(),
        2 | 3 => character.is_ascii_digit(),
        _ => character.is_ascii_alphanumeric() || is_separator(character),
    }
}

fn fits_number(_position: usize, character: char) -> bool {
    character.is_ascii_digit() || is_separator(character)
}

fn fits_phone(position: usize, character: char) -> bool {
    match character {
        '(' | ')' | '/' => true,
        // The plus sign comes first, or second as in "(+44)".
        '+' => position < 2,
        _ => fits_number(position, character),
    }
}

/// Returns the length of the longest valid prefix of `candidate` that ends with a whole group.
///
/// Shorter prefixes are tried too, so that what follows a number, such as a card's expiry date,
/// does not hide the number. `candidate` is itself a prefix of `text`.
fn longest_number(text: &str, candidate: &str, is_valid: fn(&str) -> bool) -> Option<usize> {
    let mut longest_first = (MIN_NUMBER_BYTES..=candidate.len()).rev();
    longest_first.find(|&end| group_ends_at(text, end) && is_valid(&candidate[..end]))
}

/// Returns `true` if a group of digits or letters ends just before the byte offset `end`.
fn group_ends_at(text: &str, end: usize) -> bool {
    let last = text.as_bytes()[end - 1];
    if !last.is_ascii_alphanumeric() {
        return false;
    }
    let Some(next) = text.as_bytes().get(end) else {
        return true;
    };

    let splits_a_word = last.is_ascii_alphabetic() && next.is_ascii_alphabetic();
    !splits_a_word && !next.is_ascii_digit()
}
