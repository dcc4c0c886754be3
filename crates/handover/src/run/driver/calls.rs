//! Runs the calls of one reply.
//!
//! Each call is a task of its own, so that one which blocks or panics harms no other.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use handover_core::{
    AgentIndex, Context, Error, Input, Invocation, Json, ParentAnswer, RequestedTransfer, Target,
    ToolEnd, ToolSpec,
};
use tokio::task::JoinSet;
use tracing::Instrument;

use crate::guardrail::Vault;
use crate::run::driver::Scope;
use crate::run::driver::delegates::{DelegateInbox, run_delegate};
use crate::run::driver::unstored_results::{UnstoredResult, UnstoredResults};
use crate::run::{local, logging};
use crate::team::{NextTool, Team, bad_schema};
use crate::tool::{Call, DEFAULT_TIMEOUT, ListedTools, Tool, ToolError, ToolOutput, ToolsRequest};

/// The most bytes of a tool's error that a model is shown.
const MAX_ERROR_BYTES: usize = 4000;

type ToolFuture = BoxFuture<'static, Result<ToolOutput, ToolError>>;

/// The calls that a driver has started, and the means to start more.
#[derive(Default)]
pub(super) struct CallRunner {
    /// The tools that the acting agent's sources listed.
    listed: ListedTools,
    /// The same tools, under the names that the model is offered.
    listed_tools: Vec<Tool>,
    running: JoinSet<EndedCall>,
    /// The messages of delegates. Most runs have no delegate, so this is made on first use.
    inbox: Option<Box<DelegateInbox>>,
    /// What the delegates have on the way. This too is made on first use.
    results_of_delegates: Option<Arc<UnstoredResults>>,
    /// The result that the machine was last given, if this is a delegate and has yet to store it.
    result_in_hand: Option<UnstoredResult>,
}

/// What the task of a call returns.
struct EndedCall {
    input: Input,
    unstored: Option<UnstoredResult>,
}

/// What a call runs once it has passed the middleware.
enum Work {
    Tool(Tool, Scope),
    /// The delegate's run is shared, so middleware that calls it twice does not start it twice.
    Delegate(Shared<ToolFuture>),
    /// A transfer has nothing to run, and has this result.
    Transfer(Json),
}

impl CallRunner {
    /// Asks an agent's sources for their tools, and keeps those for the calls that follow.
    pub async fn list_tools(
        &mut self,
        team: &Team,
        agent: AgentIndex,
        context: &Context,
    ) -> Result<Vec<Arc<ToolSpec>>, Error> {
        let request = tools_request(team, agent, context);
        self.listed = ListedTools::list(&team.agent(agent).tool_sources, &request).await?;
        self.offer_listed_tools(team, agent)
    }

    /// Lets an agent's sources change their tools after calls.
    pub async fn update_tools(
        &mut self,
        team: &Team,
        agent: AgentIndex,
        context: &Context,
    ) -> Result<Vec<Arc<ToolSpec>>, Error> {
        let request = tools_request(team, agent, context);
        let sources = &team.agent(agent).tool_sources;
        self.listed.update(sources, &request).await;
        self.offer_listed_tools(team, agent)
    }

    fn offer_listed_tools(
        &mut self,
        team: &Team,
        agent: AgentIndex,
    ) -> Result<Vec<Arc<ToolSpec>>, Error> {
        let agent = team.agent(agent);
        let id = &agent.spec.id;
        self.listed_tools = self
            .listed
            .offered(&agent.tool_sources, &team.tool_names(id));

        let mut specs = Vec::with_capacity(self.listed_tools.len());
        for tool in &self.listed_tools {
            let name = &tool.spec.name;
            if let Some(why) = &tool.problem {
                return Err(bad_schema(id, name, &format!("the arguments of `{name}`"), why).error);
            }
            specs.push(tool.spec.clone());
        }
        Ok(specs)
    }

