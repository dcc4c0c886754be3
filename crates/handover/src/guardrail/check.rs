//! Runs the guardrails that the core asks for in a [`Check`].

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use handover_core::{
    Block, Check, CheckFailure, CheckResult, Code, Error, Json, Name, OnBlock, Stage, Subject, Text,
};
use parking_lot::Mutex;

use super::inspection::Shared;
use super::{Guardrail, Inspection, Kind, Vault, Verdict};

/// A blocked text of fewer bytes is not removed from a reason, which may contain it by chance.
const MIN_QUOTE_BYTES: usize = 4;

/// The most requests to judges that one check has under way.
const MAX_JUDGES_AT_ONCE: usize = 8;

/// Gives the result of running a check's guardrails in order, up to the first that blocks.
///
/// `guardrails` holds all of the team's guardrails by name. `secrets` names the environment
/// variables that a guardrail's program must not see.
pub(crate) async fn run_check(
    check: Check,
    guardrails: &HashMap<Name, Guardrail>,
    secrets: &Arc<[String]>,
    vault: Option<&Arc<Vault>>,
) -> CheckResult {
    let mut texts = check.texts;
    let mut checker = Checker::new(check.subject, check.on_block, secrets, vault);

    let in_order: Vec<&Guardrail> = check
        .guardrails
        .iter()
        .map(|name| &guardrails[name])
        .collect();
    let result = checker.apply_all(&in_order, &mut texts).await;
    checker.finish(result.map(|()| texts))
}

/// A text for a judge, as it was when that judge's turn came.
struct Case<'a> {
    judge: &'a Guardrail,
    /// The text's place in its check.
    index: usize,
    text: Text,
}

/// A `Checker` applies guardrails, and collects what the core needs to know.
struct Checker {
    subject: Subject,
    on_block: OnBlock,
    shared: Arc<Shared>,
    /// The reason of the first guardrail that asked for approval.
    approval_reason: Option<Text>,
}

impl Checker {
    fn new(
        subject: Subject,
        on_block: OnBlock,
        secrets: &Arc<[String]>,
        vault: Option<&Arc<Vault>>,
    ) -> Self {
        let shared = Shared {
            secrets: Arc::clone(secrets),
            spent: Mutex::default(),
            vault: vault.cloned(),
            new_placeholders: Mutex::default(),
        };
        Self {
            subject,
            on_block,
            shared: Arc::new(shared),
            approval_reason: None,
        }
    }

    /// Applies guardrails in order, except that judges are asked side by side.
    ///
    /// A judge never rewrites, so what follows it need not wait for its verdict. A program or a
    /// closure does wait, since it may pass on a text that the judge blocks.
    async fn apply_all(
        &mut self,
        guardrails: &[&Guardrail],
        texts: &mut [Text],
    ) -> Result<(), CheckFailure> {
        let mut cases = Vec::new();
        for &guardrail in guardrails {
            if let Kind::Judge(_) = guardrail.kind {
                cases.extend(cases_for(guardrail, texts));
                continue;
            }

            let may_go_ahead = guardrail.is_cheap() && self.on_block == OnBlock::Stop;
            if !may_go_ahead {
                self.ask_judges(mem::take(&mut cases), texts).await?;
            }
            if let Err(failure) = self.apply(guardrail, texts).await {
                // The objection of an earlier judge comes first.
                self.ask_judges(cases, texts).await?;
                return Err(failure);
            }
        }
        self.ask_judges(cases, texts).await
    }

    /// Asks judges side by side, and takes their verdicts in order.
    async fn ask_judges(
        &self,
        cases: Vec<Case<'_>>,
        texts: &mut [Text],
    ) -> Result<(), CheckFailure> {
        let mut requests = Vec::with_capacity(cases.len());
        for case in &cases {
            requests.push(self.inspect(case.judge, &case.text));
        }
        let mut verdicts = stream::iter(requests).buffered(MAX_JUDGES_AT_ONCE);

        for case in &cases {
            let verdict = verdicts.next().await.expect("each case has a verdict");
            let was_withheld = self.on_block == OnBlock::Withhold && texts[case.index].is_empty();
            match verdict {
                _ if was_withheld => {}
                Ok(Verdict::Block { reason }) => match self.on_block {
                    OnBlock::Stop => return Err(self.block(case.judge, &case.text, reason)),
                    OnBlock::Withhold => texts[case.index] = Text::default(),
                },
                Ok(_allowed) => {}
                Err(why) => return Err(no_verdict(case.judge, &case.text, &why)),
            }
        }
        Ok(())
    }

