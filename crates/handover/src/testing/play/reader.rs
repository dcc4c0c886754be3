//! Reads what came of each turn from a thread's log.

use std::collections::HashMap;

use handover_core::{
    CallEnding, Entry, Error, Event, EventKind, Finish, Json, Name, Record, Reply, Status,
    ThreadState, ToolCall,
};
use serde_json::Value;

use super::{Answer, Fate, Observed, ObservedCall, Role};
use crate::tool::{ToolOutput, Transfer};

/// How the advice begins that the engine adds to the reason for an unknown outcome.
const ADVICE: &str = ". It may or may not have taken effect.";

/// A call's index in its reply, after the indexes of the calls to the delegates that it is within.
type Place = Vec<usize>;

/// A `LogReader` folds a log, and adds what each record tells to the turn that is under way.
#[derive(Default)]
pub(crate) struct LogReader {
    thread: ThreadState,
    /// The calls that have no result yet. They may get it in a later turn.
    open: HashMap<Place, OpenCall>,
    turn: Observed,
}

struct OpenCall {
    call: ObservedCall,
    has_started: bool,
    /// The call's index among those of the present turn, if it started in this turn.
    listed_at: Option<usize>,
}

impl LogReader {
    pub fn thread(&self) -> &ThreadState {
        &self.thread
    }

    /// Returns what has come of the present turn so far.
    pub fn turn(&mut self) -> &mut Observed {
        &mut self.turn
    }

    /// Ends the present turn, and returns what came of it.
    pub fn end_turn(&mut self) -> Observed {
        for open in self.open.values_mut() {
            open.listed_at = None;
        }
        self.turn.leave(&self.thread);
        std::mem::take(&mut self.turn)
    }

    pub fn read(&mut self, record: &Record) -> Result<(), Error> {
        self.thread.apply(record)?;
        let event = Event::of(record, &self.thread);

        let mut within = Place::new();
        let mut entry = &record.entry;
        while let Entry::Delegated { call, entry: inner } = entry {
            within.push(*call);
            self.set_role(&within, Role::Delegate);
            entry = inner;
        }

        self.note_calls(entry, &within, event.as_ref());
        self.note_course(entry, within.is_empty());
        self.turn.events.extend(event);
        Ok(())
    }

    /// Notes all but the calls. An entry `is_own` unless it is a delegate's.
    fn note_course(&mut self, entry: &Entry, is_own: bool) {
        match entry {
            Entry::ModelRequested {
                offer: Some(offer), ..
            } => self.turn.offered.extend(offer.tools.iter().cloned()),
            Entry::ModelReplied(reply) => self.note_reply(reply, is_own),
            Entry::Spent(spend) => self.turn.spend(spend.usage, spend.cost),
            Entry::Blocked(block) => self.turn.blocks.push(block.clone()),
            Entry::HumanReplied { text, .. } => self.turn.say(text.clone()),
            // A run that failed and goes on has yet to stop.
            Entry::RunResumed { .. } if is_own && self.turn.status == Some(Status::Failed) => {
                self.turn.status = None;
                self.turn.said.pop();
            }
            Entry::RunFinished { .. } if is_own => {
                if let Some(outcome) = self.thread.outcome() {
                    self.turn.end(&outcome);
                }
            }
            _ => {}
        }
    }

    fn note_reply(&mut self, reply: &Reply, is_own: bool) {
        // Whether a reply is set aside for a later message is a matter of timing.
        if reply.finish == Finish::Cancelled {
            return;
        }
        self.turn.spend(reply.usage, reply.cost);
        if is_own {
            self.turn.replies += 1;
            self.turn.say(reply.message.text.clone());
        }
    }

