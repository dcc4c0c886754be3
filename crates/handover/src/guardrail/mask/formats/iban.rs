//! International bank account numbers.

use super::number::is_separator;

/// For each number of letters and digits, the countries whose IBANs have that many.
const COUNTRIES_BY_LENGTH: [(usize, &str); 18] = [
    (15, "NO"),
    (16, "BE"),
    (18, "DK FI FK FO GL NL SD"),
    (19, "MK SI"),
    (20, "AT BA EE KZ LT LU MN XK"),
    (21, "CH HR LI LV"),
    (22, "BG BH CR DE GB GE IE ME RS VA"),
    (23, "AE GI IL IQ OM SO TL"),
    (24, "AD CZ ES MD PK RO SA SE SK TN VG"),
    (25, "AO CV GW LY MZ PT ST"),
    (26, "DZ IR IS TR"),
    (27, "BI CF CG CM DJ FR GA GQ GR IT KM MC MG MR SM TD"),
    (
        28,
        "AL AZ BF BJ BY CI CY DO GT HN HU LB MA ML NE NI PL SN SV TG",
    ),
    (29, "BR EG PS QA UA"),
    (30, "JO KW MU YE"),
    (31, "MT SC"),
    (32, "LC"),
    (33, "RU"),
];

pub(crate) fn length(text: &str) -> Option<usize> {
    // This turns away ordinary words before the country is looked up.
    if !text.contains(|character: char| character.is_ascii_digit()) {
        return None;
    }
    let expected = length_in_country(text.get(..2)?)?;

    let mut values = Vec::with_capacity(expected);
    for (offset, character) in text.char_indices() {
        if is_separator(character) {
            continue;
        }
        values.push(character.to_digit(36)?);
        if values.len() == expected {
            let end = offset + character.len_utf8();
            let goes_on = text[end..].starts_with(|next: char| next.is_ascii_digit());
            return (!goes_on && has_right_check_digits(values)).then_some(end);
        }
    }
    None
}

fn length_in_country(country: &str) -> Option<usize> {
    for (length, countries) in COUNTRIES_BY_LENGTH {
        if countries
            .split(' ')
            .any(|listed| listed.eq_ignore_ascii_case(country))
        {
            return Some(length);
        }
    }
    None
}

/// The check moves the first four characters to the end, and writes each letter as a number from
/// 10 to 35. The long number that results must leave the remainder 1 when divided by 97.
fn has_right_check_digits(mut values: Vec<u32>) -> bool {
    let has_check_digits = values[2] < 10 && values[3] < 10;
    values.rotate_left(4);

    let mut remainder = 0;
    for value in values {
        let shift = if value < 10 { 10 } else { 100 };
        remainder = (remainder * shift + value) % 97;
    }
    has_check_digits && remainder == 1
}
