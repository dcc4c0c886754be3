//! The folded state of one run.

use super::ThreadState;
use super::sight::Sight;
use super::transcript::Checkpoint;
use crate::{
    Block, Decision, Ending, Error, Event, EventKind, Json, Lapse, Mover, Name, Outcome, Output,
    Pending, RunOptions, RunStart, Spend, Status, Step, Text, Timestamp, ToolCall, ToolResult,
    UserMessage,
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Run {
    pub id: Name,
    pub key: Option<Name>,
    pub question: UserMessage,
    /// The position of the question in the transcript.
    pub question_at: usize,
    pub question_was_altered: bool,
    pub options: RunOptions,
    pub show_transfers: bool,

    pub status: Status,
    pub phase: Phase,
    /// Never empty; the last is the acting agent.
    pub path: Vec<Name>,
    /// The transfers that count against `max_handoffs`.
    pub handoffs: usize,
    pub steps: Vec<Step>,
    /// The first step of the acting agent's stretch.
    pub stretch_start: usize,
    /// The calls of the latest reply.
    pub calls: Vec<Call>,
    /// Notes that wait for those calls, since nothing may come between a call and its result.
    pub notes_after_results: Vec<Text>,
    pub told_tool_choice: bool,
    /// How surely the router chose, if it did.
    pub confidence: Option<f64>,
    /// What each agent has already been asked again for.
    pub lapses: Vec<(Lapse, Name)>,
    /// A transfer was refused or denied, so an agent that must route may explain instead.
    pub may_answer: bool,
    /// The calls that started, by agent. They outlive a retraction.
    pub effects: Vec<(Name, ToolCall, ToolResult)>,
    /// The tools that started and are not idempotent, those of finished children included.
    pub deeds: Vec<Name>,
    /// What it and its finished children spent.
    spent: Vec<Spend>,
    /// The model calls of its finished children.
    pub delegated_turns: usize,

    pub output: Option<Json>,
    pub error: Option<Error>,
    pub block: Option<Block>,
    /// When it started or last went on.
    pub since: Timestamp,
    pub stopped_at: Timestamp,
    pub checkpoint: Checkpoint,
    /// The acting agent's sight before the trims of the current request.
    pub untrimmed: Option<Sight>,
}

/// What a running run has to do next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Phase {
    /// An agent has just received the conversation.
    Arrived,
    /// The model is to be asked.
    Ready,
    /// A reply without calls, at this position, is to be judged.
    Answered(usize),
    /// Calls are to be settled.
    Calling(Mover),
}

