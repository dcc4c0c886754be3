//! What the entries within a run do to that run and to the transcript.

use crate::error::Error;
use crate::json::Json;
use crate::log::{
    Block, CallEnding, Decision, Entry, Mover, ReplyFault, Stage, Timestamp, ToolChoice,
};
use crate::machine::Rule;
use crate::message::{Message, ToolCall, UserMessage};
use crate::note;
use crate::outcome::{Spend, Status, Step};
use crate::reply::{Finish, Reply};
use crate::text::{Name, Text};
use crate::thread::Position;
use crate::thread::calls::{
    ApprovalRequest, CallState, CallStatus, Calls, EndedCall, Screening, StartedCall,
};
use crate::thread::fold::{Applied, OutOfPlace, require};
use crate::thread::run::{ExecutedCall, Phase, RunState};
use crate::thread::transcript::{Audience, Transcript};

impl RunState {
    /// Applies an entry to this run, which is open.
    pub(super) fn apply(
        &mut self,
        entry: &Entry,
        at: Timestamp,
        transcript: &mut Transcript,
    ) -> Applied {
        match entry {
            Entry::Admitted { rewrite } => self.admit(rewrite.as_ref(), transcript),
            Entry::HistoryChecked { rewrites } => rewrite_history(rewrites, transcript),
            Entry::ModelRequested { model, .. } => self.request_model(model, transcript)?,
            Entry::TrimTried { model, trim, once } => {
                transcript
                    .trims
                    .begin_trial(self.agent(), model, trim, *once);
            }
            Entry::FellBack { .. } => {}
            Entry::ModelReplied(reply) => self.add_reply(reply, transcript),
            Entry::AskedAgain { fault, note } => self.send_reply_back(*fault, note, transcript),
            Entry::Trimmed { before } => self.trim(*before, transcript),
            Entry::Routed {
                call,
                by,
                confidence,
                onward,
            } => {
                self.route.confidence = *confidence;
                self.route.onward = onward.clone();
                self.add_routed_call(call, *by, transcript);
            }
            Entry::LeftToModel { audit, .. } => self.route.is_audited |= audit.is_some(),
            Entry::CallChecked {
                call,
                arguments,
                ask,
            } => self.pass_call(*call, arguments.as_ref(), ask.as_ref(), transcript)?,
            Entry::ApprovalRequired { call, id, reason } => {
                self.await_decision(*call, ApprovalRequest::for_operator(id, reason, at))?;
            }
            Entry::ConfirmationRequired { call, id, question } => {
                self.await_decision(*call, ApprovalRequest::for_user(id, question, at))?;
            }
            Entry::Arriving(arrival) => self.begin_arrival(arrival)?,
            Entry::HandoffRefused { why, .. } if self.phase == Phase::Arriving => {
                self.refuse_arrival(why, transcript)?;
            }
            Entry::HandoffRefused {
                call,
                to,
                rule,
                why,
            } => self.refuse_transfer(*call, to, rule, why, transcript)?,
            Entry::Blocked(block) => self.note_block(block),
            Entry::Spent(spend) => self.totals.spending.add(spend),
            Entry::RunFinished {
                status,
                error,
                output,
                phrase,
            } => {
                self.finish(*status, error.as_ref(), output.as_ref(), at, transcript)?;
                self.result.phrase = phrase.clone();
            }
            // The thread applies all other entries itself.
            _ => return Err(OutOfPlace),
        }
        Ok(())
    }

    /// Makes another agent the acting one.
    pub(super) fn pass_to(&mut self, agent: &Name) {
        self.route.path.push(agent.clone());
        self.route.first_step_of_agent = self.steps.len();
        self.undo.visibility_before_trims = None;
    }

    // The model's turn.

    fn admit(&mut self, rewrite: Option<&UserMessage>, transcript: &mut Transcript) {
        if let Some(message) = rewrite {
            let message = Message::User(message.clone());
            transcript.apply_guardrail_rewrite(self.request.question_position, message);
        }
        // After its own arrival tool, an agent begins as if nothing had been called.
        if self.phase == Phase::Arriving && self.calls.all_have_ended() {
            self.calls = Calls::default();
        }
        self.phase = Phase::Ready;
    }

