//! Which model is asked next when a request has failed, and with how much of the view.
//!
//! A request that is too long is first tried again with less. After any other failure the fallbacks
//! come first, since one of them may take the whole request.

use std::ops::Range;

use crate::log::{Rejection, Trim};
use crate::machine::{Machine, Progress};
use crate::reply::ModelError;
use crate::team::Member;
use crate::text::Name;
use crate::thread::{Position, View};
use crate::trim::cut_for_tokens;

/// The attempts of one turn. A model is known by its index among the agent's models.
pub(super) struct Attempts {
    /// The models of the current attempt, which are all sent the same view.
    models: Range<usize>,
    /// The trim that the current attempt tries out, if it is a second try.
    trial: Option<Trim>,
    /// The first model that has not been asked yet.
    next_fallback: usize,
    /// The models that rejected a request, and may take a narrower one.
    rejected: Vec<RejectedRequest>,
    /// What the caller is told if nothing else works.
    failure: Option<Box<ModelError>>,
}

struct RejectedRequest {
    model: usize,
    why: Rejection,
    /// What had been left out of that request already.
    trim: Trim,
}

impl Attempts {
    pub fn models(&self) -> Range<usize> {
        self.models.clone()
    }

    pub fn first_model<'a>(&self, agent: &'a Member) -> &'a Name {
        agent.model(self.models.start).unwrap_or(&agent.spec.model)
    }

    pub fn trial(&self) -> Option<&Trim> {
        self.trial.as_ref()
    }

    fn note_failure(&mut self, failure: ModelError) {
        let told = match self.failure.take() {
            None => failure,
            // That a narrower request was rejected in the same way adds nothing.
            Some(earlier) if self.trial.is_some() && failure.is_rejected_like(&earlier) => *earlier,
            Some(_) if self.trial.is_some() => failure,
            Some(earlier) => failure.after(&earlier),
        };
        self.failure = Some(Box::new(told));
    }
}

impl Machine<'_> {
    pub(super) fn first_attempt(&self, agent: &Member) -> Attempts {
        Attempts {
            models: self.models_with_same_view(agent, 0),
            trial: None,
            next_fallback: 0,
            rejected: Vec::new(),
            failure: None,
        }
    }

    /// Makes the next attempt after a failure, or fails the run if there is none.
    pub(super) fn try_again(
        &mut self,
        mut attempts: Attempts,
        failure: ModelError,
        rejections: &[Option<Rejection>],
    ) -> Progress {
        let agent = self.acting()?;
        // Middleware that fails by itself would fail for every other model too.
        let has_reached_a_model = !rejections.is_empty();
        let of_middleware = [failure.rejection];
        let rejections = if has_reached_a_model {
            rejections
        } else {
            &of_middleware
        };
        self.note_rejections(agent, &mut attempts, rejections);
        attempts.note_failure(failure);

        if self.plan_trial(agent, &mut attempts, Rejection::TooLong) {
            return self.request(attempts);
        }
        if has_reached_a_model && agent.model(attempts.next_fallback).is_some() {
            attempts.models = self.models_with_same_view(agent, attempts.next_fallback);
            attempts.trial = None;
            return self.request(attempts);
        }
        if self.plan_trial(agent, &mut attempts, Rejection::Invalid) {
            return self.request(attempts);
        }

        let failure = attempts.failure.expect("a failure has just been noted");
        Err(failure.error)
    }

    fn note_rejections(
        &self,
        agent: &Member,
        attempts: &mut Attempts,
        rejections: &[Option<Rejection>],
    ) {
        for (model, rejection) in attempts.models().zip(rejections) {
            attempts.next_fallback = attempts.next_fallback.max(model + 1);
            let Some(why) = *rejection else {
                continue;
            };
            let trim = match &attempts.trial {
                Some(trial) => trial.clone(),
                None => self.proven_trim(agent, model),
            };
            attempts.rejected.push(RejectedRequest { model, why, trim });
        }
    }

    /// Sets up a narrower request to a model that gave this rejection. Returns whether there is one.
    fn plan_trial(&self, agent: &Member, attempts: &mut Attempts, why: Rejection) -> bool {
        while let Some(index) = attempts.rejected.iter().position(|other| other.why == why) {
            let rejected = attempts.rejected.remove(index);
            if let Some(trim) = self.narrower_trim(agent, &rejected) {
                attempts.models = rejected.model..rejected.model + 1;
                attempts.trial = Some(trim);
                return true;
            }
        }
        false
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

    /// Returns a trim that leaves out more than the rejected request did, if anything is left to go.
    ///
    /// Nothing of the current run ever goes, since an answer without it would be a wrong one.
    fn narrower_trim(&self, agent: &Member, rejected: &RejectedRequest) -> Option<Trim> {
        let transcript = &self.thread().transcript;
        let question = self.run().request.question_position;

        let mut earlier = transcript.untrimmed_view(agent.id());
        earlier.retain(|item| item.position < question);
        rejected.trim.apply(&mut earlier);

        let trim = rejected.trim.clone();
        if rejected.why == Rejection::TooLong {
            return with_fewer_tokens(trim, &earlier, question);
        }
        let model = agent.model(rejected.model)?;
        let accepted_before = transcript.trims.accepted_before(agent.id(), model);
        without_new_files(trim, &earlier, accepted_before)
    }
}

/// Leaves out about half the tokens of the earlier runs, or one message that has more than that.
fn with_fewer_tokens(mut trim: Trim, earlier: &View<'_>, question: Position) -> Option<Trim> {
    /// A message of fewer tokens is not worth shortening.
    const MIN_TOKENS_TO_SHORTEN: usize = 1000;

    let longest = earlier
        .iter()
        .max_by_key(|item| item.message.estimated_tokens())?;
    let messages = earlier.iter().map(|item| item.message.as_ref());
    let tokens: usize = messages
        .clone()
        .map(|message| message.estimated_tokens())
        .sum();

    let is_dominant = longest.message.estimated_tokens() > MIN_TOKENS_TO_SHORTEN.max(tokens / 2);
    if is_dominant && !trim.shortened.contains(&longest.position) {
        trim.shortened.push(longest.position);
        return Some(trim);
    }

    trim.before = match cut_for_tokens(messages, tokens / 2) {
        Some(index) => earlier[index].position,
        None => question,
    };
    Some(trim)
}

/// Leaves out the files of earlier runs that the model has never accepted, if there are any.
fn without_new_files(
    mut trim: Trim,
    earlier: &View<'_>,
    accepted_before: Position,
) -> Option<Trim> {
    let suspects: Vec<Position> = earlier
        .iter()
        .filter(|item| item.position >= accepted_before && !item.message.attachments().is_empty())
        .map(|item| item.position)
        .collect();
    if suspects.is_empty() {
        return None;
    }
    trim.without_files.extend(suspects);
    Some(trim)
}
