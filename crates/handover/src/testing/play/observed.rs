//! What came of one turn, whether it was just played or was read from a store.

use std::collections::BTreeSet;
use std::fmt;

use handover_core::{
    Block, Code, Context, Decider, Error, Event, Json, Name, Outcome, Status, Text, ThreadState,
    Usage, add_costs,
};

use super::Answer;
use crate::run::trace::shorten;
use crate::tool::Call;

/// An `Observed` is all that a check or a comparison may ask of a turn.
#[derive(Default)]
pub(crate) struct Observed {
    /// Where the run stands. An imported turn has no status, no agent and no path.
    pub status: Option<Status>,
    pub agent: Option<Name>,
    pub path: Vec<Name>,
    pub waits_for: Option<Decider>,
    pub context: Context,
    /// The calls of all agents, in the order in which they began.
    pub calls: Vec<ObservedCall>,
    /// Each thing that the user was told.
    pub said: Vec<Text>,
    pub blocks: Vec<Block>,
    /// Why the run failed, or why the turn was refused.
    pub error: Option<Error>,
    /// Whether the thread would not take the turn, such as an approval with no call pending.
    pub was_refused: bool,
    /// The first call that no stand-in could answer. The turn was ended there.
    pub unanswered: Option<Call>,
    /// The number of replies by the agents that held the conversation.
    pub replies: usize,
    pub usage: Usage,
    pub cost: Option<f64>,
    /// The names of all the tools that a model was offered.
    pub offered: BTreeSet<Name>,
    pub events: Vec<Event>,
}

#[derive(Clone)]
pub(crate) struct ObservedCall {
    pub tool: Name,
    pub arguments: Json,
    pub role: Role,
    /// Whether a delegate made the call.
    pub is_delegated: bool,
    pub fate: Fate,
    /// What the tool answered, if it ran to its end.
    pub answer: Option<Answer>,
}

/// What a call was for, as far as the log tells.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Tool,
    Arrival,
    Delegate,
    Transfer,
}

/// What the engine did with a call.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Fate {
    Ran,
    Waits(Decider),
    /// The call equals an earlier one, and got that one's result.
    Repeated,
    /// The call never ran, for the reason that this code names.
    Refused(Name),
}

impl Observed {
    /// Notes how the run stopped.
    pub fn end(&mut self, outcome: &Outcome) {
        self.status = Some(outcome.status);
        self.agent = Some(outcome.agent.clone());
        self.path.clone_from(&outcome.path);
        self.waits_for = outcome.waits_for();
        self.error.clone_from(&outcome.error);

        let last_words = outcome.text_for_user();
        if self.said.last().is_none_or(|last| *last != last_words) {
            self.say(last_words.into());
        }
        for pending in &outcome.pending {
            let mut call = ObservedCall::new(pending.tool.clone(), pending.arguments.clone());
            call.fate = Fate::Waits(pending.decider);
            self.calls.push(call);
        }
    }

    /// Notes where the turn leaves its thread. That also gives a status to a turn that had no run.
    pub fn leave(&mut self, thread: &ThreadState) {
        self.context = thread.context().clone();
        if self.status.is_none() {
            self.status = thread.status();
            self.agent = thread.active().cloned();
            self.waits_for = thread.waits_for();
        }
    }

    pub fn say(&mut self, text: Text) {
        if !text.is_blank() {
            self.said.push(text);
        }
    }

    pub fn spend(&mut self, usage: Usage, cost: Option<f64>) {
        self.usage = self.usage + usage;
        self.cost = add_costs(self.cost, cost);
    }

    /// Fails if a model could not be used at all, since every other turn would fail as this one did.
    pub fn check_access(&self) -> Result<(), Error> {
        match &self.error {
            Some(error) if denies_access(error) => {
                let hint = "give the model a key that its provider accepts";
                Err(Error::new(error.code(), error.message(), hint))
            }
            _ => Ok(()),
        }
    }

    /// Returns the calls that were not refused.
    pub fn accepted_calls(&self) -> impl Iterator<Item = &ObservedCall> {
        let calls = self.calls.iter();
        calls.filter(|call| !matches!(call.fate, Fate::Refused(_)))
    }
}

/// Returns whether a model's key is missing or wrong.
pub(crate) fn denies_access(error: &Error) -> bool {
    error.code() == Code::MissingKey || error.provider_status() == Some(401)
}

impl ObservedCall {
    pub fn new(tool: Name, arguments: Json) -> Self {
        Self {
            tool,
            arguments,
            role: Role::Tool,
            is_delegated: false,
            fate: Fate::Ran,
            answer: None,
        }
    }

    /// Returns whether the agent that held the conversation chose to call a tool or a delegate.
    pub fn is_agents_own(&self) -> bool {
        !self.is_delegated && matches!(self.role, Role::Tool | Role::Delegate)
    }
}

impl fmt::Display for ObservedCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.tool, shorten(self.arguments.as_str()))?;
        match &self.fate {
            Fate::Ran => Ok(()),
            Fate::Waits(decider) => write!(f, " (waits for the {decider})"),
            Fate::Repeated => write!(f, " (a repeat, not run)"),
            Fate::Refused(code) => write!(f, " (not run: {code})"),
        }
    }
}