    fn request_model(&mut self, model: &Name, transcript: &mut Transcript) -> Applied {
        if let Phase::Calling(_) = self.phase {
            require(self.calls.all_have_ended())?;
        }
        self.phase = Phase::Ready;
        // Once a model has its turn, the rest of a router's way is void.
        self.route.onward = None;
        transcript.note_request(model);

        if self.steps.is_empty() && !self.corrections.has_told_tool_choice {
            self.tell_tool_choice(transcript);
        }
        Ok(())
    }

    /// Some providers refuse or ignore a forced tool choice, so the agent also gets it in a note.
    fn tell_tool_choice(&mut self, transcript: &mut Transcript) {
        let instruction = match &self.options().tool_choice {
            ToolChoice::Auto => return,
            ToolChoice::None => "Answer without calling a tool.".into(),
            ToolChoice::Required => "Begin by calling one of your tools.".into(),
            ToolChoice::Tool(name) => format!("Begin by calling `{name}`."),
        };
        self.corrections.has_told_tool_choice = true;
        self.tell_agent(note::system(&instruction), transcript);
    }

    /// Adds a note that only the acting agent sees, and only in this run.
    pub(super) fn tell_agent(&self, note: Text, transcript: &mut Transcript) {
        transcript.push(Message::Note(note), Audience::Only(self.agent().clone()));
    }

    fn add_reply(&mut self, reply: &Reply, transcript: &mut Transcript) {
        let message = &reply.message;
        let agent = self.agent().clone();
        transcript.note_reply(&agent, &message.model);
        self.totals.spending.add(&Spend {
            agent: agent.clone(),
            model: message.model.clone(),
            guardrail: None,
            calls: 1,
            usage: reply.usage,
            cost: reply.cost,
        });
        self.steps.push(Step {
            agent,
            model: message.model.clone(),
            text: message.text.clone(),
            finish: reply.finish,
            tool_calls: message.calls.clone(),
            tool_results: Vec::new(),
            shown: Vec::new(),
            usage: reply.usage,
            scripted: reply.scripted,
        });
        self.undo.visibility_before_trims = None;

        // A draft that was set aside for a new message takes no turn from the answer.
        if reply.finish == Finish::Cancelled {
            self.route.before_message.turns += 1;
        }
        // A reply that broke off counts as a step, but is no part of the conversation.
        if !reply.finish.is_ok() {
            return;
        }
        self.calls = Calls::new(&message.calls);
        self.phase = if message.calls.is_empty() {
            Phase::Answered(transcript.len())
        } else {
            Phase::Calling(Mover::Model)
        };
        transcript.push(Message::Assistant(message.clone()), Audience::Anyone);
    }

    fn send_reply_back(&mut self, fault: ReplyFault, note: &Text, transcript: &mut Transcript) {
        let agent = self.agent().clone();
        self.withdraw_answer(Audience::Only(agent.clone()), transcript);
        self.tell_agent(note.clone(), transcript);
        self.corrections.faults.push((fault, agent));
    }

    /// Limits who sees a reply that did not become the answer, and readies the next turn.
    fn withdraw_answer(&mut self, audience: Audience, transcript: &mut Transcript) {
        if let Phase::Answered(position) = self.phase {
            transcript.set_audience(position, audience);
        }
        self.phase = Phase::Ready;
    }

    fn trim(&mut self, before: Position, transcript: &mut Transcript) {
        if self.undo.visibility_before_trims.is_none() {
            self.undo.visibility_before_trims = Some(transcript.visibility().clone());
        }
        transcript.visibility_mut().trim(before);
    }

    // The calls of a reply.

    fn add_routed_call(&mut self, call: &ToolCall, by: Mover, transcript: &mut Transcript) {
        let message = Message::calling(call.clone());
        self.calls = Calls::new(message.calls());
        self.phase = Phase::Calling(by);
        transcript.push(message, Audience::Anyone);
    }

    fn pass_call(
        &mut self,
        index: usize,
        new_arguments: Option<&Json>,
        reason_to_ask: Option<&Text>,
        transcript: &mut Transcript,
    ) -> Applied {
        let state = self.calls.open_mut(index).ok_or(OutOfPlace)?;
        state.screening = match reason_to_ask {
            Some(reason) => Screening::NeedsApproval(reason.clone()),
            None => Screening::Passed,
        };
        match new_arguments {
            Some(arguments) => self.amend_call(index, arguments, transcript),
            None => Ok(()),
        }
    }

