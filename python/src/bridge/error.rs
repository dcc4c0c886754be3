//! The engine's errors, on their way to becoming a `HandoverError`.

use handover::Error;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use serde_json::json;

use crate::runs::Outcome;

pyo3::create_exception!(
    handover._native,
    EngineError,
    PyException,
    "Holds an error's JSON and its outcome, until the package raises it as a `HandoverError`."
);

/// An error as Python gets it: its JSON, and its outcome if a run had begun.
pub type Described = (String, Option<Outcome>);

/// Describes an error, with what its stored form leaves out.
pub fn describe(error: &Error) -> Described {
    let json = json!({
        "code": error.code(),
        "message": error.message(),
        "hint": error.hint(),
        "provider_status": error.provider_status(),
        "retryable": error.is_retryable(),
        "retry_after": error.retry_after().map(|pause| pause.as_secs_f64()),
        "run": error.run(),
    });
    (
        json.to_string(),
        error.outcome().cloned().map(Outcome::from),
    )
}

/// Turns an error into the exception of a method that fails at once.
pub fn raise(error: Error) -> PyErr {
    EngineError::new_err(describe(&error))
}
