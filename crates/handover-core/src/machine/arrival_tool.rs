//! The tool that runs whenever an agent receives the conversation.
//!
//! A transfer waits for that tool, and is refused if it fails. No tool can run between runs, so an
//! agent that got the thread then has its tool called at the start of the next run. There is no
//! sender to tell of a failure, so the run fails, and resuming it calls the tool again.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::error::{Code, Error};
use crate::json::Json;
use crate::log::{ArrivalCall, CallEnding, Entry, Mover, PlannedTransfer};
use crate::machine::toolset::OpenCall;
use crate::machine::{Awaiting, Effect, Machine, Next, Progress};
use crate::message::ToolCall;
use crate::team::{Handoff, Member, ToolSpec};
use crate::text::{Name, Text};
use crate::thread::{Screening, Success};

/// What an arrival tool is told.
#[derive(Serialize)]
struct Arguments<'a> {
    from: Option<&'a Name>,
    reason: &'a str,
    /// What the sender gave a handoff that asks for typed input.
    input: Option<Json>,
}

impl Arguments<'_> {
    fn into_call(self, tool: &ToolSpec) -> ToolCall {
        let arguments = Json::of(&self).expect("strings and JSON can always be encoded");
        ToolCall::new(ArrivalCall::ID, tool.name.clone(), arguments.as_str())
    }
}

impl<'t> Machine<'t> {
    /// Moves the conversation to `receiver`, or first calls its arrival tool if it has one.
    pub(super) fn begin_transfer(
        &mut self,
        receiver: &Member,
        by: Mover,
        handoff: Option<&Handoff>,
        reason: Text,
    ) -> Result<(), Error> {
        let Some(tool) = &receiver.spec.on_arrival else {
            return self.move_to(receiver, by, handoff, reason);
        };

        let mut arguments = Arguments {
            from: Some(self.holder_id()),
            reason: &reason,
            input: None,
        };
        // Typed input stands in for the reason of a transfer call, and is left out if it is empty.
        let is_called = matches!(by, Mover::Model | Mover::Router | Mover::Fallback);
        if is_called && handoff.is_some_and(|handoff| handoff.spec.input.is_some()) {
            arguments.input = Some(Json::parse(&reason).unwrap_or_else(|_| Json::empty_object()));
            arguments.reason = "";
        }

        self.record(Entry::Arriving(Box::new(ArrivalCall {
            agent: receiver.id().clone(),
            call: arguments.into_call(tool),
            transfer: Some(PlannedTransfer {
                by,
                reason,
                handoff: handoff.map(|handoff| handoff.tool.name.clone()),
            }),
        })))
    }

    /// Returns whether the agent got the thread between runs, and its tool has yet to succeed.
    pub(super) fn is_arrival_tool_due(&self, agent: &Member) -> bool {
        let due = self.thread().due_arrival.as_ref();
        agent.spec.on_arrival.is_some() && due.is_some_and(|due| due.agent == *agent.id())
    }

    pub(super) fn call_due_arrival_tool(&mut self, agent: &Member) -> Progress {
        let (Some(tool), Some(due)) = (&agent.spec.on_arrival, &self.thread().due_arrival) else {
            return Ok(Next::Continue);
        };
        let arguments = Arguments {
            from: due.from.as_ref(),
            reason: &due.reason,
            input: None,
        };
        self.record_and_continue(Entry::Arriving(Box::new(ArrivalCall {
            agent: agent.id().clone(),
            call: arguments.into_call(tool),
            transfer: None,
        })))
    }

