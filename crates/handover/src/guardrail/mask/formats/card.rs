//! Payment card numbers.

use super::context::{self, Cue};
use super::number::{Groups, Number, is_digit};

const MIN_DIGITS: usize = 13;

/// The letters and digits of the longest escape that may precede a number, such as `\u003d`.
const MAX_ESCAPE_CHARS: usize = 5;

pub(crate) fn length(before: &str, text: &str) -> Option<usize> {
    let groups = Groups::read(text, MIN_DIGITS)?;
    groups.longest(|number| {
        is_issued(number.digits)
            && passes_luhn_check(number.digits)
            && is_grouped_like_a_card(number)
            && !is_part_of_something_else(before, number)
    })
}

/// A card's first digits name its network, and each network issues only certain lengths.
fn is_issued(digits: &[u32]) -> bool {
    let [first, second, third, fourth, ..] = digits else {
        return false;
    };
    let length = digits.len();

    match first * 1000 + second * 100 + third * 10 + fourth {
        // AirPlus and American Express.
        1220 | 1920 | 3400..=3499 | 3700..=3799 => length == 15,
        // Diners Club.
        3000..=3099 | 3600..=3699 | 3800..=3999 => matches!(length, 14 | 16),
        // Visa.
        4000..=4999 => matches!(length, 13 | 16 | 19),
        // Mir, Mastercard, RuPay and Troy.
        2200..=2720 | 5100..=5599 | 8100..=8299 | 9792 => length == 16,
        // JCB, Maestro, Discover and UnionPay.
        3500..=3599 | 5000..=5099 | 5600..=6999 => matches!(length, 16..=19),
        _ => false,
    }
}

/// The Luhn check doubles every second digit from the right, and adds up the digits of all results.
/// The sum must be a multiple of ten.
fn passes_luhn_check(digits: &[u32]) -> bool {
    let mut sum = 0;
    for (position, &digit) in digits.iter().rev().enumerate() {
        let value = if position % 2 == 0 { digit } else { digit * 2 };
        sum += value / 10 + value % 10;
    }
    sum % 10 == 0
}

/// One in ten of all runs of digits passes the check, so lists and tables must be told apart.
fn is_grouped_like_a_card(number: &Number<'_>) -> bool {
    let is_decimal_number = number.gaps().filter(|gap| gap.contains('.')).count() == 1;
    if is_decimal_number {
        return false;
    }
    if is_printed_form(number.lengths) {
        return true;
    }

    match number.breaks() {
        0 => {
            // Dictation gives single digits or pairs, and a typist may slip by a digit.
            let is_dictated = number.lengths.iter().all(|length| *length <= 2);
            let has_long_groups = number.lengths.iter().all(|length| *length >= 3);
            (is_dictated && number.has_equal_gaps()) || has_long_groups
        }
        1 => is_printed_form(&lengths_when_unwrapped(number)),
        _ => false,
    }
}

/// Returns whether these groups are blocks of four, or are those of American Express or Diners.
fn is_printed_form(lengths: &[usize]) -> bool {
    match lengths {
        [4, 6, 4 | 5] => true,
        [blocks @ .., _last] => blocks.iter().all(|length| length % 4 == 0),
        [] => false,
    }
}

/// Returns the lengths of the groups, if a line was wrapped in the middle of one.
fn lengths_when_unwrapped(number: &Number<'_>) -> Vec<usize> {
    let mut lengths: Vec<usize> = Vec::new();
    for group in number.groups {
        match lengths.last_mut() {
            Some(last) if group.is_set_apart() => *last += group.length,
            _ => lengths.push(group.length),
        }
    }
    lengths
}

fn is_part_of_something_else(before: &str, number: &Number<'_>) -> bool {
    // A card number may follow a word, as in "amex3782…", but not the start of a hash or a code.
    let token = context::last_token(before);
    let is_inside_a_code = token.len() > MAX_ESCAPE_CHARS && token.contains(is_digit);
    let is_fraction = number.groups.len() == 1
        && before
            .strip_suffix('.')
            .is_some_and(|whole| whole.ends_with(is_digit));
    if is_inside_a_code || is_fraction {
        return true;
    }

    // Nearly all cards have 15 or 16 digits, and those are masked whatever they are called.
    let follows_a_block = context::previous_group_length(before) == 4;
    if matches!(number.digits.len(), 15 | 16) {
        return follows_a_block && number.has_more_groups();
    }
    follows_a_block || matches!(Cue::read(before), Cue::Reference | Cue::Code)
}
