//! Reads what the text before a number says about it.
//!
//! The digits alone often cannot tell: 4155550132 may be a phone number or an invoice's.

use super::number::is_digit;

// Each list has its words in lower case, with spaces between them.
const PHONE_NOUNS: &str = "phone phones telephone tel mobile mob cell cellphone landline fax \
    hotline whatsapp sms msisdn caller telefon telefonnummer rufnummer handy handynummer mobil \
    téléphone tél portable teléfono telefono móvil celular cellulare telefone telefoon";
const PHONE_VERBS: &str = "call dial ring reach text";
const SSN_WORDS: &str = "ssn ss social security itin";
const REFERENCE_WORDS: &str = "order orders invoice invoices inv tracking shipment parcel package \
    waybill awb reference ref receipt ticket case booking reservation confirmation transaction txn \
    payment refund return rma po quote claim policy contract subscription serial sku item part \
    product article isbn ean upc barcode code version build total amount balance timestamp \
    bestellung bestellnummer auftrag auftragsnummer rechnung rechnungsnummer sendungsnummer \
    kundennummer commande facture suivi pedido factura fatura ordine fattura";
const ID_WORDS: &str = "account acct routing licence license passport";
/// These name an id only before a word such as "number". "Customer: …" may give a phone number.
const HOLDER_WORDS: &str = "customer client member membership user employee loyalty";
const OWNER_WORDS: &str = "my our your his her their contact home work office";
const NUMBER_WORDS: &str = "number numbers num no nr nummer numéro número numero n";
/// These may stand between a word and the number that it describes.
const LINKING_WORDS: &str = "is was are s me us him them back at on ist lautet est es é de";
/// A full stop after these does not end a sentence.
const ABBREVIATIONS: &str = "no nr num tel tél mob ref inv acct";

/// What the text before a number says that the number is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cue {
    None,
    Phone,
    Ssn,
    /// The number of an order, an invoice or the like, or an amount.
    Reference,
    /// Some id, which might be a personal number after all.
    Id,
    /// The rest of a code or of another number, as after "INV-" or "3.".
    Code,
}

impl Cue {
    /// Reads the text that ends where a number starts.
    pub fn read(before: &str) -> Self {
        let described = described_by_words(before);
        if matches!(described, Self::Phone | Self::Ssn) {
            return described;
        }
        if let Some(attached) = attached_to(before, described) {
            return attached;
        }

        // In "the phone on my order is …", the nearest noun does not describe the number.
        if described != Self::None && words(before).any(|word| is_among(PHONE_NOUNS, &word.text)) {
            return Self::None;
        }
        described
    }
}

/// Returns the length of the group of digits that stands one space before the number, or else 0.
pub(super) fn previous_group_length(before: &str) -> usize {
    let rest = before.strip_suffix(' ').unwrap_or_default();
    rest.chars()
        .rev()
        .take_while(|last| is_digit(*last))
        .count()
}

/// Returns the ASCII letters and digits that `text` ends with.
pub(super) fn last_token(text: &str) -> &str {
    let rest = text.trim_end_matches(|last: char| last.is_ascii_alphanumeric());
    &text[rest.len()..]
}

/// Returns the cue of what stands directly before the number, with no space between.
fn attached_to(before: &str, described: Cue) -> Option<Cue> {
    let mut characters = before.chars();
    let last = characters.next_back()?;
    let token = last_token(characters.as_str());
    let is_ordinary_word = token.contains(char::is_lowercase) && !token.contains(is_digit);

    match last {
        '$' | '€' | '£' | '¥' | '₹' => Some(Cue::Reference),
        _ if last.is_ascii_alphanumeric() => Some(Cue::Code),
        _ if token.is_empty() => None,
        '.' if token.ends_with(is_digit) => Some(Cue::Code),
        '-' | '_' if is_ordinary_word && described != Cue::Reference => Some(Cue::Id),
        '-' | '_' => Some(Cue::Code),
        '/' => Some(Cue::Id),
        _ => None,
    }
}

/// Goes back from the number, past words such as "number is", to the word that describes it.
fn described_by_words(before: &str) -> Cue {
    let mut fallback = Cue::None;
    let mut has_number_word = false;
    if before.trim_end().ends_with('#') {
        fallback = Cue::Id;
        has_number_word = true;
    }

    for word in words(before) {
        let is_in = |list| is_among(list, &word.text);
        if word.is_last_of_clause {
            break;
        } else if is_in(PHONE_NOUNS) || is_in(PHONE_VERBS) {
            return Cue::Phone;
        } else if is_in(SSN_WORDS) {
            return Cue::Ssn;
        } else if is_in(REFERENCE_WORDS) {
            return Cue::Reference;
        } else if is_in(ID_WORDS) || (has_number_word && is_in(HOLDER_WORDS)) {
            return Cue::Id;
        } else if has_number_word && is_in(OWNER_WORDS) {
            return Cue::Phone;
        } else if word.text == "id" {
            fallback = Cue::Id;
        } else if is_in(NUMBER_WORDS) {
            has_number_word = true;
        } else if !is_in(LINKING_WORDS) {
            break;
        }
    }
    fallback
}

struct Word {
    /// The word in lower case.
    text: String,
    /// Whether punctuation or another number parts the word from what follows.
    is_last_of_clause: bool,
}

/// Returns the words of a text from the last to the first. "orderId" is two words.
fn words(mut text: &str) -> impl Iterator<Item = Word> {
    std::iter::from_fn(move || {
        let up_to_word = text.trim_end_matches(|last: char| !last.is_alphabetic());
        let gap = &text[up_to_word.len()..];

        let start = start_of_last_word(up_to_word)?;
        let word = up_to_word[start..].to_lowercase();
        text = &up_to_word[..start];

        let ends_sentence = gap.contains('.') && !is_among(ABBREVIATIONS, &word);
        let ends_line = gap.contains('\n') && !gap.contains(':');
        let is_parted = gap.contains([',', ';', '!', '?']) || gap.contains(is_digit);
        Some(Word {
            text: word,
            is_last_of_clause: ends_sentence || ends_line || is_parted,
        })
    })
}

fn start_of_last_word(text: &str) -> Option<usize> {
    let mut start = None;
    let mut next_is_capital = false;
    for (offset, character) in text.char_indices().rev() {
        if !character.is_alphabetic() || (next_is_capital && character.is_lowercase()) {
            break;
        }
        next_is_capital = character.is_uppercase();
        start = Some(offset);
    }
    start
}

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}
