//! Text that is safe to show in a terminal.

use std::borrow::Cow;

/// Makes text safe to print to a terminal.
///
/// Line feeds and tabs stay, and carriage returns are dropped. Any other control code, and any
/// mark that reverses the direction of text, becomes `�`.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return Cow::Borrowed(text);
    }
    let without_returns = text.replace('\r', "");
    Cow::Owned(without_returns.replace(is_unsafe, "\u{fffd}"))
}

fn is_unsafe(character: char) -> bool {
    match character {
        '\n' | '\t' => false,
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => true,
        other => other.is_control(),
    }
}
