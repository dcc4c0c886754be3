//! Which result answers which call.

use std::borrow::Borrow;

use crate::message::{ToolCall, ToolResult};

/// Finds the result of each call of one reply, among the results that follow that reply.
///
/// The list that it returns has one place for each call, in the order of the calls. Ids repeat in
/// real histories, so a result goes to the first call with its id that has no result yet. A result
/// that answers no call is left out.
pub fn pair_results<R: Borrow<ToolResult>>(
    calls: &[ToolCall],
    results: impl IntoIterator<Item = R>,
) -> Vec<Option<R>> {
    let mut paired: Vec<Option<R>> = calls.iter().map(|_| None).collect();
    for result in results {
        for (call, place) in calls.iter().zip(&mut paired) {
            if place.is_none() && call.id == result.borrow().id {
                *place = Some(result);
                break;
            }
        }
    }
    paired
}
