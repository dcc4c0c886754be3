//! Code around model calls, tool calls and runs.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use handover_core::{Error, Message, ModelError, Name, Outcome, Rejection, Reply, UserMessage};

use crate::{Call, Deltas, Model, Request, ToolError, ToolOutput};

pub(crate) type Layers = [Arc<dyn Middleware>];

/// Wraps one agent's model calls and tool calls; the root's also wraps every run. The first added is outermost.
///
/// ```
/// use handover::{Call, Middleware, NextTool, ToolError, ToolOutput, async_trait};
///
/// struct Timed;
///
/// #[async_trait]
/// impl Middleware for Timed {
///     async fn tool_call(&self, call: Call, next: NextTool<'_>) -> Result<ToolOutput, ToolError> {
///         let (tool, start) = (call.tool.clone(), std::time::Instant::now());
///         let result = next.run(call).await;
///         eprintln!("{tool} took {:?}", start.elapsed());
///         result
///     }
/// }
/// ```
#[async_trait]
pub trait Middleware: Send + Sync + 'static {
    /// Around each model call. What it changes in the request is not stored. Its reply passes the output guardrails.
    async fn model_call(
        &self,
        request: Request<'_>,
        next: NextModel<'_>,
    ) -> Result<Reply, ModelError> {
        next.run(request).await
    }

    /// Around each tool call and transfer, after guardrails and approval and within the tool's timeout. An error
    /// stops a transfer.
    async fn tool_call(&self, call: Call, next: NextTool<'_>) -> Result<ToolOutput, ToolError> {
        next.run(call).await
    }

    /// Around each run and each time that one goes on, if this is the root's middleware.
    async fn run(&self, _run: &RunInfo, next: NextRun<'_>) -> Result<Outcome, Error> {
        next.run().await
    }
}

/// The rest of the way to the model.
#[derive(Clone, Copy)]
pub struct NextModel<'a> {
    pub(crate) layers: &'a Layers,
    /// The agent's model, and then its fallbacks.
    pub(crate) models: &'a [Model],
    pub(crate) deltas: &'a Deltas<'a>,
}

impl NextModel<'_> {
    /// Calls the model. Its text streams to the user as it arrives.
    pub async fn run(self, request: Request<'_>) -> Result<Reply, ModelError> {
        if let Some((layer, layers)) = self.layers.split_first() {
            return layer
                .model_call(request, NextModel { layers, ..self })
                .await;
        }
        let (first, fallbacks) = self
            .models
            .split_first()
            .expect("a team is built only if each agent has a model");
        let mut result = first.complete(&request, self.deltas).await;
        for model in fallbacks {
            // Too long a context is mended by trimming it, and text that was shown cannot be taken back.
            let may_fall_back = |error: &&ModelError| {
                error.rejection != Some(Rejection::TooLong) && !self.deltas.has_shown_text()
            };
            let Some(earlier) = result.as_ref().err().filter(may_fall_back).cloned() else {
                break;
            };
            result = model
                .complete(&request, self.deltas)
                .await
                .map_err(|error| ModelError {
                    error: error.error.within(format_args!(
                        "{}; then its fallback failed too",
                        earlier.error.message()
                    )),
                    rejection: error.rejection.or(earlier.rejection),
                    partial: error.partial,
                });
        }
        result
    }

    /// Calls the model without streaming. Use this if you may change or replace its text.
    pub async fn run_withheld(self, request: Request<'_>) -> Result<Reply, ModelError> {
        NextModel {
            deltas: &Deltas::none(),
            ..self
        }
        .run(request)
        .await
    }
}

type ToolFuture = BoxFuture<'static, Result<ToolOutput, ToolError>>;

/// The rest of the way to the tool.
#[derive(Clone, Copy)]
pub struct NextTool<'a> {
    pub(crate) layers: &'a Layers,
    pub(crate) tool: &'a (dyn Fn(Call) -> ToolFuture + Sync),
}

impl NextTool<'_> {
    /// Runs the tool.
    pub async fn run(self, call: Call) -> Result<ToolOutput, ToolError> {
        match self.layers.split_first() {
            Some((layer, layers)) => layer.tool_call(call, NextTool { layers, ..self }).await,
            None => (self.tool)(call).await,
        }
    }
}

/// What middleware is told of a run.
#[derive(Debug)]
#[non_exhaustive]
pub struct RunInfo {
    /// The stored thread, if any.
    pub thread: Option<Name>,
    /// The user's message, before any guardrail; none if an earlier run goes on.
    pub message: Option<UserMessage>,
}

/// The rest of the way to the run.
pub struct NextRun<'a> {
    pub(crate) layers: &'a Layers,
    pub(crate) info: &'a RunInfo,
    pub(crate) run: BoxFuture<'a, Result<Outcome, Error>>,
}

impl NextRun<'_> {
    /// Does the run. If this is never called, nothing is stored.
    pub async fn run(self) -> Result<Outcome, Error> {
        match self.layers.split_first() {
            Some((layer, layers)) => layer.run(self.info, NextRun { layers, ..self }).await,
            None => self.run.await,
        }
    }
}

/// Middleware that keeps a long thread within a budget of tokens, by leaving whole old exchanges out of the request.
///
/// It drops about half the budget at a time, so that the start of the request stays the same for many turns and the
/// provider's prompt cache keeps hitting. The current exchange is never dropped. Tokens are estimated on the high
/// side, at three bytes each.
#[derive(Clone, Copy, Debug)]
pub struct ContextWindow {
    budget: usize,
}

impl ContextWindow {
    /// The budget covers instructions, tools and messages.
    pub fn new(tokens: usize) -> Self {
        Self { budget: tokens }
    }

    /// How many messages to drop. Cuts are counted from the thread's start, so they stay put as it grows.
    fn cut(&self, request: &Request<'_>) -> usize {
        let tools = request
            .tools
            .iter()
            .map(|it| it.name.len() + it.description.len() + it.parameters.json().as_str().len());
        let room = self
            .budget
            .saturating_sub((request.instructions.len() + tools.sum::<usize>()) / 3);
        let total: usize = request
            .messages
            .iter()
            .map(|message| message.estimated_tokens())
            .sum();
        let to_drop = total
            .saturating_sub(room)
            .next_multiple_of((room / 2).max(1));
        let (mut cut, mut dropped) = (0, 0);
        for (index, message) in request
            .messages
            .iter()
            .enumerate()
            .take_while(|_| to_drop > 0)
        {
            if matches!(**message, Message::User(_)) {
                cut = index;
                if dropped >= to_drop {
                    break;
                }
            }
            dropped += message.estimated_tokens();
        }
        cut
    }
}

#[async_trait]
impl Middleware for ContextWindow {
    async fn model_call(
        &self,
        mut request: Request<'_>,
        next: NextModel<'_>,
    ) -> Result<Reply, ModelError> {
        request.messages.drain(..self.cut(&request));
        next.run(request).await
    }
}
