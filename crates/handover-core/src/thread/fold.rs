//! What each entry does to a thread. Logs also come from files, so a senseless one is an error and never a panic.

use super::run::{Approval, Start};
use super::transcript::{Audience, Holder, Transcript, defused};
use super::{Call, Phase, Run, ThreadState};
use crate::{
    AssistantMessage, Ending, Entry, Error, Json, Message, Move, Mover, Name, Record, Rejection,
    Reply, RunStart, Spend, Stage, Status, Step, Timestamp, ToolChoice, note,
};

impl ThreadState {
    /// Applies the next record of the log.
    pub fn apply(&mut self, record: &Record) -> Result<(), Error> {
        record.check_version()?;
        let applied = self.apply_entry(&record.entry, record.at);
        applied.ok_or_else(|| {
            Error::damaged(format!(
                "record {} does not follow from those before it",
                self.records
            ))
        })
    }

    fn apply_entry(&mut self, entry: &Entry, at: Timestamp) -> Option<()> {
        self.records += 1;
        match entry {
            Entry::Imported { messages } => self
                .between_runs()
                .map(|thread| thread.transcript.import(messages)),
            Entry::RunStarted(start) => self
                .between_runs()
                .map(|thread| thread.start_run(start, at)),
            Entry::Moved(moved) => self.apply_move(moved),
            Entry::HumanReplied { text, .. } => self.between_runs().and_then(|thread| {
                let reply = note::staff_reply(thread.active()?, text);
                thread
                    .transcript
                    .push(Message::Note(reply), Audience::Anyone);
                Some(())
            }),
            Entry::Renamed { from, to } => {
                self.transcript.rename(from, to);
                self.runs
                    .last_mut()
                    .into_iter()
                    .for_each(|run| run.rename(from, to));
                self.detached
                    .iter_mut()
                    .filter(|id| *id == from)
                    .for_each(|id| *id = to.clone());
                Some(())
            }
            entry => self.apply_to_run(entry, at),
        }
    }

    fn between_runs(&mut self) -> Option<&mut Self> {
        self.run().is_none_or(|run| !run.is_open()).then_some(self)
    }

    fn start_run(&mut self, start: &RunStart, at: Timestamp) {
        for (position, why) in self.suspects.drain(..) {
            self.transcript.leave_out(position, why);
        }
        if let Some(context) = &start.context {
            self.context = context.clone();
        }
        if let Some(last) = self.runs.last_mut() {
            // Only the latest run can go on or be retracted; the others keep just what their outcome needs.
            (last.checkpoint, last.effects, last.calls) = Default::default();
        }
        if start.options.alone && self.active().is_none() {
            self.detached.push(start.agent.clone());
        }
        let checkpoint = self.transcript.begin_run(&start.agent);
        // Most threads never have a second run, and a run is large.
        self.runs.reserve_exact(usize::from(self.runs.is_empty()));
        self.runs
            .push(Run::new(start, at, self.transcript.len(), checkpoint));
        self.transcript
            .push(Message::User(start.message.clone()), Audience::Anyone);
    }

    fn apply_move(&mut self, moved: &Move) -> Option<()> {
        let view = [
            self.transcript
                .earlier_ranges(&moved.to)
                .get(..moved.kept)?,
            &moved.view,
        ]
        .concat();
        if view.iter().any(|range| range.end > self.transcript.len()) {
            return None;
        }
        let mut sight = self.transcript.offered_to(&moved.to);
        sight.rewrites.extend(
            moved
                .rewrites
                .iter()
                .map(|(at, message)| (*at, defused(message.clone()))),
        );
        sight.set_ranges(view);
        self.transcript.activate(
            &moved.from,
            Holder {
                id: moved.to.clone(),
                is_human: moved.human,
            },
            sight,
        );
        if let Some(note) = &moved.note {
            self.transcript
                .push(Message::Note(note.clone()), Audience::Anyone);
        }
        self.detached.retain(|id| *id != moved.to);
        self.detached
            .extend(moved.detached.then(|| moved.to.clone()));

        if matches!(moved.by, Mover::Return | Mover::Operator) {
            // The conversation has moved on, so a run that failed before cannot be taken up again.
            if let Some(failed) = self
                .runs
                .last_mut()
                .filter(|run| run.status == Status::Failed)
            {
                (failed.status, failed.error) = (Status::Cancelled, None);
            }
            return self.between_runs().map(drop);
        }
        let run = self
            .runs
            .last_mut()
            .filter(|run| run.status == Status::Running)?;
        run.path.push(moved.to.clone());
        run.stretch_start = run.steps.len();
        run.untrimmed = None;
        if moved.by != Mover::Caller {
            run.handoffs += 1;
            run.phase = Phase::Arrived;
        }
        Some(())
    }

