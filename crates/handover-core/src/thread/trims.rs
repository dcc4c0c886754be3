//! What each model is not sent, because it rejected a request that held it.
//!
//! An error's wording proves nothing. So a trim is first only tried, and holds only once the model
//! has answered the narrower request. Even then it holds only for that model and that agent.

use std::borrow::Cow;

use crate::log::{Rejection, Trim};
use crate::message::Message;
use crate::text::Name;
use crate::thread::Position;
use crate::thread::transcript::reduce;
use crate::thread::view::View;
use crate::trim::shorten_result;

/// The trims of a thread.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Trims {
    known: Vec<KnownModel>,
    /// The trim of the request that is under way, if that request is a second try.
    trial: Option<Trial>,
    /// The model of the latest request that was no trial.
    requested_model: Name,
}

/// What has been learned of one model, as one agent uses it.
#[derive(Clone, Debug, Default, PartialEq)]
struct KnownModel {
    agent: Name,
    model: Name,
    trim: Trim,
    /// The model has accepted the files before this position.
    accepted_before: Position,
    /// Whether this is the model that the agent asked last, not counting trials.
    is_current: bool,
}

#[derive(Clone, Debug, PartialEq)]
struct Trial {
    agent: Name,
    model: Name,
    trim: Trim,
    /// Whether the trim is for this request alone, because an answer to it would prove nothing.
    once: bool,
}

impl Trims {
    /// Returns the trim that has been proven for a model. It is empty if there is none.
    pub fn proven(&self, agent: &str, model: &str) -> Trim {
        match self.find(agent, model) {
            Some(known) => known.trim.clone(),
            None => Trim::default(),
        }
    }

    /// Returns the position before which a model has accepted an agent's files.
    pub fn accepted_before(&self, agent: &str, model: &str) -> Position {
        self.find(agent, model)
            .map_or(0, |known| known.accepted_before)
    }

    /// Returns the trim of an agent's current request, or else that of the model it asked last.
    pub(super) fn current(&self, agent: &str) -> Option<&Trim> {
        if let Some(trial) = &self.trial
            && trial.agent == agent
        {
            return Some(&trial.trim);
        }
        let mut known = self.known.iter();
        let current = known.find(|known| known.agent == agent && known.is_current)?;
        Some(&current.trim)
    }

    pub(super) fn begin_trial(&mut self, agent: &Name, model: &Name, trim: &Trim, once: bool) {
        self.trial = Some(Trial {
            agent: agent.clone(),
            model: model.clone(),
            trim: trim.clone(),
            once,
        });
    }

    /// Forgets a trial that no reply has proven.
    pub(super) fn end_trial(&mut self) {
        self.trial = None;
    }

    pub(super) fn note_request(&mut self, agent: &Name, model: &Name) {
        if let Some(trial) = &self.trial
            && trial.model == *model
        {
            return;
        }

        self.end_trial();
        self.requested_model = model.clone();
        for known in &mut self.known {
            if known.agent == *agent {
                known.is_current = known.model == *model;
            }
        }
    }

    /// Keeps the trial, if the model that has answered is the one that it was for.
    pub(super) fn note_reply(&mut self, model: &Name) {
        if let Some(trial) = self.trial.take()
            && trial.model == *model
            && !trial.once
        {
            self.entry(&trial.agent, model).trim = trial.trim;
        }
    }

    pub(super) fn note_accepted_files(&mut self, agent: &Name, model: &Name, before: Position) {
        self.entry(agent, model).accepted_before = before;
    }

    fn find(&self, agent: &str, model: &str) -> Option<&KnownModel> {
        let mut known = self.known.iter();
        known.find(|known| known.agent == agent && known.model == model)
    }

    fn entry(&mut self, agent: &Name, model: &Name) -> &mut KnownModel {
        let is_wanted = |known: &KnownModel| known.agent == *agent && known.model == *model;
        let index = match self.known.iter().position(is_wanted) {
            Some(index) => index,
            None => {
                self.known.push(KnownModel {
                    agent: agent.clone(),
                    model: model.clone(),
                    is_current: *model == self.requested_model,
                    ..KnownModel::default()
                });
                self.known.len() - 1
            }
        };
        &mut self.known[index]
    }
}

impl Trim {
    /// Returns how many bytes are sent of the result at a position, if it is cut down.
    pub(crate) fn result_bytes(&self, position: Position) -> Option<usize> {
        let (_, bytes) = self.cut_results.iter().find(|cut| cut.0 == position)?;
        Some(*bytes)
    }

    /// Takes from a view what the model is not sent.
    pub(crate) fn apply(&self, view: &mut View<'_>) {
        view.retain(|item| item.position >= self.before);
        for item in view {
            if let Some(bytes) = self.result_bytes(item.position)
                && let Some(result) = item.message.as_result()
                && let Some(shortened) = shorten_result(result, bytes)
            {
                item.message = Cow::Owned(Message::Tool(shortened));
            }
            if self.shortened.contains(&item.position) {
                reduce(item.message.to_mut(), Rejection::TooLong);
            } else if self.without_files.contains(&item.position) {
                reduce(item.message.to_mut(), Rejection::Invalid);
            }
        }
    }
}