    /// Gives a call other arguments, wherever it is shown.
    fn amend_call(
        &mut self,
        index: usize,
        arguments: &Json,
        transcript: &mut Transcript,
    ) -> Applied {
        let state = self.calls.open_mut(index).ok_or(OutOfPlace)?;
        state.call.arguments = arguments.clone();
        if self.phase != Phase::Arriving {
            transcript.amend_last_reply(&state.call);
        }

        // The calls of a router or a fallback belong to no step.
        if self.phase == Phase::Calling(Mover::Model)
            && let Some(step) = self.steps.last_mut()
            && let Some(listed) = step.tool_calls.get_mut(index)
        {
            listed.arguments = arguments.clone();
        }
        Ok(())
    }

    fn await_decision(&mut self, index: usize, request: ApprovalRequest) -> Applied {
        let state = self.calls.get_mut(index).ok_or(OutOfPlace)?;
        require(state.status == CallStatus::Proposed)?;
        state.status = CallStatus::AwaitingApproval(request);
        Ok(())
    }

    pub(super) fn decide_call(
        &mut self,
        index: usize,
        decision: &Decision,
        transcript: &mut Transcript,
    ) -> Applied {
        let state = self.calls.get_mut(index).ok_or(OutOfPlace)?;
        state.decide(decision);
        let Some(arguments) = &decision.arguments else {
            return Ok(());
        };
        state.requested = Some(Box::new(state.call.clone()));

        // The model would otherwise take the change for its own slip, and make up for it.
        if self.phase != Phase::Arriving {
            let explanation = format!(
                "A person changed the arguments of your call to `{}` to those shown above, and \
                 approved only that. Do not make the original call again.",
                state.call.name
            );
            let notes = &mut self.corrections.waiting_notes;
            notes.push(note::system(&explanation));
        }
        self.amend_call(index, arguments, transcript)
    }

    pub(super) fn start_call(&mut self, index: usize, key: &Name, idempotent: bool) -> Applied {
        let state = self.calls.get_mut(index).ok_or(OutOfPlace)?;
        let was_approved = match &state.status {
            CallStatus::Proposed => false,
            CallStatus::Approved => true,
            // An idempotent tool starts again after a crash.
            CallStatus::Started(earlier) => earlier.was_approved,
            CallStatus::AwaitingApproval(_) | CallStatus::Denied(_) | CallStatus::Ended(_) => {
                return Err(OutOfPlace);
            }
        };

        state.status = CallStatus::Started(StartedCall {
            key: key.clone(),
            idempotent,
            was_approved,
            child: None,
        });
        if !idempotent {
            self.totals.tools_with_effects.push(state.call.name.clone());
        }
        Ok(())
    }

    fn refuse_transfer(
        &mut self,
        index: usize,
        to: &Name,
        rule: &str,
        why: &str,
        transcript: &mut Transcript,
    ) -> Applied {
        let lost_to_another = rule == Rule::AlreadyTransferring.code();
        if lost_to_another {
            self.calls.losing_transfers.insert(index, to.clone());
        }

        // A transfer call learns of its refusal from its own result, which follows this entry.
        let state = self.calls.get_mut(index).ok_or(OutOfPlace)?;
        let CallStatus::Ended(ended) = &mut state.status else {
            return Ok(());
        };

        // A tool that asked for the transfer has its result already, so the agent gets a note.
        require(ended.transfer.is_some())?;
        ended.transfer = None;
        if !lost_to_another {
            self.route.has_refusal = true;
        }
        self.corrections.waiting_notes.push(note::system(why));
        if self.calls.all_have_ended() {
            self.add_waiting_notes(transcript);
        }
        Ok(())
    }

    /// Adds what a delegate used and did, now that its call has ended.
    pub(super) fn add_totals_of(&mut self, child: &Self) {
        let totals = &mut self.totals;
        totals.delegate_turns += child.turns();
        totals.spending.add_all(&child.spending());
        totals
            .tools_with_effects
            .extend_from_slice(&child.totals.tools_with_effects);
    }

