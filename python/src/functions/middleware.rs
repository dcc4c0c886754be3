//! Middleware that is made of Python functions. Each calls `next` by asking the engine.

use futures_util::FutureExt;
use futures_util::future::{Fuse, FusedFuture};
use handover::{
    Call, Code, Error, Json, Middleware, ModelError, NextModel, NextRun, NextTool, Outcome, Reply,
    Request, RunInfo, Text, ToolError, ToolOutput, async_trait,
};
use pyo3::prelude::*;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::models::{model_error, read_reply, write_request};
use super::tools::{CallView, read_output};
use crate::bridge::{Answer, Function, Invocation, Raised, Returned, Step};
use crate::json;
use crate::messages::{self, Edit};

/// Middleware as `_blueprint.py` defines it.
#[derive(Clone, FromPyObject)]
pub struct FunctionMiddleware {
    model_call: Option<Function>,
    tool_call: Option<Function>,
    run: Option<Function>,
}

#[async_trait]
impl Middleware for FunctionMiddleware {
    async fn model_call(
        &self,
        request: Request<'_>,
        next: NextModel<'_>,
    ) -> Result<Reply, ModelError> {
        let Some(function) = &self.model_call else {
            return next.run(request).await;
        };
        let invocation = function.invoke(&write_request(&request));
        let invocation = invocation.map_err(|raised| model_error(function, raised))?;

        let work = |changes: String| call_model(changes, &request, next);
        let show = |result: &Result<Reply, ModelError>| match result {
            Ok(reply) => Ok(Answer::json(reply)),
            Err(failure) => Err(failure.error.clone()),
        };
        match serve(invocation, work, show).await {
            (Err(Raised::PassedOn), Inner::Finished(inner)) => inner,
            (ended, Inner::Finished(Ok(inner))) => Ok(inherit(read_reply(function, ended)?, inner)),
            (ended, _) => read_reply(function, ended),
        }
    }

    async fn tool_call(&self, call: Call, next: NextTool<'_>) -> Result<ToolOutput, ToolError> {
        let Some(function) = &self.tool_call else {
            return next.run(call).await;
        };
        let invocation = function.invoke(&CallView::of(&call));
        let invocation = invocation.map_err(|raised| ToolError::Failed(raised.text()))?;

        let work = |arguments: String| call_tool(arguments, call.clone(), next);
        let (ended, inner) = serve(invocation, work, show_output).await;
        match (read_output(ended), inner) {
            (Ok(output), Inner::Finished(Ok(inner))) => output.applied_to(inner),
            (Ok(output), _) => output.into_output(),
            (Err(ToolError::Failed(cause)), inner) => Err(failure_after(inner, cause)),
            (Err(error), _) => Err(error),
        }
    }

    async fn run(&self, run: &RunInfo, next: NextRun<'_>) -> Result<Outcome, Error> {
        let Some(function) = &self.run else {
            return next.run().await;
        };
        let fail = |raised| function.error(raised, Code::Internal);
        let message = run.message.as_ref().map(|message| &message.text);
        let input = json!({"thread": run.thread, "message": message});
        let mut invocation = function.invoke(&input).map_err(fail)?;

        let number = match invocation.next().await {
            Step::Asked(number, _) => number,
            Step::Ended(Err(raised)) => return Err(fail(raised)),
            Step::Ended(Ok(_)) => {
                return Err(fail(Raised::Failed("it never called `next`".into())));
            }
        };

        // The run is seen through whatever the function does, since dropping it is like a crash.
        let result = next.run().await;
        let shown = result.as_ref().cloned();
        invocation.reply(number, shown.map(Answer::from));
        match invocation.end().await {
            Ok(_) | Err(Raised::PassedOn | Raised::Cancelled) => result,
            Err(raised) => Err(fail(raised)),
        }
    }
}

/// What has become of the work that middleware wraps, by the time that the middleware ends.
enum Inner<T> {
    NotBegun,
    Dropped,
    Finished(T),
}

