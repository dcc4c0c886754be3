//! Code around model calls, tool calls and runs.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use handover_core::{Error, FailedModel, ModelError, Name, Outcome, Rejection, Reply, UserMessage};
use parking_lot::Mutex;

use crate::model::{Deltas, Model, Request};
use crate::tool::{Call, ToolError, ToolOutput};

/// Middleware in the order in which it is entered.
pub(crate) type Layers = [Arc<dyn Middleware>];

/// `Middleware` wraps model calls, tool calls and runs. Each method passes the work on by default.
///
/// Add it to one agent with [`Agent::middleware`](crate::Agent::middleware), or to all with
/// [`TeamBuilder::middleware`](crate::TeamBuilder::middleware). The team's middleware is outside an
/// agent's, and what was added first is outermost.
///
/// ```
/// use std::time::Instant;
///
/// use handover::{Call, Middleware, NextTool, ToolError, ToolOutput, async_trait};
///
/// struct Timed;
///
/// #[async_trait]
/// impl Middleware for Timed {
///     async fn tool_call(&self, call: Call, next: NextTool<'_>) -> Result<ToolOutput, ToolError> {
///         let tool = call.tool.clone();
///         let start = Instant::now();
///         let result = next.run(call).await;
///         eprintln!("{tool} took {:?}", start.elapsed());
///         result
///     }
/// }
/// ```
#[async_trait]
pub trait Middleware: Send + Sync + 'static {
    /// Wraps each model call.
    ///
    /// Changes to the request are not stored. The reply that this returns still passes the output
    /// guardrails.
    async fn model_call(
        &self,
        request: Request<'_>,
        next: NextModel<'_>,
    ) -> Result<Reply, ModelError> {
        next.run(request).await
    }

    /// Wraps each tool call and each transfer.
    ///
    /// It is called after the guardrails and the approval, and within the tool's timeout. An error
    /// stops a transfer.
    async fn tool_call(&self, call: Call, next: NextTool<'_>) -> Result<ToolOutput, ToolError> {
        next.run(call).await
    }

    /// Wraps a run, and is called again each time that the run is resumed.
    ///
    /// The middleware of the team and of the root wraps every run from start to end.
    ///
    /// The middleware of another agent wraps the part in which that agent acts. If the agent hands
    /// the conversation on, `next` returns the outcome so far, whose status is
    /// [`Running`](crate::Status::Running). Returning an error at that point, or in place of
    /// calling `next` after a transfer, fails the run.
    ///
    /// Dropping `next` midway is like a crash, which [`Thread::resume`](crate::Thread::resume)
    /// recovers from.
    async fn run(&self, _run: &RunInfo, next: NextRun<'_>) -> Result<Outcome, Error> {
        next.run().await
    }
}

/// The rest of the way to the model: any inner middleware, and then the model itself.
#[derive(Clone, Copy)]
pub struct NextModel<'a> {
    pub(crate) layers: &'a Layers,
    /// The models to try in turn.
    pub(crate) models: &'a [Model],
    /// The models that have failed.
    pub(crate) failed: &'a Mutex<Vec<FailedModel>>,
    pub(crate) deltas: &'a Deltas<'a>,
}

impl NextModel<'_> {
    /// Calls the model. Its text streams to the user as it arrives.
    pub async fn run(self, request: Request<'_>) -> Result<Reply, ModelError> {
        match self.layers.split_first() {
            Some((layer, layers)) => {
                let next = NextModel { layers, ..self };
                layer.model_call(request, next).await
            }
            None => self.try_each_model(&request).await,
        }
    }

    /// Calls the model without streaming. Use this if you may change or replace its text.
    pub async fn run_withheld(self, request: Request<'_>) -> Result<Reply, ModelError> {
        let silent = NextModel {
            deltas: &Deltas::none(),
            ..self
        };
        silent.run(request).await
    }

    /// Calls the agent's model, and then its fallbacks for as long as the calls fail.
    async fn try_each_model(self, request: &Request<'_>) -> Result<Reply, ModelError> {
        // Middleware may call this more than once, and only the last call counts.
        self.failed.lock().clear();

        let mut last_failure: Option<ModelError> = None;
        for model in self.models {
            if let Some(previous) = self.failed.lock().last_mut() {
                previous.has_fallen_back = true;
            }
            let mut failure = match model.complete(request, self.deltas).await {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
            self.failed.lock().push(FailedModel::of(&failure));
            if let Some(earlier) = &last_failure {
                failure = failure.after(earlier);
            }

            // A request that is too long is mended by trimming, and shown text cannot be taken back.
            if failure.rejection == Some(Rejection::TooLong) || self.deltas.has_shown_text() {
                return Err(failure);
            }
            last_failure = Some(failure);
        }
        Err(last_failure.expect("a team is built only if each agent has a model"))
    }
}

/// The rest of the way to the tool: any inner middleware, and then the tool itself.
#[derive(Clone, Copy)]
pub struct NextTool<'a> {
    pub(crate) layers: &'a Layers,
    pub(crate) tool: &'a (dyn Fn(Call) -> BoxFuture<'static, Result<ToolOutput, ToolError>> + Sync),
}

impl NextTool<'_> {
    /// Runs the tool.
    pub async fn run(self, call: Call) -> Result<ToolOutput, ToolError> {
        match self.layers.split_first() {
            Some((layer, layers)) => {
                let next = NextTool { layers, ..self };
                layer.tool_call(call, next).await
            }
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
    /// The user's message before any guardrail, or a delegate's task. There is none if an earlier
    /// run is being resumed.
    pub message: Option<UserMessage>,
}

/// The rest of the way to the run: any inner middleware, and then the run itself.
pub struct NextRun<'a> {
    pub(crate) layers: &'a Layers,
    pub(crate) info: &'a RunInfo,
    pub(crate) run: BoxFuture<'a, Result<Outcome, Error>>,
}

impl NextRun<'_> {
    /// Does the work that the middleware wraps.
    ///
    /// If this is never called at the start of a run, nothing is stored. If it is never called
    /// after a transfer, the run ends there.
    pub async fn run(self) -> Result<Outcome, Error> {
        match self.layers.split_first() {
            Some((layer, layers)) => {
                let info = self.info;
                let next = NextRun { layers, ..self };
                layer.run(info, next).await
            }
            None => self.run.await,
        }
    }
}
