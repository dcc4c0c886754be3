//! Recognizes personal data at the start of a text.
//!
//! Each recognizer first takes its *reach*: the longest run of characters that could belong to a match. Until a stream
//! has gone past the reach, nothing can be said; after that, more text cannot change the answer.

use schemars::JsonSchema;
use serde::Deserialize;

/// A kind of personal data that a mask finds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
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

/// What stands at the start of a text.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Finding {
    Nothing,
    /// A match of so many bytes.
    Match(usize),
    /// The text ends within reach.
    TooEarly,
}

impl Personal {
    /// In the order that they are tried.
    pub(super) const ALL: [Self; 5] = [Self::Email, Self::Iban, Self::Card, Self::Ssn, Self::Phone];

    pub(super) fn placeholder(self) -> &'static str {
        match self {
            Self::Email => "[email]",
            Self::Iban => "[iban]",
            Self::Card => "[card]",
            Self::Ssn => "[ssn]",
            Self::Phone => "[phone]",
        }
    }

    /// Looks at `text`, which follows the character `before`. With `is_whole`, no more text will come.
    pub(super) fn find(self, before: char, text: &str, is_whole: bool) -> Finding {
        let first = text.chars().next().unwrap_or(' ');
        let starts_a_word = !before.is_ascii_alphanumeric();
        let is_numeric = |_, c: char| c.is_ascii_digit() || is_separator(c);
        let reach = match self {
            Self::Email if is_email_char(first) && !is_email_char(before) => {
                reach(text, 320, |_, c| is_email_char(c) || c == '@')
            }
            Self::Iban if starts_a_word && first.is_ascii_alphabetic() => {
                reach(text, 44, |index, c| match index {
                    0 | 1 => c.is_ascii_alphabetic(),
                    2 | 3 => c.is_ascii_digit(),
                    _ => c.is_ascii_alphanumeric() || is_separator(c),
                })
            }
            Self::Card if !before.is_ascii_digit() && first.is_ascii_digit() => {
                reach(text, 39, is_numeric)
            }
            Self::Ssn if starts_a_word && first.is_ascii_digit() => reach(text, 13, is_numeric),
            Self::Phone
                if starts_a_word
                    && before != '.'
                    && (first.is_ascii_digit() || "+(".contains(first)) =>
            {
                reach(text, 30, |index, c| {
                    is_numeric(index, c) || "()/".contains(c) || c == '+' && index < 2
                })
            }
            _ => return Finding::Nothing,
        };
        if reach.len() == text.len() && !is_whole {
            return Finding::TooEarly;
        }
        let length = match self {
            Self::Email => email(reach),
            Self::Iban => longest_groups(text, reach, is_iban),
            Self::Card => longest_groups(text, reach, is_card),
            Self::Ssn => longest_groups(text, reach, is_ssn),
            Self::Phone => longest_groups(text, reach, is_phone),
        };
        length.map_or(Finding::Nothing, Finding::Match)
    }
}

fn reach(text: &str, most: usize, belongs: impl Fn(usize, char) -> bool) -> &str {
    let stop = text
        .char_indices()
        .enumerate()
        .find(|(index, (_, c))| *index >= most || !belongs(*index, *c));
    &text[..stop.map_or(text.len(), |(_, (at, _))| at)]
}

/// Models also write no-break spaces and hyphens between groups of digits.
fn is_separator(c: char) -> bool {
    matches!(
        c,
        ' ' | '-' | '.' | '\u{a0}' | '\u{2009}' | '\u{202f}' | '\u{2010}'..='\u{2013}'
    )
}

/// Letters of scripts that put spaces between words count; others would swallow the sentence around an address.
fn is_email_char(c: char) -> bool {
    c.is_ascii_alphanumeric()
        || matches!(c, '.' | '_' | '%' | '+' | '-' | '\'')
        || c < '\u{530}' && c.is_alphabetic()
}

