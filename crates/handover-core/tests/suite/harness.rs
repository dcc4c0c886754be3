//! Plays the driver's part by hand: one input in, one effect out.

use std::sync::Arc;

use handover_core::{
    AgentSpec, Command, DelegateSpec, Effect, HandoffSpec, Input, Invocation, Json, Machine,
    ModelCall, ModelEnd, NewRun, Record, Reply, Schema, Settings, TeamSpec, Text, ThreadState,
    Timestamp, ToolEnd, ToolSpec,
};
use serde_json::{Value, json};

pub const QUESTION: &str = "I was charged twice.";

/// Creates an agent with nothing but an id.
pub fn agent(id: &str) -> AgentSpec {
    AgentSpec {
        id: id.into(),
        ..AgentSpec::default()
    }
}

pub fn handoff(to: &str) -> HandoffSpec {
    HandoffSpec {
        to: to.into(),
        ..HandoffSpec::default()
    }
}

pub fn delegate(to: &str) -> DelegateSpec {
    DelegateSpec {
        to: to.into(),
        ..DelegateSpec::default()
    }
}

/// Creates the tool `refund`, which is not idempotent.
pub fn refund(needs_approval: bool) -> Arc<ToolSpec> {
    Arc::new(ToolSpec {
        approval: needs_approval,
        ..ToolSpec::new("refund".into(), "Refunds a charge.".into(), any_object())
    })
}

pub fn any_object() -> Schema {
    Schema::new(json!({"type": "object"}).into(), |_| Ok(()))
}

/// Builds a team whose root is the first agent.
pub fn team(settings: Settings, agents: impl Into<Vec<AgentSpec>>) -> TeamSpec {
    let accept_anything = |json: &Json| Ok(Schema::new(json.clone(), |_| Ok(())));
    TeamSpec::new(settings, agents.into(), accept_anything).unwrap()
}

/// Creates the run for [`QUESTION`].
pub fn new_run() -> NewRun {
    NewRun {
        id: "run1".into(),
        message: QUESTION.into(),
        ..NewRun::default()
    }
}

/// Creates the input for a reply that was not streamed.
pub fn replied(reply: Reply) -> Input {
    Input::ModelEnded {
        end: ModelEnd::Replied(reply),
        failed: Vec::new(),
        shown: Text::default(),
    }
}

/// A machine, the log that it has written, and a clock that the test sets.
pub struct Stepper<'t> {
    pub machine: Machine<'t>,
    pub log: Vec<Record>,
    pub now: Timestamp,
}

impl<'t> Stepper<'t> {
    pub fn new(team: &'t TeamSpec) -> Self {
        Self::from_log(team, Vec::new())
    }

    /// Starts a machine that knows nothing but a log, as one in a new process does.
    pub fn from_log(team: &'t TeamSpec, log: Vec<Record>) -> Self {
        let thread = ThreadState::fold(&log).unwrap();
        Self {
            machine: Machine::new(team, thread),
            log,
            now: 0,
        }
    }

    pub fn step(&mut self, input: Input) -> Effect {
        let effect = self.machine.step(input, self.now).unwrap();
        self.log.extend(self.machine.take_records());
        effect
    }

    pub fn command(&mut self, command: Command) -> Effect {
        self.step(Input::Command(command))
    }

    pub fn send_question(&mut self) -> Effect {
        self.command(Command::Send(Box::new(new_run())))
    }

    pub fn reply(&mut self, reply: Reply) -> Effect {
        self.step(replied(reply))
    }

    /// Ends the running call with this index with a result.
    pub fn finish_call(&mut self, call: usize) -> Effect {
        let end = ToolEnd::Done {
            sets: None,
            output: Json::string("done"),
            attachments: Vec::new(),
            transfer: None,
        };
        self.step(Input::ToolEnded { call, end })
    }

    /// Returns the kind of each record, as the log names it.
    pub fn entry_kinds(&self) -> Vec<String> {
        let mut kinds = Vec::new();
        for record in &self.log {
            let entry: Value = serde_json::to_value(&record.entry).unwrap();
            kinds.extend(entry.as_object().unwrap().keys().cloned());
        }
        kinds
    }

    /// Returns the text of each message that an agent is sent.
    pub fn view(&self, agent: &str) -> Vec<String> {
        let view = self.machine.thread().view(agent);
        view.iter().map(|message| message.text().into()).collect()
    }
}

#[track_caller]
pub fn expect_model_call(effect: Effect) -> ModelCall {
    match effect {
        Effect::CallModel(call) => call,
        other => panic!("expected a model call, got {other:?}"),
    }
}

#[track_caller]
pub fn expect_calls(effect: Effect) -> Vec<Invocation> {
    match effect {
        Effect::StartCalls(invocations) => invocations,
        other => panic!("expected calls, got {other:?}"),
    }
}

#[track_caller]
pub fn expect_stop(effect: Effect) {
    assert!(
        matches!(effect, Effect::Stop),
        "expected a stop, got {effect:?}"
    );
}
