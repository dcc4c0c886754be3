//! Masks personal data in a whole text or in a stream.
//!
//! Both go through [`Masks::scan`], so that both give the same result.

use super::personal::{Extent, Finding, Personal};
use crate::model::StreamFilter;

/// The start of a text is treated as if it followed a space.
const BEFORE_START: char = ' ';

/// A function that gives the replacement for a match, from its kind and its text.
pub(crate) type Replace<'a> = dyn FnMut(Personal, &str) -> String + 'a;

/// Returns the usual replacement for a match, such as `[email]`.
pub(super) fn placeholder(kind: Personal, _matched: &str) -> String {
    format!("[{}]", kind.label())
}

/// `Masks` is the set of the kinds of personal data that a guardrail replaces.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Masks {
    /// For each kind in [`Personal::ALL`], whether the kind is in the set.
    enabled: [bool; Personal::ALL.len()],
}

/// The result of [`Masks::scan`].
struct Scanned {
    /// The masked text, as far as it is certain.
    masked: String,
    /// The number of bytes of the original text that `masked` stands for.
    consumed: usize,
}

impl Masks {
    pub(super) fn new(kinds: impl IntoIterator<Item = Personal>) -> Self {
        let kinds: Vec<Personal> = kinds.into_iter().collect();
        Self {
            enabled: Personal::ALL.map(|kind| kinds.contains(&kind)),
        }
    }

    /// Returns a whole text with its personal data replaced by what `replace` gives.
    pub(super) fn apply(self, text: &str, replace: &mut Replace) -> String {
        // Data of every kind has a digit or an at sign.
        let may_hold_data = text.bytes().any(|byte| matches!(byte, b'0'..=b'9' | b'@'));
        if !may_hold_data {
            return text.to_owned();
        }
        self.scan(BEFORE_START, text, Extent::Whole, replace).masked
    }

    /// Masks `text`, which follows the character `previous`, up to the first undecided position.
    fn scan(
        self,
        mut previous: char,
        text: &str,
        extent: Extent,
        replace: &mut Replace,
    ) -> Scanned {
        let mut masked = String::with_capacity(text.len());
        // Text that stays is copied in runs. The current run is `text[copied..offset]`.
        let mut copied = 0;
        let mut offset = 0;

        while let Some(next) = text[offset..].chars().next() {
            let finding = if may_start_data(previous, next) {
                self.find(previous, &text[offset..], extent)
            } else {
                Finding::Nothing
            };

            match finding {
                Finding::Nothing => offset += next.len_utf8(),
                Finding::Match { kind, bytes } => {
                    masked.push_str(&text[copied..offset]);
                    masked.push_str(&replace(kind, &text[offset..offset + bytes]));
                    offset += bytes;
                    copied = offset;
                }
                Finding::Undecided => break,
            }
            previous = text[..offset].chars().next_back().unwrap_or(previous);
        }

        masked.push_str(&text[copied..offset]);
        Scanned {
            masked,
            consumed: offset,
        }
    }

    /// Tries each kind in the set at the start of `text`, until one matches or cannot tell yet.
    fn find(self, previous: char, text: &str, extent: Extent) -> Finding {
        for (kind, is_enabled) in Personal::ALL.into_iter().zip(self.enabled) {
            if !is_enabled {
                continue;
            }
            let finding = kind.find(previous, text, extent);
            if finding != Finding::Nothing {
                return finding;
            }
        }
        Finding::Nothing
    }
}

/// Rules out most positions of a text cheaply.
///
/// No data starts with a space. Only a card number starts inside a word, and never with a letter.
fn may_start_data(previous: char, next: char) -> bool {
    let is_letter_inside_word = previous.is_ascii_alphanumeric() && next.is_ascii_alphabetic();
    next != ' ' && !is_letter_inside_word
}

/// A `Masker` masks a stream. It holds text back only while the text could be part of a match.
///
/// The masker never releases the end of the stream. That end is shown with the verdict on the
/// whole text.
pub(crate) struct Masker {
    masks: Masks,
    /// The last character before `held`.
    previous: char,
    /// The text that has arrived and is still undecided.
    held: String,
}

impl Masker {
    pub(crate) fn new(masks: Masks) -> Self {
        Self {
            masks,
            previous: BEFORE_START,
            held: String::new(),
        }
    }
}

