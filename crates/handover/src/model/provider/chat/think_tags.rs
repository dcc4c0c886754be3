//! Drops the `<think>…</think>` that some servers leave at the start of the text.

pub(super) enum ThinkTags {
    /// Holding what may yet turn out to be the opening tag.
    Before(String),
    /// Holding what may be the start of the closing tag.
    Inside(String),
    /// Skipping the white space after it.
    Closed,
    Text,
}

impl Default for ThinkTags {
    fn default() -> Self {
        Self::Before(String::new())
    }
}

impl ThinkTags {
    const OPEN: &str = "<think>";
    const CLOSE: &str = "</think>";

    pub fn pass(&mut self, piece: &str, text: &mut String) {
        match self {
            Self::Text => text.push_str(piece),
            Self::Closed if piece.trim_start().is_empty() => {}
            Self::Closed => {
                text.push_str(piece.trim_start());
                *self = Self::Text;
            }
            Self::Before(held) => {
                held.push_str(piece);
                if let Some(rest) = held
                    .trim_start()
                    .strip_prefix(Self::OPEN)
                    .map(str::to_owned)
                {
                    *self = Self::Inside(String::new());
                    self.pass(&rest, text);
                } else if held.len() > 64 || !Self::OPEN.starts_with(held.trim_start()) {
                    self.finish(text);
                }
            }
            Self::Inside(held) => {
                held.push_str(piece);
                if let Some(rest) = held
                    .split_once(Self::CLOSE)
                    .map(|(_, rest)| rest.to_owned())
                {
                    *self = Self::Closed;
                    self.pass(&rest, text);
                } else {
                    held.drain(
                        ..held.floor_char_boundary(held.len().saturating_sub(Self::CLOSE.len())),
                    );
                }
            }
        }
    }

    pub fn finish(&mut self, text: &mut String) {
        if let Self::Before(held) = std::mem::replace(self, Self::Text) {
            text.push_str(&held);
        }
    }
}
