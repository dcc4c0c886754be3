//! US social security numbers.

use super::context::Cue;
use super::number::{Groups, Number};

const DIGITS: usize = 9;

pub(crate) fn length(before: &str, text: &str) -> Option<usize> {
    let groups = Groups::read(text, DIGITS)?;
    groups.longest(|number| {
        if !could_be_issued(number.digits) || number.is_continued() {
            return false;
        }
        match Cue::read(before) {
            Cue::Ssn => true,
            Cue::Reference | Cue::Code => false,
            Cue::None | Cue::Id | Cue::Phone => is_in_usual_form(number),
        }
    })
}

fn could_be_issued(digits: &[u32]) -> bool {
    let is_never_issued = matches!(
        digits,
        [0, 0, 0, ..] | [6, 6, 6, ..] | [_, _, _, 0, 0, ..] | [.., 0, 0, 0, 0]
    );
    digits.len() == DIGITS && !is_never_issued
}

fn is_in_usual_form(number: &Number<'_>) -> bool {
    let is_wrapped = number.breaks() == 1;
    let is_on_one_line = number.breaks() == 0 && number.has_equal_gaps();
    number.lengths == [3, 2, 4] && (is_on_one_line || is_wrapped)
}
