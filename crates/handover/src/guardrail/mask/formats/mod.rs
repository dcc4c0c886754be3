//! The rules that tell each kind of personal data from other text with the same characters.
//!
//! Each kind has a function `length`, which returns the length in bytes of the data that a text
//! starts with. It may also look at the text `before`, but never far ahead, so that streams can be
//! masked too.

pub(super) mod card;
mod context;
pub(super) mod email;
pub(super) mod iban;
pub(super) mod number;
pub(super) mod phone;
pub(super) mod ssn;
