//! Recognizes personal data at the start of a text.
//!
//! Each kind first takes a *candidate*: the longest run of characters that could belong to a match.
//! While a stream ends within the candidate, nothing can be said yet. Once the stream has gone past
//! the candidate, more text cannot change the answer.

use schemars::JsonSchema;
use serde::Deserialize;

use super::formats::email::is_email_char;
use super::formats::number::{is_digit, is_separator};
use super::formats::{card, email, iban, phone, ssn};

// The longest candidate of each kind, in characters and with room for separators.
const MAX_EMAIL_CHARS: usize = 320;
const MAX_IBAN_CHARS: usize = 64;
const MAX_CARD_CHARS: usize = 56;
const MAX_SSN_CHARS: usize = 20;
const MAX_PHONE_CHARS: usize = 36;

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
    /// A US social security number, written with dashes or spaces, or after a word such as "SSN".
    Ssn,
    /// A phone number: one that is written like one, or any that follows a word such as "phone".
    ///
    /// A number after a word such as "order" stays, unless only a phone number is written that way.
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

    /// Looks for data of this kind at the start of `text`, which follows the text `before`.
    pub(super) fn find(self, before: &str, text: &str, extent: Extent) -> Finding {
        let Some(first) = text.chars().next() else {
            return Finding::Nothing;
        };
        if !self.can_start(before, first) {
            return Finding::Nothing;
        }

        let candidate = self.candidate(text);
        if extent == Extent::Partial && candidate.len() == text.len() {
            return Finding::Undecided;
        }

        // The rules also see the character after the candidate, which a stream has by now, and no more.
        let seen = &text[..text.ceil_char_boundary(candidate.len() + 1)];
        let length = match self {
            Self::Email => email::length(candidate),
            Self::Iban => iban::length(seen),
            Self::Card => card::length(before, seen),
            Self::Ssn => ssn::length(before, seen),
            Self::Phone => phone::length(before, seen),
        };
        match length {
            // A longer match ends in a group of digits whose end was not seen.
            Some(bytes) if bytes <= candidate.len() => Finding::Match { kind: self, bytes },
            _ => Finding::Nothing,
        }
    }

    /// Returns `true` if data of this kind can start with `first`, directly after `before`.
    fn can_start(self, before: &str, first: char) -> bool {
        match self {
            Self::Email => email::can_start(before, first),
            Self::Iban => {
                first.is_ascii_alphabetic()
                    && !before.ends_with(|last: char| last.is_ascii_alphanumeric())
            }
            Self::Card | Self::Ssn => is_digit(first) && !before.ends_with(is_digit),
            Self::Phone => {
                (is_digit(first) || matches!(first, '+' | '(')) && !before.ends_with(is_digit)
            }
        }
    }

    /// Returns the longest prefix of `text` whose characters could all belong to this kind.
    fn candidate(self, text: &str) -> &str {
        match self {
            Self::Email => prefix_while(text, MAX_EMAIL_CHARS, fits_email),
            Self::Iban => prefix_while(text, MAX_IBAN_CHARS, |position, character| {
                fits_iban(text, position, character)
            }),
            Self::Card => prefix_while(text, MAX_CARD_CHARS, fits_card),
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
fn fits_iban(text: &str, position: usize, character: char) -> bool {
    match position {
        0 | 1 => character.is_ascii_alphabetic(),
        // A space may follow a country in capitals. In lower case, "at" and "it" are words.
        2 if character == ' ' => !text[..2].contains(char::is_lowercase),
        2 | 3 => character.is_ascii_digit(),
        _ => character.is_ascii_alphanumeric() || is_separator(character),
    }
}

fn fits_number(_position: usize, character: char) -> bool {
    is_digit(character) || is_separator(character)
}

fn fits_card(position: usize, character: char) -> bool {
    matches!(character, '/' | '_') || fits_number(position, character)
}

fn fits_phone(position: usize, character: char) -> bool {
    match character {
        '(' | ')' | '/' => true,
        // The plus sign comes first, or second as in "(+44)".
        '+' => position < 2,
        _ => fits_number(position, character),
    }
}
