//! The Python code that waits for a piece of work, and on whose loop that work calls functions.

use std::mem;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use handover::{CancellationToken, Code, Error, RunLocal};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use serde::Serialize;

use super::error::describe;
use super::{Address, runtime};
use crate::json;
use crate::runs::Outcome;

/// The callers that adopt the work which no Python code has started, such as a server's runs.
static HOSTS: Mutex<Vec<Caller>> = Mutex::new(Vec::new());

/// A `Caller` stands for one `Operation` of `_bridge.py`.
#[derive(Clone)]
pub struct Caller {
    address: Address,
    operation: Arc<Py<PyAny>>,
    /// The events that the loop has been told of, and has not yet taken.
    unread: Unread,
}

impl<'py> FromPyObject<'_, 'py> for Caller {
    type Error = PyErr;

    fn extract(operation: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(Self {
            address: operation.getattr("address")?.extract()?,
            operation: Arc::new(operation.to_owned().unbind()),
            unread: Unread::default(),
        })
    }
}

impl Caller {
    /// Returns the caller of the work that this task is a part of.
    pub fn current() -> Option<Self> {
        match RunLocal::get::<Self>() {
            Some(caller) => Some(Self::clone(&caller)),
            None => HOSTS.lock().last().cloned(),
        }
    }

    /// Makes this the caller of all work that has no other, until the guard is dropped.
    pub fn host(&self) -> Hosting {
        HOSTS.lock().push(self.clone());
        Hosting(self.clone())
    }

    /// Does work on the engine's threads, and tells the operation what came of it.
    ///
    /// The work is given a token, which is cancelled if the caller is.
    pub fn start<F>(&self, work: impl FnOnce(CancellationToken) -> F) -> Work
    where
        F: Future<Output = Result<Answer, Error>> + Send + 'static,
    {
        let token = CancellationToken::new();
        let work = RunLocal::new(self.clone()).scope(work(token.clone()));
        let caller = self.clone();
        let task = async move {
            let result = AssertUnwindSafe(work).catch_unwind().await;
            caller.finish(result.unwrap_or_else(|_| Err(panicked())));
        };

        match runtime::get() {
            Ok(runtime) => drop(runtime.spawn(task)),
            Err(error) => self.finish(Err(error)),
        }
        Work { token }
    }

    /// Has the loop call a method of the operation. Returns `false` if the loop is gone.
    pub fn post<A>(&self, method: &'static str, arguments: A) -> bool
    where
        A: for<'py> IntoPyObject<'py, Output = Bound<'py, PyTuple>, Error = PyErr> + Send + 'static,
    {
        self.address.post(&self.operation, method, arguments)
    }

    /// Passes an event on. Those that come before the loop looks travel together.
    pub fn emit(&self, event: &impl Serialize) {
        let event = json::write(event);
        let mut unread = self.unread.0.lock();
        let is_first = unread.is_empty();
        unread.push(event);
        drop(unread);

        if is_first {
            self.post("on_events", (self.unread.clone(),));
        }
    }

    fn finish(&self, result: Result<Answer, Error>) {
        match result {
            Ok(answer) => self.post("on_answer", (answer,)),
            Err(error) => self.post("on_error", describe(&error)),
        };
    }
}

/// The JSON of some events. Converting it takes them, as one array.
#[derive(Clone, Default)]
struct Unread(Arc<Mutex<Vec<String>>>);

impl<'py> IntoPyObject<'py> for Unread {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let events = mem::take(&mut *self.0.lock());
        let array = format!("[{}]", events.join(","));
        Ok(array.into_pyobject(py)?.into_any())
    }
}

/// Ends [`Caller::host`] when it is dropped.
pub struct Hosting(Caller);

impl Drop for Hosting {
    fn drop(&mut self) {
        let mut hosts = HOSTS.lock();
        hosts.retain(|host| !Arc::ptr_eq(&host.operation, &self.0.operation));
    }
}

/// What a piece of work gives its caller.
#[derive(IntoPyObject)]
pub enum Answer {
    /// Any data, as JSON.
    Json(String),
    /// A run's outcome, which holds more than its JSON does.
    Outcome(Outcome),
}

impl Answer {
    /// Encodes data as an answer.
    pub fn json(value: &impl Serialize) -> Self {
        Self::Json(json::write(value))
    }
}

/// Work that is under way.
#[pyclass(frozen, module = "handover._native")]
pub struct Work {
    token: CancellationToken,
}

#[pymethods]
impl Work {
    /// Asks the work to stop. Its operation is still told what came of it.
    fn cancel(&self) {
        self.token.cancel();
    }
}

fn panicked() -> Error {
    let hint = "the panic's message is on standard error; please report it";
    Error::new(Code::Internal, "the engine panicked", hint)
}
