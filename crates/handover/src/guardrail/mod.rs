//! Checks on what goes in, what comes out, and what tools are asked to do.

mod builtin;
mod mask;
mod personal;

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use handover_core::{Block, Check, Context, Name, Spend, Stage, Subject, Text};
use parking_lot::Mutex;
use serde::Deserialize;

pub(crate) use self::mask::{Masker, Masks};
pub use self::personal::Personal;
pub(crate) use self::run_check as run;

type Checker = dyn Fn(Inspection) -> BoxFuture<'static, Result<Verdict, String>> + Send + Sync;

/// A named check. List it on an agent for input, output or tool calls. One that fails, panics or times out blocks.
///
/// ```
/// use handover::{Guardrail, Inspection, Verdict};
///
/// let polite = Guardrail::new("polite", async |it: Inspection| match it.text.contains("idiot") {
///     true => Verdict::block("it is rude"),
///     false => Verdict::Allow,
/// });
/// ```
#[derive(Clone)]
pub struct Guardrail {
    pub(crate) name: Name,
    checker: Arc<Checker>,
    timeout: Duration,
    /// Set if masking is all that it does, so that text can still stream.
    pub(crate) masks: Option<Masks>,
    /// The environment variables that hold its model's keys.
    pub(crate) secrets: Arc<[String]>,
}

/// What a guardrail is shown.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Inspection {
    /// A user's message or one of its text files, a model's text, or the JSON arguments of a call.
    pub text: Text,
    /// Which of those it is.
    pub stage: Stage,
    /// Whether the text is meant to be JSON: arguments, or output under a schema.
    pub is_json: bool,
    /// The acting agent.
    pub agent: Name,
    /// At the tool stage, the tool.
    pub tool: Option<Name>,
    /// The run's context.
    pub context: Context,
    shared: Arc<Shared>,
}

#[derive(Debug)]
struct Shared {
    secrets: Arc<[String]>,
    spent: Mutex<Vec<Spend>>,
}

/// What a guardrail decides. A reason is stored and shown, so it should not quote the text.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(tag = "verdict", rename_all = "snake_case")]
pub enum Verdict {
    /// It may pass.
    Allow,
    /// This passes in its place.
    Rewrite {
        /// The new text.
        text: String,
    },
    /// It may not pass. On input or output the run ends; on a call, the model is told.
    Block {
        /// Why.
        #[serde(default)]
        reason: String,
    },
    /// A person must approve the call. On input or output this blocks.
    Ask {
        /// Why.
        #[serde(default)]
        reason: String,
    },
}

impl Verdict {
    /// [`Verdict::Rewrite`].
    pub fn rewrite(text: impl Into<String>) -> Self {
        Self::Rewrite { text: text.into() }
    }

    /// [`Verdict::Block`].
    pub fn block(reason: impl Into<String>) -> Self {
        Self::Block {
            reason: reason.into(),
        }
    }

    /// [`Verdict::Ask`].
    pub fn ask(reason: impl Into<String>) -> Self {
        Self::Ask {
            reason: reason.into(),
        }
    }
}

impl Guardrail {
    /// A guardrail from an async closure.
    pub fn new<F>(name: &str, check: impl Fn(Inspection) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Verdict> + Send + 'static,
    {
        Self::fallible(name, move |inspection| {
            check(inspection).map(Ok::<_, String>)
        })
    }

    /// A guardrail from an async closure that can fail.
    pub fn fallible<F, E>(
        name: &str,
        check: impl Fn(Inspection) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Verdict, E>> + Send + 'static,
        E: std::fmt::Display,
    {
        let checker = Arc::new(move |it| {
            check(it)
                .map(|result| result.map_err(|error| error.to_string()))
                .boxed()
        });
        Self {
            name: name.into(),
            checker,
            timeout: Duration::from_secs(30),
            masks: None,
            secrets: Arc::default(),
        }
    }

    /// The longest that it may take: 30 s by default.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Returns a filter that does this guardrail's work on streamed text, if it only masks.
    pub(crate) fn stream_filter(&self) -> Option<Box<dyn crate::model::StreamFilter>> {
        Some(Box::new(Masker::new(self.masks?)))
    }

    pub(crate) fn is_clone_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.checker, &other.checker)
    }

    async fn verdict(&self, inspection: Inspection) -> Verdict {
        let check = AssertUnwindSafe(async { (self.checker)(inspection).await }).catch_unwind();
        match tokio::time::timeout(self.timeout, check).await {
            Ok(Ok(Ok(verdict))) => verdict,
            Ok(Ok(Err(why))) => Verdict::block(format!("the guardrail failed: {why}")),
            Ok(Err(_)) => Verdict::block("the guardrail panicked"),
            Err(_) => Verdict::block(format!("the guardrail timed out after {:?}", self.timeout)),
        }
    }
}

impl crate::model::StreamFilter for Masker {
    fn push(&mut self, text: &str) -> String {
        Masker::push(self, text)
    }

    fn reset(&mut self) {
        Masker::reset(self);
    }
}

/// Runs a check's guardrails in order, and stops at the first that blocks.
pub(crate) async fn run_check(
    check: Check,
    known: &HashMap<Name, Guardrail>,
    secrets: &Arc<[String]>,
) -> handover_core::CheckResult {
    let Check {
        guardrails,
        mut texts,
        subject:
            Subject {
                stage,
                agent,
                tool,
                is_json,
                context,
            },
    } = check;
    let shared = Arc::new(Shared {
        secrets: secrets.clone(),
        spent: Mutex::default(),
    });
    let blank = Inspection {
        text: Text::default(),
        stage,
        is_json,
        agent,
        tool,
        context,
        shared,
    };
    let (mut ask, mut block) = (None, None);
    'checks: for guardrail in guardrails.iter().map(|name| &known[name]) {
        for text in texts.iter_mut().filter(|text| !text.is_empty()) {
            match guardrail
                .verdict(Inspection {
                    text: text.clone(),
                    ..blank.clone()
                })
                .await
            {
                Verdict::Allow => {}
                Verdict::Rewrite { text: new } => *text = new.into(),
                Verdict::Ask { reason } if stage == Stage::Tool => {
                    ask = ask.or(Some(reason.into()))
                }
                Verdict::Ask { reason } | Verdict::Block { reason } => {
                    // The reason is stored, and what was blocked must not be.
                    let quoted =
                        Some(text.trim()).filter(|text| text.len() > 3 && stage != Stage::Tool);
                    let reason = quoted
                        .map_or(reason.clone(), |text| reason.replace(text, "…"))
                        .into();
                    block = Some(Block {
                        guardrail: guardrail.name.clone(),
                        stage,
                        reason,
                    });
                    break 'checks;
                }
            }
        }
    }
    let spent = std::mem::take(&mut *blank.shared.spent.lock());
    handover_core::CheckResult {
        texts: block.map_or(Ok(texts), Err),
        ask,
        spent,
    }
}