impl StreamFilter for Masker {
    fn push(&mut self, text: &str) -> String {
        self.held.push_str(text);
        let scanned = self
            .masks
            .scan(self.previous, &self.held, Extent::Partial, &mut placeholder);

        if let Some(last) = self.held[..scanned.consumed].chars().next_back() {
            self.previous = last;
        }
        self.held.drain(..scanned.consumed);
        scanned.masked
    }

    fn reset(&mut self) {
        *self = Self::new(self.masks);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::{ProptestConfig, Strategy};
    use proptest::test_runner::RngSeed;
    use proptest::{collection, prop_assert, prop_assert_eq, prop_oneof, proptest, sample};

    use super::{Masker, Masks, Personal, StreamFilter, placeholder};

    /// Texts with personal data, each with its masked form.
    const PERSONAL: [(&str, &str); 17] = [
        (
            "write to ann.o'neil+x@mail.example.co.uk.",
            "write to [email].",
        ),
        ("<josé@example.org>, b@example.org", "<[email]>, [email]"),
        ("请写信给a@example.com谢谢", "请写信给[email]谢谢"),
        ("card 4111 1111 1111 1111 12/28", "card [card] 12/28"),
        ("2 4111-1111-1111-1111", "2 [card]"),
        ("amex378282246310005.", "amex[card]."),
        ("4111\u{a0}1111\u{a0}1111\u{a0}1111", "[card]"),
        ("to DE89 3704 0044 0532 0130 00 today", "to [iban] today"),
        ("gb82west12345698765432", "[iban]"),
        ("FR14 2004 1010 0505 0001 3M02 606.", "[iban]."),
        ("SSN 078-05-1120.", "SSN [ssn]."),
        (
            "call (415) 555-0132 or 1-415-555-0132",
            "call [phone] or [phone]",
        ),
        ("+44 20 7946 0958. 3 more", "[phone]. 3 more"),
        ("+14155550132", "[phone]"),
        ("020 7946 0958", "[phone]"),
        ("06 39 98 12 34", "[phone]"),
        ("4155550132", "[phone]"),
    ];

    /// Texts that only look like personal data.
    const INNOCENT: [&str; 9] = [
        "4111 1111 1111 1112",
        "DE89 3704 0044 0532 0130 01",
        "000-12-3456",
        "INV-2026-03: 49.00 USD on 2026-03-14 at 10:30",
        "01.03.2026 10 30",
        "order 1234567890, 1,234,567.89",
        "version 10.2.1 on 192.168.100.200",
        "meet @home, a@b",
        "0.1234567891",
    ];

    fn all_masks() -> Masks {
        Masks::new(Personal::ALL)
    }

    fn mask_whole(text: &str) -> String {
        all_masks().apply(text, &mut placeholder)
    }

    #[test]
    fn personal_data_is_masked_as_people_write_it() {
        for (text, masked) in PERSONAL {
            assert_eq!(mask_whole(text), masked);
        }
    }

    #[test]
    fn wrong_checksums_dates_and_amounts_stay() {
        for text in INNOCENT {
            assert_eq!(mask_whole(text), text);
        }
    }

    #[test]
    fn plain_words_are_held_back_only_until_they_end() {
        let mut masker = Masker::new(all_masks());

        assert_eq!(masker.push("Your "), "Your ");
        assert_eq!(masker.push("ref"), "");
        assert_eq!(masker.push("und is 4"), "refund is ");
        assert_eq!(masker.push("9 USD. "), "49 USD. ");
    }

    /// Generates a text with personal data, or a few characters that could extend such data.
    fn piece_of_text() -> impl Strategy<Value = String> {
        let personal = PERSONAL.map(|(text, _)| text.to_owned()).to_vec();
        prop_oneof![sample::select(personal), "[a-zé0-9@ .+(-]{0,9}"]
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            cases: 1000,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_stream_shows_only_a_prefix_of_the_whole_masked_text(
            pieces in collection::vec(piece_of_text(), 0..6),
            chars_per_delta in 1..9usize,
        ) {
            let mut text = pieces.concat();
            let characters: Vec<char> = text.chars().collect();
            let mut masker = Masker::new(all_masks());

            let mut shown = String::new();
            for delta in characters.chunks(chars_per_delta) {
                shown += &masker.push(&String::from_iter(delta));
            }
            prop_assert!(mask_whole(&text).starts_with(&shown), "{shown:?}");

            // No match goes on past the end of a line, so a line break releases all that is held.
            text.push('\n');
            shown += &masker.push("\n");
            prop_assert_eq!(shown, mask_whole(&text));
        }
    }
}