    /// Shows each text to one guardrail. Rewrites are made in place, for the next guardrail to see.
    async fn apply(
        &mut self,
        guardrail: &Guardrail,
        texts: &mut [Text],
    ) -> Result<(), CheckFailure> {
        for text in texts {
            if text.is_empty() {
                continue;
            }

            let verdict = match self.inspect(guardrail, text).await {
                Ok(verdict) => verdict,
                Err(why) => return Err(no_verdict(guardrail, text, &why)),
            };
            match verdict {
                Verdict::Allow => {}
                Verdict::Rewrite { text: rewritten } => *text = rewritten.into(),
                Verdict::Ask { reason } if self.subject.stage == Stage::Tool => {
                    if self.approval_reason.is_none() {
                        self.approval_reason = Some(reason.into());
                    }
                }
                Verdict::Ask { reason } | Verdict::Block { reason } => match self.on_block {
                    OnBlock::Stop => return Err(self.block(guardrail, text, reason)),
                    OnBlock::Withhold => *text = Text::default(),
                },
            }
        }
        Ok(())
    }

    /// Returns a guardrail's verdict on a text.
    ///
    /// A rule about a call must judge what the tool will get, and so is shown the restored values.
    async fn inspect(&self, guardrail: &Guardrail, text: &Text) -> Result<Verdict, String> {
        if self.subject.stage == Stage::Tool
            && guardrail.sees_restored_values()
            && let Some(vault) = &self.shared.vault
            && let Ok(arguments) = Json::parse(text)
            && let Ok(restored) = vault.restore(&arguments)
        {
            let restored = Text::from(restored.as_str());
            let inspection = Inspection::new(&restored, &self.subject, &self.shared);
            return conceal(guardrail.inspect(inspection).await, vault);
        }

        let inspection = Inspection::new(text, &self.subject, &self.shared);
        guardrail.inspect(inspection).await
    }

    /// Creates the record of a guardrail's objection to `text`.
    fn block(&self, guardrail: &Guardrail, text: &str, mut reason: String) -> CheckFailure {
        let stage = self.subject.stage;

        // A call's arguments are stored already, and the model must learn what is wrong with them.
        if stage != Stage::Tool {
            reason = without_quote(&reason, text);
        }

        CheckFailure::Blocked(Block {
            guardrail: guardrail.name.clone(),
            stage,
            reason: reason.into(),
        })
    }

    fn finish(self, texts: Result<Vec<Text>, CheckFailure>) -> CheckResult {
        if texts.is_err()
            && let Some(vault) = &self.shared.vault
        {
            vault.forget(&self.shared.new_placeholders.lock());
        }

        let mut spent = self.shared.spent.lock();
        CheckResult {
            texts,
            ask: self.approval_reason,
            spent: mem::take(&mut spent),
        }
    }
}

/// Returns a case for each text that is not empty.
fn cases_for<'a>(judge: &'a Guardrail, texts: &[Text]) -> Vec<Case<'a>> {
    let mut cases = Vec::new();
    for (index, text) in texts.iter().enumerate() {
        if !text.is_empty() {
            let text = text.clone();
            cases.push(Case { judge, index, text });
        }
    }
    cases
}

/// Puts the placeholders back into what a guardrail has said, since that is stored.
fn conceal(mut said: Result<Verdict, String>, vault: &Vault) -> Result<Verdict, String> {
    let text = match &mut said {
        Ok(Verdict::Allow) => return said,
        Ok(Verdict::Rewrite { text }) => text,
        Ok(Verdict::Ask { reason } | Verdict::Block { reason }) | Err(reason) => reason,
    };
    if let Some(concealed) = vault.conceal(text) {
        *text = concealed;
    }
    said
}

fn no_verdict(guardrail: &Guardrail, text: &str, why: &str) -> CheckFailure {
    let name = &guardrail.name;
    let why = without_quote(why, text);
    let message = format!("the guardrail `{name}` could give no verdict: {why}");
    let error = Error::new(
        Code::Guardrail,
        message,
        "resume the run to have it try again",
    );
    CheckFailure::NoVerdict(error.with_retryable(true))
}

/// Removes a text from a reason. The reason is stored, and a text that did not pass must not be.
fn without_quote(reason: &str, text: &str) -> String {
    let quote = text.trim();
    if quote.len() < MIN_QUOTE_BYTES {
        return reason.into();
    }
    reason.replace(quote, "…")
}
