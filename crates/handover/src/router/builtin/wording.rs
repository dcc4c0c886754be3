//! Rules on the wording of a message, which find the cases that one embedding cannot judge.
//!
//! The router leaves those cases to the model. The lists of words are English.

/// In a conversation, a message with fewer words than this is a follow-up whatever it says.
const MIN_STANDALONE_WORDS: usize = 5;
/// A message with more words than this says enough by itself to be no follow-up.
const MAX_FOLLOW_UP_WORDS: usize = 12;
/// The fewest words in a clause that can be a topic.
const MIN_CLAUSE_WORDS: usize = 3;
/// The fewest words in a sentence that can be a topic, such as "Refund me."
const MIN_SENTENCE_WORDS: usize = 2;

/// The words that a message starts with when it continues an earlier one.
const CONTINUATIONS: [&[&str]; 12] = [
    &["and"],
    &["but"],
    &["or"],
    &["also"],
    &["then"],
    &["so"],
    &["yes"],
    &["no"],
    &["ok"],
    &["okay"],
    &["what", "about"],
    &["how", "about"],
];
/// The words that refer to something in an earlier message.
const BACK_REFERENCES: [&str; 12] = [
    "it", "that", "this", "those", "these", "them", "they", "one", "same", "too", "instead",
    "again",
];
/// The words and signs that join two clauses.
const CONJUNCTIONS: [&str; 10] = [
    "and", "also", "but", "plus", "then", "well", "&", "-", "–", "—",
];
const SENTENCE_ENDS: [char; 3] = ['.', '?', '!'];
const CLAUSE_ENDS: [char; 2] = [';', ','];
const APOSTROPHES: [char; 2] = ['\'', '’'];

/// Returns whether a message in a conversation makes sense only with the messages before it.
pub(super) fn is_follow_up(message: &str) -> bool {
    let message = message.to_lowercase();
    let words: Vec<&str> = words(&message)
        .map(without_apostrophe_s)
        .take(MAX_FOLLOW_UP_WORDS + 1)
        .collect();

    if words.len() < MIN_STANDALONE_WORDS {
        return true;
    }
    if words.len() > MAX_FOLLOW_UP_WORDS {
        return false;
    }
    let continues = CONTINUATIONS.iter().any(|start| words.starts_with(start));
    let refers_back = words.iter().any(|word| BACK_REFERENCES.contains(word));
    continues || refers_back
}

/// Returns whether a message has any letter. Those with only emoji and punctuation all embed alike.
pub(super) fn has_letters(message: &str) -> bool {
    message.contains(char::is_alphabetic)
}

/// Returns the sentences and clauses that could each be a topic, or none unless there are several.
pub(super) fn split_into_topics(message: &str) -> Vec<&str> {
    let topics: Vec<&str> = split_into_clauses(message)
        .into_iter()
        .map(str::trim)
        .filter(|clause| can_be_a_topic(clause))
        .collect();
    if topics.len() > 1 { topics } else { Vec::new() }
}

/// Splits a message after punctuation and line breaks, and at conjunctions, which are dropped.
fn split_into_clauses(message: &str) -> Vec<&str> {
    let mut clauses = Vec::new();
    let mut clause_start = 0;
    let mut word_start = 0;

    for word_and_space in message.split_inclusive(char::is_whitespace) {
        let next_word_start = word_start + word_and_space.len();
        if is_conjunction(word_and_space) {
            clauses.push(&message[clause_start..word_start]);
            clause_start = next_word_start;
        } else if ends_a_clause(word_and_space) {
            clauses.push(&message[clause_start..next_word_start]);
            clause_start = next_word_start;
        }
        word_start = next_word_start;
    }

    clauses.push(&message[clause_start..]);
    clauses
}

fn is_conjunction(word_and_space: &str) -> bool {
    let word = word_and_space.trim_end().trim_end_matches(',');
    CONJUNCTIONS
        .iter()
        .any(|conjunction| word.eq_ignore_ascii_case(conjunction))
}

fn ends_a_clause(word_and_space: &str) -> bool {
    let word = word_and_space.trim_end();
    word.ends_with(SENTENCE_ENDS) || word.ends_with(CLAUSE_ENDS) || word_and_space.ends_with('\n')
}

fn can_be_a_topic(clause: &str) -> bool {
    let min_words = if clause.ends_with(SENTENCE_ENDS) {
        MIN_SENTENCE_WORDS
    } else {
        MIN_CLAUSE_WORDS
    };
    words(clause).count() >= min_words
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(is_separator).filter(|word| !word.is_empty())
}

fn is_separator(character: char) -> bool {
    !character.is_alphanumeric() && !APOSTROPHES.contains(&character)
}

/// Turns "that's" into "that".
fn without_apostrophe_s(word: &str) -> &str {
    word.trim_end_matches("'s").trim_end_matches("’s")
}

#[cfg(test)]
mod tests {
    use super::{is_follow_up, split_into_topics};

    #[test]
    fn short_replies_and_references_are_follow_ups() {
        let messages = [
            "And April?",
            "yes please",
            "What about the other card I have?",
            "Can you cancel that for me now?",
        ];

        for message in messages {
            assert!(is_follow_up(message), "{message}");
        }
    }

    #[test]
    fn a_message_that_stands_alone_is_no_follow_up() {
        assert!(!is_follow_up("I was charged twice for March."));
    }

    #[test]
    fn a_message_splits_at_sentences_and_conjunctions() {
        assert_eq!(
            split_into_topics("I can't log in and my payment failed."),
            ["I can't log in", "my payment failed."]
        );
        assert_eq!(
            split_into_topics("The app is down. Also, refund my 49.00 USD"),
            ["The app is down.", "refund my 49.00 USD"]
        );
        assert_eq!(
            split_into_topics("Refund me. It is down & I am cross"),
            ["Refund me.", "It is down", "I am cross"]
        );
    }

    #[test]
    fn a_message_with_one_topic_is_not_split() {
        assert!(split_into_topics("Hi, I need my terms and conditions").is_empty());
    }
}
