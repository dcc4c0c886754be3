//! Guardrails check a user's messages, a model's text and the arguments of tool calls.
//!
//! A [`Guardrail`] is shown an [`Inspection`] and answers with a [`Verdict`]. The core decides
//! which guardrails apply to a text, and [`run_check`] runs them. The built-in guardrails are in
//! the modules `rules`, `profanity`, `mask`, `judge` and `command`.

mod check;
mod command;
mod inspection;
mod judge;
mod mask;
#[cfg(feature = "profanity")]
mod profanity;
mod rules;
mod verdict;

use std::fmt::Display;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use handover_core::Name;

pub(crate) use self::check::run_check;
pub use self::inspection::Inspection;
pub use self::mask::Personal;
use self::mask::{Masker, Masks};
pub use self::verdict::Verdict;
use crate::model::StreamFilter;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// The function behind a guardrail. An error says why the function reached no verdict.
type CheckFn = dyn Fn(Inspection) -> BoxFuture<'static, Result<Verdict, String>> + Send + Sync;

/// A `Guardrail` is a named check that allows, rewrites or blocks a text.
///
/// List a guardrail on an agent to check the agent's input, output or tool calls. A guardrail that
/// fails, panics or times out blocks the text.
///
/// ```
/// use handover::{Agent, Guardrail, Inspection, Verdict};
///
/// let polite = Guardrail::new("polite", async |inspection: Inspection| {
///     if inspection.text.contains("idiot") {
///         Verdict::block("it is rude")
///     } else {
///         Verdict::Allow
///     }
/// });
///
/// let triage = Agent::new("triage").input_guardrail(polite);
/// ```
#[derive(Clone)]
pub struct Guardrail {
    pub(crate) name: Name,
    /// The environment variables that hold the keys of the guardrail's model, if it has a model.
    pub(crate) secrets: Arc<[String]>,
    check: Arc<CheckFn>,
    timeout: Duration,
    /// What the guardrail masks, if masking is all that it does. Only then can text still stream.
    masks: Option<Masks>,
}

impl Guardrail {
    /// Creates a guardrail from an async closure.
    pub fn new<F>(name: &str, check: impl Fn(Inspection) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Verdict> + Send + 'static,
    {
        Self::fallible(name, move |inspection| {
            check(inspection).map(Ok::<Verdict, String>)
        })
    }

    /// Creates a guardrail from an async closure that can fail. An error blocks the text.
    pub fn fallible<F, E>(
        name: &str,
        check: impl Fn(Inspection) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Verdict, E>> + Send + 'static,
        E: Display,
    {
        let boxed_check = move |inspection| {
            let verdict = check(inspection);
            verdict.map_err(|error| error.to_string()).boxed()
        };

        Self {
            name: name.into(),
            secrets: Arc::default(),
            check: Arc::new(boxed_check),
            timeout: DEFAULT_TIMEOUT,
            masks: None,
        }
    }

    /// Sets how long the guardrail may take over one text. The default is 30 seconds.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Returns a filter that does this guardrail's work on streamed text, or `None` if the
    /// guardrail has to see the whole text first.
    pub(crate) fn stream_filter(&self) -> Option<Box<dyn StreamFilter>> {
        let masks = self.masks?;
        Some(Box::new(Masker::new(masks)))
    }

    /// Returns `true` if both values are clones of one guardrail.
    pub(crate) fn is_clone_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.check, &other.check)
    }

    /// Checks one text. A failure, a panic and a timeout each give a verdict that blocks.
    async fn inspect(&self, inspection: Inspection) -> Verdict {
        // The closure is called inside the future, so that a panic in the call is caught too.
        let check = async { (self.check)(inspection).await };
        let check = AssertUnwindSafe(check).catch_unwind();

        let Ok(finished) = tokio::time::timeout(self.timeout, check).await else {
            return Verdict::block(format!("the guardrail timed out after {:?}", self.timeout));
        };
        let Ok(returned) = finished else {
            return Verdict::block("the guardrail panicked");
        };
        match returned {
            Ok(verdict) => verdict,
            Err(error) => Verdict::block(format!("the guardrail failed: {error}")),
        }
    }
}
