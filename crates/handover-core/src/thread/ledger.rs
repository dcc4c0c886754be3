//! What is known of the effects of a thread's calls.
//!
//! The ledger is what keeps an effect from happening twice. A thread has one, and the calls of its
//! delegates are in it too.

use std::sync::Arc;

use imbl::Vector;

use crate::context::Context;
use crate::effects::{Effects, SucceededEffect};
use crate::incident::{Incident, IncidentKind};
use crate::json::Json;
use crate::log::{ArrivalCall, CallEnding, Timestamp};
use crate::message::ToolCall;
use crate::text::Name;
use crate::thread::calls::{CallState, EndedCall, StartedCall};

/// A `Ledger` lists the calls that are running, have succeeded, have failed, or have an unknown
/// outcome. Of idempotent calls it lists only the failures.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ledger {
    running: Vec<KeyedCall>,
    /// The vector makes room for 64 items at a time, so each is only a pointer.
    succeeded: Vector<Arc<Success>>,
    /// A failed call stays until an equal one has run, since that one must get its key.
    failed: Vec<KeyedCall>,
    unknown: Vec<UnknownCall>,
    /// The id of the latest run of the conversation itself.
    run: Name,
    /// The index of the first success that counts for that run. The successes from here to
    /// `own_start` are those of earlier versions of its message.
    inherited_start: usize,
    /// The index of that run's own first success.
    own_start: usize,
    /// How often the context has changed in the middle of a run, by something that is not listed here.
    context_version: usize,
}

#[derive(Clone, Debug, PartialEq)]
struct KeyedCall {
    call: ToolCall,
    key: Name,
}

/// A call that succeeded, and whose tool is not idempotent.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Success {
    pub call: ToolCall,
    /// The call as its model made it, if an approver gave it other arguments.
    requested: Option<ToolCall>,
    pub output: Json,
    /// The keys that the call set in the context. A repeat of the call sets them again.
    pub sets: Option<Context>,
    pub(super) origin: Origin,
    /// The run of the conversation itself. It is empty for a call of another thread.
    run: Name,
    context_version: usize,
    /// The context as the call left it. It is kept only for an arrival on this thread.
    context_after: Option<Context>,
}

/// Where a call was made. All of it is empty for a call of another thread.
///
/// The call to an arrival tool belongs to no reply, so it has only its agent.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Origin {
    /// The run that made the call, which may be a delegate's.
    pub run: Name,
    pub agent: Name,
    /// The number of that run's step.
    pub step: usize,
    /// The call's place in its reply.
    pub index: usize,
}

#[derive(Clone, Debug, PartialEq)]
struct UnknownCall {
    call: ToolCall,
    key: Name,
    /// The run of the conversation itself. It is empty for a call of another thread.
    run: Name,
    /// Whether a person has since dealt with it, or approved another call to its tool that
    /// succeeded. Then only an exact repeat still needs approval.
    is_acknowledged: bool,
    /// What operators are shown, until one of them settles it.
    incident: Option<Incident>,
}

// What the machine asks before it lets a call run.
impl Ledger {
    /// Returns the success that `call` would only repeat. `reply` holds all calls of its reply.
    ///
    /// An older success does not count, because what came after it may have changed the answer.
    /// Reading an order, cancelling it and reading it again must read it afresh.
    pub(crate) fn repeated_success(
        &self,
        call: &ToolCall,
        reply: &[&ToolCall],
    ) -> Option<&Success> {
        // The calls of one reply run side by side, so each of them counts as the latest.
        let mut latest = self.successes_of_latest_reply().into_iter();
        if let Some(repeated) = latest.find(|done| done.covers(call)) {
            return Some(repeated);
        }

        // The calls of a reply that keeps coming back may have succeeded on different tries.
        let latest_first = self.own_successes_latest_first();
        let mut made_again =
            latest_first.take_while(|done| reply.iter().any(|other| done.covers(other)));
        if let Some(repeated) = made_again.find(|done| done.covers(call)) {
            return Some(repeated);
        }

        self.inherited_successes().rfind(|done| done.covers(call))
    }

    /// Returns the success of this arrival tool for an earlier version of the run's message.
    ///
    /// Its arguments do not count, since a sender words its reason afresh each time. Keys that it
    /// set in another context may be another customer's, so then it must run again.
    pub(crate) fn inherited_arrival(
        &self,
        agent: &Name,
        tool: &Name,
        context: &Context,
    ) -> Option<&Success> {
        self.inherited_successes().rfind(|done| {
            let is_same_tool = done.is_arrival() && done.call.name == *tool;
            let still_holds = done.sets.is_none() || done.context_after.as_ref() == Some(context);
            is_same_tool && still_holds && !done.is_of_another_agent_than(agent)
        })
    }