    fn apply_to_run(&mut self, entry: &Entry, at: Timestamp) -> Option<()> {
        let (run, transcript) = (self.runs.last_mut()?, &mut self.transcript);
        match entry {
            Entry::RunResumed {} => {
                if run.error.take().is_some() {
                    run.lapses.clear();
                    self.suspects.clear();
                }
                (run.status, run.since) = (Status::Running, at);
            }
            _ if !run.is_open() => return None,
            Entry::ModelRequested { .. } => {
                if matches!(run.phase, Phase::Calling(_)) && run.calls.iter().any(Call::is_open) {
                    return None;
                }
                run.phase = Phase::Ready;
                run.tell_tool_choice(transcript);
            }
            Entry::ModelReplied(reply) => run.apply_reply(reply, transcript),
            Entry::AskedAgain { lapse, note } => {
                let agent = run.agent().clone();
                run.set_answer_aside(transcript, Audience::Only(agent.clone()));
                transcript.push(Message::Note(note.clone()), Audience::Only(agent.clone()));
                run.lapses.push((*lapse, agent));
            }
            Entry::Routed {
                call,
                by,
                confidence,
            } => {
                run.confidence = *confidence;
                let message = AssistantMessage {
                    calls: vec![call.clone()],
                    ..Default::default()
                };
                transcript.push(Message::Assistant(message), Audience::Anyone);
                (run.calls, run.phase) = (vec![Call::new(call.clone())], Phase::Calling(*by));
            }
            Entry::CallChecked {
                call,
                arguments,
                ask,
            } => {
                let call = run.open_call(*call)?;
                (call.checked, call.ask) = (true, ask.clone());
                if let Some(arguments) = arguments {
                    call.call.arguments = arguments.clone();
                    transcript.amend_last_reply(&call.call);
                }
            }
            Entry::ApprovalRequired { call, id, reason } => {
                let approval = Approval {
                    id: id.clone(),
                    reason: reason.clone(),
                    asked_at: at,
                    decision: None,
                };
                run.open_call(*call)?.approval = Some(approval);
            }
            Entry::ApprovalDecided { id, decision } => {
                run.undecided_approval(id)?.decision = Some(decision.clone())
            }
            Entry::ToolStarted {
                call,
                key,
                idempotent,
            } => {
                let call = run.open_call(*call)?;
                call.start = Some(Start {
                    key: key.clone(),
                    idempotent: *idempotent,
                });
                let tool = (!idempotent).then(|| call.call.name.clone());
                run.deeds.extend(tool);
            }
            Entry::Delegated { call, entry } => {
                let call = run.open_call(*call).filter(|call| call.start.is_some())?;
                let child = call
                    .child
                    .get_or_insert_with(|| Box::new(Self::with_context(self.context.clone())));
                // What is in doubt is so for the whole family, or the next delegate would simply pay again.
                std::mem::swap(&mut self.doubts, &mut child.doubts);
                let applied = child.apply_entry(entry, at);
                std::mem::swap(&mut self.doubts, &mut child.doubts);
                applied?;
            }
            Entry::ToolEnded {
                call,
                ending,
                output,
                transfer,
            } => {
                let call = run.open_call(*call)?;
                (call.end, call.transfer) = (Some((*ending, output.clone())), transfer.clone());
                match (ending, &call.start) {
                    (
                        Ending::Unknown | Ending::CutOff,
                        Some(Start {
                            key,
                            idempotent: false,
                        }),
                    ) => self.doubts.add(call.call.clone(), key.clone()),
                    (Ending::Done, Some(start)) if call.approval.is_some() => self
                        .doubts
                        .approved_call_succeeded(&call.call.name, &start.key),
                    _ => {}
                }
                let child = call.child.take();
                run.may_answer |= *ending == Ending::Refused && call.outvoted.is_none();
                if let Some(child) = child.as_ref().and_then(|child| child.run()) {
                    run.absorb(child);
                }
                run.apply_results(transcript);
            }
            Entry::HandoffRefused {
                call,
                to,
                rule,
                why,
            } => {
                let call = run.calls.get_mut(*call)?;
                call.outvoted = (rule == crate::machine::ALREADY_TRANSFERRING).then(|| to.clone());
                if call.transfer.take().is_some() {
                    run.may_answer |= call.outvoted.is_none();
                    run.notes_after_results.push(note::system(why));
                    run.apply_results(transcript);
                }
            }
            Entry::Admitted { rewrite } => {
                if let Some(message) = rewrite {
                    transcript.rewrite(run.question_at, Message::User(message.clone()));
                }
                run.phase = Phase::Ready;
            }
            Entry::Trimmed { before } => {
                run.untrimmed
                    .get_or_insert_with(|| transcript.sight().clone());
                transcript.sight_mut().trim(*before);
            }
            Entry::Rejected { why } => {
                let view = transcript.view(run.agent());
                let with_files = view
                    .iter()
                    .filter(|(_, message)| !message.attachments().is_empty());
                self.suspects = with_files
                    .map(|(at, _)| (*at, Rejection::Invalid))
                    .collect();
                if *why == Rejection::TooLong {
                    let longest = view
                        .iter()
                        .max_by_key(|(_, message)| message.estimated_tokens());
                    self.suspects
                        .extend(longest.map(|(at, _)| (*at, Rejection::TooLong)));
                }
                // Dropping the older exchanges did not help, so they come back.
                if let Some(sight) = run.untrimmed.take() {
                    *transcript.sight_mut() = sight;
                }
            }
            Entry::Blocked(block) if block.stage == Stage::Tool => {}
            Entry::Blocked(block) => run.block = Some(block.clone()),
            Entry::Spent(spend) => run.spend(spend),
            Entry::RunFinished {
                status,
                error,
                output,
            } => run.finish(*status, error, output, at, transcript)?,
            Entry::Imported { .. }
            | Entry::RunStarted(_)
            | Entry::Moved(_)
            | Entry::HumanReplied { .. }
            | Entry::Renamed { .. } => return None,
        }
        Some(())
    }
}

