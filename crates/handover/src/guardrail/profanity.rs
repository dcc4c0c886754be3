//! The guardrail that blocks English profanity.
//!
//! The `rustrict` crate sees through disguises so eagerly that it also finds rude words in ids, in
//! names and across spaces. So it is asked only about single words that look like words, and only
//! its plainly rude findings count.

use std::ops::RangeInclusive;

use rustrict::{Censor, Type};

use super::{Guardrail, Kind};

/// These symbols stand for letters in a disguised word, so they do not end a word.
const DISGUISES: [char; 4] = ['*', '@', '$', '!'];

/// The lengths, in bytes, of the words that are checked.
const WORD_BYTES: RangeInclusive<usize> = 3..=40;

/// A finding counts only if it covers this many letters, or the whole of a shorter word.
const MIN_CENSORED_LETTERS: usize = 4;

impl Guardrail {
    /// Creates a guardrail that blocks English swear words and slurs.
    pub fn profanity(name: &str) -> Self {
        let reason = "it contains profanity".to_owned();
        let mut guardrail = Self::block_if(name, reason, |inspection| {
            inspection.any_text(contains_profanity)
        });
        guardrail.kind = Kind::Pattern;
        guardrail
    }
}

fn contains_profanity(text: &str) -> bool {
    text.split(separates_words).any(is_profane)
}

fn separates_words(character: char) -> bool {
    !character.is_alphanumeric() && !DISGUISES.contains(&character)
}

fn is_profane(word: &str) -> bool {
    // At either end of a word, these are emphasis or punctuation.
    let word = word.trim_matches(['*', '!']);
    if !looks_like_a_word(word) {
        return false;
    }

    // By default a word's first letter is left as it is, and would be missing from the count.
    let (censored, found) = Censor::from_str(word)
        .with_censor_first_character_threshold(Type::ANY)
        .censor_and_analyze();
    let censored_letters = censored.matches('*').count();

    censored_letters >= MIN_CENSORED_LETTERS.min(word.len()) && is_plainly_rude(found)
}

/// Tells a word from an id. One digit in a lowercase word may be a disguised letter, but more
/// digits, or a digit among capitals, are the mark of an id.
fn looks_like_a_word(word: &str) -> bool {
    let digits = word.chars().filter(char::is_ascii_digit).count();
    let has_capitals = word.contains(char::is_uppercase);
    let max_digits = if has_capitals { 0 } else { 1 };

    WORD_BYTES.contains(&word.len()) && digits <= max_digits
}

fn is_plainly_rude(found: Type) -> bool {
    let is_profane = found.is(Type::PROFANE & Type::MODERATE_OR_HIGHER);
    let is_offensive = found.is(Type::OFFENSIVE & Type::MODERATE_OR_HIGHER);
    let is_sexual = found.is(Type::SEXUAL & Type::MODERATE_OR_HIGHER);
    let is_slur = found.is(Type::OFFENSIVE & Type::SEVERE);

    is_profane || (is_offensive && is_sexual) || is_slur
}
