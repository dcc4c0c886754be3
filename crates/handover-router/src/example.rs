//! The messages that a classifier learns from, or is tried on.

/// An `Example` is a message, and where it belongs. Agents are known by their index.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Example<'a> {
    /// The message.
    pub text: &'a str,
    /// The agent that held the conversation, or `None` for a first message.
    pub holder: Option<usize>,
    /// Where the message belongs.
    pub label: Label,
    /// Whether the router was sure of the message, and a model labelled it as a check.
    pub is_audit: bool,
}

/// A `Label` says where a message belongs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Label {
    /// This agent should get the message, or keep it.
    Agent(usize),
    /// No agent should get the message.
    OutOfScope,
    /// No one knows, because the router itself decided. Nothing is learned from such a message. It
    /// only shows how often messages like it come.
    Unknown,
}

/// An `Embed` returns the embedding of each text, or `None` for a text that cannot be read.
pub type Embed<'a> = dyn FnMut(&[&str]) -> Vec<Option<Vec<f32>>> + 'a;

impl Example<'_> {
    /// Returns whether the message belongs to the agent that already held it.
    pub fn stays(&self) -> bool {
        self.holder.map(Label::Agent) == Some(self.label)
    }

    /// Returns the two agents, if the message takes the conversation from one to another.
    pub(crate) fn change(&self) -> Option<(usize, usize)> {
        match (self.holder, self.label) {
            (Some(from), Label::Agent(to)) if from != to => Some((from, to)),
            _ => None,
        }
    }
}
