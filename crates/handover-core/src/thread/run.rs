//! The state of one run. `fold_run.rs` changes it; this file holds its parts and reads them.

use crate::error::Error;
use crate::incident::{Incident, IncidentKind};
use crate::json::Json;
use crate::log::{ArrivalCall, Block, Mover, ReplyFault, RunOptions, RunStart, Timestamp};
use crate::message::{Message, ToolCall, ToolResult, UserMessage};
use crate::outcome::{JoinedSummary, Outcome, Output, Pending, RunSummary, Status, Step};
use crate::text::{Name, Text};
use crate::thread::Position;
use crate::thread::calls::{CallState, Calls};
use crate::thread::layers::GivenContext;
use crate::thread::request::RunRequest;
use crate::thread::spending::Spending;
use crate::thread::transcript::{Readers, rename};
use crate::thread::visibility::Visibility;

/// A `RunState` is the state of the work for one user message.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RunState {
    pub id: Name,
    pub request: RunRequest,
    pub status: Status,
    pub phase: Phase,
    /// When the run started or last went on.
    pub resumed_at: Timestamp,
    pub route: Route,
    /// The run's own model calls.
    pub steps: Vec<Step>,
    /// The calls of the latest reply.
    pub calls: Calls,
    pub corrections: Corrections,
    pub totals: Totals,
    pub result: RunResult,
    pub aftermath: Aftermath,
    /// The number of calls to arrival tools, which belong to no step.
    pub arrival_calls: usize,
    /// How often the run has been taken up after a crash since someone last asked for that.
    pub recoveries: usize,
    /// The index of the first success in the ledger that counts for this run.
    pub(super) ledger_start: usize,
    pub(super) undo: Undo,
}

/// What became of a run after it had stopped.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Aftermath {
    None,
    /// The text of its last reply, which was cut off, has joined the conversation.
    CutReplyKept,
    /// A person has answered it.
    StaffReplied,
    /// The user has regenerated or edited its message, or an earlier one.
    Replaced,
}

/// What a running run has to do next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Phase {
    /// The call to an agent's arrival tool is to be settled.
    Arriving,
    /// An agent has just received the conversation, and its input guardrails must check it.
    Arrived,
    /// The acting agent's model is to be called.
    Ready,
    /// The reply at this position has no calls, and may be the answer.
    Answered(Position),
    /// The calls that the model, a router or a fallback made are to be settled.
    Calling(Mover),
}

/// The way that a run has taken through the team.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Route {
    /// The agents in the order in which they acted. The last is the acting agent.
    pub path: Vec<Name>,
    /// The number of transfers, without one that the caller asked for.
    pub transfers: usize,
    /// How far the run had come when its latest message joined it. The loop rules and the budgets
    /// start afresh with each message.
    pub(super) before_message: Used,
    /// The index of the first step since the acting agent received the conversation or a message.
    pub(super) first_step_of_agent: usize,
    /// How sure the router was, if one chose.
    pub confidence: Option<f64>,
    /// The agent that a router's way leads to from the root, until the root has passed it on.
    pub onward: Option<Name>,
    /// Whether a router has held its choice back, so that the model must decide.
    pub is_audited: bool,
    /// Whether a transfer was refused or denied. An agent that must route may then explain that.
    pub has_refusal: bool,
}

/// How much of its budgets a run has used.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Used {
    pub moves: usize,
    pub transfers: usize,
    pub turns: usize,
}

/// What the engine has told agents about their replies.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Corrections {
    /// Whether the caller's tool choice has been put into a note.
    pub(super) has_told_tool_choice: bool,
    /// Each reply that was sent back: what was wrong with it, and whose it was.
    pub(super) faults: Vec<(ReplyFault, Name)>,
    /// The notes that wait for the open calls, since nothing may stand between a call and its result.
    pub(super) waiting_notes: Vec<Text>,
}

/// What a run has used and done, together with its delegates whose calls have ended.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Totals {
    pub(super) spending: Spending,
    /// The model calls of those delegates.
    pub(super) delegate_turns: usize,
    /// The tools that have started and are not idempotent.
    pub tools_with_effects: Vec<Name>,
}

/// How a run stopped.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct RunResult {
    /// The answer under an output schema.
    pub output: Option<Json>,
    pub phrase: Option<Text>,
    pub error: Option<Error>,
    pub block: Option<Block>,
    pub stopped_at: Timestamp,
    /// Whether the run was cancelled while it waited for a decision.
    pub was_left_waiting: bool,
}

/// What is needed to take back a run's changes to the views.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Undo {
    /// Who was active and who saw what before the run. A block restores this.
    pub readers_before_run: Readers,
    /// The calls that have run. A block cannot take those back, so their agents go on seeing them.
    pub executed_calls: Vec<ExecutedCall>,
    /// What the acting agent saw before the current request was trimmed.
    pub visibility_before_trims: Option<Visibility>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct ExecutedCall {
    pub agent: Name,
    pub call: ToolCall,
    pub result: ToolResult,
}

