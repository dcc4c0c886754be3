//! What a router cannot judge from one embedding, and so leaves to the model. The word lists are English.

/// A shorter message in a conversation is taken for a follow-up, whatever its words.
const FEWEST_WORDS_ALONE: usize = 5;
/// A longer one says enough of its own.
const MOST_WORDS_OF_A_FOLLOW_UP: usize = 12;
const OPENERS: [&str; 12] = [
    "and",
    "but",
    "or",
    "also",
    "then",
    "so",
    "yes",
    "no",
    "ok",
    "okay",
    "what about",
    "how about",
];
const POINTERS: [&str; 12] = [
    "it", "that", "this", "those", "these", "them", "they", "one", "same", "too", "instead",
    "again",
];
const JOINERS: [&str; 10] = [
    "and", "also", "but", "plus", "then", "well", "&", "-", "–", "—",
];
/// A sentence of two words can be a topic ("Refund me."), but a clause so short seldom is.
const FEWEST_WORDS_OF_A_CLAUSE: usize = 3;

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '\'' && c != '’')
        .filter(|word| !word.is_empty())
}

pub(super) fn needs_earlier_messages(text: &str) -> bool {
    let text = text.to_lowercase();
    let words: Vec<_> = words(&text)
        .map(|word| word.trim_end_matches("'s").trim_end_matches("’s"))
        .take(MOST_WORDS_OF_A_FOLLOW_UP + 1)
        .collect();
    let continues = OPENERS
        .iter()
        .any(|opener| words.starts_with(&Vec::from_iter(opener.split(' '))));
    let points_back = words.iter().any(|word| POINTERS.contains(word));
    words.len() < FEWEST_WORDS_ALONE
        || words.len() <= MOST_WORDS_OF_A_FOLLOW_UP && (continues || points_back)
}

/// Emoji and punctuation alone all embed alike.
pub(super) fn is_in_words(text: &str) -> bool {
    text.contains(char::is_alphabetic)
}

/// The sentences and clauses that could each be a topic, if there are several.
pub(super) fn parts(text: &str) -> Option<Vec<&str>> {
    let (mut parts, mut start, mut end) = (Vec::new(), 0, 0);
    for piece in text.split_inclusive(char::is_whitespace) {
        let (word, before) = (piece.trim_end(), end);
        end += piece.len();
        if JOINERS
            .iter()
            .any(|joiner| word.trim_end_matches(',').eq_ignore_ascii_case(joiner))
        {
            parts.push(&text[std::mem::replace(&mut start, end)..before]);
        } else if word.ends_with(['.', '?', '!', ';', ',']) || piece.ends_with('\n') {
            parts.push(&text[std::mem::replace(&mut start, end)..end]);
        }
    }
    parts.push(&text[start..]);
    parts.retain(|part| {
        words(part).count() + usize::from(part.trim_end().ends_with(['.', '?', '!']))
            >= FEWEST_WORDS_OF_A_CLAUSE
    });
    (parts.len() > 1).then(|| parts.into_iter().map(str::trim).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_replies_and_references_need_earlier_messages() {
        for text in [
            "And April?",
            "yes please",
            "What about the other card I have?",
            "Can you cancel that for me now?",
        ] {
            assert!(needs_earlier_messages(text), "{text}");
        }
        assert!(!needs_earlier_messages("I was charged twice for March."));
    }

    #[test]
    fn a_message_splits_at_sentences_and_joining_words() {
        assert_eq!(
            parts("I can't log in and my payment failed.").unwrap(),
            ["I can't log in", "my payment failed."]
        );
        assert_eq!(
            parts("The app is down. Also, refund my 49.00 USD").unwrap(),
            ["The app is down.", "refund my 49.00 USD"]
        );
        assert_eq!(
            parts("Refund me. It is down & I am cross").unwrap(),
            ["Refund me.", "It is down", "I am cross"]
        );
        assert_eq!(parts("Hi, I need my terms and conditions"), None);
    }
}