/// Does `work` each time that the function calls `next`, until the function ends.
///
/// Work that the function has stopped waiting for is dropped.
async fn serve<F: Future>(
    mut invocation: Invocation,
    work: impl Fn(String) -> F,
    show: impl Fn(&F::Output) -> Result<Answer, Error>,
) -> (Result<Returned, Raised>, Inner<F::Output>) {
    let mut under_way = Box::pin(Fuse::terminated());
    let mut asked = 0;
    let mut latest = Inner::NotBegun;

    loop {
        tokio::select! {
            step = invocation.next() => match step {
                Step::Ended(ended) => return (ended, latest),
                Step::Asked(number, input) => {
                    asked = number;
                    latest = Inner::Dropped;
                    under_way.set(work(input).fuse());
                }
            },
            result = &mut under_way, if !under_way.is_terminated() => {
                match show(&result) {
                    Ok(answer) => invocation.reply(asked, Ok(answer)),
                    Err(error) => invocation.reply(asked, Err(&error)),
                }
                latest = Inner::Finished(result);
            }
        }
    }
}

/// What middleware may change of a request.
#[derive(Deserialize)]
struct RequestChanges {
    instructions: Text,
    messages: Vec<Edit>,
    /// The names of the tools that stay on offer.
    tools: Vec<String>,
    temperature: Option<f64>,
    max_tokens: Option<u32>,
    body: Map<String, Value>,
    stream: bool,
}

async fn call_model(
    changes: String,
    original: &Request<'_>,
    next: NextModel<'_>,
) -> Result<Reply, ModelError> {
    let changes: RequestChanges = json::read("the request", &changes)?;

    let mut request = original.clone();
    request.instructions = changes.instructions;
    request.messages = messages::apply(changes.messages, &original.messages)?;
    let is_kept = |name: &str| changes.tools.iter().any(|kept| kept == name);
    request.tools.retain(|tool| is_kept(&tool.name));
    request.settings.temperature = changes.temperature;
    request.settings.max_tokens = changes.max_tokens;
    request.settings.body = changes.body;

    if changes.stream {
        next.run(request).await
    } else {
        next.run_withheld(request).await
    }
}

/// Gives the reply that middleware has returned what Python was not shown of the model's own.
fn inherit(mut reply: Reply, inner: Reply) -> Reply {
    let calls = reply
        .message
        .calls
        .iter()
        .map(|call| (&call.id, &call.name));
    let inner_calls = inner
        .message
        .calls
        .iter()
        .map(|call| (&call.id, &call.name));

    // A provider refuses reasoning whose message has been changed.
    if reply.message.text == inner.message.text && calls.eq(inner_calls) {
        reply.message.reasoning = inner.message.reasoning;
    }
    reply.message.model = inner.message.model;
    reply.scripted = inner.scripted;
    reply.response_model = inner.response_model;
    reply
}

async fn call_tool(
    arguments: String,
    mut call: Call,
    next: NextTool<'_>,
) -> Result<ToolOutput, ToolError> {
    call.arguments = json::read::<Json>("the arguments", &arguments)?;
    next.run(call).await
}

/// Classifies a failure of middleware. It is a plain one only if the tool has had no effect.
fn failure_after(inner: Inner<Result<ToolOutput, ToolError>>, cause: String) -> ToolError {
    match inner {
        Inner::NotBegun | Inner::Finished(Err(ToolError::Failed(_))) => ToolError::Failed(cause),
        Inner::Finished(Err(fatal @ ToolError::Fatal(_))) => fatal,
        Inner::Dropped | Inner::Finished(_) => ToolError::Unknown(cause),
    }
}

fn show_output(result: &Result<ToolOutput, ToolError>) -> Result<Answer, Error> {
    match result {
        Ok(output) => Ok(Answer::json(&json!({"value": output.value}))),
        Err(ToolError::Fatal(error)) => Err(error.clone()),
        Err(ToolError::Unknown(cause)) => Ok(Answer::json(&json!({"unknown": cause}))),
        Err(other) => Ok(Answer::json(&json!({"failed": other.to_string()}))),
    }
}