/// How a thread stood when a run started on it.
pub(super) struct Setting {
    pub question_position: Position,
    pub readers: Readers,
    pub context: GivenContext,
    pub ledger_start: usize,
}

impl RunState {
    pub(super) fn new(start: &RunStart, at: Timestamp, setting: Setting) -> Self {
        let earlier_context = setting.context;
        let context = earlier_context.updated(start.context.as_ref(), start.overrides.as_ref());
        Self {
            id: start.run.clone(),
            request: RunRequest {
                question: start.message.clone(),
                question_position: setting.question_position,
                question_was_altered: start.altered,
                key: start.key.clone(),
                context,
                earlier_context,
                options: start.options.clone(),
                is_directed: start.directed,
                show_transfers: start.show_transfers,
                joined: Vec::new(),
            },
            status: Status::Running,
            phase: Phase::Ready,
            resumed_at: at,
            route: Route {
                path: vec![start.agent.clone()],
                transfers: 0,
                before_message: Used::default(),
                first_step_of_agent: 0,
                confidence: None,
                onward: None,
                is_audited: false,
                has_refusal: false,
            },
            steps: Vec::new(),
            calls: Calls::default(),
            corrections: Corrections::default(),
            totals: Totals::default(),
            result: RunResult::default(),
            aftermath: Aftermath::None,
            arrival_calls: 0,
            recoveries: 0,
            ledger_start: setting.ledger_start,
            undo: Undo {
                readers_before_run: setting.readers,
                ..Undo::default()
            },
        }
    }

    /// Returns the acting agent.
    pub fn agent(&self) -> &Name {
        let last = self.route.path.last();
        last.expect("a path starts with one agent and only grows")
    }

    /// Returns the agent that held the thread when the run started.
    pub fn starting_agent(&self) -> &Name {
        &self.route.path[0]
    }

    /// Returns the agent that got the message first: the one that the caller named, if any.
    pub fn first_agent(&self) -> &Name {
        let moves = self.route.path.len() - 1;
        let was_named_by_caller = moves > self.route.transfers;
        &self.route.path[usize::from(was_named_by_caller)]
    }

    pub fn options(&self) -> &RunOptions {
        &self.request.options
    }

    /// Returns whether the run is at work, was cut short by a crash, or waits for approval.
    pub fn is_open(&self) -> bool {
        matches!(self.status, Status::Running | Status::Suspended)
    }

    /// Returns the call to an arrival tool that the run is settling, if it is.
    pub fn arriving(&self) -> Option<&ArrivalCall> {
        let arrival = self.calls.arrival.as_ref()?;
        (self.phase == Phase::Arriving).then_some(&arrival.logged)
    }

    /// Finds the call that waits for the decision with this id, with its run: this or a delegate's.
    pub fn find_awaiting(&self, id: &str) -> Option<(&Self, &CallState)> {
        if let Some(index) = self.calls.index_awaiting(id) {
            return Some((self, self.calls.get(index)?));
        }
        let mut children = self.calls.child_runs();
        children.find_map(|child| child.find_awaiting(id))
    }

    /// Returns the calls that wait for a decision, including those of delegates.
    pub fn pending(&self) -> Vec<Pending> {
        let waiting = self.calls.awaiting_approval();
        waiting.into_iter().filter_map(CallState::pending).collect()
    }

    /// Returns when the first of those calls began to wait.
    pub fn first_asked_at(&self) -> Option<Timestamp> {
        let waiting = self.calls.awaiting_approval();
        let requests = waiting.iter().filter_map(|state| state.approval_request());
        requests.map(|request| request.asked_at).min()
    }

    /// Returns the run's model calls, including those of delegates.
    pub fn turns(&self) -> usize {
        let of_open_delegates: usize = self.calls.child_runs().map(Self::turns).sum();
        self.steps.len() + self.totals.delegate_turns + of_open_delegates
    }

    /// Returns the model calls that count against the budget, which each message renews.
    pub fn turns_since_message(&self) -> usize {
        self.turns().saturating_sub(self.route.before_message.turns)
    }

    /// Returns what the run and all its delegates have spent.
    pub fn spending(&self) -> Spending {
        let mut spending = self.totals.spending.clone();
        for child in self.calls.child_runs() {
            spending.add_all(&child.spending());
        }
        spending
    }

    /// Returns the acting agent's steps since it received the conversation.
    pub fn steps_of_agent(&self) -> &[Step] {
        &self.steps[self.route.first_step_of_agent..]
    }

    /// Returns the last thing that the acting agent has said since it received the conversation.
    pub fn answer(&self) -> Option<&Text> {
        let own_steps = self.steps_of_agent().iter();
        own_steps
            .filter(|step| step.finish.is_ok())
            .map(|step| &step.text)
            .rfind(|text| !text.is_blank())
    }

