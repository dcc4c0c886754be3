//! One run of one test.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use handover_core::{Error, Usage, add_costs};

use super::transcript::Transcript;
use super::{Failure, Mismatch, Runner, checks, judge};
use crate::run::masked::MaskedValues;
use crate::testing::file::{Checks, Test, UnseenTools};
use crate::testing::play::{Answer, Answers, Observed, Rehearsal};

/// How one run of a test went.
#[derive(Default)]
pub(super) struct Attempt {
    /// What was wrong with the first turn that had anything wrong.
    pub failure: Option<Failure>,
    pub usage: Usage,
    pub cost: Option<f64>,
    pub time: Duration,
}

impl Attempt {
    pub async fn run(runner: &Runner, test: &Test, unseen: &UnseenTools) -> Result<Self, Error> {
        let start = Instant::now();
        let answers = Answers::by_part(test.inner.stand_ins.clone());
        let mut masked = MaskedValues::default();
        if !runner.team.restored_kinds().is_empty() {
            accept_placeholders_of(test, &mut masked);
        }
        let mut rehearsal = Rehearsal::new(&runner.team, &[], answers, &masked).await?;

        let mut attempt = Self::default();
        let mut transcript = Transcript::default();
        let mut offered = BTreeSet::new();
        for (number, step) in (1..).zip(&test.inner.turns) {
            let mut observed = rehearsal.take(&step.turn).await?;
            observed.check_access()?;
            transcript.add(&step.turn, &observed);
            offered.append(&mut observed.offered);

            let masked = rehearsal.masked_values().await?;
            let mut mismatches = checks::mismatches(&step.checks, &observed, &masked);
            if mismatches.is_empty() {
                mismatches = ask_judge(runner, &step.checks, &transcript, &mut observed).await?;
            }
            attempt.usage = attempt.usage + observed.usage;
            attempt.cost = add_costs(attempt.cost, observed.cost);

            // The later turns would only fail for the same reason.
            if !mismatches.is_empty() {
                attempt.failure = Some(Failure {
                    turn: number,
                    line: step.line,
                    runs: 1,
                    mismatches,
                    conversation: transcript.into_lines(),
                });
                break;
            }
        }

        match (test.check_offered(unseen, &offered), &mut attempt.failure) {
            (Ok(()), _) => {}
            (Err(mistake), None) => return Err(mistake),
            // The conversation may only have failed to reach the point where the tool is offered.
            (Err(mistake), Some(failure)) => {
                let expected = "each tool that the test names is offered to a model";
                let mismatch = Mismatch::new("tools", expected, mistake.to_string());
                failure.mismatches.push(mismatch);
            }
        }
        attempt.time = start.elapsed();
        Ok(attempt)
    }
}

/// Has the judge decide each criterion, and adds what that takes to what the turn has spent.
async fn ask_judge(
    runner: &Runner,
    checks: &Checks,
    transcript: &Transcript,
    observed: &mut Observed,
) -> Result<Vec<Mismatch>, Error> {
    let mut mismatches = Vec::new();
    for criterion in &checks.judge {
        let objection = judge::ask(runner.judge_model(), criterion, transcript, observed).await?;
        if let Some(objection) = objection {
            mismatches.push(Mismatch::new("judge", criterion, objection));
        }
    }
    Ok(mismatches)
}

/// A test that was made from a stored thread has placeholders, and not the values behind them.
fn accept_placeholders_of(test: &Test, masked: &mut MaskedValues) {
    for step in &test.inner.turns {
        for sent in step.turn.messages() {
            masked.accept_placeholders_in(&sent.message.text);
            for file in &sent.message.attachments {
                masked.accept_placeholders_in(file.as_text().map_or("", |text| text));
            }
            for message in &sent.history {
                masked.accept_placeholders_in(message.text());
            }
        }
    }
    for stand_in in &test.inner.stand_ins {
        if let Answer::Output(output) = &stand_in.answer {
            masked.accept_placeholders_in(output.value.as_str());
        }
    }
}
