//! Puts the tool calls of a Chat reply together from their pieces.
//!
//! Servers disagree on how a piece says which call it belongs to: by an index, by an id, or merely
//! by coming next.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::Delivery;
use crate::model::provider::decode::{DecodeError, Str, check_part_count, or_empty, unquote};
use crate::model::provider::draft::DraftCall;

/// A whole call, or the piece of one that a chunk holds.
#[derive(Deserialize)]
pub(super) struct CallPiece<'a> {
    index: Option<u64>,
    #[serde(borrow)]
    id: Option<Str<'a>>,
    #[serde(borrow)]
    function: Option<Function<'a>>,
    #[serde(borrow)]
    pub(super) extra_content: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Function<'a> {
    #[serde(borrow)]
    name: Option<Str<'a>>,
    /// A string of JSON, although some servers send the object itself.
    #[serde(borrow)]
    arguments: Option<&'a RawValue>,
}

impl CallPiece<'_> {
    fn id(&self) -> &str {
        or_empty(&self.id)
    }

    fn name(&self) -> &str {
        match &self.function {
            Some(function) => or_empty(&function.name),
            None => "",
        }
    }

    /// Returns the JSON text of the `arguments` field.
    fn raw_arguments(&self) -> Option<&str> {
        let arguments = self.function.as_ref()?.arguments?;
        Some(arguments.get())
    }

    /// Returns whether the piece names a tool under another id than that of `call`.
    fn starts_another_call_than(&self, call: &DraftCall) -> bool {
        let both_have_ids = !self.id().is_empty() && !call.id.is_empty();
        !self.name().is_empty() && both_have_ids && call.id != self.id()
    }

    fn append_to(&self, call: &mut DraftCall) -> Result<(), DecodeError> {
        if call.id.is_empty() {
            call.id = self.id().into();
        }
        if call.name.is_empty() {
            call.name = self.name().into();
        }

        let arguments = self.raw_arguments().unwrap_or_default();
        if arguments.starts_with('"') {
            call.push_arguments(&unquote(arguments)?);
        } else {
            call.push_arguments(arguments);
        }
        Ok(())
    }
}

/// Finds the call that each piece of one reply belongs to.
#[derive(Default)]
pub(super) struct CallAssembler {
    /// The position in the list of calls for each index that the stream has used.
    positions: BTreeMap<u64, usize>,
}

impl CallAssembler {
    /// Adds a piece to the call that it continues, or starts a new call with it.
    ///
    /// Returns the position of that call.
    pub(super) fn add(
        &mut self,
        piece: &CallPiece<'_>,
        delivery: Delivery,
        calls: &mut Vec<DraftCall>,
    ) -> Result<usize, DecodeError> {
        if delivery == Delivery::Streamed
            && let Some(position) = self.continued_call(piece, calls)
        {
            piece.append_to(&mut calls[position])?;
            return Ok(position);
        }

        check_part_count(calls.len())?;
        if let Some(index) = piece.index {
            self.positions.insert(index, calls.len());
        }
        let mut call = DraftCall::default();
        piece.append_to(&mut call)?;
        calls.push(call);
        Ok(calls.len() - 1)
    }

    /// Returns the position of the call that a streamed piece continues, if it continues one.
    fn continued_call(&self, piece: &CallPiece<'_>, calls: &[DraftCall]) -> Option<usize> {
        if let Some(index) = piece.index {
            let position = *self.positions.get(&index)?;
            // Some servers give every call the index 0.
            if piece.starts_another_call_than(&calls[position]) {
                return None;
            }
            return Some(position);
        }

        let last = calls.last()?;
        let repeats_the_id = !piece.id().is_empty() && last.id == piece.id();
        if piece.name().is_empty() || repeats_the_id {
            return Some(calls.len() - 1);
        }
        None
    }
}
