//! What a text is scored for.
//!
//! There is a *class* for each agent, of the messages that open its topic. After those come "none",
//! of the messages that no agent should get, and "stay", of those that stayed with their holder.

use crate::example::{Example, Label};

/// A message that stayed is also about its agent's topic, though it does not open it.
const TOPIC_OF_A_STAY: f32 = 0.6;

/// `Classes` numbers the classes for some number of agents.
#[derive(Clone, Copy)]
pub(super) struct Classes {
    pub agents: usize,
}

impl Classes {
    pub fn none(self) -> usize {
        self.agents
    }

    pub fn stay(self) -> usize {
        self.agents + 1
    }

    pub fn count(self) -> usize {
        self.agents + 2
    }

    /// Returns the class of a labelled example.
    pub fn of(self, example: &Example<'_>) -> usize {
        match example.label {
            Label::Agent(_) if example.stays() => self.stay(),
            Label::Agent(agent) => agent,
            Label::OutOfScope | Label::Unknown => self.none(),
        }
    }

    /// Returns the score that a labelled example should get for a class.
    pub fn target(self, example: &Example<'_>, class: usize) -> f32 {
        if class == self.of(example) {
            1.0
        } else if example.label == Label::Agent(class) {
            TOPIC_OF_A_STAY
        } else {
            0.0
        }
    }
}
