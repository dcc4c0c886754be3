//! Masks personal data in a whole text or in a stream.
//!
//! Both go through [`Masks::scan`], so that both give the same result.

use super::formats::number::is_digit;
use super::personal::{Extent, Finding, Personal};
use crate::model::StreamFilter;

/// How much of the text before a position has a say in what starts there.
const CONTEXT_BYTES: usize = 64;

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
    /// The byte offset in the original text up to which `masked` stands for it.
    end: usize,
    /// The byte offset at which the context of the text after `end` starts.
    context_start: usize,
}

impl Masks {
    pub(crate) fn new(kinds: impl IntoIterator<Item = Personal>) -> Self {
        let kinds: Vec<Personal> = kinds.into_iter().collect();
        Self {
            enabled: Personal::ALL.map(|kind| kinds.contains(&kind)),
        }
    }

    /// Returns a whole text with its personal data replaced by what `replace` gives.
    pub(super) fn apply(self, text: &str, replace: &mut Replace) -> String {
        self.apply_from(text, 0, replace)
    }

    /// Masks the value of a field like [`apply`](Self::apply). The field's name, such as
    /// `order_id` or `phone`, says what a number is, as the words before it do in a sentence.
    pub(super) fn apply_to_field(self, name: &str, value: &str, replace: &mut Replace) -> String {
        let name = &name[context_start(name, name.len())..];
        let text = format!("{name}: {value}");
        self.apply_from(&text, text.len() - value.len(), replace)
    }

    fn apply_from(self, text: &str, start: usize, replace: &mut Replace) -> String {
        // Data of every kind has a digit or an at sign.
        let may_hold_data = text.contains(|character| is_digit(character) || character == '@');
        if !may_hold_data {
            return text[start..].to_owned();
        }
        self.scan(text, start, Extent::Whole, replace).masked
    }

    /// Masks `text` from the byte offset `start` up to the first undecided position.
    fn scan(self, text: &str, start: usize, extent: Extent, replace: &mut Replace) -> Scanned {
        let mut masked = String::with_capacity(text.len() - start);
        // Text that stays is copied in runs. The current run is `text[copied..offset]`.
        let mut copied = start;
        let mut offset = start;
        // A context does not reach back past a match, since the words there describe that match.
        let mut last_match_end = 0;

        while let Some(next) = text[offset..].chars().next() {
            let since_match = &text[last_match_end..offset];
            let finding = if may_start_data(since_match, next) {
                let before = &since_match[context_start(since_match, since_match.len())..];
                self.find(before, &text[offset..], extent)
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
                    last_match_end = offset;
                }
                Finding::Undecided => break,
            }
        }

        masked.push_str(&text[copied..offset]);
        Scanned {
            masked,
            end: offset,
            context_start: context_start(text, offset).max(last_match_end),
        }
    }

    /// Tries each kind in the set at the start of `text`, until one matches or cannot tell yet.
    fn find(self, before: &str, text: &str, extent: Extent) -> Finding {
        for (kind, is_enabled) in Personal::ALL.into_iter().zip(self.enabled) {
            if !is_enabled {
                continue;
            }
            let finding = kind.find(before, text, extent);
            if finding != Finding::Nothing {
                return finding;
            }
        }
        Finding::Nothing
    }
}

/// Returns the byte offset at which the context of the position `offset` starts.
fn context_start(text: &str, offset: usize) -> usize {
    text.ceil_char_boundary(offset.saturating_sub(CONTEXT_BYTES))
}

/// Rules out most positions of a text cheaply.
///
/// No data starts with a space. Only a number starts inside a word.
fn may_start_data(before: &str, next: char) -> bool {
    let is_inside_word = before
        .as_bytes()
        .last()
        .is_some_and(u8::is_ascii_alphanumeric);
    next != ' ' && !(is_inside_word && next.is_ascii_alphabetic())
}

/// A `Masker` masks a stream. It holds text back only while the text could be part of a match.
///
/// The masker never releases the end of the stream. That end is shown with the verdict on the
/// whole text.
pub(crate) struct Masker {
    masks: Masks,
    /// The end of the text that has been released, and then the text that is still undecided.
    text: String,
    /// The byte offset in `text` at which the undecided part starts.
    held_from: usize,
}

impl Masker {
    pub(crate) fn new(masks: Masks) -> Self {
        Self {
            masks,
            text: String::new(),
            held_from: 0,
        }
    }
}