fn email(reach: &str) -> Option<usize> {
    let (local, rest) = reach.split_once('@')?;
    let domain = rest
        .split(|c: char| !c.is_alphanumeric() && c != '.' && c != '-')
        .next()?;
    let domain = domain
        .split("..")
        .next()?
        .trim_end_matches(|c: char| !c.is_alphabetic());
    let (host, top_level) = domain.rsplit_once('.')?;
    (!host.is_empty() && top_level.len() > 1).then_some(local.len() + 1 + domain.len())
}

/// The longest start of `reach` that ends with a whole group and is valid. What follows, such as a card's expiry date,
/// must not hide it.
fn longest_groups(text: &str, reach: &str, is_valid: fn(&str) -> bool) -> Option<usize> {
    let bytes = text.as_bytes();
    let ends_a_group = |end: &usize| match (bytes[end - 1], bytes.get(*end)) {
        (last, _) if !last.is_ascii_alphanumeric() => false,
        (last, Some(next)) => {
            !(next.is_ascii_digit() || last.is_ascii_alphabetic() && next.is_ascii_alphabetic())
        }
        (_, None) => true,
    };
    (7..=reach.len())
        .rev()
        .filter(ends_a_group)
        .find(|end| is_valid(&reach[..*end]))
}

fn digits(text: &str) -> impl DoubleEndedIterator<Item = u32> + Clone {
    text.chars().filter_map(|c| c.to_digit(10))
}

fn group_lengths(text: &str) -> Vec<usize> {
    text.split(|c: char| !c.is_ascii_digit())
        .map(str::len)
        .filter(|length| *length > 0)
        .collect()
}

fn is_card(text: &str) -> bool {
    let weigh = |(index, digit): (usize, u32)| {
        if index % 2 == 0 {
            digit
        } else {
            digit * 2 / 10 + digit * 2 % 10
        }
    };
    let is_decimal = text.matches('.').count() == 1;
    let has_a_networks_length = matches!(
        (text.as_bytes()[0], digits(text).count()),
        (b'2' | b'5', 16) | (b'3', 14..=16) | (b'4', 13 | 16 | 19) | (b'6', 16..=19)
    );
    has_a_networks_length
        && !is_decimal
        && digits(text).rev().enumerate().map(weigh).sum::<u32>() % 10 == 0
}

fn is_iban(text: &str) -> bool {
    let values: Vec<_> = text.chars().filter_map(|c| c.to_digit(36)).collect();
    let remainder =
        |so_far: u32, value: &u32| (so_far * if *value < 10 { 10 } else { 100 } + value) % 97;
    (15..=34).contains(&values.len())
        && values[4..].iter().chain(&values[..4]).fold(0, remainder) == 1
}

fn is_ssn(text: &str) -> bool {
    let groups: Vec<_> = text.split(is_separator).collect();
    let [area, group, serial] = groups[..] else {
        return false;
    };
    group_lengths(text) == [3, 2, 4]
        && !matches!(area, "000" | "666")
        && group != "00"
        && serial != "0000"
}

fn is_phone(text: &str) -> bool {
    let (count, groups) = (digits(text).count(), group_lengths(text));
    let first = digits(text).next();
    // A date is no phone number, and neither is the start of the next sentence.
    if text.contains(". ")
        || text.contains("  ")
        || matches!(groups[..], [2, 2, 4, ..]) && !text.contains('+')
    {
        return false;
    }
    match groups[..] {
        _ if text.contains('+') => {
            (8..=15).contains(&count) && !matches!(groups[..], [_, 1 | 2] if text.contains('.'))
        }
        [3, 3, 4] | [1, 3, 3, 4] => count == 10 || first == Some(1),
        // Blocks of four are part of an account number.
        [4, 4, ..] => false,
        [10] if first > Some(1) => digits(text).nth(3) > Some(1),
        _ => {
            first == Some(0)
                && groups[0] > 1
                && (10..=13).contains(&count)
                && (groups.len() > 1 || count < 12)
        }
    }
}
