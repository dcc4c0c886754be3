//! What passes between the machine and its driver.

use std::ops::Range;
use std::sync::Arc;

use crate::attachment::Attachment;
use crate::context::Context;
use crate::error::Error;
use crate::json::Json;
use crate::log::{Block, Rejection, RequestedTransfer, Stage, ToolChoice};
use crate::machine::command::Command;
use crate::machine::delegation::{DelegateMessage, DelegateRequest, Delegation, ParentAnswer};
use crate::machine::new_run::NewRun;
use crate::message::ToolCall;
use crate::outcome::Spend;
use crate::reply::{ModelError, Reply};
use crate::team::{AgentIndex, Schema, ToolSpec};
use crate::text::{Name, Text};

/// An `Effect` is what the driver is to do next.
#[derive(Debug)]
pub enum Effect {
    /// Run guardrails, and answer with [`Input::Checked`].
    Check(Check),
    /// Ask this agent's tool sources what they offer, and answer with [`Input::ToolsListed`].
    ListTools(AgentIndex),
    /// Let an agent's sources change their tools after calls, and answer as for a list.
    UpdateTools(AgentIndex),
    /// Ask an agent's router, and answer with [`Input::Routed`].
    Route(RouterCall),
    /// Send the acting agent's view to its model, and answer with [`Input::ModelEnded`].
    CallModel(ModelCall),
    /// Read the messages that wait for the thread, and answer with [`Input::Messages`].
    ReadMessages,
    /// Start these calls side by side, and then do as for [`Effect::AwaitCalls`].
    StartCalls(Vec<Invocation>),
    /// Wait for the calls that are running. Answer with [`Input::ToolEnded`] when one ends, or with
    /// [`Input::FromDelegate`] when a delegate has a message.
    AwaitCalls,
    /// Answer the delegate whose message came last, and then do as for [`Effect::AwaitCalls`].
    AnswerDelegate(ParentAnswer),
    /// Pass this to the parent's machine, and answer with [`Input::FromParent`].
    AskParent(DelegateRequest),
    /// Give up for now. The run is left as if a crash had cut it short, so that it can be resumed.
    Stall(Error),
    /// The command is done.
    Stop,
}

/// An `Input` is what the driver tells the machine.
#[derive(Debug)]
pub enum Input {
    /// The caller's command, which is the first input and only the first.
    Command(Command),
    /// The guardrails have given their verdict.
    Checked(CheckResult),
    /// The tool sources have listed their tools.
    ToolsListed(Result<Vec<Arc<ToolSpec>>, Error>),
    /// The router has answered, with a choice if the case is clear.
    Routed(Option<RouterChoice>),
    /// The model call has ended.
    ModelEnded {
        /// How it ended.
        end: ModelEnd,
        /// The text that the user has seen of the reply. It has passed the masks.
        shown: Text,
        /// The models that failed, in the order in which they were asked.
        failed: Vec<FailedModel>,
    },
    /// These messages wait for the thread, the oldest first.
    Messages(Vec<NewRun>),
    /// A running call has ended.
    ToolEnded {
        /// The call's [`Invocation::index`].
        call: usize,
        /// How it ended.
        end: ToolEnd,
    },
    /// The delegate of a running call has a message, and waits for the answer.
    FromDelegate {
        /// The call's [`Invocation::index`].
        call: usize,
        /// The message.
        message: DelegateMessage,
    },
    /// The parent has answered this delegate's request.
    FromParent(ParentAnswer),
    /// The last effect was abandoned, and the run is to end as cancelled.
    Cancel,
    /// None of the calls of the last effect was started, and the run is to end as cancelled.
    CancelUnstarted,
    /// The last effect was not performed, and the run is to fail with this error.
    Fail(Error),
}

/// A `Check` holds texts for guardrails to check.
///
/// The guardrails give their verdicts in order, and each sees the rewrites of those before it.
#[derive(Debug)]
pub struct Check {
    /// The guardrails' names.
    pub guardrails: Vec<Name>,
    /// The texts: a message and its files, a reply's text, or a call's arguments or result.
    pub texts: Vec<Text>,
    /// What the texts are.
    pub subject: Subject,
    /// What becomes of a text that a guardrail blocks.
    pub on_block: OnBlock,
}

/// What a [`Check`] does about a text that a guardrail blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnBlock {
    /// The check stops, and lets none of its texts through.
    Stop,
    /// That text becomes empty, and the check goes on.
    Withhold,
}

/// A `Subject` says what a [`Check`] is about.
#[derive(Clone, Debug)]
pub struct Subject {
    /// Whether the texts are input, output, a call or a result.
    pub stage: Stage,
    /// The acting agent.
    pub agent: Name,
    /// The tool, if the text is a call or a result.
    pub tool: Option<Name>,
    /// Whether the text is meant to be JSON, as arguments and output under a schema are.
    pub is_json: bool,
    /// The run's context.
    pub context: Context,
}

/// A `CheckResult` is what came of a [`Check`].
#[derive(Debug)]
pub struct CheckResult {
    /// The texts as the guardrails left them, or why they let none through.
    pub texts: Result<Vec<Text>, CheckFailure>,
    /// A guardrail's reason to have the call approved.
    pub ask: Option<Text>,
    /// The guardrails' own model calls.
    pub spent: Vec<Spend>,
}

/// A `CheckFailure` says why guardrails let nothing through.
#[derive(Debug)]
pub enum CheckFailure {
    /// A guardrail objected.
    Blocked(Block),
    /// A guardrail could give no verdict. That says nothing about the text, so the run fails.
    NoVerdict(Error),
}

