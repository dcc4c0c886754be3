//! Reads a written number as groups of digits and the gaps between them.

/// The zeros of the full-width, the Arabic, the Persian and the Devanagari digits.
const OTHER_ZEROS: [char; 4] = ['\u{ff10}', '\u{660}', '\u{6f0}', '\u{966}'];

/// Returns the value of a digit, in any of the scripts in which people commonly type numbers.
pub(crate) fn digit_value(character: char) -> Option<u32> {
    if character.is_ascii() {
        return character.to_digit(10);
    }
    OTHER_ZEROS
        .into_iter()
        .filter_map(|zero| u32::from(character).checked_sub(zero.into()))
        .find(|value| *value < 10)
}

pub(crate) fn is_digit(character: char) -> bool {
    digit_value(character).is_some()
}

/// Returns `true` for a character that may stand between two groups of digits.
pub(crate) fn is_separator(character: char) -> bool {
    // The soft hyphen, the zero-width space and the word joiner come along when text is copied.
    let is_invisible = matches!(character, '\u{ad}' | '\u{200b}' | '\u{2060}');
    character == '.' || character.is_whitespace() || is_dash(character) || is_invisible
}

/// Returns `true` for a hyphen, a typographic dash, the minus sign or the full-width hyphen.
pub(super) fn is_dash(character: char) -> bool {
    matches!(
        character,
        '-' | '\u{2010}'..='\u{2013}' | '\u{2212}' | '\u{ff0d}'
    )
}

/// A run of digits.
#[derive(Clone, Copy)]
pub(super) struct Group<'a> {
    /// The text between the group before and this one.
    pub gap: &'a str,
    /// The number of digits in the group.
    pub length: usize,
    /// The byte offset at which the group ends.
    pub end: usize,
}

impl Group<'_> {
    /// Returns whether the group is on a new line or in a new column.
    pub fn is_set_apart(&self) -> bool {
        self.gap.contains(['\n', '\r', '\t']) || self.gap.contains("  ")
    }
}

/// All the groups of digits in a short text.
pub(super) struct Groups<'a> {
    text: &'a str,
    groups: Vec<Group<'a>>,
    lengths: Vec<usize>,
    digits: Vec<u32>,
}

impl<'a> Groups<'a> {
    /// Reads the groups in `text`, or returns `None` if it has fewer than `min_digits` digits.
    pub fn read(text: &'a str, min_digits: usize) -> Option<Self> {
        // Most numbers are short, and are turned away here without an allocation.
        if text.chars().filter_map(digit_value).count() < min_digits {
            return None;
        }

        let mut groups: Vec<Group<'a>> = Vec::new();
        let mut previous_end = 0;
        for (offset, digit) in text.match_indices(is_digit) {
            let gap = &text[previous_end..offset];
            let end = offset + digit.len();
            match groups.last_mut() {
                Some(group) if gap.is_empty() => {
                    group.length += 1;
                    group.end = end;
                }
                _ => groups.push(Group {
                    gap,
                    length: 1,
                    end,
                }),
            }
            previous_end = end;
        }

        Some(Self {
            text,
            lengths: groups.iter().map(|group| group.length).collect(),
            digits: text.chars().filter_map(digit_value).collect(),
            groups,
        })
    }

    /// Returns the length in bytes of the longest run of leading groups that `is_valid` accepts.
    ///
    /// Shorter runs are tried too, so that what follows a number, such as a card's expiry date,
    /// does not hide the number.
    pub fn longest(&self, is_valid: impl Fn(&Number<'_>) -> bool) -> Option<usize> {
        let mut digit_count = self.digits.len();
        for (index, last) in self.groups.iter().enumerate().rev() {
            let number = Number {
                text: &self.text[..last.end],
                after: &self.text[last.end..],
                groups: &self.groups[..=index],
                lengths: &self.lengths[..=index],
                digits: &self.digits[..digit_count],
                next_group: self.groups.get(index + 1),
            };
            if is_valid(&number) {
                return Some(last.end);
            }
            digit_count -= last.length;
        }
        None
    }
}

/// One or more groups of digits that may be one number.
pub(super) struct Number<'a> {
    pub text: &'a str,
    /// The text that follows, as far as it is known.
    pub after: &'a str,
    pub groups: &'a [Group<'a>],
    /// The length of each group. For "(415) 555-0132" that is 3, 3 and 4.
    pub lengths: &'a [usize],
    pub digits: &'a [u32],
    pub next_group: Option<&'a Group<'a>>,
}

impl Number<'_> {
    /// Returns the gaps between the groups.
    pub fn gaps(&self) -> impl Iterator<Item = &str> {
        self.groups[1..].iter().map(|group| group.gap)
    }

    pub fn has_equal_gaps(&self) -> bool {
        let first = self.gaps().next();
        self.gaps().all(|gap| Some(gap) == first)
    }

    /// Returns how many of the groups are on a new line or in a new column.
    pub fn breaks(&self) -> usize {
        self.groups
            .iter()
            .filter(|group| group.is_set_apart())
            .count()
    }

    /// Returns whether a dash or an underscore joins more to the number, as in "4155550132-A".
    pub fn is_continued(&self) -> bool {
        let mut after = self.after.chars();
        match (after.next(), after.next()) {
            (Some('_'), _) => true,
            (Some('-'), Some(next)) => next.is_ascii_alphanumeric(),
            (Some('.'), Some(next)) => is_digit(next),
            _ => false,
        }
    }

    /// Returns whether one more group of digits follows after a plain space.
    pub fn has_more_groups(&self) -> bool {
        self.next_group.is_some_and(|group| group.gap == " ")
    }
}
