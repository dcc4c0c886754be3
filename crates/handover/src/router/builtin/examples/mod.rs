//! Messages, each with the agent that should get it.

mod conversations;
mod csv;
mod past_runs;

use std::path::Path;
use std::sync::Arc;

use handover_core::{Code, Error, Name, Text};

use crate::plumbing::text_file::read_text_file;
use crate::store::Store;

/// The largest file of examples.
const MAX_FILE_BYTES: usize = 64 * 1024 * 1024;

/// A message, and the agent that should get it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Example {
    /// The message.
    pub text: Text,
    /// The agent that should get the message, or `None` if no specialist should.
    pub agent: Option<Name>,
    /// The agent of the turn before, in a conversation.
    pub from: Option<Name>,
    /// The number of turns before this one in its conversation.
    pub earlier_turns: usize,
    /// The example's line in its file, or its place in its list. The first is 1.
    pub row: u64,
}

impl Example {
    /// The label of a message that no specialist should get.
    pub const NO_AGENT: &str = "none";

    /// Creates an example whose `label` is an agent's id, or `none`.
    fn new(text: impl Into<Text>, label: &str, row: u64) -> Self {
        let label = label.trim();
        let agent = if label.eq_ignore_ascii_case(Self::NO_AGENT) {
            None
        } else {
            Some(label.into())
        };
        Self {
            text: text.into(),
            agent,
            from: None,
            earlier_turns: 0,
            row,
        }
    }

    /// Creates the examples of one conversation from the message and the label of each turn.
    fn of_conversation(
        turns: impl IntoIterator<Item = (impl Into<Text>, impl AsRef<str>)>,
        row: u64,
    ) -> Vec<Self> {
        let mut examples: Vec<Self> = Vec::new();
        for (text, label) in turns {
            let mut example = Self::new(text, label.as_ref(), row);
            example.from = examples.last().and_then(|before| before.agent.clone());
            example.earlier_turns = examples.len();
            examples.push(example);
        }
        examples
    }

    /// Returns whether the message belongs to the agent that had the turn before.
    pub(super) fn stays(&self) -> bool {
        match (&self.from, &self.agent) {
            (Some(from), Some(agent)) => from.eq_ignore_ascii_case(agent),
            _ => false,
        }
    }
}

/// A list of examples to learn routing from, or of cases to measure routing on. The default is empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Examples {
    rows: Arc<[Example]>,
    /// What errors call the list, such as the path of its file.
    source: String,
}

impl Examples {
    /// Creates examples from pairs of a message and a label, which is an agent's id or `none`.
    pub fn new(pairs: impl IntoIterator<Item = (impl Into<Text>, impl AsRef<str>)>) -> Self {
        let rows = (1..)
            .zip(pairs)
            .map(|(row, (text, label))| Example::new(text, label.as_ref(), row))
            .collect();
        Self {
            rows,
            source: "the examples".into(),
        }
    }

    /// Creates examples from whole conversations. Each turn is a pair as in [`Examples::new`].
    pub fn from_conversations<Turns, Message, Label>(
        conversations: impl IntoIterator<Item = Turns>,
    ) -> Self
    where
        Turns: IntoIterator<Item = (Message, Label)>,
        Message: Into<Text>,
        Label: AsRef<str>,
    {
        let rows = (1..)
            .zip(conversations)
            .flat_map(|(row, turns)| Example::of_conversation(turns, row))
            .collect();
        Self {
            rows,
            source: "the conversations".into(),
        }
    }

    /// Reads examples from a CSV file with the columns `text` and `agent`, or from a file with one
    /// conversation on each line, as `{"turns": [{"text": "…", "agent": "…"}, …]}`.
    ///
    /// A CSV file may be as spreadsheets save it: with commas, semicolons or tabs, in any letter
    /// case, and with further columns, empty rows, or a title above the header.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let source = path.display().to_string();

        let text = read_text_file(path, MAX_FILE_BYTES)?;
        let is_named_jsonl = path.extension().is_some_and(|ending| ending == "jsonl");
        let parsed = if is_named_jsonl || text.trim_start().starts_with('{') {
            conversations::parse(&text)
        } else {
            csv::parse(&text)
        };
        let rows = parsed.map_err(|error| error.within(&source))?;
        Ok(Self {
            rows: rows.into(),
            source,
        })
    }

    /// Collects examples from how an agent's model has routed in the threads of a store.
    ///
    /// A message that the model transferred is an example for the receiver, and one that it
    /// answered is an example of `none`. What a router chose, and what a router would not be asked,
    /// is left out. Without `agent`, the agent is the one that each thread began with.
    pub async fn from_store(store: &Store, agent: Option<&str>) -> Result<Self, Error> {
        let decisions = past_runs::decisions(store, agent).await?;
        let pairs = decisions
            .into_iter()
            .map(|decision| (decision.message, decision.label));
        Ok(Self::new(pairs))
    }

    /// Returns the examples in the order that they were given.
    pub fn rows(&self) -> &[Example] {
        &self.rows
    }

    /// Returns the examples as a CSV file that holds no control code and no formula.
    pub fn to_csv(&self) -> String {
        csv::write(&self.rows)
    }

    /// Returns whether any example is a message that an agent already held.
    pub(super) fn has_later_messages(&self) -> bool {
        self.rows.iter().any(|example| example.from.is_some())
    }

    /// Returns whether any example is for `agent`, in whatever letter case.
    pub(super) fn has_agent(&self, agent: &str) -> bool {
        self.rows
            .iter()
            .filter_map(|example| example.agent.as_ref())
            .any(|label| label.eq_ignore_ascii_case(agent))
    }

    /// Returns these examples with each agent in the letter case that it has in `agents`. An agent
    /// that is not there is an error, which names its row.
    pub(crate) fn spelt_as(&self, agents: &[&str]) -> Result<Self, Error> {
        let mut rows = self.rows.to_vec();
        for example in &mut rows {
            for label in [&mut example.agent, &mut example.from]
                .into_iter()
                .flatten()
            {
                match agents.iter().find(|id| id.eq_ignore_ascii_case(label)) {
                    Some(id) => *label = Name::new(id),
                    None => return Err(self.unknown_agent(label, example.row, agents)),
                }
            }
        }
        Ok(Self {
            rows: rows.into(),
            source: self.source.clone(),
        })
    }

    fn unknown_agent(&self, label: &str, row: u64, agents: &[&str]) -> Error {
        let source = &self.source;
        Error::new(
            Code::InvalidInput,
            format!(
                "{source}, row {row}: `{label}` is no agent that can be handed off to from here"
            ),
            format!(
                "use `{}` or one of: {}",
                Example::NO_AGENT,
                agents.join(", ")
            ),
        )
    }
}
