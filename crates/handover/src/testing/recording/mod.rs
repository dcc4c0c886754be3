//! A stored thread, read as the turns that it took and what came of each.

mod imported;
mod splitter;

use std::ops::Range;

use handover_core::{Entry, Error, Name, Record, Timestamp};
use serde_json::Value;

use self::splitter::Splitter;
use super::play::{Answer, Fate, Observed, ObservedCall, Role, Turn};
use crate::tool::ToolOutput;

/// A `Recording` is a thread's log, and the turns in it.
pub(super) struct Recording {
    log: Vec<Record>,
    pub turns: Vec<RecordedTurn>,
}

#[expect(clippy::struct_excessive_bools, reason = "they vary independently")]
pub(super) struct RecordedTurn {
    pub turn: Turn,
    pub observed: Observed,
    pub at: Timestamp,
    /// The run that the turn belongs to. An imported turn has none.
    pub run: Option<Name>,
    pub is_imported: bool,
    /// Whether the user asks for something new, as opposed to confirming a call that waits.
    pub is_new_request: bool,
    /// Whether the record stops before the turn has come to an end of its own.
    pub is_partial: bool,
    /// Whether the user took the turn back, by editing a message or asking for another answer.
    pub is_taken_back: bool,
    /// The number of records before the turn.
    records_before: usize,
    /// For an imported turn, the number of messages before it in its own record.
    messages_before: usize,
}

impl Recording {
    pub fn of(log: Vec<Record>) -> Result<Self, Error> {
        let mut turns = Splitter::split(&log)?;
        for turn in turns.iter_mut().filter(|turn| turn.is_partial) {
            turn.stop_where_the_record_does();
        }
        Ok(Self { log, turns })
    }

    pub fn log(&self) -> &[Record] {
        &self.log
    }

    /// Returns the number of the user's messages in some of the turns.
    pub fn messages_in(&self, turns: Range<usize>) -> usize {
        let turns = self.turns[turns].iter();
        turns.map(|turn| turn.turn.messages().count()).sum()
    }

    /// Returns the log as it was just before a turn, with its times moved so that this is `now`.
    ///
    /// A call that waited a minute for its answer last week would otherwise have expired.
    pub fn history_before(&self, turn: &RecordedTurn, now: Timestamp) -> Vec<Record> {
        let mut history = self.log[..turn.records_before].to_vec();
        if let Entry::Imported { messages } = &self.log[turn.records_before].entry
            && turn.messages_before > 0
        {
            let messages = messages[..turn.messages_before].to_vec();
            history.push(Record::new(turn.at, Entry::Imported { messages }));
        }
        for record in &mut history {
            record.at = now.saturating_sub(turn.at.saturating_sub(record.at));
        }
        history
    }
}

impl RecordedTurn {
    fn new(turn: Turn, at: Timestamp, records_before: usize) -> Self {
        Self {
            turn,
            observed: Observed::default(),
            at,
            run: None,
            is_imported: false,
            is_new_request: false,
            is_partial: false,
            is_taken_back: false,
            records_before,
            messages_before: 0,
        }
    }

    /// Keeps only the calls that had ended, and has the turn stop after those.
    fn stop_where_the_record_does(&mut self) {
        let has_ended = |call: &ObservedCall| match call.fate {
            Fate::Ran => call.answer.is_some() || call.role == Role::Transfer,
            Fate::Repeated => true,
            Fate::Waits(_) | Fate::Refused(_) => false,
        };
        self.observed.calls.retain(has_ended);

        let tools = self.observed.calls.iter().map(|call| call.tool.clone());
        self.turn.stop_after = tools.collect();
    }

    /// Returns whether the turn's message was never stored, as when a guardrail blocked it.
    pub fn lacks_message(&self) -> bool {
        self.turn.sent().is_some_and(|sent| sent.message.is_blank())
    }

    /// Returns whether nothing is known of what the team did with the turn.
    pub fn lacks_answer(&self) -> bool {
        self.is_partial && self.observed.calls.is_empty()
    }

    /// Returns each call that a tool has answered, with that answer.
    pub fn answered_calls(&self) -> impl Iterator<Item = (&ObservedCall, &Answer)> {
        let calls = self.observed.calls.iter();
        calls
            .filter(|call| matches!(call.role, Role::Tool | Role::Arrival))
            .filter_map(|call| Some((call, call.answer.as_ref()?)))
    }
}

/// Takes from a recorded answer the keys and the transfer that follow from its result.
///
/// It is then the team's own `sets` and `transfers` that bring them about, so a change to those shows.
pub(super) fn without_consequences(answer: &Answer) -> Answer {
    let Answer::Output(output) = answer else {
        return answer.clone();
    };
    let mut output = output.clone();

    let result: Value = output.value.read().unwrap_or_default();
    let is_in_result =
        |key: &str, value: &Value| *value == result || result.get(key) == Some(value);
    output.sets.retain(|key, value| !is_in_result(key, value));

    let implied = ToolOutput::from(output.value.clone()).with_requested_transfer();
    if let (Some(made), Some(implied)) = (&output.transfer, &implied.transfer)
        && made.to == implied.to
        && made.reason == implied.reason
    {
        output.transfer = None;
    }
    Answer::Output(output)
}