    fn inherited_successes(&self) -> impl DoubleEndedIterator<Item = &Success> {
        (self.inherited_start..self.own_start).map(|index| &*self.succeeded[index])
    }

    /// Arrivals are left out, since one must not make a model's last call an old one.
    fn own_successes_latest_first(&self) -> impl Iterator<Item = &Success> {
        let own = self.own_start..self.succeeded.len();
        let latest_first = own.rev().map(|index| &*self.succeeded[index]);
        latest_first.filter(|done| !done.is_arrival())
    }

    /// Returns the successes of the run's latest reply that had any.
    fn successes_of_latest_reply(&self) -> Vec<&Success> {
        let mut successes: Vec<&Success> = Vec::new();
        for done in self.own_successes_latest_first() {
            if let Some(latest) = successes.first()
                && !done.origin.is_same_reply_as(&latest.origin)
            {
                break;
            }
            successes.push(done);
        }
        successes
    }

    /// Returns whether the context has changed since a success of the latest run.
    ///
    /// The same arguments may then mean another order or another flight.
    pub(crate) fn has_context_changed_since(&self, success: &Success) -> bool {
        success.run == self.run && success.context_version != self.context_version
    }

    /// Returns whether an equal call has ever succeeded on the thread.
    pub(crate) fn has_succeeded(&self, call: &ToolCall) -> bool {
        self.succeeded.iter().any(|done| done.covers(call))
    }

    /// Returns whether an equal call is running.
    pub(crate) fn is_running(&self, call: &ToolCall) -> bool {
        self.running.iter().any(|other| other.call.equals(call))
    }

    /// Returns whether `call` might repeat an unknown outcome, so that a person must approve it.
    pub(crate) fn may_repeat_unknown(&self, call: &ToolCall) -> bool {
        self.unknown.iter().any(|unknown| {
            let is_same_tool = unknown.call.name == call.name;
            (is_same_tool && !unknown.is_acknowledged) || unknown.call.equals(call)
        })
    }

    /// Returns the idempotency key of an equal call that failed or has an unknown outcome.
    pub(crate) fn key_for(&self, call: &ToolCall) -> Option<&Name> {
        if let Some(unknown) = self.unknown.iter().find(|other| other.call.equals(call)) {
            return Some(&unknown.key);
        }
        let failed = self.failed.iter().find(|other| other.call.equals(call))?;
        Some(&failed.key)
    }
}

// What the fold notes.
impl Ledger {
    /// Begins a run, and returns the index of the first success that counts for it.
    ///
    /// `replaced_start` is that index of the run which this one replaces, if it replaces one.
    pub(super) fn begin_run(
        &mut self,
        run: &Name,
        replaced_start: Option<usize>,
        inherited: &Effects,
    ) -> usize {
        self.run = run.clone();
        self.inherited_start = replaced_start.unwrap_or(self.succeeded.len());

        for effect in &inherited.succeeded {
            self.succeeded.push_back(Arc::new(Success {
                call: effect.call.clone(),
                requested: None,
                output: effect.output.clone(),
                sets: effect.sets.clone(),
                origin: Origin::default(),
                run: Name::default(),
                context_version: self.context_version,
                context_after: None,
            }));
        }
        for effect in &inherited.unknown {
            self.unknown.push(UnknownCall {
                call: effect.call.clone(),
                key: effect.key.clone(),
                run: Name::default(),
                is_acknowledged: false,
                // The thread on which it happened has the incident.
                incident: None,
            });
        }

        self.own_start = self.succeeded.len();
        self.inherited_start
    }

    pub(super) fn note_new_context(&mut self) {
        self.context_version += 1;
    }

    /// Notes that a call which is not idempotent has started.
    pub(crate) fn start(&mut self, call: &ToolCall, key: &Name) {
        self.running.push(KeyedCall {
            call: call.clone(),
            key: key.clone(),
        });
    }

    /// Notes that the call with this key is no longer running, whatever came of it.
    fn stop(&mut self, key: &Name) {
        self.running.retain(|running| running.key != *key);
    }

    /// Notes what became of the key of a call that had started.
    pub(super) fn end(
        &mut self,
        state: &CallState,
        started: &StartedCall,
        ending: CallEnding,
        agent: &Name,
        at: Timestamp,
    ) {
        let key = &started.key;
        self.stop(key);
        match ending {
            CallEnding::Unknown | CallEnding::CutOff if !started.idempotent => {
                self.add_unknown(state, key.clone(), agent, at);
            }
            CallEnding::Failed => self.add_failure(&state.call, key.clone()),
            CallEnding::Done => {
                self.retire_key(key);
                if started.was_approved {
                    self.resolve_unknown(&state.call.name, key);
                }
            }
            _ => {}
        }
    }