    /// Returns the agent whose tools the open calls name: the acting one, or the one that arrives.
    pub(super) fn owner_of_calls(&self) -> Result<&'t Member, Error> {
        let arriving = self.run().arriving();
        match arriving.and_then(|arrival| self.team.find(&arrival.agent)) {
            Some(receiver) => Ok(receiver),
            None => self.acting(),
        }
    }

    /// Has the call approved and run as any other, and then acts on its result.
    pub(super) fn settle_arrival_call(&mut self) -> Progress {
        let Some(call) = self.open_calls().pop() else {
            return self.conclude_arrival();
        };
        self.agent_cache.has_tried_arrival_tool = true;

        if self.state_of(&call).started().is_some() {
            self.recover_interrupted_call(&call)?;
        } else if call.kind.tool().is_none() {
            let why = "the agent no longer has this tool";
            self.fail_call(&call, CallEnding::NotRun, "unknown_tool", why)?;
        } else if let Some(placeholder) = self.placeholder_in_input(&call) {
            let why = format!("its input holds `{placeholder}`, which no tool can use");
            self.fail_call(&call, CallEnding::NotRun, "masked_argument", &why)?;
        }
        if !self.state_of(&call).is_open() {
            return Ok(Next::Continue);
        }

        // Asking for another answer must not open a second ticket.
        if let Some(earlier) = self.arrival_repeated_by(&call)? {
            self.end_as_repeat(&call, CallEnding::Done, &earlier.output, earlier.sets)?;
            return Ok(Next::Continue);
        }
        if let Some(check) = self.call_check(&call)? {
            return self.perform(Effect::Check(check), Awaiting::CallCheck(call));
        }
        self.approve_and_run(vec![call])
    }

    /// Returns the success of the same arrival in a run that this one replaces, if there is one.
    fn arrival_repeated_by(&self, call: &OpenCall<'_>) -> Result<Option<Success>, Error> {
        if !self.must_not_repeat(call) {
            return Ok(None);
        }
        let thread = self.thread();
        let agent = self.owner_of_calls()?.id();
        let tool = &self.state_of(call).call.name;
        let earlier = thread
            .ledger
            .inherited_arrival(agent, tool, thread.context());
        Ok(earlier.cloned())
    }

    /// A reason is prose, which may well mention what is masked. Typed input is meant to be used.
    fn placeholder_in_input(&self, call: &OpenCall<'_>) -> Option<&'t Name> {
        let state = self.state_of(call);
        if state.screening != Screening::Unchecked {
            return None;
        }
        let arguments: BTreeMap<String, Json> = state.call.arguments.read().ok()?;
        self.placeholder_in(arguments.get("input")?)
    }

    fn conclude_arrival(&mut self) -> Progress {
        let run = self.run();
        let arrival = run.arriving().cloned();
        let ended = run.calls.get(0).and_then(|state| state.ended());
        let (Some(arrival), Some(ended)) = (arrival, ended) else {
            return Err(Error::damaged("its call to an arrival tool is missing"));
        };
        if ended.ending == CallEnding::Done {
            return self.complete_arrival(arrival);
        }

        let cause = ended.cause();
        let tool = &arrival.call.name;
        let has_sender_to_tell = match &arrival.transfer {
            Some(transfer) => transfer.by != Mover::Caller,
            None => false,
        };
        if has_sender_to_tell {
            self.refuse_arrival(&arrival.agent, tool, &cause)?;
            return Ok(Next::Continue);
        }

        if self.agent_cache.has_tried_arrival_tool {
            let agent = &arrival.agent;
            return Err(Error::new(
                Code::Tool,
                format!("`{agent}` could not take over, because its tool `{tool}` failed: {cause}"),
                "mend the tool, and resume the run to call it again",
            ));
        }
        self.call_arrival_tool_again(arrival)
    }

    /// Gives a resumed run's tool another try, as far as the team still has that tool.
    fn call_arrival_tool_again(&mut self, mut arrival: ArrivalCall) -> Progress {
        let agent = self.team.member(&arrival.agent)?;
        let Some(tool) = &agent.spec.on_arrival else {
            return self.complete_arrival(arrival);
        };
        arrival.call.name = tool.name.clone();
        self.record_and_continue(Entry::Arriving(Box::new(arrival)))
    }

    fn complete_arrival(&mut self, arrival: ArrivalCall) -> Progress {
        let Some(transfer) = arrival.transfer else {
            return self.record_and_continue(Entry::Admitted { rewrite: None });
        };

        let receiver = self.team.member(&arrival.agent)?;
        let sender = self.acting()?;
        let is_taken = |handoff: &&Handoff| transfer.handoff.as_ref() == Some(&handoff.tool.name);
        // A redeploy may have renamed the handoff's tool, and its filter must still apply.
        let taken = sender.handoffs.iter().find(is_taken);
        let handoff = taken.or(sender.handoff_to(receiver.id()));
        self.move_to(receiver, transfer.by, handoff, transfer.reason)?;
        Ok(Next::Continue)
    }
}