    /// Starts the calls side by side, and then waits as [`CallRunner::next`] does.
    pub async fn start(
        &mut self,
        team: &Team,
        invocations: Vec<Invocation>,
        context: &Context,
        scope: &Scope,
    ) -> Input {
        for invocation in invocations {
            let Invocation {
                agent,
                index,
                call,
                key,
                target,
            } = invocation;
            let work = match target {
                // A transfer runs alone, and without middleware there is nothing to wait for.
                Target::Transfer(result) if team.call_middleware(agent).is_empty() => {
                    return call_ended(index, Ok(result.into()));
                }
                Target::Transfer(result) => Work::Transfer(result),
                Target::Tool => {
                    let tool = self.tool_named(&call.name, team, agent);
                    Work::Tool(tool.clone(), scope.clone())
                }
                Target::ArrivalTool => {
                    let tool = team.agent(agent).arrival_tool.clone();
                    let tool = tool.expect("the machine starts only tools that the agent has");
                    Work::Tool(tool, scope.clone())
                }
                Target::Delegate(delegation) => {
                    let parent = self.inbox.get_or_insert_default().link(index);
                    let mut scope = self.scope_for_delegate(scope);
                    scope.child = Some(key.clone());
                    let run = run_delegate(team.clone(), *delegation, parent, scope);
                    Work::Delegate(run.shared())
                }
            };

            let call = Call {
                thread: scope.thread.clone(),
                run: scope.run.clone().unwrap_or_default(),
                agent: team.agent(agent).spec.id.clone(),
                tool: call.name,
                arguments: call.arguments,
                key,
                context: context.clone(),
            };
            // The span is made here, in the run's task, so that it is a child of the run's span.
            let span = logging::tool_call_span(&call.agent, &call.tool, &call.key);
            let team = team.clone();
            let unstored_results = scope.unstored_results.clone();
            let task = async move {
                let result = work.run(call, &team, agent).await;
                EndedCall {
                    input: call_ended(index, result),
                    unstored: unstored_results.map(|results| results.add()),
                }
            };
            self.running.spawn(local::inherit(task.instrument(span)));
        }
        self.next().await
    }

    fn scope_for_delegate(&mut self, scope: &Scope) -> Scope {
        let mut scope = scope.clone();
        if scope.unstored_results.is_none() {
            let results = self.results_of_delegates.get_or_insert_default();
            scope.unstored_results = Some(Arc::clone(results));
        }
        scope
    }

    fn tool_named<'a>(&'a self, name: &str, team: &'a Team, agent: AgentIndex) -> &'a Tool {
        let mut tools = team.agent(agent).tools.iter().chain(&self.listed_tools);
        let tool = tools.find(|tool| tool.spec.name == name);
        tool.expect("the machine starts only tools that the agent has")
    }

    /// Returns whether any call has yet to report its end.
    pub fn is_running(&self) -> bool {
        !self.running.is_empty()
    }

    /// Waits until a running call ends, or until a delegate has a message.
    pub async fn next(&mut self) -> Input {
        let joined = match &mut self.inbox {
            None => self.running.join_next().await,
            Some(inbox) => tokio::select! {
                // A call must not end ahead of its delegate's records.
                biased;
                message = inbox.next() => return message,
                joined = self.running.join_next() => joined,
            },
        };

        // Each task catches its panics, so it fails to join only when the runtime shuts down.
        let Some(Ok(ended)) = joined else {
            return Input::Cancel;
        };
        self.result_in_hand = ended.unstored;
        ended.input
    }

    /// Does what [`CallRunner::next`] does, but only for as long as a delegate has a result to store.
    pub async fn next_while_results_are_unstored(&mut self) -> Option<Input> {
        let results = self.results_of_delegates.clone()?;
        tokio::select! {
            biased;
            () = results.drain() => None,
            input = self.next() => Some(input),
        }
    }

    /// Notes that the end of the last call to end is in the log.
    pub fn note_result_stored(&mut self) {
        self.result_in_hand = None;
    }

    /// Answers the delegate whose message came last.
    pub fn answer_delegate(&mut self, answer: ParentAnswer) {
        if let Some(inbox) = &mut self.inbox {
            inbox.answer(answer);
        }
    }

    /// Stops all running calls. Returns one result or message that had come anyway, if any had.
    pub async fn stop(&mut self) -> Option<Input> {
        self.running.abort_all();
        if let Some(inbox) = &mut self.inbox
            && let Some(message) = inbox.try_next()
        {
            return Some(message);
        }
        while let Some(joined) = self.running.join_next().await {
            if let Ok(ended) = joined {
                return Some(ended.input);
            }
        }
        None
    }
}

fn tools_request(team: &Team, agent: AgentIndex, context: &Context) -> ToolsRequest {
    let id = team.agent(agent).spec.id.clone();
    ToolsRequest::new(id, context.clone(), team.secrets().clone())
}