    /// Lets the next equal call have a key of its own, since this key has led to a success.
    fn retire_key(&mut self, key: &Name) {
        self.failed.retain(|failed| failed.key != *key);
    }

    pub(super) fn add_success(&mut self, state: &CallState, ended: &EndedCall, origin: Origin) {
        self.succeeded.push_back(Arc::new(Success {
            call: state.call.clone(),
            requested: state.requested.as_deref().cloned(),
            output: ended.output.clone(),
            sets: ended.sets.clone(),
            origin,
            run: self.run.clone(),
            context_version: self.context_version,
            context_after: None,
        }));
    }

    pub(super) fn add_arrival(
        &mut self,
        call: &ToolCall,
        ended: &EndedCall,
        agent: Name,
        context_after: &Context,
    ) {
        self.succeeded.push_back(Arc::new(Success {
            call: call.clone(),
            requested: None,
            output: ended.output.clone(),
            sets: ended.sets.clone(),
            origin: Origin {
                agent,
                ..Origin::default()
            },
            run: self.run.clone(),
            context_version: self.context_version,
            context_after: Some(context_after.clone()),
        }));
    }

    fn add_failure(&mut self, call: &ToolCall, key: Name) {
        self.retire_key(&key);
        self.failed.push(KeyedCall {
            call: call.clone(),
            key,
        });
    }

    fn add_unknown(&mut self, state: &CallState, key: Name, agent: &Name, at: Timestamp) {
        let call = &state.call;
        let mut incident = Some(Incident {
            id: key.clone(),
            kind: IncidentKind::UnknownOutcome {
                tool: call.name.clone(),
                arguments: call.arguments.clone(),
                key: key.clone(),
            },
            run: self.run.clone(),
            agent: agent.clone(),
            at,
        });

        self.unknown.retain(|unknown| unknown.key != key);
        for form in state.forms() {
            self.unknown.push(UnknownCall {
                call: form.clone(),
                key: key.clone(),
                run: self.run.clone(),
                is_acknowledged: false,
                incident: incident.take(),
            });
        }
    }

    /// Notes that an approved call has succeeded.
    ///
    /// A repeat that fails says nothing about the first try, so only success resolves an outcome.
    fn resolve_unknown(&mut self, tool: &Name, key: &Name) {
        self.unknown.retain(|unknown| unknown.key != *key);
        for unknown in &mut self.unknown {
            if unknown.call.name == *tool {
                unknown.is_acknowledged = true;
            }
        }
    }

    /// Notes that a person has dealt with the unknown outcome that has this key, if there is one.
    pub(super) fn settle(&mut self, key: &Name) {
        for unknown in &mut self.unknown {
            if unknown.key == *key {
                unknown.is_acknowledged = true;
                unknown.incident = None;
            }
        }
    }
}

// What readers of a thread are told.
impl Ledger {
    pub(crate) fn incidents(&self) -> impl Iterator<Item = &Incident> {
        let unknown = self.unknown.iter();
        unknown.filter_map(|unknown| unknown.incident.as_ref())
    }

    pub(super) fn successes_from(&self, start: usize) -> impl Iterator<Item = &Success> {
        (start..self.succeeded.len()).map(|index| &*self.succeeded[index])
    }

    /// Returns the calls of one run and its delegates that succeeded, or may turn out to have.
    pub(super) fn effects_of(&self, run: &str) -> Effects {
        let mut effects = Effects::default();
        for done in self.succeeded.iter().filter(|done| done.run == run) {
            for call in done.calls() {
                effects.succeeded.push(SucceededEffect {
                    call: call.clone(),
                    output: done.output.clone(),
                    sets: done.sets.clone(),
                });
            }
        }
        for unknown in self.unknown.iter().filter(|unknown| unknown.run == run) {
            effects.add_unknown(&unknown.call, &unknown.key);
        }
        if self.run == run {
            for running in &self.running {
                effects.add_unknown(&running.call, &running.key);
            }
        }
        effects
    }
}

impl Success {
    /// Returns whether the call is known to have been made by an agent other than this one.
    pub fn is_of_another_agent_than(&self, agent: &Name) -> bool {
        !self.origin.agent.is_empty() && self.origin.agent != *agent
    }

    fn is_arrival(&self) -> bool {
        self.origin.run.is_empty() && self.call.id == ArrivalCall::ID
    }

    fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        std::iter::once(&self.call).chain(&self.requested)
    }

    /// Returns whether `call` asks for what this success has done, or has done in its place.
    fn covers(&self, call: &ToolCall) -> bool {
        self.calls().any(|own| own.equals(call))
    }
}

impl Origin {
    fn is_same_reply_as(&self, other: &Self) -> bool {
        self.run == other.run && self.step == other.step
    }
}
