//! Phone numbers.
//!
//! Almost any ten digits are a valid number in some country, so these rules go by how a number is
//! written and by the words before it, and not by numbering plans.

use std::ops::RangeInclusive;

use super::context::{self, Cue};
use super::number::{Groups, Number};

/// The number of digits in a phone number, from a local one to the longest international one.
const DIGITS: RangeInclusive<usize> = 7..=15;

pub(crate) fn length(before: &str, text: &str) -> Option<usize> {
    let groups = Groups::read(text, *DIGITS.start())?;
    let cue = Cue::read(before);
    if cue == Cue::Code {
        return None;
    }

    let is_likely = |number: &Number<'_>| {
        let is_called_something_else = matches!(cue, Cue::Reference | Cue::Id | Cue::Ssn);
        !is_called_something_else && has_national_form(number) && stands_alone(before, number)
    };
    let on_one_line = groups.longest(|number| {
        (is_unmistakable(number) || is_likely(number)) && is_well_formed(number, 0)
    });
    if on_one_line.is_some() {
        return on_one_line;
    }

    // The looser rules come last, because they would take in digits that follow a whole number.
    let wrapped = groups.longest(|number| is_unmistakable(number) && is_well_formed(number, 1));
    if wrapped.is_some() || cue != Cue::Phone {
        return wrapped;
    }
    groups.longest(|number| DIGITS.contains(&number.digits.len()) && is_well_formed(number, 0))
}

/// Returns whether the groups can be one phone number that is broken at most `max_breaks` times.
fn is_well_formed(number: &Number<'_>, max_breaks: usize) -> bool {
    let text = number.text;
    let has_whole_brackets = text.matches('(').count() == text.matches(')').count();
    let crosses_a_sentence = text.contains(". ") || text.contains(".\n");
    let starts_with_a_number = matches!(number.groups[0].gap, "" | "+" | "(" | "(+" | "+(")
        || (number.groups[0].gap == "+ " && number.groups.len() > 2);

    starts_with_a_number
        && has_whole_brackets
        && !crosses_a_sentence
        && number.breaks() <= max_breaks
        && !is_date(number)
        && !is_decimal_number(number)
}

fn is_date(number: &Number<'_>) -> bool {
    if number.text.contains(['+', '(']) {
        return false;
    }
    match (number.lengths, number.digits) {
        ([day @ (1 | 2), month @ (1 | 2), 4, ..], digits) => {
            starts_with_a_year(&digits[day + month..])
        }
        ([4, 2, 2, ..], digits) => starts_with_a_year(digits),
        // A French number is all pairs too, but a time follows a date after another kind of gap.
        ([2, 2, 2, ..], _) => !number.has_equal_gaps(),
        _ => false,
    }
}

fn starts_with_a_year(digits: &[u32]) -> bool {
    matches!(digits, [1, 9, ..] | [2, 0, ..])
}

fn is_decimal_number(number: &Number<'_>) -> bool {
    let [.., last] = number.groups else {
        return false;
    };
    let has_one_point = last.gap == "." && number.text.matches('.').count() == 1;
    match number.lengths {
        // Domain registries write phone numbers as +1.4155550132.
        [_, fraction] => has_one_point && !(number.text.starts_with('+') && *fraction >= 9),
        _ => has_one_point && last.length <= 2,
    }
}

/// Returns whether a number is written as only phone numbers are, so that no word outweighs that.
fn is_unmistakable(number: &Number<'_>) -> bool {
    let count = number.digits.len();
    if number.text.contains('+') {
        // Some people add their national 0, as in +44 (0)20.
        let optional_zero = usize::from(number.text.contains("(0)"));
        return number.digits[0] != 0 && (8..=*DIGITS.end() + optional_zero).contains(&count);
    }
    if number.is_continued() {
        return false;
    }

    let is_north_american = matches!(
        (number.lengths, number.digits),
        ([3, 3, 4], _) | ([1, 3, 3, 4], [1, ..])
    );
    is_north_american || ((8..=12).contains(&count) && has_area_code_in_brackets(number))
}

fn has_area_code_in_brackets(number: &Number<'_>) -> bool {
    match (number.groups, number.digits) {
        // Four digits in brackets with no leading 0 are a year.
        ([area, ..], [first, ..]) if area.gap == "(" => {
            let is_area_code = matches!(area.length, 2 | 3) || (*first == 0 && area.length <= 6);
            is_area_code && number.text[area.end..].starts_with(')')
        }
        // A prefix may come first, as in 1 (415) 5550132 and 8 (912) 345-67-89.
        ([prefix, area, _, ..], [0 | 1 | 7 | 8, ..]) => {
            prefix.length == 1 && area.gap.ends_with('(') && number.digits.len() >= 10
        }
        _ => false,
    }
}

/// Returns whether a number is written as a country's phone numbers are, but as ids may be too.
fn has_national_form(number: &Number<'_>) -> bool {
    match (number.lengths, number.digits) {
        (_, [0, 0, ..]) => has_international_prefix(number),
        (_, [0, ..]) => has_leading_zero_form(number),
        // North America, where neither the area code nor the exchange starts with 0 or 1.
        ([10] | [3, 7] | [6, 4], [2..=9, _, _, 2..=9, ..])
        | ([11] | [1, 10] | [1, 3, 7], [1, 2..=9, _, _, 2..=9, ..]) => true,
        // A country code without its plus sign.
        ([2, 3, 3, 4], _) => number.has_equal_gaps(),
        // Brazil.
        ([2, 4 | 5, 4], _) => number.gaps().eq([" ", "-"]),
        // China, India, Spain and Russia.
        ([3, 4, 4], [1, 3..=9, ..])
        | ([5, 5] | [3, 2, 2, 2], [6..=9, ..])
        | ([1, 3, 3, 2, 2], [7 | 8, ..]) => true,
        _ => false,
    }
}

/// Most countries dial 00 for the plus sign. Without groups, that is more likely a padded id.
fn has_international_prefix(number: &Number<'_>) -> bool {
    let is_grouped = matches!(number.lengths, [2..=5, _, ..]);
    let is_in_blocks = matches!(number.lengths, [4, 4, 4, ..]);
    is_grouped && !is_in_blocks && (11..=16).contains(&number.digits.len()) && number.digits[2] != 0
}

/// In most countries, a national number starts with a 0 that is part of its area code.
fn has_leading_zero_form(number: &Number<'_>) -> bool {
    match number.lengths {
        // A lone 0 starts an ISBN or a barcode. The others are a ZIP code and an SSN.
        [1, ..] | [5, 4] | [3, 2, 4] => false,
        // Only German mobile numbers are this long.
        [12] => matches!(number.digits, [0, 1, 5..=7, ..]),
        [length] => matches!(length, 10 | 11),
        _ => (9..=13).contains(&number.digits.len()),
    }
}

/// Returns `false` if the number is only a part of a code, of an amount or of a longer number.
fn stands_alone(before: &str, number: &Number<'_>) -> bool {
    // An extension may follow directly, as in 4155550132x12.
    let is_letter_of_a_code = |next: char| next.is_ascii_alphabetic() && next != 'x';
    if number.after.starts_with(is_letter_of_a_code) || number.is_continued() {
        return false;
    }

    let previous_length = context::previous_group_length(before);
    match number.lengths {
        // The thousands of an amount.
        [3, 3, 3] => previous_length == 0,
        // The blocks of an account number or a tracking number.
        [4, 4, ..] => {
            let next_is_a_block = number.next_group.is_some_and(|next| next.length == 4);
            previous_length != 4 && !(number.has_more_groups() && next_is_a_block)
        }
        _ => true,
    }
}
