//! Turns text into the terms that an index holds and a search asks for.
//!
//! The databases would each split and fold text in their own way, and neither splits Chinese or
//! Thai. So that is done here, and a database sees only hashes. Those also have one length, and
//! cannot be mistaken for the syntax of a query.

use std::fmt;

use icu_normalizer::{ComposingNormalizerBorrowed, DecomposingNormalizerBorrowed};
use icu_properties::props::{
    DefaultIgnorableCodePoint, GeneralCategory, GeneralCategoryGroup, LineBreak, Script,
};
use icu_properties::{CodePointMapData, CodePointSetData};
use xxhash_rust::xxh3::xxh3_64;

/// How much of a hash is kept. Among ten million words, one search in 28 million meets a twin.
const TERM_BITS: u32 = 48;

/// A `Term` stands for a word, whatever its case and accents. It prints as 12 hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Term(u64);

impl Term {
    fn of(word: &str) -> Self {
        Self(xxh3_64(word.as_bytes()) >> (u64::BITS - TERM_BITS))
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:012x}", self.0)
    }
}

/// Adds the terms of a text to a collection.
pub(in crate::store) fn add_terms(text: &str, terms: &mut impl Extend<Term>) {
    visit_words(&fold(text), |word| terms.extend([Term::of(word)]));
}

/// Returns the terms that a search asks for. Long words tend to be rare, so they come first.
pub(in crate::store) fn search_terms(text: &str) -> Vec<Term> {
    let folded = fold(text);
    let mut words = Vec::new();
    visit_words(&folded, |word| words.push(word));

    words.sort_unstable_by_key(|word| (word.len(), *word));
    words.dedup();
    words.into_iter().rev().map(Term::of).collect()
}

/// Returns a text in lower case, with no accents and no variant forms of letters.
fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }

    let mut folded = String::with_capacity(text.len());
    for letter in DecomposingNormalizerBorrowed::new_nfkd().normalize_iter(text.chars()) {
        if letter.is_ascii() {
            folded.push(letter.to_ascii_lowercase());
        } else if !is_ignored(letter) {
            push_folded(letter, &mut folded);
        }
    }
    // Korean syllables and voiced kana were taken apart too.
    let composed = ComposingNormalizerBorrowed::new_nfc().normalize(&folded);
    composed.into_owned()
}

/// Returns whether a character is an accent, a vowel point or invisible.
fn is_ignored(letter: char) -> bool {
    const KANA_VOICING_MARKS: [char; 2] = ['\u{3099}', '\u{309a}'];

    if CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(letter) {
        return true;
    }
    // In the scripts of South and South-East Asia, marks are part of the spelling.
    let script = CodePointMapData::<Script>::new().get(letter);
    let has_optional_marks = matches!(script, Script::Inherited | Script::Hebrew | Script::Arabic);
    has_optional_marks && is_mark(letter) && !KANA_VOICING_MARKS.contains(&letter)
}

fn push_folded(letter: char, folded: &mut String) {
    // The way through upper case unites the forms of a letter, such as σ and ς, or ß and ss.
    for lower in letter.to_uppercase().flat_map(char::to_lowercase) {
        // Unicode does not take these letters apart.
        match lower {
            'æ' => folded.push_str("ae"),
            'œ' => folded.push_str("oe"),
            'ß' => folded.push_str("ss"),
            'đ' => folded.push('d'),
            'ħ' => folded.push('h'),
            'ł' => folded.push('l'),
            'ø' => folded.push('o'),
            other => folded.push(other),
        }
    }
}

/// Visits each run of letters and digits.
///
/// In a script that has no spaces, each character and each pair of neighbours counts as a word.
fn visit_words<'a>(text: &'a str, mut visit: impl FnMut(&'a str)) {
    for run in text.split(|letter| !is_in_word(letter)) {
        let mut word_start = 0;
        let mut pair_start = None;
        for (start, letter) in run.char_indices() {
            if !is_unspaced(letter) {
                pair_start = None;
                continue;
            }

            let end = start + letter.len_utf8();
            if word_start < start {
                visit(&run[word_start..start]);
            }
            if let Some(pair_start) = pair_start {
                visit(&run[pair_start..end]);
            }
            visit(&run[start..end]);
            word_start = end;
            pair_start = Some(start);
        }
        if word_start < run.len() {
            visit(&run[word_start..]);
        }
    }
}

fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || (!letter.is_ascii() && is_mark(letter))
}

fn is_mark(letter: char) -> bool {
    let category = CodePointMapData::<GeneralCategory>::new().get(letter);
    GeneralCategoryGroup::Mark.contains(category)
}

/// Returns whether a letter is of a script in which spaces do not show where words end.
fn is_unspaced(letter: char) -> bool {
    if letter.is_ascii() {
        return false;
    }
    matches!(
        CodePointMapData::<LineBreak>::new().get(letter),
        LineBreak::Ideographic
            | LineBreak::ConditionalJapaneseStarter
            | LineBreak::Nonstarter
            | LineBreak::ComplexContext
            | LineBreak::H2
            | LineBreak::H3
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::{ProptestConfig, proptest};
    use proptest::test_runner::RngSeed;

    use super::{add_terms, search_terms};

    fn finds(search: &str, text: &str) -> bool {
        let mut terms = Vec::new();
        add_terms(text, &mut terms);
        search_terms(search).iter().all(|term| terms.contains(term))
    }

    #[test]
    fn a_word_is_found_whatever_its_case_accents_or_script() {
        let cases = [
            ("CAFE creme", "Un café, une cre\u{300}me."),
            ("strasse", "Die STRAẞE"),
            ("lodz soren", "Łódź, Søren"),
            ("ıstanbul", "İSTANBUL"),
            ("οδοσ", "Η οδός"),
            ("ВОЗВРАТ", "нужен возврат"),
            ("كتب", "كَتَبَ"),
            ("שלום", "שָׁלוֹם"),
            ("वापसी", "पैसे की वापसी"),
            ("退款", "我想申请退款谢谢"),
            ("a17", "订单Ａ１７已发货"),
            ("カード", "ｸﾚｼﾞｯﾄｶｰﾄﾞで"),
            ("환불", "환불을 원합니다"),
            ("คืนเงิน", "ขอคืนเงินครับ"),
            ("invoice", "in\u{ad}voice"),
            ("ord-1042 Ana@Example.com", "ORD_1042 (ana@example.com)"),
        ];
        for (search, text) in cases {
            assert!(finds(search, text), "{search} in {text}");
        }
    }

    #[test]
    fn a_part_of_a_word_or_another_word_is_not_found() {
        let cases = [
            ("fund", "refund"),
            ("104", "order 1042"),
            ("款退", "退款"),
            ("パン", "ハン"),
            ("कम", "काम"),
        ];
        for (search, text) in cases {
            assert!(!finds(search, text), "{search} in {text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_text_is_found_among_others(before: String, text: String, after: String) {
            assert!(finds(&text, &[before, text.clone(), after].join(" ")));
        }
    }
}
