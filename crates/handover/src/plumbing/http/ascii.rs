//! JSON in a form that fits into a header.

use std::fmt::Write;

/// The control character that follows the printable ones in ASCII.
const ASCII_DELETE: u8 = 0x7f;

/// Returns the same JSON in ASCII, because servers disagree on any other character in a header.
pub(crate) fn escape_to_ascii(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if byte < ASCII_DELETE => escaped.push(char::from(byte)),
            _ => write!(escaped, "\\u{unit:04x}").expect("writing to a string does not fail"),
        }
    }
    escaped
}
