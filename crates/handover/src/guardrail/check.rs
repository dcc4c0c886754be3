//! Runs the guardrails that the core asks for in a [`Check`].

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;

use handover_core::{Block, Check, CheckResult, Name, Stage, Subject, Text};
use parking_lot::Mutex;

use super::inspection::Shared;
use super::{Guardrail, Inspection, Verdict};

/// A blocked text of fewer bytes is not removed from a reason, which may contain it by chance.
const MIN_QUOTE_BYTES: usize = 4;

/// Runs a check's guardrails in order, and stops at the first that blocks.
///
/// `guardrails` holds all of the team's guardrails by name. `secrets` names the environment
/// variables that a guardrail's program must not see.
pub(crate) async fn run_check(
    check: Check,
    guardrails: &HashMap<Name, Guardrail>,
    secrets: &Arc<[String]>,
) -> CheckResult {
    let mut texts = check.texts;
    let mut checker = Checker::new(check.subject, secrets);

    for name in &check.guardrails {
        if let Err(block) = checker.apply(&guardrails[name], &mut texts).await {
            return checker.finish(Err(block));
        }
    }
    checker.finish(Ok(texts))
}

/// A `Checker` applies guardrails one after the other, and collects what the core needs to know.
struct Checker {
    subject: Subject,
    shared: Arc<Shared>,
    /// The reason of the first guardrail that asked for approval.
    approval_reason: Option<Text>,
}

impl Checker {
    fn new(subject: Subject, secrets: &Arc<[String]>) -> Self {
        let shared = Shared {
            secrets: Arc::clone(secrets),
            spent: Mutex::default(),
        };
        Self {
            subject,
            shared: Arc::new(shared),
            approval_reason: None,
        }
    }

    /// Shows each text to one guardrail. Rewrites are made in place, for the next guardrail to see.
    async fn apply(&mut self, guardrail: &Guardrail, texts: &mut [Text]) -> Result<(), Block> {
        for text in texts {
            if text.is_empty() {
                continue;
            }

            let inspection = Inspection::new(text, &self.subject, &self.shared);
            match guardrail.inspect(inspection).await {
                Verdict::Allow => {}
                Verdict::Rewrite { text: rewritten } => *text = rewritten.into(),
                Verdict::Ask { reason } if self.subject.stage == Stage::Tool => {
                    if self.approval_reason.is_none() {
                        self.approval_reason = Some(reason.into());
                    }
                }
                Verdict::Ask { reason } | Verdict::Block { reason } => {
                    return Err(self.block(guardrail, text, reason));
                }
            }
        }
        Ok(())
    }

    /// Creates the record of a guardrail's objection to `text`.
    fn block(&self, guardrail: &Guardrail, text: &str, mut reason: String) -> Block {
        let stage = self.subject.stage;

        // The reason is stored, and blocked input or output must not be.
        let quote = text.trim();
        if stage != Stage::Tool && quote.len() >= MIN_QUOTE_BYTES {
            reason = reason.replace(quote, "…");
        }

        Block {
            guardrail: guardrail.name.clone(),
            stage,
            reason: reason.into(),
        }
    }

    fn finish(self, texts: Result<Vec<Text>, Block>) -> CheckResult {
        let mut spent = self.shared.spent.lock();
        CheckResult {
            texts,
            ask: self.approval_reason,
            spent: mem::take(&mut spent),
        }
    }
}
