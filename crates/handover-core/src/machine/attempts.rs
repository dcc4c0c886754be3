//! Which model is asked next when a request has failed, and with how much of the view.
//!
//! A request that is known to be too long is first tried again with less. After any other failure
//! the fallbacks come first, since one of them may take the whole request. Last comes the guess that
//! the request was too long although its provider did not say so in words that we know.

use std::ops::Range;

use crate::error::Error;
use crate::log::{Entry, Rejection, Trim};
use crate::machine::{FailedModel, Machine, Progress};
use crate::reply::ModelError;
use crate::team::Member;
use crate::text::Name;

/// A view of fewer tokens fits any model, so its length explains no failure of a server.
const MIN_TOKENS_TO_SUSPECT: usize = 1000;

/// The attempts of one turn. A model is known by its index among the agent's models.
pub(super) struct Attempts {
    /// The models of the current attempt, which are all sent the same view.
    models: Range<usize>,
    kind: AttemptKind,
    /// The first model that has not been asked yet.
    next_fallback: usize,
    /// The models that failed on a request, and may take a narrower one.
    rejected: Vec<RejectedRequest>,
    /// What the caller is told if nothing else works.
    failure: Option<Box<ModelError>>,
}

enum AttemptKind {
    /// The models get their first request of this turn.
    First,
    /// A model gets the request that it rejected once more, since one rejection may be chance.
    Again,
    /// A model gets a narrower request. If it answers, the trim holds for its later requests.
    Trial(Trim),
    /// A model that may only have had an outage gets a narrower request, so an answer proves nothing.
    Probe(Trim),
}

struct RejectedRequest {
    model: usize,
    cause: Cause,
    /// What had been left out of that request already.
    trim: Trim,
    /// Whether that was the model's first request of this turn.
    was_first: bool,
}

/// What is known of why a request failed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Cause {
    TooLong,
    /// Something is wrong with the request, which may be its length or one of its files.
    Invalid,
    /// The server failed as it does in an outage, and as some do on a request that is too long.
    Unexplained,
}

impl Cause {
    fn of(failed: &FailedModel) -> Option<Self> {
        match (failed.rejection, failed.status) {
            (Some(Rejection::TooLong), _) => Some(Self::TooLong),
            (Some(Rejection::Invalid), _) => Some(Self::Invalid),
            (None, Some(429 | 500)) if !failed.has_asked_to_wait => Some(Self::Unexplained),
            (None, _) => None,
        }
    }
}

impl Attempts {
    pub fn models(&self) -> Range<usize> {
        self.models.clone()
    }

    pub fn first_model<'a>(&self, agent: &'a Member) -> &'a Name {
        agent.model(self.models.start).unwrap_or(&agent.spec.model)
    }

    /// Returns the trim that the current attempt tries out, if it tries one.
    pub fn trial(&self) -> Option<&Trim> {
        match &self.kind {
            AttemptKind::Trial(trim) | AttemptKind::Probe(trim) => Some(trim),
            AttemptKind::First | AttemptKind::Again => None,
        }
    }

    pub fn is_probe(&self) -> bool {
        matches!(self.kind, AttemptKind::Probe(_))
    }

    fn note_failure(&mut self, failure: ModelError) {
        let told = match (self.failure.take(), &self.kind) {
            (None, _) => failure,
            (Some(earlier), AttemptKind::First) => failure.after(&earlier),
            // That a guess has failed, or that a request was rejected as before, adds nothing.
            (Some(earlier), AttemptKind::Probe(_)) => *earlier,
            (Some(earlier), _) if failure.is_rejected_like(&earlier) => *earlier,
            (Some(_), _) => failure,
        };
        self.failure = Some(Box::new(told));
    }
}