impl Run {
    fn open_call(&mut self, index: usize) -> Option<&mut Call> {
        self.calls.get_mut(index).filter(|call| call.is_open())
    }

    fn undecided_approval(&mut self, id: &str) -> Option<&mut Approval> {
        self.calls.iter_mut().find_map(
            |Call {
                 approval, child, ..
             }| {
                let own = approval
                    .as_mut()
                    .filter(|it| it.id == id && it.decision.is_none());
                own.or_else(|| child.as_mut()?.runs.last_mut()?.undecided_approval(id))
            },
        )
    }

    /// Keeps what counts of a child whose call has ended.
    fn absorb(&mut self, child: &Self) {
        self.delegated_turns += child.turns();
        self.deeds.extend(child.deeds.iter().cloned());
        child.spending().iter().for_each(|spend| self.spend(spend));
    }

    /// Some providers refuse or ignore a forced tool choice, so the agent is also told in words.
    fn tell_tool_choice(&mut self, transcript: &mut Transcript) {
        let order = match &self.options.tool_choice {
            _ if !self.steps.is_empty() || self.told_tool_choice => return,
            ToolChoice::Auto => return,
            ToolChoice::None => "Answer without calling a tool.".into(),
            ToolChoice::Required => "Begin by calling one of your tools.".into(),
            ToolChoice::Tool(name) => format!("Begin by calling `{name}`."),
        };
        self.told_tool_choice = true;
        transcript.push(
            Message::Note(note::system(&order)),
            Audience::Only(self.agent().clone()),
        );
    }

