//! Makes a guess of a text's scores.
//!
//! The constants were chosen on the Schema-Guided Dialogue data set.

use super::classes::Classes;
use crate::example::Example;
use crate::vectors::Vectors;

/// How much the score of "stay" adds to that of the holder's own topic.
const STAY_WEIGHT: f32 = 0.2;

/// What a change of agent loses if no example made it. After `n` examples it loses `1 / (n + 1)` of this.
const UNSEEN_CHANGE_PENALTY: f32 = 0.3;

/// How much the first stage's opinion adds, and the most novelty that counts.
const NOVELTY_WEIGHT: f32 = 0.03;
const MAX_NOVELTY: f32 = 3.0;

/// A text that scores more than this for "stay" is more likely a follow-up than not.
const FOLLOW_UP_SCORE: f32 = 0.5;

/// A `Guess` names the likeliest agent for a text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Guess {
    /// The index of the agent.
    pub agent: usize,
    /// How sure the guess is. Its main part is the agent's lead over the best other choice.
    pub score: f32,
    /// Whether the agent scores higher than "none".
    pub is_in_scope: bool,
    /// Whether the text is like the messages that stayed where they were.
    pub is_follow_up: bool,
}

/// `Scores` holds a text's score for each class.
pub(super) struct Scores {
    pub classes: Classes,
    pub values: Vec<f32>,
}

impl Scores {
    /// Makes the guess for a first message.
    ///
    /// `nearest_cosine` returns the cosine between the text and an agent's nearest example. It is
    /// added to the lead, because a text that is far from all examples may be about anything.
    pub fn guess_first(&self, nearest_cosine: impl Fn(usize) -> f32) -> Guess {
        let mut guess = self.leader(None);
        guess.score += nearest_cosine(guess.agent);
        guess
    }

    /// Makes the guess for a later message, given how often examples went from `holder` to each agent.
    pub fn guess_later(mut self, holder: usize, novelty: f32, changes: &[f32]) -> Guess {
        for (agent, count) in changes.iter().enumerate() {
            if agent == holder {
                self.values[agent] += STAY_WEIGHT * self.values[self.classes.stay()];
            } else {
                self.values[agent] -= UNSEEN_CHANGE_PENALTY / (count + 1.0);
            }
        }

        let mut guess = self.leader(Some(holder));
        guess.score += NOVELTY_WEIGHT * novelty.min(MAX_NOVELTY);
        guess
    }

    /// Picks the best agent other than `holder`, with its lead over all other agents and "none".
    fn leader(&self, holder: Option<usize>) -> Guess {
        let scores = &self.values;
        let none = self.classes.none();
        let agent = (0..self.classes.agents)
            .filter(|&agent| Some(agent) != holder)
            .max_by(|&left, &right| scores[left].total_cmp(&scores[right]))
            .unwrap_or(0);

        let others = (0..=none).filter(|&class| class != agent);
        let runner_up = others.map(|class| scores[class]).fold(f32::MIN, f32::max);
        Guess {
            agent,
            score: scores[agent] - runner_up,
            is_in_scope: scores[agent] > scores[none],
            is_follow_up: scores[self.classes.stay()] > FOLLOW_UP_SCORE,
        }
    }
}

/// `Changes` counts how often the examples went from each agent to each other one.
pub(super) struct Changes {
    /// One vector for each holder.
    pub counts: Vectors,
}

impl Changes {
    pub fn count(examples: &[Example<'_>], agents: usize) -> Self {
        let mut values = vec![0.0; agents * agents];
        for (from, to) in examples.iter().filter_map(Example::change) {
            values[from * agents + to] += 1.0;
        }
        let counts = Vectors {
            values,
            dimension: agents,
        };
        Self { counts }
    }

    /// Returns the number of changes from `holder` to each agent.
    pub fn starting_at(&self, holder: usize) -> &[f32] {
        self.counts.get(holder)
    }
}