/// A `RouterCall` is a message for a router to judge.
#[derive(Debug)]
pub struct RouterCall {
    /// The agent whose router is asked.
    pub agent: AgentIndex,
    /// The acting agent, if that is another one.
    pub holder: Option<Name>,
    /// The user's message.
    pub message: Text,
    /// Whether the acting agent's view holds more than that message.
    pub has_earlier_messages: bool,
    /// The agents that the router may choose.
    pub handoffs: Vec<Name>,
}

/// A `RouterChoice` is the agent that a router picked.
#[derive(Debug)]
pub struct RouterChoice {
    /// The agent's id.
    pub to: Name,
    /// How sure the router is, from 0 to 1.
    pub confidence: Option<f64>,
    /// Whether the choice is only to be logged, while the model decides.
    pub is_audit: bool,
}

/// A `ModelCall` is all of a request but its messages.
///
/// The driver borrows those from [`ThreadState::view_without`](crate::ThreadState::view_without).
#[derive(Debug)]
pub struct ModelCall {
    /// The acting agent.
    pub agent: AgentIndex,
    /// The models to try in turn, as indexes into the agent's own model and then its fallbacks.
    pub models: Range<usize>,
    /// The run's id.
    pub run: Name,
    /// The system prompt.
    pub instructions: Text,
    /// The tools on offer, with the transfers last.
    pub tools: Vec<Arc<ToolSpec>>,
    /// What the model is not sent, if it keeps repeating its calls.
    pub withheld: Option<Box<Withheld>>,
    /// Whether a request that fails may be sent again as it is.
    pub may_retry: bool,
    /// Whether the model must call a tool.
    pub tool_choice: ToolChoice,
    /// The shape of the answer.
    pub output: Option<Schema>,
    /// The guardrails that the reply's text must pass on its way to the user. This is `None` if no
    /// text is to be shown as it arrives.
    pub stream_through: Option<Vec<Name>>,
}

/// `Withheld` lists what is kept from a model that repeats its calls, so that it answers.
#[derive(Debug)]
pub struct Withheld {
    /// The tools that it would have been offered.
    pub tools: Vec<Arc<ToolSpec>>,
    /// The positions of the results of its repeats.
    pub repeats: Vec<usize>,
    /// Whether its other calls are told in words, so that it has none to copy.
    pub retells_calls: bool,
}

/// A `ModelEnd` says how a [`ModelCall`] ended.
#[derive(Debug)]
pub enum ModelEnd {
    /// A model, or middleware, gave a reply.
    Replied(Reply),
    /// No model gave a whole reply.
    Failed(ModelError),
    /// The call was abandoned, and the run is to end as cancelled.
    Cancelled,
    /// A message waits that [can join](crate::Machine::can_join) the run, and the user has seen
    /// nothing of the reply.
    Superseded(Draft),
}

/// A `Draft` says how far a model call had come when a new message superseded it.
#[derive(Debug)]
pub enum Draft {
    /// The request was never sent.
    Unsent,
    /// The model had begun to answer.
    Begun,
    /// The model had given this reply.
    Finished(Reply),
}

/// A `FailedModel` says how one of the models of a [`ModelCall`] failed.
#[derive(Clone, Copy, Debug)]
pub struct FailedModel {
    /// What its provider held against the request, if anything.
    pub rejection: Option<Rejection>,
    /// The provider's HTTP status, if it gave one.
    pub status: Option<u16>,
    /// Whether the provider said how long to wait.
    pub has_asked_to_wait: bool,
    /// Whether the next model was asked after it.
    pub has_fallen_back: bool,
}

impl FailedModel {
    /// Describes a model that has just failed.
    pub fn of(failure: &ModelError) -> Self {
        Self {
            rejection: failure.rejection,
            status: failure.error.provider_status(),
            has_asked_to_wait: failure.error.retry_after().is_some(),
            has_fallen_back: false,
        }
    }
}

/// An `Invocation` is one call to run.
#[derive(Debug)]
pub struct Invocation {
    /// The acting agent, or the receiver whose arrival tool this is.
    pub agent: AgentIndex,
    /// The call's place in its reply. The driver reports the call's end under this index.
    pub index: usize,
    /// The call.
    pub call: ToolCall,
    /// The idempotency key, which is the same for every try of this call and for no other call.
    pub key: Name,
    /// What the call runs.
    pub target: Target,
}

/// A `Target` is what a call runs, once it has passed the agent's middleware.
#[derive(Debug)]
pub enum Target {
    /// The agent's tool of the call's name.
    Tool,
    /// The agent's arrival tool.
    ArrivalTool,
    /// A delegate, on a machine of its own.
    Delegate(Box<Delegation>),
    /// Nothing, since the machine applies a transfer itself. The call has this result.
    Transfer(Json),
}

/// A `ToolEnd` says how a running call ended.
#[derive(Debug)]
pub enum ToolEnd {
    /// The call gave a result.
    Done {
        /// The result.
        output: Json,
        /// The images and files that come with the result.
        attachments: Vec<Attachment>,
        /// The transfer that the tool asks for, if any.
        transfer: Option<RequestedTransfer>,
        /// The keys that the tool sets in the context, beside any that its result sets.
        sets: Option<Context>,
    },
    /// The call failed, and the model is told why.
    Failed(String),
    /// The call gave no result, and may have had its effect. The model is told why.
    Unknown(String),
    /// The call met a mistake in the application, which fails the run.
    Fatal(Error),
}