/// One call of the latest reply, on its way to a result.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Call {
    /// With the arguments that the guardrails left.
    pub call: ToolCall,
    pub checked: bool,
    /// A guardrail's reason to ask for approval.
    pub ask: Option<Text>,
    pub approval: Option<Approval>,
    pub start: Option<Start>,
    /// A delegate's thread, until the call ends.
    pub child: Option<Box<ThreadState>>,
    pub end: Option<(Ending, Json)>,
    /// The target and reason of a transfer that the tool's result asks for, until that is refused.
    pub transfer: Option<(Name, Text)>,
    /// The target of a transfer that lost to another in the same reply.
    pub outvoted: Option<Name>,
    pub in_transcript: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Approval {
    pub id: Name,
    pub reason: Text,
    pub asked_at: Timestamp,
    pub decision: Option<Decision>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Start {
    pub key: Name,
    pub idempotent: bool,
}

impl Call {
    pub fn new(call: ToolCall) -> Self {
        Self {
            call,
            checked: false,
            ask: None,
            approval: None,
            start: None,
            child: None,
            end: None,
            transfer: None,
            outvoted: None,
            in_transcript: false,
        }
    }

    pub fn is_open(&self) -> bool {
        self.end.is_none()
    }

    pub fn ended(&self, ending: Ending) -> bool {
        self.end.as_ref().is_some_and(|(end, _)| *end == ending)
    }

    pub fn child_run(&self) -> Option<&Run> {
        self.child.as_ref()?.run()
    }

    pub fn undecided(&self) -> Option<&Approval> {
        self.approval
            .as_ref()
            .filter(|approval| approval.decision.is_none() && self.is_open())
    }

    pub fn pending(&self) -> Option<Pending> {
        let Approval { id, reason, .. } = self.undecided()?.clone();
        Some(Pending {
            id,
            tool: self.call.name.clone(),
            arguments: self.call.arguments.clone(),
            reason,
        })
    }

    pub fn result(&self) -> Option<ToolResult> {
        let (ending, output) = self.end.clone()?;
        Some(ToolResult {
            id: self.call.id.clone(),
            output,
            error: ending.is_error(),
        })
    }
}

impl Run {
    pub fn new(
        start: &RunStart,
        at: Timestamp,
        question_at: usize,
        checkpoint: Checkpoint,
    ) -> Self {
        Self {
            id: start.run.clone(),
            key: start.key.clone(),
            question: start.message.clone(),
            question_at,
            question_was_altered: start.altered,
            options: start.options.clone(),
            show_transfers: start.show_transfers,
            status: Status::Running,
            phase: Phase::Ready,
            path: vec![start.agent.clone()],
            handoffs: 0,
            steps: Vec::new(),
            stretch_start: 0,
            calls: Vec::new(),
            notes_after_results: Vec::new(),
            told_tool_choice: false,
            confidence: None,
            lapses: Vec::new(),
            may_answer: false,
            effects: Vec::new(),
            deeds: Vec::new(),
            spent: Vec::new(),
            delegated_turns: 0,
            output: None,
            error: None,
            block: None,
            since: at,
            stopped_at: at,
            checkpoint,
            untrimmed: None,
        }
    }

    pub fn agent(&self) -> &Name {
        self.path
            .last()
            .expect("a path starts with one agent and only grows")
    }

    /// Whether it was cut short or waits, so that it must end before another begins.
    pub fn is_open(&self) -> bool {
        matches!(self.status, Status::Running | Status::Suspended)
    }

    pub fn pending(&self) -> Vec<Pending> {
        self.undecided()
            .into_iter()
            .filter_map(Call::pending)
            .collect()
    }

    /// Its calls that wait for a decision, and those of its children.
    pub fn undecided(&self) -> Vec<&Call> {
        let own = self.calls.iter().filter(|call| call.undecided().is_some());
        own.chain(self.children().flat_map(Self::undecided))
            .collect()
    }

    pub fn children(&self) -> impl Iterator<Item = &Self> {
        self.calls.iter().filter_map(Call::child_run)
    }

    /// The model calls that count against its budget.
    pub fn turns(&self) -> usize {
        self.steps.len() + self.delegated_turns + self.children().map(Self::turns).sum::<usize>()
    }

    /// What it and all its children have spent.
    pub fn spending(&self) -> Vec<Spend> {
        let mut spent = self.spent.clone();
        self.children()
            .flat_map(Self::spending)
            .for_each(|spend| add(&mut spent, &spend));
        spent
    }

    /// The last thing that the acting agent said since it received the conversation.
    pub fn answer(&self) -> Option<&Text> {
        let stretch = self
            .steps
            .iter()
            .skip(self.stretch_start)
            .filter(|step| step.finish.is_ok());
        stretch
            .map(|step| &step.text)
            .rfind(|text| !text.is_blank())
    }

    pub fn spend(&mut self, spend: &Spend) {
        add(&mut self.spent, spend);
    }

    fn output(&self) -> Option<Output> {
        let text = match (self.status, &self.output) {
            (_, Some(json)) => return Some(Output::Json(json.clone())),
            (Status::Completed, _) => self.answer(),
            (Status::WithHuman, _) => self
                .steps
                .last()
                .map(|step| &step.text)
                .filter(|text| !text.is_blank()),
            _ => None,
        };
        text.cloned().map(Output::Text)
    }

    pub fn outcome(&self) -> Outcome {
        let spent = self.spending();
        Outcome {
            status: self.status,
            output: self.output(),
            agent: self.agent().clone(),
            path: self.path.clone(),
            thread: None,
            run: self.id.clone(),
            usage: spent.iter().map(|spend| spend.usage).sum(),
            cost: total(spent.iter().map(|spend| spend.cost)),
            usage_by: spent,
            steps: self.steps.clone(),
            pending: self.pending(),
            blocked: self.block.clone(),
            error: self.error.clone(),
            log: Vec::new(),
            question: self.question.clone(),
        }
    }

    pub fn finish_event(&self) -> Event {
        let Outcome {
            status,
            output,
            agent,
            path,
            run,
            usage,
            cost,
            error,
            ..
        } = self.outcome();
        let (turns, elapsed_ms) = (self.turns(), self.stopped_at.saturating_sub(self.since));
        let kind = EventKind::RunFinish {
            status,
            path,
            output,
            turns,
            usage,
            elapsed_ms,
            cost,
            error,
        };
        Event::new(kind, run, agent, self.stopped_at)
    }

    pub fn rename(&mut self, from: &Name, to: &Name) {
        let lapses = self.lapses.iter_mut().map(|(_, agent)| agent);
        let effects = self.effects.iter_mut().map(|(agent, ..)| agent);
        self.path
            .iter_mut()
            .chain(lapses)
            .chain(effects)
            .filter(|id| *id == from)
            .for_each(|id| *id = to.clone());
        self.checkpoint.rename(from, to);
    }
}

fn add(spent: &mut Vec<Spend>, spend: &Spend) {
    match spent
        .iter_mut()
        .find(|known| known.agent == spend.agent && known.model == spend.model)
    {
        Some(known) => {
            known.calls = known.calls.saturating_add(spend.calls);
            known.usage = known.usage + spend.usage;
            known.cost = total([known.cost, spend.cost]);
        }
        None => spent.push(spend.clone()),
    }
}

fn total(costs: impl IntoIterator<Item = Option<f64>>) -> Option<f64> {
    costs.into_iter().flatten().reduce(|a, b| a + b)
}