    fn apply_reply(&mut self, reply: &Reply, transcript: &mut Transcript) {
        let Reply {
            message,
            finish,
            usage,
            cost,
            scripted,
        } = reply.clone();
        let (agent, model) = (self.agent().clone(), message.model.clone());
        self.spend(&Spend {
            agent: agent.clone(),
            model: model.clone(),
            calls: 1,
            usage,
            cost,
        });
        let (text, tool_calls) = (message.text.clone(), message.calls.clone());
        self.steps.push(Step {
            agent,
            model,
            text,
            finish,
            tool_calls,
            tool_results: Vec::new(),
            usage,
            scripted,
        });
        self.untrimmed = None;
        if finish.is_ok() {
            self.calls = message.calls.iter().cloned().map(Call::new).collect();
            self.phase = if self.calls.is_empty() {
                Phase::Answered(transcript.len())
            } else {
                Phase::Calling(Mover::Model)
            };
            transcript.push(Message::Assistant(message), Audience::Anyone);
        }
    }

    /// Once all calls have results, they follow their reply in the order of the calls, however they finished.
    fn apply_results(&mut self, transcript: &mut Transcript) {
        if let (Phase::Calling(Mover::Model), Some(step)) = (self.phase, self.steps.last_mut()) {
            step.tool_results = self.calls.iter().filter_map(Call::result).collect();
        }
        if self.calls.iter().any(Call::is_open) {
            return;
        }
        let agent = self.agent().clone();
        for call in self.calls.iter_mut().filter(|call| !call.in_transcript) {
            let (Some(result), Some((ending, _))) = (call.result(), &call.end) else {
                continue;
            };
            let audience = match ending {
                Ending::Transferred if !self.show_transfers => Audience::NoOne,
                Ending::Refused | Ending::Void => Audience::Only(agent.clone()),
                _ => Audience::Anyone,
            };
            if matches!(
                ending,
                Ending::Done
                    | Ending::Failed
                    | Ending::Unknown
                    | Ending::CutOff
                    | Ending::Unreported
            ) {
                self.effects
                    .push((agent.clone(), call.call.clone(), result.clone()));
            }
            call.in_transcript = true;
            transcript.push(Message::Tool(result), audience);
        }
        for note in self.notes_after_results.drain(..) {
            transcript.push(Message::Note(note), Audience::Only(agent.clone()));
        }
    }

    /// Takes a reply that would not do out of others' views.
    fn set_answer_aside(&mut self, transcript: &mut Transcript, audience: Audience) {
        if let Phase::Answered(position) = self.phase {
            transcript.set_audience(position, audience);
        }
        self.phase = Phase::Ready;
    }

    fn finish(
        &mut self,
        status: Status,
        error: &Option<Error>,
        output: &Option<Json>,
        at: Timestamp,
        transcript: &mut Transcript,
    ) -> Option<()> {
        let calls_are_settled = !self.calls.iter().any(Call::is_open);
        if status == Status::Running || calls_are_settled == (status == Status::Suspended) {
            return None;
        }
        (self.status, self.error, self.output, self.stopped_at) =
            (status, error.clone(), output.clone(), at);
        match status {
            Status::Suspended => {}
            Status::Failed => self.set_answer_aside(transcript, Audience::NoOne),
            Status::Blocked => self.retract(transcript),
            Status::Cancelled if self.phase == Phase::Arrived => {
                // The receiver's guardrails never passed the message, so it must not get it with the next one.
                transcript
                    .sight_mut()
                    .forget(self.question_at..self.question_at + 1);
                transcript.hide_private_messages();
            }
            _ => transcript.hide_private_messages(),
        }
        Some(())
    }

    fn retract(&mut self, transcript: &mut Transcript) {
        transcript.retract(std::mem::take(&mut self.checkpoint));
        let same_agent = |a: &(Name, _, _), b: &(Name, _, _)| a.0 == b.0;
        for effects in std::mem::take(&mut self.effects).chunk_by(same_agent) {
            let agent = &effects[0].0;
            let why = "A reply to the user was withheld. These calls of yours did run, so do not repeat them.";
            transcript.pin(agent, Message::Note(note::system(why)));
            for (_, call, result) in effects {
                let reply = AssistantMessage {
                    calls: vec![call.clone()],
                    ..Default::default()
                };
                transcript.pin(agent, Message::Assistant(reply));
                transcript.pin(agent, Message::Tool(result.clone()));
            }
        }
    }
}