    /// Returns the text of a last reply that was cut off, and a note, unless the thread has them.
    pub fn unkept_cut_reply(&self) -> Vec<Message> {
        match self.steps.last() {
            Some(step) if self.aftermath == Aftermath::None => step.as_cut_reply(),
            _ => Vec::new(),
        }
    }

    pub(super) fn summary(&self) -> RunSummary {
        let joined = self.request.joined.iter().map(|joined| JoinedSummary {
            id: joined.id.clone(),
            key: joined.key.clone(),
            message: joined.message.clone(),
            altered: joined.was_altered,
        });
        RunSummary {
            id: self.id.clone(),
            key: self.request.key.clone(),
            message: self.request.question.clone(),
            altered: self.request.question_was_altered,
            joined: joined.collect(),
            status: self.status,
        }
    }

    /// Returns the incident that the run ended in, if it ended in one.
    pub(super) fn incident(&self) -> Option<Incident> {
        let kind = match (self.status, &self.result.error) {
            (Status::Failed, Some(error)) => IncidentKind::Failed {
                error: error.clone(),
            },
            (Status::TurnLimit, _) => IncidentKind::TurnLimit,
            _ => return None,
        };
        Some(Incident {
            id: self.id.clone(),
            kind,
            run: self.id.clone(),
            agent: self.agent().clone(),
            at: self.result.stopped_at,
        })
    }

    pub fn outcome(&self) -> Outcome {
        let spending = self.spending();
        Outcome {
            status: self.status,
            output: self.output(),
            phrase: self.result.phrase.clone(),
            agent: self.agent().clone(),
            path: self.route.path.clone(),
            thread: None,
            run: self.id.clone(),
            usage: spending.usage(),
            cost: spending.cost(),
            usage_by: spending.into_totals(),
            steps: self.steps.clone(),
            pending: self.pending(),
            blocked: self.result.block.clone(),
            error: self.result.error.clone(),
            log: Vec::new(),
            question: self.request.question.clone(),
            joined: self.joined_between_steps(),
        }
    }

    fn joined_between_steps(&self) -> Vec<(usize, UserMessage)> {
        let joined = self.request.joined.iter();
        joined
            .filter(|joined| joined.position.is_some())
            .map(|joined| (joined.steps_before, joined.message.clone()))
            .collect()
    }

    fn output(&self) -> Option<Output> {
        if let Some(json) = &self.result.output {
            return Some(Output::Json(json.clone()));
        }
        let text = match self.status {
            Status::Completed => self.answer()?,
            // The agent may have told the user that it is fetching a person.
            Status::WithHuman => &self.steps.last()?.text,
            Status::Suspended => &self.questions_for_user(),
            _ => return None,
        };
        if text.is_blank() {
            return None;
        }
        Some(Output::Text(text.clone()))
    }

    /// Returns what the user is asked to confirm, with a line for each call.
    fn questions_for_user(&self) -> Text {
        let pending = self.pending();
        let questions = pending.iter().filter_map(|call| call.question.as_deref());
        questions.collect::<Vec<_>>().join("\n").into()
    }

    /// Frees all that the run's outcome does not need. Only the latest run can go on or be blocked.
    pub(super) fn archive(&mut self) {
        self.undo = Undo::default();
        self.calls = Calls::default();
    }

    /// Replaces an agent's id wherever the run still acts on it.
    pub(super) fn rename(&mut self, from: &Name, to: &Name) {
        for agent in &mut self.route.path {
            rename(agent, from, to);
        }
        for (_, agent) in &mut self.corrections.faults {
            rename(agent, from, to);
        }
        for executed in &mut self.undo.executed_calls {
            rename(&mut executed.agent, from, to);
        }
        if let Some(arrival) = &mut self.calls.arrival {
            rename(&mut arrival.logged.agent, from, to);
        }
        self.undo.readers_before_run.rename(from, to);
    }
}

impl Route {
    /// Returns the agents that have had the latest message, in order.
    pub fn path_of_message(&self) -> &[Name] {
        &self.path[self.before_message.moves..]
    }

    /// Returns the number of transfers that count against `max_handoffs`.
    pub fn transfers_of_message(&self) -> usize {
        self.transfers - self.before_message.transfers
    }

    /// Returns whether the latest message has already gone from one agent directly to the other.
    pub fn has_gone(&self, from: &Name, to: &Name) -> bool {
        let mut hops = self.path_of_message().array_windows();
        hops.any(|[sender, receiver]| sender == from && receiver == to)
    }
}

impl Corrections {
    /// Returns whether a reply of `agent` has already been sent back for this fault.
    pub fn has_sent_back(&self, agent: &Name, fault: ReplyFault) -> bool {
        self.faults
            .iter()
            .any(|(earlier_fault, earlier_agent)| *earlier_fault == fault && earlier_agent == agent)
    }

    /// Returns how many replies have been sent back for this fault.
    pub fn count(&self, fault: ReplyFault) -> usize {
        let faults = self.faults.iter();
        faults.filter(|(earlier, _)| *earlier == fault).count()
    }
}
