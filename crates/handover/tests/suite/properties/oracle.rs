//! An independent account of what each agent may know, to check the engine's views against.
//!
//! Every text in a random conversation is a unique word, called a mark. A mark starts with `#u` if
//! the user wrote it, with `#a` if an assistant did, and with `#r` if it is a tool's result. So the
//! marks in a request show exactly which messages have reached an agent.

use std::collections::{BTreeSet, HashMap};

use handover::{Event, EventKind, Request, Status};

use crate::random::{Narrowing, RandomTeam};

/// The id of the root of every random team.
const ROOT: &str = "a0";

pub type Marks = BTreeSet<String>;

/// Returns the marks in a text.
pub fn marks_in(text: &str) -> Marks {
    text.split(|character: char| !character.is_alphanumeric() && character != '#')
        .filter(|word| word.starts_with('#'))
        .map(String::from)
        .collect()
}

/// Returns the marks in each message of a request. A mark in two messages is listed twice.
pub fn marks_sent(request: &Request<'_>) -> Vec<String> {
    request
        .messages
        .iter()
        .flat_map(|message| marks_in(message.text()))
        .collect()
}

/// The `Oracle` works out the most that each agent may know, without using the engine's views.
pub struct Oracle {
    seed: u64,
    /// The marks that each agent may be sent, by the agent's id.
    known: HashMap<String, Marks>,
    /// The user's latest message.
    pub question: String,
}

impl Oracle {
    /// Creates an oracle for a conversation that has not begun.
    pub fn new(seed: u64) -> Self {
        Self {
            seed,
            known: HashMap::new(),
            question: String::new(),
        }
    }

    /// Updates what the agents may know after an event.
    pub fn observe(&mut self, team: &RandomTeam, event: &Event) {
        let agent = event.agent.as_str();
        match &event.kind {
            EventKind::RunStart { message, .. } => self.learn(agent, message),
            EventKind::ModelResponse { text, .. } => self.learn(agent, text),
            EventKind::ToolEnd { output, .. } => self.learn(agent, output.as_str()),
            EventKind::HandoffStart {
                from, to, messages, ..
            } => {
                self.transfer(team, from, to);
                self.assert_filter_limits_length(narrowing_between(team, from, to), *messages);
            }
            EventKind::RunFinish { status, .. } => {
                let returns_to_root = team.returning.iter().any(|id| id == agent);
                if *status == Status::Completed && returns_to_root {
                    self.transfer(team, agent, ROOT);
                }
            }
            _ => {}
        }
    }

    /// Lets an agent know the marks in a text.
    fn learn(&mut self, agent: &str, text: &str) {
        let known = self.known.entry(agent.to_owned()).or_default();
        known.extend(marks_in(text));
    }

    /// Lets the receiver know what either agent knew, as far as the handoff's filter allows.
    fn transfer(&mut self, team: &RandomTeam, sender: &str, receiver: &str) {
        let mut marks = self.known.remove(receiver).unwrap_or_default();
        marks.extend(self.known[sender].iter().cloned());

        let narrowing = narrowing_between(team, sender, receiver);
        marks.retain(|mark| match narrowing {
            Narrowing::All | Narrowing::Last(_) => true,
            Narrowing::LastUser => *mark == self.question,
            Narrowing::NoTools => !mark.starts_with("#r"),
            Narrowing::NoAssistants => mark.starts_with("#u"),
        });
        self.known.insert(receiver.to_owned(), marks);
    }

    /// Proves that `Filter::Last` carries no more than its count of messages, plus the question.
    fn assert_filter_limits_length(&self, narrowing: Narrowing, carried: usize) {
        if let Narrowing::Last(count) = narrowing {
            assert!(
                carried <= count + 1,
                "seed {}: {narrowing:?} carried {carried} messages",
                self.seed
            );
        }
    }

    /// Proves that a request holds nothing that a filter should have hidden from its agent.
    pub fn assert_nothing_leaked(&self, request: &Request<'_>) {
        let sent = Marks::from_iter(marks_sent(request));
        let allowed = &self.known[request.agent.as_str()];
        assert!(
            sent.is_subset(allowed),
            "seed {}: a filter leaked: {sent:?} was sent, and {allowed:?} is allowed",
            self.seed
        );
    }

    /// Makes an agent forget all that its request leaves out, since it cannot hand that on.
    pub fn forget_what_was_not_sent(&mut self, request: &Request<'_>) {
        let sent = Marks::from_iter(marks_sent(request));
        self.known.insert(request.agent.to_string(), sent);
    }

    /// Returns every mark that some agent may know.
    pub fn known_to_any_agent(&self) -> Marks {
        self.known.values().flatten().cloned().collect()
    }
}

/// Returns the filter of the handoff between two agents. Without a handoff, nothing is filtered.
fn narrowing_between(team: &RandomTeam, sender: &str, receiver: &str) -> Narrowing {
    let edge = team
        .edges
        .iter()
        .find(|edge| edge.from == sender && edge.to == receiver);
    match edge {
        Some(edge) => edge.narrowing,
        None => Narrowing::All,
    }
}