impl Machine<'_> {
    pub(super) fn first_attempt(&self, agent: &Member) -> Attempts {
        Attempts {
            models: self.models_with_same_view(agent, 0),
            kind: AttemptKind::First,
            next_fallback: 0,
            rejected: Vec::new(),
            failure: None,
        }
    }

    /// Logs each failed model of an attempt that the driver has followed by a fallback.
    pub(super) fn record_fallbacks(
        &mut self,
        attempts: &Attempts,
        failed: &[FailedModel],
    ) -> Result<(), Error> {
        for (model, failed) in attempts.models().zip(failed) {
            if failed.has_fallen_back {
                self.record_fallback(model, model + 1, failed.status)?;
            }
        }
        Ok(())
    }

    fn record_fallback(
        &mut self,
        from: usize,
        to: usize,
        status: Option<u16>,
    ) -> Result<(), Error> {
        let agent = self.acting()?;
        let (Some(from), Some(to)) = (agent.model(from), agent.model(to)) else {
            return Ok(());
        };
        self.record(Entry::FellBack {
            from: from.clone(),
            to: to.clone(),
            status,
        })
    }

    /// Makes the next attempt after a failure, or fails the run if there is none.
    pub(super) fn try_again(
        &mut self,
        mut attempts: Attempts,
        failure: ModelError,
        failed: &[FailedModel],
    ) -> Progress {
        let agent = self.acting()?;
        if failed.is_empty() {
            self.note_rejections(agent, &mut attempts, &[FailedModel::of(&failure)]);
        } else {
            self.note_rejections(agent, &mut attempts, failed);
        }
        attempts.note_failure(failure);

        if self.plan_second_try(agent, &mut attempts, Cause::TooLong) {
            return self.request(attempts);
        }
        // Middleware that fails by itself would fail for every other model too.
        if let Some(last) = failed.last()
            && agent.model(attempts.next_fallback).is_some()
        {
            let from = attempts.models.start + failed.len() - 1;
            self.record_fallback(from, attempts.next_fallback, last.status)?;
            attempts.models = self.models_with_same_view(agent, attempts.next_fallback);
            attempts.kind = AttemptKind::First;
            return self.request(attempts);
        }
        for cause in [Cause::Invalid, Cause::Unexplained] {
            if self.plan_second_try(agent, &mut attempts, cause) {
                return self.request(attempts);
            }
        }

        let failure = attempts.failure.expect("a failure has just been noted");
        Err(failure.error)
    }

    fn note_rejections(&self, agent: &Member, attempts: &mut Attempts, failed: &[FailedModel]) {
        for (model, failed) in attempts.models().zip(failed) {
            attempts.next_fallback = attempts.next_fallback.max(model + 1);
            let Some(mut cause) = Cause::of(failed) else {
                continue;
            };
            // What a guess has left out must not come to hold.
            if attempts.is_probe() {
                cause = Cause::Unexplained;
            }
            let trim = match attempts.trial() {
                Some(trial) => trial.clone(),
                None => self.proven_trim(agent, model),
            };
            attempts.rejected.push(RejectedRequest {
                model,
                cause,
                trim,
                was_first: matches!(attempts.kind, AttemptKind::First),
            });
        }
    }

    /// Sets up another request to a model that failed for this cause. Returns whether there is one.
    fn plan_second_try(&self, agent: &Member, attempts: &mut Attempts, cause: Cause) -> bool {
        let has_cause = |rejected: &RejectedRequest| rejected.cause == cause;
        while let Some(index) = attempts.rejected.iter().position(has_cause) {
            let rejected = attempts.rejected.remove(index);
            if let Some(kind) = self.second_try(agent, &rejected) {
                attempts.models = rejected.model..rejected.model + 1;
                attempts.kind = kind;
                return true;
            }
        }
        false
    }

    /// Returns what to send after a rejected request, if anything is left to take from it.
    fn second_try(&self, agent: &Member, rejected: &RejectedRequest) -> Option<AttemptKind> {
        let sent = self.sent_view(agent, &rejected.trim);
        match rejected.cause {
            Cause::TooLong => sent.with_fewer_tokens().map(AttemptKind::Trial),
            Cause::Invalid => {
                let model = agent.model(rejected.model)?;
                let trims = &self.thread().transcript.trims;
                if let Some(trim) = sent.without_new_files(trims.accepted_before(agent.id(), model))
                {
                    return Some(AttemptKind::Trial(trim));
                }
                let trim = sent.with_fewer_tokens()?;
                if rejected.was_first {
                    return Some(AttemptKind::Again);
                }
                Some(AttemptKind::Trial(trim))
            }
            Cause::Unexplained if rejected.was_first && sent.tokens() < MIN_TOKENS_TO_SUSPECT => {
                None
            }
            Cause::Unexplained => sent.with_fewer_tokens().map(AttemptKind::Probe),
        }
    }

    /// Returns the models from `first` on for as long as they are sent the same view.
    fn models_with_same_view(&self, agent: &Member, first: usize) -> Range<usize> {
        let trim = self.proven_trim(agent, first);
        let mut end = first + 1;
        while agent.model(end).is_some() && self.proven_trim(agent, end) == trim {
            end += 1;
        }
        first..end
    }

    fn proven_trim(&self, agent: &Member, model: usize) -> Trim {
        match agent.model(model) {
            Some(name) => self.thread().transcript.trims.proven(agent.id(), name),
            None => Trim::default(),
        }
    }
}
