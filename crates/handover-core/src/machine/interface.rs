//! What passes between the machine and its driver. An agent is given by its index in the team.

use std::sync::Arc;

use crate::{
    Block, Command, Delegation, Error, Json, ModelError, Name, Record, Reply, Schema, Spend, Stage,
    Text, ToolCall, ToolChoice, ToolSpec,
};

/// What the driver is to do next.
#[derive(Debug)]
pub enum Effect {
    /// Run guardrails, and answer with [`Input::Verdict`].
    Check(Check),
    /// Ask an agent's tool servers what they offer, and answer with [`Input::RemoteTools`].
    ListTools {
        /// The agent.
        agent: usize,
    },
    /// Ask the acting agent's router, and answer with [`Input::Routed`].
    Route(Route),
    /// Send the acting agent's view to its model, and answer with [`Input::Reply`].
    CallModel(ModelCall),
    /// Start these tools, if any, and answer with [`Input::ToolEnded`] when one of all that are running ends.
    CallTools(Vec<Invocation>),
    /// The run cannot go on just now. It is left as if interrupted, so that it can be resumed.
    Stall(Error),
    /// The command is done.
    Stop,
}

/// What the driver tells the machine.
#[derive(Debug)]
pub enum Input {
    /// The first input, and only the first.
    Command(Command),
    /// What the guardrails found.
    Verdict(CheckResult),
    /// What the tool servers offer.
    RemoteTools(Result<Vec<Arc<ToolSpec>>, Error>),
    /// The router's target and confidence, if the case is clear.
    Routed(Option<(Name, f64)>),
    /// What the model said.
    Reply(Result<Reply, ModelError>),
    /// How the call with this index ended.
    ToolEnded(usize, ToolEnd),
    /// What the delegate of the call with this index wrote. It waits until that is stored.
    Delegated(usize, Vec<Record>),
    /// That delegate came to an [`Effect::Stall`]. Its call ends next.
    Stalled(usize, Error),
    /// The effect in flight was abandoned, and the run is to stop.
    Cancel,
}

/// Texts for guardrails to check, one guardrail after the other, each seeing the rewrites of those before it.
#[derive(Debug)]
pub struct Check {
    /// The guardrails, by name.
    pub guardrails: Vec<Name>,
    /// A message and its text files, a reply's text, or a call's arguments.
    pub texts: Vec<Text>,
    /// What the texts are.
    pub subject: Subject,
}

/// What a [`Check`] is about.
#[derive(Clone, Debug)]
pub struct Subject {
    /// The stage.
    pub stage: Stage,
    /// The acting agent.
    pub agent: Name,
    /// At the tool stage, the tool.
    pub tool: Option<Name>,
    /// Whether the text is meant to be JSON: arguments, or output under a schema.
    pub is_json: bool,
    /// The run's context.
    pub context: crate::Context,
}

/// What came of a [`Check`].
#[derive(Debug)]
pub struct CheckResult {
    /// The texts as the guardrails left them, or the objection.
    pub texts: Result<Vec<Text>, Block>,
    /// A guardrail's reason to have a call approved.
    pub ask: Option<Text>,
    /// The guardrails' own model calls.
    pub spent: Vec<Spend>,
}

/// A message for a router to judge.
#[derive(Debug)]
pub struct Route {
    /// The acting agent.
    pub agent: usize,
    /// The user's message.
    pub text: Text,
    /// Whether the agent's view holds more than that.
    pub has_earlier_messages: bool,
}

/// All of a request but the messages, which are borrowed from [`ThreadState::view`](crate::ThreadState::view).
#[derive(Debug)]
pub struct ModelCall {
    /// The acting agent.
    pub agent: usize,
    /// The run's id.
    pub run: Name,
    /// The system prompt.
    pub instructions: Text,
    /// Tools, and then transfers.
    pub tools: Vec<Arc<ToolSpec>>,
    /// Whether one must be called.
    pub tool_choice: ToolChoice,
    /// The shape of the answer.
    pub output: Option<Schema>,
    /// The guardrails that text must pass on its way to the user; none if no text is to be shown as it arrives.
    pub shown_through: Option<Vec<Name>>,
}

/// One tool, delegate or transfer to run.
#[derive(Debug)]
pub struct Invocation {
    /// The acting agent.
    pub agent: usize,
    /// The index to report its end under.
    pub index: usize,
    /// The call.
    pub call: ToolCall,
    /// The same for every try of this call, and for no other call.
    pub key: Name,
    /// For a delegate, its work.
    pub delegation: Option<Box<Delegation>>,
    /// For a transfer, the result to give unless middleware objects.
    pub transfer_result: Option<Json>,
}

/// How a tool ended.
#[derive(Debug)]
pub enum ToolEnd {
    /// With a result, and perhaps the target and reason of a transfer.
    Done(Json, Option<(Name, Text)>),
    /// With an error.
    Failed(String),
    /// With no word on whether it had its effect.
    Lost(String),
}
