//! Mends JSON that holds half a surrogate pair.
//!
//! JavaScript and Python write such an escape when a text was cut in the middle of an emoji. It is
//! no character, so a Rust string cannot hold it.

use std::borrow::Cow;
use std::ops::Range;

/// The length of an escape such as `\ud83d`.
const ESCAPE_BYTES: usize = 6;

const REPLACEMENT: &str = r"\ufffd";

/// The escape of a surrogate that lacks its partner.
pub struct LoneSurrogate {
    /// The place of the escape in the JSON text.
    pub range: Range<usize>,
    /// Whether it is the first half of a pair.
    pub is_first_half: bool,
}

/// Replaces each lone surrogate in JSON text with U+FFFD, and keeps all else as it was written.
pub fn mend_surrogates(json: &str) -> Cow<'_, str> {
    let mut mended = Cow::Borrowed(json);
    for surrogate in lone_surrogates(json) {
        // The replacement is as long as the escape, so the later ranges stay right.
        mended.to_mut().replace_range(surrogate.range, REPLACEMENT);
    }
    mended
}

/// Returns the lone surrogates in JSON text, in order.
pub fn lone_surrogates(json: &str) -> impl Iterator<Item = LoneSurrogate> {
    let mut position = 0;
    std::iter::from_fn(move || {
        let surrogate = next_lone_surrogate(json.as_bytes(), position)?;
        position = surrogate.range.end;
        Some(surrogate)
    })
}

fn next_lone_surrogate(json: &[u8], mut position: usize) -> Option<LoneSurrogate> {
    loop {
        let start = position + memchr::memchr(b'\\', json.get(position..)?)?;
        let end = start + ESCAPE_BYTES;

        match half_at(json, start) {
            // The escaped character is skipped, because it may be another backslash.
            None => position = start + 2,
            Some(Half::First) if half_at(json, end) == Some(Half::Second) => {
                position = end + ESCAPE_BYTES;
            }
            Some(half) => {
                return Some(LoneSurrogate {
                    range: start..end,
                    is_first_half: half == Half::First,
                });
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Half {
    First,
    Second,
}

/// Returns the half of a pair whose escape begins at `start`, if one does.
fn half_at(json: &[u8], start: usize) -> Option<Half> {
    let escape = json.get(start..start + ESCAPE_BYTES)?;
    let digits = str::from_utf8(escape.strip_prefix(br"\u")?).ok()?;
    match u16::from_str_radix(digits, 16).ok()? {
        0xD800..0xDC00 => Some(Half::First),
        0xDC00..0xE000 => Some(Half::Second),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::{Strategy, prop, prop_assert_eq, prop_oneof, proptest};

    use super::mend_surrogates;

    fn code_unit() -> impl Strategy<Value = u16> {
        prop_oneof![0xD7FF..0xD802u16, 0xDBFF..0xDC02u16, 0xDFFF..0xE001u16]
    }

    proptest! {
        #[test]
        fn mended_json_reads_as_lossy_decoding_would(
            units in prop::collection::vec(code_unit(), 0..8),
        ) {
            let escapes: String = units.iter().map(|unit| format!("\\u{unit:04X}")).collect();
            let json = format!(r#""\\ud83d é{escapes}""#);

            let read: String = serde_json::from_str(&mend_surrogates(&json)).unwrap();

            prop_assert_eq!(read, format!(r"\ud83d é{}", String::from_utf16_lossy(&units)));
        }
    }
}
