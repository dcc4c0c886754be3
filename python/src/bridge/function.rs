//! Calls a Python function from the engine.
//!
//! The function runs as a task on the caller's loop. Before it ends it may ask things of the engine,
//! as middleware does to have the rest of the work done.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use handover::{Code, Error};
use pyo3::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::block_in_place;
use tokio::time::timeout;

use super::error::describe;
use super::{Answer, Caller};
use crate::blueprint::Blueprint;
use crate::functions::ToolDefinition;
use crate::json;

/// How long a run waits for a function that has no timeout of its own, such as a condition.
const TIME_LIMIT: Duration = Duration::from_secs(30);

static NEXT_INVOCATION: AtomicU64 = AtomicU64::new(0);

/// A `Function` stands for a `Handler` of `_bridge.py`.
#[derive(Clone)]
pub struct Function {
    name: Arc<str>,
    handler: Handler,
}

#[derive(Clone)]
struct Handler(Arc<Py<PyAny>>);

impl<'py> FromPyObject<'_, 'py> for Function {
    type Error = PyErr;

    fn extract(handler: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let name: String = handler.getattr("name")?.extract()?;
        Ok(Self {
            name: name.into(),
            handler: Handler(Arc::new(handler.to_owned().unbind())),
        })
    }
}

impl<'py> IntoPyObject<'py> for Handler {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        Ok(self.0.bind(py).clone())
    }
}

impl Function {
    /// Returns the name of the programmer's function.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Starts the function. Dropping the invocation cancels its task.
    pub fn invoke(&self, input: &impl Serialize) -> Result<Invocation, Raised> {
        let (sender, steps) = unbounded_channel();
        let number = NEXT_INVOCATION.fetch_add(1, Ordering::Relaxed);
        let arguments = (
            number,
            self.handler.clone(),
            json::write(input),
            Line(sender),
        );

        match Caller::current() {
            Some(caller) if caller.post("on_call", arguments) => Ok(Invocation {
                caller,
                number,
                steps,
                has_ended: false,
            }),
            _ => Err(Raised::Failed("its event loop has closed".into())),
        }
    }

    /// Calls the function, and waits for what it returns.
    pub async fn call(&self, input: &impl Serialize) -> Result<Returned, Raised> {
        self.invoke(input)?.end().await
    }

    /// Calls the function, and waits for no longer than the time limit. A failure has `code`.
    pub async fn call_in_time(
        &self,
        input: &impl Serialize,
        code: Code,
    ) -> Result<Returned, Error> {
        let result = match timeout(TIME_LIMIT, self.call(input)).await {
            Ok(result) => result,
            Err(_) => Err(Raised::Failed(format!("it took over {TIME_LIMIT:?}"))),
        };
        result.map_err(|raised| self.error(raised, code))
    }

    /// Does what [`Function::call_in_time`] does, for a part of the engine that cannot await.
    ///
    /// The thread's other tasks move to another one meanwhile.
    pub fn call_blocking(&self, input: &impl Serialize, code: Code) -> Result<Returned, Error> {
        block_in_place(|| Handle::current().block_on(self.call_in_time(input, code)))
    }

    /// Has the function called, and waits for nothing.
    pub fn notify(&self, input: &impl Serialize) {
        if let Some(caller) = Caller::current() {
            caller.post("on_notice", (self.handler.clone(), json::write(input)));
        }
    }

    /// Returns the error with which a run fails because the function has raised an exception.
    pub fn error(&self, raised: Raised, code: Code) -> Error {
        if let Raised::Error(error) = raised {
            return error;
        }
        let message = format!("the function `{}` failed: {}", self.name, raised.text());
        let hint = "its traceback went to the logger `handover`";
        Error::new(code, message, hint)
    }
}

/// What a function has returned.
#[derive(FromPyObject)]
pub enum Returned {
    /// Any data, as JSON.
    Json(String),
    /// What a source of tools lists.
    Tools(Vec<ToolDefinition>),
    /// The team that a module holds.
    Team(#[pyo3(from_py_with = extract_boxed)] Box<Blueprint>),
}

fn extract_boxed(blueprint: &Bound<'_, PyAny>) -> PyResult<Box<Blueprint>> {
    blueprint.extract().map(Box::new)
}

impl Returned {
    /// Decodes the data.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let json = match self {
            Self::Json(json) => json,
            Self::Tools(_) | Self::Team(_) => "null",
        };
        json::read("what the function returned", json)
    }
}

/// How a function has failed.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Raised {
    /// It raised an ordinary exception.
    Failed(String),
    /// It may have had its effect, since it timed out or lost a connection.
    Unknown(String),
    /// It raised a `HandoverError`.
    Error(Error),
    /// A model's server answered it with an error status.
    Provider {
        status: u16,
        body: String,
        headers: Vec<(String, String)>,
    },
    /// It let through the error that the engine gave it.
    PassedOn,
    /// Its task was cancelled, or its loop was closed.
    Cancelled,
}

impl Raised {
    /// Says what happened.
    pub fn text(&self) -> String {
        match self {
            Self::Failed(text) | Self::Unknown(text) => text.clone(),
            Self::Error(error) => error.message().to_owned(),
            Self::Provider { status, .. } => format!("a server answered {status}"),
            Self::PassedOn => "the work that it wraps failed".to_owned(),
            Self::Cancelled => "it was cancelled".to_owned(),
        }
    }
}

/// What a function tells the engine.
pub enum Step {
    /// The function asks something, under a number for the answer.
    Asked(u64, String),
    Ended(Result<Returned, Raised>),
}

/// The function's end of an [`Invocation`].
#[pyclass(frozen, module = "handover._native")]
pub struct Line(UnboundedSender<Step>);

#[pymethods]
impl Line {
    fn ask(&self, number: u64, json: String) {
        self.send(Step::Asked(number, json));
    }

    fn finish(&self, value: Returned) {
        self.send(Step::Ended(Ok(value)));
    }

    fn fail(&self, json: &str) {
        let raised = json::read("an exception", json).unwrap_or_else(Raised::Error);
        self.send(Step::Ended(Err(raised)));
    }
}

impl Line {
    fn send(&self, step: Step) {
        // The engine has stopped waiting if the call timed out or its run was cancelled.
        let _ = self.0.send(step);
    }
}

/// One call of a function that is under way.
pub struct Invocation {
    caller: Caller,
    number: u64,
    steps: UnboundedReceiver<Step>,
    has_ended: bool,
}

impl Invocation {
    /// Waits for the function's next step. It is safe to drop this future.
    pub async fn next(&mut self) -> Step {
        let step = self.steps.recv().await;
        let step = step.unwrap_or(Step::Ended(Err(Raised::Cancelled)));
        self.has_ended = matches!(step, Step::Ended(_));
        step
    }

    /// Waits for the function's end, and refuses whatever it still asks.
    pub async fn end(mut self) -> Result<Returned, Raised> {
        loop {
            match self.next().await {
                Step::Ended(result) => return result,
                Step::Asked(number, _) => {
                    let error =
                        Error::new(Code::WrongState, "the work is done", "call `next` once");
                    self.reply(number, Err(&error));
                }
            }
        }
    }

    /// Answers what the function has asked under `number`.
    pub fn reply(&self, number: u64, result: Result<Answer, &Error>) {
        match result {
            Ok(answer) => self.caller.post("on_reply", (number, answer)),
            Err(error) => self.caller.post("on_refusal", (number, describe(error))),
        };
    }
}

impl Drop for Invocation {
    fn drop(&mut self) {
        if !self.has_ended {
            self.caller.post("on_call_dropped", (self.number,));
        }
    }
}
