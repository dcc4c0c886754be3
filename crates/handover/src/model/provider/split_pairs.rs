//! Joins a surrogate pair that a server has split over two events of a stream.
//!
//! This works on the JSON text of the events, so it serves the text and the calls of any protocol.

use handover_core::{lone_surrogates, mend_surrogates};

/// Passes events on with no lone surrogate. One that ends in half a pair waits for the next.
#[derive(Default)]
pub(super) struct PairJoiner {
    held: Option<HeldEvent>,
}

/// An event in which a string ends with the first half of a pair.
struct HeldEvent {
    data: String,
    /// The place at which the second half belongs.
    gap: usize,
}

impl PairJoiner {
    /// Takes the data of an event, and returns that of the events which are ready, in order.
    pub(super) fn push(&mut self, mut data: String) -> [Option<String>; 2] {
        if let Some(held) = &mut self.held
            && let Some(second_half) = held.take_second_half(&mut data)
        {
            held.data.insert_str(held.gap, &second_half);
        }
        let earlier = self.release();

        if lone_surrogates(&data).next().is_none() {
            return [earlier, Some(data)];
        }
        let Some(gap) = end_of_trailing_first_half(&data) else {
            return [earlier, Some(mend_surrogates(&data).into_owned())];
        };
        self.held = Some(HeldEvent { data, gap });
        [earlier, None]
    }

    /// Returns the event that is waiting, if one is.
    pub(super) fn release(&mut self) -> Option<String> {
        let held = self.held.take()?;
        Some(mend_surrogates(&held.data).into_owned())
    }
}

impl HeldEvent {
    /// Removes and returns a second half that begins a field of the next event, which this has too.
    fn take_second_half(&self, next: &mut String) -> Option<String> {
        let (range, key) = lone_surrogates(next)
            .filter(|surrogate| !surrogate.is_first_half)
            .find_map(|surrogate| {
                let key = key_of_open_string(&next[..surrogate.range.start])?;
                Some((surrogate.range, key))
            })?;
        if !self.data.contains(key) {
            return None;
        }
        Some(next.drain(range).collect())
    }
}

fn end_of_trailing_first_half(data: &str) -> Option<usize> {
    lone_surrogates(data)
        .filter(|surrogate| surrogate.is_first_half)
        .map(|surrogate| surrogate.range.end)
        .find(|&end| data[end..].starts_with('"'))
}

/// Returns the key of the string that `json` ends by opening, with its quotes.
fn key_of_open_string(json: &str) -> Option<&str> {
    let before_value = json.strip_suffix('"')?.trim_end();
    let before_colon = before_value.strip_suffix(':')?.trim_end();
    let start = before_colon.strip_suffix('"')?.rfind('"')?;
    Some(&before_colon[start..])
}
