//! What a router has learned, and how it decides with that.

use std::sync::Arc;

use handover_core::Name;
use handover_router::{Calibration, Calibrations, Classifier, Encoder, Guess, Label};

use super::{Example, wording};
use crate::router::{RouteChoice, RouteRequest};

/// How precise a guess about one part of a message must be to count as a second topic.
const SECOND_TOPIC_PRECISION: f32 = 0.85;

/// `Agents` numbers the agents for a classifier, so that `Billing` and `billing` are learned as one.
#[derive(Clone)]
pub(super) struct Agents {
    /// The ids in lower case, sorted.
    ids: Vec<Name>,
}

impl Agents {
    pub fn new<'a>(ids: impl IntoIterator<Item = &'a Name>) -> Self {
        let mut ids: Vec<Name> = ids
            .into_iter()
            .map(|id| id.to_ascii_lowercase().into())
            .collect();
        ids.sort_unstable();
        ids.dedup();
        Self { ids }
    }

    pub fn count(&self) -> usize {
        self.ids.len()
    }

    pub fn index_of(&self, agent: &str) -> Option<usize> {
        self.ids
            .iter()
            .position(|id| id.eq_ignore_ascii_case(agent))
    }

    /// Returns the label of a message for `agent`. What is for an unknown agent is out of scope.
    pub fn label(&self, agent: Option<&str>) -> Label {
        let index = agent.and_then(|agent| self.index_of(agent));
        index.map_or(Label::OutOfScope, Label::Agent)
    }

    /// Returns examples in the form that a classifier takes.
    pub fn number<'a>(&self, examples: &'a [Example]) -> Vec<handover_router::Example<'a>> {
        let numbered = examples.iter().map(|example| handover_router::Example {
            text: &example.text,
            holder: example.from.as_ref().and_then(|from| self.index_of(from)),
            label: self.label(example.agent.as_deref()),
            is_audit: false,
        });
        numbered.collect()
    }
}

/// A classifier, with the scores at which it has the precision that was asked for.
pub(super) struct Learned {
    pub classifier: Arc<Classifier>,
    pub agents: Agents,
    pub calibrations: Calibrations,
    /// The lowest score at which a first message is routed, if any is.
    pub threshold: Option<f32>,
    /// The lowest score at which a later message is moved, if any is.
    pub later_threshold: Option<f32>,
}

impl Learned {
    pub fn new(
        classifier: Arc<Classifier>,
        agents: Agents,
        calibrations: Calibrations,
        precision: f32,
    ) -> Self {
        Self {
            threshold: calibrations.first.threshold(precision),
            later_threshold: calibrations.later.threshold(precision),
            classifier,
            agents,
            calibrations,
        }
    }

    /// Takes a classifier with the calibrations that it was learned with.
    pub fn of(classifier: Classifier, agents: Agents, precision: f32) -> Self {
        let calibrations = classifier.calibrations().clone();
        Self::new(Arc::new(classifier), agents, calibrations, precision)
    }

    pub fn can_route(&self) -> bool {
        self.threshold.is_some() || self.later_threshold.is_some()
    }

    /// Returns whether a message could be routed, as far as that is known without embedding it.
    pub fn is_worth_embedding(&self, request: &RouteRequest) -> bool {
        let message = &request.message;
        if !wording::has_letters(message) {
            return false;
        }
        if request.holder.is_some() {
            return self.later_threshold.is_some() && self.classifier.may_change_topic(message);
        }

        let needs_word_lists =
            request.has_earlier_messages && !self.classifier.knows_conversations();
        self.threshold.is_some() && !(needs_word_lists && wording::is_follow_up(message))
    }

    /// Returns the agent for a message, if the case is clear. This function blocks.
    pub fn choose(&self, encoder: &Encoder, request: &RouteRequest) -> Option<RouteChoice> {
        let (guess, calibration) = match &request.holder {
            None => (
                self.guess_first(encoder, request)?,
                &self.calibrations.first,
            ),
            Some(holder) => {
                let guess = self.guess_later(encoder, &request.message, holder)?;
                (guess, &self.calibrations.later)
            }
        };

        // The examples may spell the agent in another letter case than the team does.
        let chosen = &self.agents.ids[guess.agent];
        let mut handoffs = request.handoffs.iter();
        let agent = handoffs.find(|agent| agent.eq_ignore_ascii_case(chosen))?;
        Some(RouteChoice::to(agent.clone()).confidence(confidence(calibration, &guess)))
    }

    fn guess_first(&self, encoder: &Encoder, request: &RouteRequest) -> Option<Guess> {
        let message = request.message.as_str();
        let guess = self.classifier.guess(&encoder.embed(&[message]).pop()??);
        if guess.score < self.threshold? || !guess.is_in_scope {
            return None;
        }

        let needs_model = if self.classifier.knows_conversations() {
            request.has_earlier_messages && guess.is_follow_up
        } else {
            let parts = encoder.embed(&wording::split_into_topics(message));
            let mut parts = parts.iter().flatten();
            parts.any(|part| self.is_for_another_agent(part, guess.agent))
        };
        (!needs_model).then_some(guess)
    }

    fn guess_later(&self, encoder: &Encoder, message: &str, holder: &str) -> Option<Guess> {
        // The router cannot know what belongs to an agent that it has no examples of.
        let holder = self.agents.index_of(holder)?;
        let embedding = encoder.embed(&[message]).pop()??;

        let guess = self.classifier.guess_later(message, &embedding, holder);
        (guess.score >= self.later_threshold? && guess.is_in_scope).then_some(guess)
    }

    /// Returns whether one part of a message clearly belongs to another agent than `agent`.
    fn is_for_another_agent(&self, embedding: &[f32], agent: usize) -> bool {
        let guess = self.classifier.guess(embedding);
        if guess.agent == agent || !guess.is_in_scope {
            return false;
        }
        let calibration = &self.classifier.calibrations().first;
        calibration.precision_at(guess.score) >= SECOND_TOPIC_PRECISION
    }
}

/// Returns the precision that can be promised for guesses as sure as this one.
fn confidence(calibration: &Calibration, guess: &Guess) -> f64 {
    to_three_decimals(calibration.precision_at(guess.score))
}

/// Rounds a number for people to read.
pub(super) fn to_three_decimals(number: f32) -> f64 {
    (f64::from(number) * 1000.0).round() / 1000.0
}
