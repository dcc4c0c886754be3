//! Masks personal data in a whole text or in a stream, with one scanner, so that both give the same result.

use super::personal::{Finding, Personal};

/// A set of kinds of personal data.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Masks([bool; Personal::ALL.len()]);

impl FromIterator<Personal> for Masks {
    fn from_iter<I: IntoIterator<Item = Personal>>(kinds: I) -> Self {
        let kinds: Vec<_> = kinds.into_iter().collect();
        Self(Personal::ALL.map(|kind| kinds.contains(&kind)))
    }
}

impl Masks {
    pub fn apply(self, text: &str) -> String {
        // Every kind has a digit or an at sign.
        if !text
            .bytes()
            .any(|byte| byte.is_ascii_digit() || byte == b'@')
        {
            return text.to_owned();
        }
        self.scan(' ', text, true).0
    }

    /// Returns the masked text as far as it is certain, and how many bytes of `text` that covers.
    fn scan(self, mut before: char, text: &str, is_whole: bool) -> (String, usize) {
        let mut masked = String::with_capacity(text.len());
        let (mut copied, mut at) = (0, 0);
        while let Some(next) = text[at..].chars().next() {
            let mut length = next.len_utf8();
            // Nothing starts in the middle of a word but a card number.
            if !(before.is_ascii_alphanumeric() && next.is_ascii_alphabetic() || next == ' ') {
                let kinds = Personal::ALL
                    .into_iter()
                    .zip(self.0)
                    .filter(|(_, is_on)| *is_on);
                let mut findings =
                    kinds.map(|(kind, _)| (kind, kind.find(before, &text[at..], is_whole)));
                match findings.find(|(_, finding)| *finding != Finding::Nothing) {
                    Some((kind, Finding::Match(matched))) => {
                        masked.extend([&text[copied..at], kind.placeholder()]);
                        (length, copied) = (matched, at + matched);
                    }
                    Some(_) => break,
                    None => {}
                }
            }
            at += length;
            before = text[..at].chars().next_back().unwrap_or(before);
        }
        masked.push_str(&text[copied..at]);
        (masked, at)
    }
}

/// Masks a stream. It holds text back only while a match could still reach it.
pub(crate) struct Masker {
    masks: Masks,
    before: char,
    held: String,
}

impl Masker {
    pub fn new(masks: Masks) -> Self {
        Self {
            masks,
            before: ' ',
            held: String::new(),
        }
    }

    /// What can be shown now. The end is never flushed here: it comes with the verdict on the whole text.
    pub fn push(&mut self, text: &str) -> String {
        self.held.push_str(text);
        let (masked, covered) = self.masks.scan(self.before, &self.held, false);
        self.before = self
            .held
            .drain(..covered)
            .next_back()
            .unwrap_or(self.before);
        masked
    }

    pub fn reset(&mut self) {
        *self = Self::new(self.masks);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const FOUND: [(&str, &str); 17] = [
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

    fn all() -> Masks {
        Personal::ALL.into_iter().collect()
    }

    #[test]
    fn personal_data_is_masked_as_people_write_it() {
        for (text, masked) in FOUND {
            assert_eq!(all().apply(text), masked);
        }
    }

    #[test]
    fn wrong_checksums_dates_and_amounts_stay() {
        for text in INNOCENT {
            assert_eq!(all().apply(text), text);
        }
    }

    #[test]
    fn plain_words_are_held_back_only_until_they_end() {
        let mut masker = Masker::new(all());
        assert_eq!(
            ["Your ", "ref", "und is 4", "9 USD. "].map(|it| masker.push(it)),
            ["Your ", "", "refund is ", "49 USD. "]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1000, ..Default::default() })]

        #[test]
        fn a_stream_shows_only_a_start_of_the_whole_masked_text(
            pieces in prop::collection::vec(
                prop_oneof![prop::sample::select(FOUND.map(|(text, _)| text.to_owned()).to_vec()), "[a-zé0-9@ .+(-]{0,9}"],
                0..6,
            ),
            step in 1..9usize,
        ) {
            let text = pieces.concat();
            let characters: Vec<_> = text.chars().collect();
            let mut masker = Masker::new(all());
            let shown: String = characters.chunks(step).map(|it| masker.push(&String::from_iter(it))).collect();
            prop_assert!(all().apply(&text).starts_with(&shown), "{shown:?}");
            prop_assert_eq!(shown + &masker.push("\n"), all().apply(&(text + "\n")));
        }
    }
}
