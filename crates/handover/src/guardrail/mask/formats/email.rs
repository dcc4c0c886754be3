//! Email addresses.

/// Unicode has the Latin, Greek and Cyrillic letters below this character.
const END_OF_EUROPEAN_LETTERS: char = '\u{530}';

/// These may be inside an address. At its start they belong to the sentence around it.
const INNER_PUNCTUATION: [char; 2] = ['\'', '.'];

/// Names such as `logo@2x.png` end with these, and no domain does.
const IMAGE_ENDINGS: [&str; 6] = ["gif", "jpeg", "jpg", "png", "svg", "webp"];

/// Returns `true` for a character that may stand on either side of an email address's at sign.
///
/// Only letters of scripts that put spaces between words count. Letters of other scripts would
/// make the sentence around an address part of the address.
pub(crate) fn is_email_char(character: char) -> bool {
    character.is_ascii_alphanumeric()
        || matches!(character, '.' | '_' | '%' | '+' | '-' | '\'')
        || (character < END_OF_EUROPEAN_LETTERS && character.is_alphabetic())
}

/// Returns `true` if an address can start with `first`, directly after `before`.
pub(crate) fn can_start(before: &str, first: char) -> bool {
    is_email_char(first)
        && !INNER_PUNCTUATION.contains(&first)
        && !before
            .trim_end_matches(INNER_PUNCTUATION)
            .ends_with(is_email_char)
}

pub(crate) fn length(text: &str) -> Option<usize> {
    let (local_part, rest) = text.split_once('@')?;
    let domain = leading_domain(rest)?;
    Some(local_part.len() + "@".len() + domain.len())
}

/// Returns the domain name that `text` starts with, without the punctuation that follows it.
fn leading_domain(text: &str) -> Option<&str> {
    let mut domain = text;
    if let Some(end) = domain.find(|character| !is_domain_char(character)) {
        domain = &domain[..end];
    }
    if let Some(ellipsis) = domain.find("..") {
        domain = &domain[..ellipsis];
    }

    // The last label starts with letters, unlike that of a version such as `left-pad@1.3.0-beta`.
    while let Some((host, label)) = domain.rsplit_once('.') {
        let ending = top_level_domain(label);
        if IMAGE_ENDINGS.contains(&ending) || host.is_empty() {
            return None;
        }
        if ending.len() >= 2 {
            return Some(&domain[..host.len() + ".".len() + ending.len()]);
        }
        domain = host;
    }
    None
}

/// Returns the part of a label that can be a top-level domain: letters, or a name in Punycode.
fn top_level_domain(label: &str) -> &str {
    if label.starts_with("xn--") {
        return label;
    }
    let rest = label.trim_start_matches(char::is_alphabetic);
    &label[..label.len() - rest.len()]
}

fn is_domain_char(character: char) -> bool {
    is_email_char(character) && (character.is_alphanumeric() || matches!(character, '.' | '-'))
}
