//! Guardrails check a user's messages, a model's text, and the arguments and results of calls.
//!
//! A [`Guardrail`] is shown an [`Inspection`] and answers with a [`Verdict`]. The core decides
//! which guardrails apply to a text, and [`run_check`] runs them. The built-in guardrails are in
//! the modules `rules`, `profanity`, `mask`, `judge`, `command` and `url`.

mod check;
mod command;
mod inspection;
mod judge;
mod mask;
#[cfg(feature = "profanity")]
mod profanity;
mod rules;
mod url;
mod vault;
mod verdict;

use std::fmt::Display;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use handover_core::{Name, Phrase};

pub(crate) use self::check::run_check;
pub use self::inspection::Inspection;
pub(crate) use self::judge::try_judge;
pub use self::mask::Personal;
use self::mask::{Masker, Masks};
pub(crate) use self::vault::{MaskedValue, Numbering, Vault};
pub use self::verdict::Verdict;
use crate::model::{Model, StreamFilter};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// The function behind a guardrail. An error says why the function reached no verdict.
type CheckFn = dyn Fn(Inspection) -> BoxFuture<'static, Result<Verdict, String>> + Send + Sync;

/// A `Guardrail` is a named check that allows, rewrites or blocks a text.
///
/// List a guardrail on an agent to check the agent's input, output, tool calls or tool results. A
/// guardrail that fails, panics or times out lets nothing through, and fails the run.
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
    /// The environment variables that hold the keys of the guardrail's model or URL.
    pub(crate) secrets: Arc<[String]>,
    pub(crate) message: Option<Phrase>,
    check: Arc<CheckFn>,
    timeout: Duration,
    kind: Kind,
}

/// What the engine knows of a guardrail's work.
#[derive(Clone)]
enum Kind {
    /// It only replaces personal data, so text can stream through it.
    Mask {
        kinds: Vec<Personal>,
        restores: bool,
    },
    /// It looks for forbidden words, which is cheap enough to do for a whole conversation.
    Pattern,
    /// It asks a model.
    Judge(Model),
    Other,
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

    /// Creates a guardrail from an async closure that can fail. An error fails the run.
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
            message: None,
            check: Arc::new(boxed_check),
            timeout: DEFAULT_TIMEOUT,
            kind: Kind::Other,
        }
    }

    /// Sets what the user is told when this guardrail blocks, in place of the team's
    /// [phrase](crate::Phrases::blocked).
    #[must_use]
    pub fn message(mut self, message: impl Into<Phrase>) -> Self {
        self.message = Some(message.into());
        self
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
        let Kind::Mask { kinds, .. } = &self.kind else {
            return None;
        };
        Some(Box::new(Masker::new(Masks::new(kinds.clone()))))
    }

    /// Returns `true` if the guardrail may be run on every message of a conversation.
    pub(crate) fn is_cheap(&self) -> bool {
        matches!(self.kind, Kind::Mask { .. } | Kind::Pattern)
    }

    /// Returns `true` if the guardrail is shown a call's arguments with their restored values.
    fn sees_restored_values(&self) -> bool {
        matches!(self.kind, Kind::Pattern | Kind::Other)
    }

    /// Returns the placeholders that the guardrail writes and that no tool can use.
    pub(crate) fn lasting_placeholders(&self) -> Vec<Name> {
        let Kind::Mask {
            kinds,
            restores: false,
        } = &self.kind
        else {
            return Vec::new();
        };
        let labels = kinds.iter().map(|kind| kind.label());
        labels.map(|label| format!("[{label}]").into()).collect()
    }

    /// Returns the kinds of data that the guardrail masks and gives back to tools.
    pub(crate) fn restored_kinds(&self) -> &[Personal] {
        match &self.kind {
            Kind::Mask {
                kinds,
                restores: true,
            } => kinds,
            _ => &[],
        }
    }

    /// Returns `true` if both values are clones of one guardrail.
    pub(crate) fn is_clone_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.check, &other.check)
    }

    /// Checks one text, or says why there is no verdict.
    async fn inspect(&self, inspection: Inspection) -> Result<Verdict, String> {
        // The closure is called inside the future, so that a panic in the call is caught too.
        let check = async { (self.check)(inspection).await };
        let check = AssertUnwindSafe(check).catch_unwind();

        match tokio::time::timeout(self.timeout, check).await {
            Ok(Ok(returned)) => returned,
            Ok(Err(_panic)) => Err("it panicked".into()),
            Err(_elapsed) => Err(format!("it timed out after {:?}", self.timeout)),
        }
    }
}