impl Work {
    /// Runs a call through the agent's middleware, within its timeout, and catches any panic.
    async fn run(
        &self,
        call: Call,
        team: &Team,
        agent: AgentIndex,
    ) -> Result<ToolOutput, ToolError> {
        let next = NextTool {
            layers: team.call_middleware(agent),
            tool: &|call| self.start(call, team),
        };
        let guarded = AssertUnwindSafe(next.run(call)).catch_unwind();

        let timeout = self.timeout();
        match tokio::time::timeout(timeout, guarded).await {
            Ok(Ok(result)) => result,
            // The panic may have come after the effect.
            Ok(Err(_panic)) => Err(ToolError::Unknown("the tool panicked".into())),
            Err(_elapsed) => Err(ToolError::Unknown(format!(
                "the tool timed out after {timeout:?}"
            ))),
        }
    }

    fn start(&self, call: Call, team: &Team) -> ToolFuture {
        match self {
            Self::Tool(tool, scope) => {
                run_tool(tool.clone(), call, scope.clone(), team.secrets().clone()).boxed()
            }
            Self::Delegate(run) => run.clone().boxed(),
            Self::Transfer(result) => std::future::ready(Ok(result.clone().into())).boxed(),
        }
    }

    fn timeout(&self) -> Duration {
        match self {
            Self::Tool(tool, _) => tool.timeout,
            // A delegate is bounded by its turns.
            Self::Delegate(_) => Duration::MAX,
            Self::Transfer(_) => DEFAULT_TIMEOUT,
        }
    }
}

/// Runs a tool with the real values of masked data, if this process still has the thread.
async fn run_tool(
    tool: Tool,
    mut call: Call,
    scope: Scope,
    secrets: Arc<[String]>,
) -> Result<ToolOutput, ToolError> {
    if let Some(vault) = &scope.vault {
        call.arguments = vault.restore(&call.arguments).map_err(|placeholder| {
            ToolError::Failed(format!(
                "It did not run, because `{placeholder}` stands for nothing that the user gave."
            ))
        })?;
        // An earlier tool may have set a key to such data, and the log has only its placeholder.
        if let Ok(restored) = vault.restore(call.context.as_json())
            && let Ok(context) = Context::new(&restored)
        {
            call.context = context;
        }
    }
    if let Some(fence) = &scope.fence
        && fence.ensure_held().await.is_err()
    {
        let why = "It did not run, because the store could not be reached.";
        return Err(ToolError::Failed(why.into()));
    }

    let running = async { tool.call(call, secrets).await };
    let result = match &scope.unstored_results {
        Some(results) => results.run_tool(running).await,
        None => Some(running.await),
    };
    let Some(result) = result else {
        let why = "It did not run, because the run was cancelled.";
        return Err(ToolError::Failed(why.into()));
    };
    match &scope.vault {
        Some(vault) => conceal(result, vault),
        None => result,
    }
}

/// Takes the real values of masked data out of all that a tool has said.
fn conceal(result: Result<ToolOutput, ToolError>, vault: &Vault) -> Result<ToolOutput, ToolError> {
    let in_text = |text: String| vault.conceal(&text).unwrap_or(text);
    match result {
        Ok(mut output) => {
            if let Some(value) = output.value.rewrite_strings(|text| vault.conceal(text)) {
                output.value = value;
            }
            for value in output.sets.values_mut() {
                let written = Json::from(value.clone());
                if let Some(concealed) = written.rewrite_strings(|text| vault.conceal(text)) {
                    *value = concealed.read().unwrap_or_default();
                }
            }
            if let Some(transfer) = &mut output.transfer {
                transfer.reason = in_text(transfer.reason.to_string()).into();
            }
            Ok(output)
        }
        Err(ToolError::Failed(why)) => Err(ToolError::Failed(in_text(why))),
        Err(ToolError::Unknown(why)) => Err(ToolError::Unknown(in_text(why))),
        Err(fatal) => Err(fatal),
    }
}

/// Turns what a call gave into the machine's input.
fn call_ended(call: usize, result: Result<ToolOutput, ToolError>) -> Input {
    let end = match result.and_then(ToolOutput::checked) {
        Ok(output) => ToolEnd::Done {
            output: output.value,
            attachments: output.attachments,
            transfer: output.transfer.map(|transfer| RequestedTransfer {
                to: transfer.to,
                reason: transfer.reason,
            }),
            sets: (!output.sets.is_empty()).then(|| Context::from_keys(&output.sets)),
        },
        Err(ToolError::Failed(why)) => ToolEnd::Failed(shortened(why)),
        Err(ToolError::Unknown(why)) => ToolEnd::Unknown(shortened(why)),
        Err(ToolError::Fatal(error)) => ToolEnd::Fatal(error),
    };
    Input::ToolEnded { call, end }
}

fn shortened(mut why: String) -> String {
    why.truncate(why.floor_char_boundary(MAX_ERROR_BYTES));
    why
}
