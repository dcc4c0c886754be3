//! The rules that tell each kind of personal data from other text with the same characters.

use std::ops::RangeInclusive;

/// Unicode has the Latin, Greek and Cyrillic letters below this character.
const END_OF_EUROPEAN_LETTERS: char = '\u{530}';

/// The number of letters and digits in an IBAN.
const IBAN_LENGTHS: RangeInclusive<usize> = 15..=34;

/// The number of digits in an international phone number.
const INTERNATIONAL_PHONE_DIGITS: RangeInclusive<usize> = 8..=15;

/// Returns `true` for a character that may stand between two groups of digits.
///
/// Models also write typographic spaces and hyphens there.
pub(super) fn is_separator(character: char) -> bool {
    match character {
        ' ' | '-' | '.' => true,
        // The no-break space, the thin space and the narrow no-break space.
        '\u{a0}' | '\u{2009}' | '\u{202f}' => true,
        // The hyphen, the no-break hyphen, the figure dash and the en dash.
        '\u{2010}'..='\u{2013}' => true,
        _ => false,
    }
}

/// Returns `true` for a character that may stand on either side of an email address's at sign.
///
/// Only letters of scripts that put spaces between words count. Letters of other scripts would
/// make the sentence around an address part of the address.
pub(super) fn is_email_char(character: char) -> bool {
    character.is_ascii_alphanumeric()
        || matches!(character, '.' | '_' | '%' | '+' | '-' | '\'')
        || (character < END_OF_EUROPEAN_LETTERS && character.is_alphabetic())
}

/// Returns the length in bytes of the email address that `candidate` starts with, if there is one.
pub(super) fn email_length(candidate: &str) -> Option<usize> {
    let (local_part, rest) = candidate.split_once('@')?;
    let domain = leading_domain(rest);

    let (host, top_level_domain) = domain.rsplit_once('.')?;
    if host.is_empty() || top_level_domain.len() < 2 {
        return None;
    }
    Some(local_part.len() + "@".len() + domain.len())
}

/// Returns the domain name that `text` starts with, without the punctuation that follows it.
fn leading_domain(text: &str) -> &str {
    let mut domain = text;
    if let Some(end) = domain.find(|character| !is_domain_char(character)) {
        domain = &domain[..end];
    }
    if let Some(ellipsis) = domain.find("..") {
        domain = &domain[..ellipsis];
    }
    domain.trim_end_matches(|character: char| !character.is_alphabetic())
}

fn is_domain_char(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '.' | '-')
}

/// Returns `true` if `text` has the length of an IBAN, and its check digits are right.
///
/// The check moves the first four characters to the end, and writes each letter as a number from
/// 10 to 35. The long number that results must leave the remainder 1 when divided by 97.
pub(super) fn is_iban(text: &str) -> bool {
    let mut values: Vec<u32> = text
        .chars()
        .filter_map(|character| character.to_digit(36))
        .collect();
    if !IBAN_LENGTHS.contains(&values.len()) {
        return false;
    }
    values.rotate_left(4);

    let mut remainder = 0;
    for value in values {
        let shift = if value < 10 { 10 } else { 100 };
        remainder = (remainder * shift + value) % 97;
    }
    remainder == 1
}

/// Returns `true` if `text` is a payment card number.
pub(super) fn is_card(text: &str) -> bool {
    let is_decimal_number = text.matches('.').count() == 1;
    !is_decimal_number && length_fits_network(text) && passes_luhn_check(text)
}

/// A card's first digit names its network, and each network issues only certain lengths.
fn length_fits_network(text: &str) -> bool {
    let length = digits(text).count();
    match digits(text).next() {
        // Mastercard.
        Some(2 | 5) => length == 16,
        // American Express, Diners Club and JCB.
        Some(3) => matches!(length, 14..=16),
        // Visa.
        Some(4) => matches!(length, 13 | 16 | 19),
        // Discover and UnionPay.
        Some(6) => matches!(length, 16..=19),
        _ => false,
    }
}

/// The Luhn check doubles every second digit from the right, and adds up the digits of all results.
/// The sum must be a multiple of ten.
fn passes_luhn_check(text: &str) -> bool {
    let mut sum = 0;
    for (position, digit) in digits(text).rev().enumerate() {
        let value = if position % 2 == 0 { digit } else { digit * 2 };
        sum += value / 10 + value % 10;
    }
    sum % 10 == 0
}

/// Returns `true` if `text` is a US social security number that could have been issued.
pub(super) fn is_ssn(text: &str) -> bool {
    let parts: Vec<&str> = text.split(is_separator).collect();
    let [area, group, serial] = parts[..] else {
        return false;
    };

    let is_never_issued = matches!(area, "000" | "666") || group == "00" || serial == "0000";
    group_lengths(text) == [3, 2, 4] && !is_never_issued
}

/// Returns `true` if `text` is an international, a North American or a national phone number.
pub(super) fn is_phone(text: &str) -> bool {
    // A number does not go on into the next sentence, or across a gap.
    if text.contains(". ") || text.contains("  ") {
        return false;
    }

    let groups = group_lengths(text);
    if text.contains('+') {
        return is_international_phone(text, &groups);
    }
    match groups[..] {
        // A date, such as 01.03.2026.
        [2, 2, 4, ..] => false,
        // Blocks of four are part of an account number.
        [4, 4, ..] => false,
        // A North American number, without or with the country code 1.
        [3, 3, 4] => true,
        [1, 3, 3, 4] => digits(text).next() == Some(1),
        [10] => is_ungrouped_north_american_phone(text) || is_national_phone(text, &groups),
        _ => is_national_phone(text, &groups),
    }
}

fn is_international_phone(text: &str, groups: &[usize]) -> bool {
    // An amount with a sign, such as +1234567.89.
    let is_amount = text.contains('.') && matches!(groups, [_, 1 | 2]);
    !is_amount && INTERNATIONAL_PHONE_DIGITS.contains(&digits(text).count())
}

/// Neither the area code nor the exchange code of a North American number starts with 0 or 1.
fn is_ungrouped_north_american_phone(text: &str) -> bool {
    let area_start = digits(text).next();
    let exchange_start = digits(text).nth(3);
    matches!(area_start, Some(2..=9)) && matches!(exchange_start, Some(2..=9))
}

/// A national number starts with a 0 that is part of its area code.
fn is_national_phone(text: &str, groups: &[usize]) -> bool {
    if digits(text).next() != Some(0) {
        return false;
    }

    let length = digits(text).count();
    match groups {
        // A lone 0, as in 0.1234567891, is no area code.
        [1, ..] => false,
        // A longer number with no separator is more likely an id.
        [_] => matches!(length, 10 | 11),
        _ => matches!(length, 10..=13),
    }
}

/// Returns the values of the digits in `text`, and skips all other characters.
fn digits(text: &str) -> impl DoubleEndedIterator<Item = u32> {
    text.chars().filter_map(|character| character.to_digit(10))
}

/// Returns the length of each run of digits. For "(415) 555-0132" that is 3, 3 and 4.
fn group_lengths(text: &str) -> Vec<usize> {
    text.split(|character: char| !character.is_ascii_digit())
        .filter(|group| !group.is_empty())
        .map(str::len)
        .collect()
}
