//! Brings a model to answer that keeps making the same calls and getting the same results.
//!
//! Telling a small model to stop does not help, since it copies its own earlier replies. So it is
//! asked with no tools, and without those replies. If it copies even the first call, that is retold
//! in words. All this holds for one request, and edits no view.

use std::sync::Arc;

use crate::machine::repeats::is_repeat_notice;
use crate::machine::toolset::CallKind;
use crate::machine::{Machine, ModelCall, Withheld};
use crate::message::{Message, ToolCall, ToolResult};
use crate::team::{Member, ToolSpec};
use crate::thread::{Position, View};

/// The number of replies in a row that make a loop. One alone may be a second look, or a retry.
const REPEATS_IN_A_LOOP: usize = 2;

/// How many replies back an equal call is looked for.
const LOOKBACK: usize = 16;

/// A call with its result.
struct Exchange<'a> {
    call: &'a ToolCall,
    result: &'a ToolResult,
    /// The result's position, if it was read from a view.
    position: Option<Position>,
}

/// The exchanges of one reply.
type Round<'a> = Vec<Exchange<'a>>;

impl Machine<'_> {
    /// Takes the tools and the repeats from a request, if the agent's model is in a loop.
    pub(super) fn break_any_loop(&self, agent: &Member, call: &mut ModelCall) {
        // The last turn cannot wait for more proof, nor for a poll that has yet to change.
        let is_last_turn = self.turns_left(agent) == 1;
        let needed = if is_last_turn { 1 } else { REPEATS_IN_A_LOOP };

        // The steps are at hand, so they rule most turns out before a view is made.
        if self.repeats_in_a_row(&self.rounds_of_steps(), is_last_turn) < needed {
            return;
        }
        let view = self.thread().transcript.untrimmed_view(agent.id());
        let rounds = rounds_since_user_wrote(&view);
        let repeats_in_a_row = self.repeats_in_a_row(&rounds, is_last_turn);
        if repeats_in_a_row < needed {
            return;
        }

        // An agent that must route cannot answer, so its way out is a transfer.
        let keeps_transfers = self.must_route(agent);
        let is_withheld =
            |tool: &mut Arc<ToolSpec>| !keeps_transfers || !self.kind_of(&tool.name).is_transfer();
        call.withheld = Some(Box::new(Withheld {
            tools: call.tools.extract_if(.., is_withheld).collect(),
            repeats: self.positions_of_repeats(&rounds),
            // Retold results stand in the user's role, where they weigh more. So that comes last.
            retells_calls: is_last_turn || repeats_in_a_row > REPEATS_IN_A_LOOP,
        }));
    }

    fn positions_of_repeats(&self, rounds: &[Round<'_>]) -> Vec<Position> {
        let mut positions = Vec::new();
        for (index, round) in rounds.iter().enumerate() {
            for exchange in round {
                // The answer must be able to tell of an effect that happened twice.
                if self.repeats(exchange, &rounds[..index]) && !self.had_effect(exchange) {
                    positions.extend(exchange.position);
                }
            }
        }
        positions
    }

    fn rounds_of_steps(&self) -> Vec<Round<'_>> {
        let steps = self.run().steps_of_agent();
        if steps.len() < 2 {
            return Vec::new();
        }

        let first = steps.len().saturating_sub(LOOKBACK + REPEATS_IN_A_LOOP);
        let mut rounds = Vec::new();
        for step in &steps[first..] {
            let pairs = step.tool_calls.iter().zip(&step.tool_results);
            let exchanges = pairs.map(|(call, result)| Exchange {
                call,
                result,
                position: None,
            });
            rounds.push(exchanges.collect());
        }
        rounds.retain(|round: &Round<'_>| !round.is_empty());
        rounds
    }

    /// Returns how many of the last rounds hold nothing but repeats.
    fn repeats_in_a_row(&self, rounds: &[Round<'_>], counts_any_tool: bool) -> usize {
        let is_repeat = |index: &usize| {
            rounds[*index].iter().all(|exchange| {
                let counts = counts_any_tool || !self.is_meant_to_recur(exchange);
                counts && self.repeats(exchange, &rounds[..*index])
            })
        };
        (0..rounds.len()).rev().take_while(is_repeat).count()
    }

    /// Returns whether an exchange tells nothing that the latest equal call did not.
    fn repeats(&self, exchange: &Exchange<'_>, earlier: &[Round<'_>]) -> bool {
        let recent = earlier.iter().rev().take(LOOKBACK).flatten();
        let is_notice = is_repeat_notice(exchange.result);
        let has_same_result = |other: &Exchange<'_>| other.result.output == exchange.result.output;

        // Results are quicker to compare than arguments are.
        if !is_notice && !recent.clone().any(has_same_result) {
            return false;
        }
        let mut equals = recent.filter(|other| self.ask_the_same(other.call, exchange.call));
        if is_notice {
            return equals.next().is_some();
        }
        let latest = equals.find(|other| !is_repeat_notice(other.result));
        latest.is_some_and(has_same_result)
    }

    fn ask_the_same(&self, earlier: &ToolCall, call: &ToolCall) -> bool {
        if earlier.name != call.name {
            return false;
        }
        // Another reason changes nothing for a refused transfer, or for a tool that does not exist.
        match self.kind_of(&call.name) {
            CallKind::Transfer(_) | CallKind::Unknown => true,
            CallKind::Tool(_) | CallKind::Delegate(_) => earlier.equals(call),
        }
    }

    fn is_meant_to_recur(&self, exchange: &Exchange<'_>) -> bool {
        let kind = self.kind_of(&exchange.call.name);
        !exchange.result.error && matches!(kind, CallKind::Tool(tool) if tool.repeatable)
    }

    fn had_effect(&self, exchange: &Exchange<'_>) -> bool {
        let has_succeeded = !exchange.result.error && !is_repeat_notice(exchange.result);
        has_succeeded && !self.kind_of(&exchange.call.name).is_idempotent()
    }
}

/// Returns the rounds after a view's last user message.
fn rounds_since_user_wrote<'a>(view: &'a View<'_>) -> Vec<Round<'a>> {
    let last_of_user = view
        .iter()
        .rposition(|item| matches!(*item.message, Message::User(_)));
    let items = &view[last_of_user.unwrap_or(0)..];

    let mut rounds = Vec::new();
    for (index, item) in items.iter().enumerate() {
        // In a view, the results follow their reply in the order of its calls.
        let mut round = Vec::new();
        for (call, answer) in item.message.calls().iter().zip(&items[index + 1..]) {
            if let Some(result) = answer.message.as_result() {
                round.push(Exchange {
                    call,
                    result,
                    position: Some(answer.position),
                });
            }
        }
        if !round.is_empty() {
            rounds.push(round);
        }
    }
    rounds
}