    fn note_calls(&mut self, entry: &Entry, within: &[usize], event: Option<&Event>) {
        let place = |index: usize| [within, &[index]].concat();
        match entry {
            Entry::ModelReplied(reply) => {
                for (index, call) in reply.message.calls.iter().enumerate() {
                    self.propose(place(index), call, Role::Tool);
                }
            }
            Entry::Routed { call, .. } => self.propose(place(0), call, Role::Transfer),
            Entry::Arriving(arrival) => self.propose(place(0), &arrival.call, Role::Arrival),
            Entry::ToolStarted { call, .. } => {
                // A guardrail or an approver may have changed the arguments, and the event has those.
                if let Some(EventKind::ToolStart { arguments, .. }) = event.map(|event| &event.kind)
                {
                    self.start(&place(*call), arguments);
                }
            }
            Entry::ToolEnded { call, .. } => self.end_call(&place(*call), entry),
            _ => {}
        }
    }

    fn propose(&mut self, place: Place, written: &ToolCall, role: Role) {
        let mut call = ObservedCall::new(written.name.clone(), written.arguments.clone());
        call.role = role;
        call.is_delegated = place.len() > 1;

        let open = OpenCall {
            call,
            has_started: false,
            listed_at: None,
        };
        self.open.insert(place, open);
    }

    fn set_role(&mut self, place: &[usize], role: Role) {
        let Some(open) = self.open.get_mut(place) else {
            return;
        };
        open.call.role = role;
        if let Some(index) = open.listed_at {
            self.turn.calls[index].role = role;
        }
    }

    fn start(&mut self, place: &[usize], arguments: &Json) {
        // After a crash, a call may start a second time.
        if let Some(open) = self.open.get_mut(place)
            && open.listed_at.is_none()
        {
            open.call.arguments = arguments.clone();
            open.has_started = true;
            open.listed_at = Some(self.turn.calls.len());
            self.turn.calls.push(open.call.clone());
        }
    }

    fn end_call(&mut self, place: &[usize], entry: &Entry) {
        let (Some(open), Entry::ToolEnded { ending, output, .. }) =
            (self.open.remove(place), entry)
        else {
            return;
        };

        let mut call = open.call;
        if matches!(ending, CallEnding::Transferred | CallEnding::Refused) {
            call.role = Role::Transfer;
        }
        let was_let_run = !matches!(
            ending,
            CallEnding::NotRun | CallEnding::Refused | CallEnding::Void
        );
        if open.has_started && was_let_run {
            call.answer = answer_in(entry);
        } else {
            call.fate = match field(output, "code").as_str() {
                "duplicate_call" => Fate::Repeated,
                code => Fate::Refused(Name::from(code)),
            };
        }

        match open.listed_at {
            Some(index) => self.turn.calls[index] = call,
            // A delegate that had to wait for a decision was called in an earlier turn.
            None if open.has_started => {}
            None => self.turn.calls.push(call),
        }
    }
}

/// Returns what a tool must answer for its call to end as this entry says.
fn answer_in(entry: &Entry) -> Option<Answer> {
    let Entry::ToolEnded {
        ending,
        output,
        transfer,
        sets,
        attachments,
        ..
    } = entry
    else {
        return None;
    };

    match ending {
        CallEnding::Done => {
            let mut answer = ToolOutput::from(output.clone());
            answer.attachments.clone_from(attachments);
            if let Some(keys) = sets {
                answer.sets = keys.read().unwrap_or_default();
            }
            if let Some(transfer) = transfer {
                answer = answer.and(Transfer::to(&transfer.to).reason(transfer.reason.clone()));
            }
            Some(Answer::Output(Box::new(answer)))
        }
        CallEnding::Failed => Some(Answer::Error(field(output, "error"))),
        CallEnding::Unknown | CallEnding::CutOff => {
            let told = field(output, "error");
            let reason = told.split(ADVICE).next().unwrap_or_default();
            Some(Answer::Unknown(reason.into()))
        }
        _ => None,
    }
}

/// Returns a field of what the engine tells a model of a call that has no result.
fn field(output: &Json, name: &str) -> String {
    let output: Value = output.read().unwrap_or_default();
    output[name].as_str().unwrap_or_default().into()
}