    /// Brings the run up to date with a call that has just got its result.
    pub(super) fn call_has_ended(
        &mut self,
        index: usize,
        ended: &EndedCall,
        transcript: &mut Transcript,
    ) {
        let lost_to_another = self.calls.losing_transfers.contains_key(&index);
        if ended.ending == CallEnding::Refused && !lost_to_another {
            self.route.has_refusal = true;
        }

        // The calls of a router or a fallback belong to no step.
        if self.phase == Phase::Calling(Mover::Model)
            && let Some(step) = self.steps.last_mut()
        {
            step.tool_results = self.calls.iter().filter_map(CallState::result).collect();
            if ended.is_shown
                && let Some(call) = step.tool_calls.get(index)
            {
                step.shown.push(call.id.clone());
            }
        }

        if self.calls.all_have_ended() {
            self.add_results(transcript);
            self.add_waiting_notes(transcript);
        }
    }

    /// Adds the results in the order of their calls, whatever the order in which they came.
    fn add_results(&mut self, transcript: &mut Transcript) {
        let agent = self.agent().clone();
        for state in self.calls.iter() {
            let (Some(ended), Some(mut result)) = (state.ended(), state.result()) else {
                continue;
            };
            if ended.ending.has_run() {
                self.undo.executed_calls.push(ExecutedCall {
                    agent: agent.clone(),
                    call: state.call.clone(),
                    result: result.clone(),
                });
            }

            // Hiding a result hides its call too.
            let audience = match ended.ending {
                CallEnding::Transferred if !self.request.show_transfers => Audience::NoOne,
                CallEnding::Refused | CallEnding::Void => Audience::Only(agent.clone()),
                _ => Audience::Anyone,
            };
            result.attachments.clone_from(&ended.attachments);
            transcript.push(Message::Tool(result), audience);
        }
    }

    fn add_waiting_notes(&mut self, transcript: &mut Transcript) {
        for note in std::mem::take(&mut self.corrections.waiting_notes) {
            self.tell_agent(note, transcript);
        }
    }

    // The end of the run.

    fn note_block(&mut self, block: &Block) {
        // A blocked call or result only changes what the model reads, and the run goes on.
        if matches!(block.stage, Stage::Input | Stage::Output) {
            self.result.block = Some(block.clone());
        }
    }

    fn finish(
        &mut self,
        status: Status,
        error: Option<&Error>,
        output: Option<&Json>,
        at: Timestamp,
        transcript: &mut Transcript,
    ) -> Applied {
        match status {
            Status::Running => return Err(OutOfPlace),
            Status::Suspended => require(!self.calls.all_have_ended())?,
            _ => require(self.calls.all_have_ended())?,
        }
        self.result.was_left_waiting =
            self.status == Status::Suspended && status == Status::Cancelled;
        self.status = status;
        self.result.error = error.cloned();
        self.result.output = output.cloned();
        self.result.stopped_at = at;

        match status {
            // These runs can go on, so their private messages stay.
            Status::Suspended => {}
            // The receiver's arrival tool and guardrails must still pass if the run is resumed.
            Status::Failed if matches!(self.phase, Phase::Arriving | Phase::Arrived) => {}
            Status::Failed => self.withdraw_answer(Audience::NoOne, transcript),
            Status::Blocked => self.retract(transcript),
            Status::Cancelled => {
                self.withhold_unchecked_question(transcript);
                transcript.hide_private_messages();
            }
            _ => transcript.hide_private_messages(),
        }
        Ok(())
    }

    /// Keeps the user's messages from an agent whose guardrails never passed them.
    ///
    /// That agent would otherwise get those messages along with the next one.
    pub(super) fn withhold_unchecked_question(&self, transcript: &mut Transcript) {
        if self.phase == Phase::Arrived || self.awaits_named_agent() {
            for position in self.pending_positions() {
                transcript.visibility_mut().hide(position..position + 1);
            }
        }
    }

    /// Takes a blocked run out of every view, except for the calls that really ran.
    fn retract(&mut self, transcript: &mut Transcript) {
        const EXPLANATION: &str = "A reply to the user was withheld. These calls of yours did run, so do not repeat them.";

        let undo = std::mem::take(&mut self.undo);
        transcript.retract_run(undo.readers_before_run);
        transcript.pin_calls(undo.executed_calls, EXPLANATION);
    }
}

fn rewrite_history(rewrites: &[(Position, Message)], transcript: &mut Transcript) {
    for (position, message) in rewrites {
        transcript.apply_guardrail_rewrite(*position, message.clone());
    }
}