impl StreamFilter for Masker {
    fn push(&mut self, text: &str) -> String {
        self.text.push_str(text);
        let scanned = self.masks.scan(
            &self.text,
            self.held_from,
            Extent::Partial,
            &mut placeholder,
        );

        self.text.drain(..scanned.context_start);
        self.held_from = scanned.end - scanned.context_start;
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
    const PERSONAL: &[(&str, &str)] = &[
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
        ("to 'a@example.com'-thanks", "to '[email]'-thanks"),
        ("4111 1111\n1111 1111", "[card]"),
        ("4111\t1111\t1111\t1111\t123", "[card]\t123"),
        ("4111 1111 11\r\n  11 1111", "[card]"),
        ("4111 - 1111 - 1111 - 1111", "[card]"),
        ("4 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1", "[card]"),
        ("４１１１１１１１１１１１１１１１", "[card]"),
        ("cc%3D4111111111111111", "cc%3D[card]"),
        ("order 4111111111111111", "order [card]"),
        ("4111 1111 1111 1111 5555 5555 5555 4444", "[card] [card]"),
        ("DE 89 3704 0044\n0532 0130 00", "[iban]"),
        (
            "my social security number is 078051120",
            "my social security number is [ssn]",
        ),
        ("tax id 078-05-1120", "tax id [ssn]"),
        ("(415) 5550132", "[phone]"),
        ("(415)\n555-0132", "[phone]"),
        ("0151 2345 6789", "[phone]"),
        ("0044 20 7946 0958", "[phone]"),
        ("+44 20 7946 0958\n2 items", "[phone]\n2 items"),
        ("Tel.555 0132", "Tel.[phone]"),
        ("my number is 5550132", "my number is [phone]"),
        ("call 415 555 0132 415 555 0133", "call [phone] [phone]"),
        ("02079460958/02079460959", "[phone]/[phone]"),
        ("(4155550132)", "([phone])"),
        ("on my order is 415-555-0132", "on my order is [phone]"),
        (
            "the phone on my order is 4155550132",
            "the phone on my order is [phone]",
        ),
        ("About my order. 4155550132", "About my order. [phone]"),
        ("customer: 4155550132", "customer: [phone]"),
    ];

    /// Texts that only look like personal data.
    const INNOCENT: &[&str] = &[
        "4111 1111 1111 1112",
        "DE89 3704 0044 0532 0130 01",
        "000-12-3456",
        "INV-2026-03: 49.00 USD on 2026-03-14 at 10:30",
        "01.03.2026 10 30",
        "order 1234567890, 1,234,567.89",
        "version 10.2.1 on 192.168.100.200",
        "meet @home, a@b",
        "0.1234567891",
        "INV-4155550132",
        "SKU-415-555-0132",
        "order 00481516234",
        "00481516234",
        "Your invoice no. is 4155550132",
        "customer number: 4155550132",
        "#4155550132",
        "/orders/4155550132?orderId=4155550132",
        "4155550132-A",
        "order 123-45-6789",
        "tracking number 0151 2345 6789",
        "9400 4111 1111 1111 1111 22",
        "EAN 4222222222222",
        "$4155550132",
        "0.4111111111111111",
        "2 099 376 473,69",
        "+37.7749295",
        "01.03.26 10:30",
        "call me on 01.03.2026",
        "02134-1234",
        "1.0.0+20260314103000",
        "left-pad@1.3.0-beta and logo@2x.png",
        "123e4567-e89b-12d3-a456-020794609581",
    ];

    fn all_masks() -> Masks {
        Masks::new(Personal::ALL)
    }

    fn mask_whole(text: &str) -> String {
        all_masks().apply(text, &mut placeholder)
    }

    #[test]
    fn personal_data_is_masked_as_people_write_it() {
        for &(text, masked) in PERSONAL {
            assert_eq!(mask_whole(text), masked);
        }
    }

    #[test]
    fn wrong_checksums_references_dates_and_amounts_stay() {
        for &text in INNOCENT {
            assert_eq!(mask_whole(text), text);
        }
    }

    #[test]
    fn a_fields_name_says_what_its_number_is() {
        let cases = [
            ("order_id", "4155550132", "4155550132"),
            ("trackingNumber", "4155550132", "4155550132"),
            ("note", "4155550132", "[phone]"),
            ("phoneNumber", "5550132", "[phone]"),
            ("ssn", "078051120", "[ssn]"),
        ];

        for (name, value, expected) in cases {
            let masked = all_masks().apply_to_field(name, value, &mut placeholder);
            assert_eq!(masked, expected, "{name}");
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

    /// Generates a text from the lists above, or a few characters that could extend one.
    fn piece_of_text() -> impl Strategy<Value = String> {
        let personal = sample::select(PERSONAL).prop_map(|(text, _)| text.to_owned());
        let innocent = sample::select(INNOCENT).prop_map(str::to_owned);
        prop_oneof![personal, innocent, "[a-zé0-9@ \n.+(-]{0,9}"]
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

            // No match goes on past an exclamation mark, so one releases all that is held.
            text.push('!');
            shown += &masker.push("!");
            prop_assert_eq!(shown, mask_whole(&text));
        }
    }
}
