//! What a user is told, for clients that know nothing of runs.

use handover::store::Snapshot;
use handover::{Error, Event, EventKind, Message, Name, Outcome, Status, Text, UserMessage};
use schemars::JsonSchema;
use serde::Serialize;

use crate::failure::invalid;

/// Takes the user's new message off the end of a client's conversation.
pub(crate) fn take_question(messages: &mut Vec<Message>) -> Result<UserMessage, Error> {
    match messages.pop() {
        Some(Message::User(question)) => Ok(question),
        _ => Err(invalid(
            "the last message is not the user's",
            "end with one; the team runs its tools itself",
        )),
    }
}

/// Follows a run's text, to know what is left to say at its end.
#[derive(Default)]
pub(crate) struct Speech {
    is_speaking: bool,
    /// The latest reply that had text.
    said: String,
}

/// A piece of text, and whether it begins a reply.
pub(crate) struct Words<'a> {
    pub text: &'a str,
    pub are_first: bool,
}

impl Speech {
    pub fn hear<'a>(&mut self, event: &'a Event) -> Option<Words<'a>> {
        let was_speaking = std::mem::take(&mut self.is_speaking);
        let EventKind::TextDelta { text } = &event.kind else {
            return None;
        };
        if !was_speaking {
            self.said.clear();
        }
        self.said.push_str(text);
        self.is_speaking = true;
        Some(Words {
            text,
            are_first: !was_speaking,
        })
    }

    /// An answer that came with no deltas, or else a word on why there is none.
    pub fn closing<'a>(&self, outcome: &'a Outcome) -> Option<&'a str> {
        match (outcome.status, outcome.text()) {
            (Status::Suspended, _) => {
                Some("This needs a person's approval first. It goes on once they have decided.")
            }
            (Status::WithHuman, "") => Some("A person will answer you."),
            (Status::Blocked, _) => Some("I cannot help with that."),
            (Status::TurnLimit, _) => {
                Some("I could not finish that. Write again to have me go on.")
            }
            (_, text) => Some(text).filter(|text| !text.is_empty() && *text != self.said),
        }
    }
}

/// One message between the user and the team.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Line {
    /// `user` or `assistant`.
    pub role: &'static str,
    /// The agent that said it, which may be a person.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<Name>,
    pub text: Text,
    /// Whether it was brought along, and is from no run.
    imported: bool,
}

/// Without the runs that a guardrail retracted.
pub(crate) fn conversation(thread: &Snapshot) -> Vec<Line> {
    let imported = thread.imported().iter().filter_map(|message| {
        let (role, text) = match message {
            Message::User(user) => ("user", &user.text),
            Message::Assistant(reply) => ("assistant", &reply.text),
            _ => return None,
        };
        Some(Line {
            role,
            agent: None,
            text: text.clone(),
            imported: true,
        })
    });
    let (mut lines, mut run_start) = (Vec::from_iter(imported), 0);
    for Event { kind, agent, .. } in thread.events() {
        let said = |text: &Text| Line {
            role: "assistant",
            agent: Some(agent.clone()),
            text: text.clone(),
            imported: false,
        };
        match kind {
            EventKind::RunStart { message, .. } => {
                run_start = lines.len();
                lines.push(Line {
                    role: "user",
                    agent: None,
                    text: message.clone(),
                    imported: false,
                });
            }
            EventKind::ModelResponse { text, finish, .. } if finish.is_ok() => {
                lines.push(said(text))
            }
            EventKind::HumanReply { text, .. } => lines.push(said(text)),
            EventKind::RunFinish {
                status: Status::Blocked,
                ..
            } => lines.truncate(run_start),
            _ => {}
        }
    }
    lines.retain(|line| !line.text.is_blank());
    lines
}
